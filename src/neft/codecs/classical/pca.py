"""Principal components of a site's channels, with bits shared out by reverse water-filling."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from neft.channels.base import Channels
from neft.channels.layout import Layout
from neft.channels.splits import Splits
from neft.codecs.base import as_complex, as_pairs, learnt_parts
from neft.codecs.bits import pack, unpack
from neft.codecs.classical.base import FEWEST_SCALE_BITS, ClassicalCodec, normalise, scale_width
from neft.codecs.entropy.allocation import allocate_bits
from neft.codecs.entropy.scale import decode_scale, encode_scale
from neft.codecs.families import Request
from neft.errors import NeftError
from neft.modelfile import ModelFile

MOST_COMPLETE = 2048  # channels of up to so many entries get a complete basis
MOST_COMPONENTS, MOST_BASIS_ENTRIES = 1024, 2**23  # for larger ones
SHARE, MOST_SHARES = 4096, 8  # subspace iteration takes a step for each share of so many channels, or more
RUN = 128  # a share is made of runs of neighbouring rows, which are far quicker to draw than scattered ones
WARMING_STEPS = 2  # on the first share, before any channel is counted
LEVELS_PER_BIT = 8  # spreads are stored as integers, so that every machine shares out the bits alike
MOST_WIDTH = 18
PLAN_BITS = 2
LOADINGS = 2 ** (np.arange(-10, 7) / 2)


class _Plan:
    """One way to share `bits` among the scale and the real and imaginary parts of some components."""

    def __init__(self, levels: np.ndarray, bits: int) -> None:
        levels = np.repeat(levels.astype(np.int64), 2)
        octaves, rest = np.divmod(levels, LEVELS_PER_BIT)
        spreads = np.ldexp(0.5 ** (rest / LEVELS_PER_BIT), -octaves)  # so that equal claims are exactly equal
        widths = allocate_bits(spreads, bits - FEWEST_SCALE_BITS, MOST_WIDTH)
        self.scale_bits = scale_width(int(widths.max()), int(np.count_nonzero(widths)) // 2)
        widths = allocate_bits(spreads, bits - self.scale_bits, MOST_WIDTH)
        self.count = (int(np.count_nonzero(widths)) + 1) // 2  # of the components that get any bits
        widths, levels = widths[: 2 * self.count], levels[: 2 * self.count]
        self.widths = np.concatenate([[PLAN_BITS, self.scale_bits], widths])
        self._middles = (2**widths - 1) / 2
        # Close to the best uniform quantiser for a Gaussian, at every width.
        self._steps = 2.8 * np.sqrt(np.maximum(widths, 1.25)) / 2.0 ** (widths + levels / LEVELS_PER_BIT)

    def directions(self, codes: np.ndarray) -> np.ndarray:
        """Codes [sample, part] to parts of unit length."""
        values = (codes - self._middles) * self._steps
        return values / np.sqrt(np.vecdot(values, values))[:, None]

    def quantise(self, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Codes [sample, part], and the projection [sample] of `parts` on their direction."""
        parts = parts[:, : 2 * self.count]
        codes, best = np.zeros(parts.shape, np.int64), np.full(len(parts), -np.inf)
        for loading in LOADINGS:  # the decoder takes only a direction from the codes, so any loading is free
            tried = np.clip(np.rint(parts * (loading / self._steps) + self._middles), 0, 2 * self._middles)
            fit = np.vecdot(self.directions(tried), parts)
            codes[fit > best] = tried[fit > best]
            best = np.maximum(best, fit)
        return codes, best


def build(request: Request) -> PcaCodec:
    assert request.model
    return PcaCodec(request.model, request.budget)


def fit(splits: Splits, request: Request, progress: Callable[[int, int], None] | None) -> ModelFile:
    return fit_pca(splits.train, splits.validation, progress)


class PcaCodec(ClassicalCodec):
    def __init__(self, model: ModelFile, bits: int) -> None:
        super().__init__("pca", Layout.from_json(model.layout), bits, PLAN_BITS + FEWEST_SCALE_BITS + 2)
        self.model, self.depends_on = model, learnt_parts(self.layout)
        levels, spare = model.tensors["levels"], self.bits - PLAN_BITS
        # Water-filling suits Gaussian components. A channel that lies in a few does better with fewer, finer.
        count = _Plan(levels, spare).count
        self._plans = [_Plan(levels[: max(count >> halving, 1)], spare) for halving in range(2**PLAN_BITS)]
        self._basis = as_complex(np.ascontiguousarray(model.tensors["basis"][:count]))

    def encode_block(self, channels: np.ndarray) -> np.ndarray:
        return super().encode_block(_without_unused(channels, self.layout))

    def _encode(self, shapes: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
        parts = (shapes.conj() @ self._basis.T).conj().view(np.float32).astype(float)
        parts /= self.layout.entries**0.5
        payloads, best = np.zeros((len(shapes), self.payload_bytes), np.uint8), np.zeros(len(shapes))
        for number, plan in enumerate(self._plans):
            codes, fit = plan.quantise(parts)
            better, best = fit > best, np.maximum(best, fit)
            scale = encode_scale(magnitudes * fit, plan.scale_bits)
            fields = np.column_stack([np.full_like(scale, number), scale, codes])
            payloads[better] = pack(fields[better], plan.widths, self.payload_bytes)
        return payloads

    def _decode(self, payloads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts, magnitudes = (
            np.zeros((len(payloads), 2 * len(self._basis)), np.float32),
            np.empty(len(payloads)),
        )
        for number, plan in enumerate(self._plans):
            rows = payloads[:, 0] >> 8 - PLAN_BITS == number
            fields = unpack(payloads[rows], plan.widths)
            parts[rows, : 2 * plan.count] = plan.directions(fields[:, 2:]) * self.layout.entries**0.5
            magnitudes[rows] = decode_scale(fields[:, 1], plan.scale_bits)
        return parts.view(np.complex64) @ self._basis, magnitudes


def fit_pca(
    train: Channels, validation: Channels, progress: Callable[[int, int], None] | None = None
) -> ModelFile:
    """Fit a basis that serves any budget. `progress` is called with the channels read, and their total.

    Channels count alike, whatever their power. The spread of each component is measured on `validation`,
    because a small training set overstates that of its own leading components.
    """
    from scipy.optimize import isotonic_regression

    entries = train.layout.entries
    complete = entries <= MOST_COMPLETE
    steps = [train] if complete else _steps(train)
    done, total = 0, sum(map(len, steps)) + len(validation)

    def read(channels: Channels) -> Iterator[np.ndarray]:
        nonlocal done
        for rows, block in channels.blocks():
            yield normalise(_without_unused(block, train.layout))[0]
            done += len(rows)
            if progress:
                progress(done, total)

    if complete:
        powers, vectors = _all_components(read(train), entries)
    else:
        count = max(1, min(len(train), MOST_COMPONENTS, MOST_BASIS_ENTRIES // entries))
        powers, vectors = _leading_components(map(read, steps), entries, count)
    if not powers.any():
        raise NeftError(f"Every training channel of {train.name} is zero, so there is nothing to fit.")

    held_out = sum(
        (np.abs(shapes @ vectors.conj()) ** 2).sum(axis=0, dtype=float) for shapes in read(validation)
    )
    powers = isotonic_regression(held_out if np.any(held_out) else powers, increasing=False).x
    spreads = np.sqrt(np.maximum(powers / powers.sum(), 1e-14) / 2)
    tensors = {
        "basis": as_pairs(np.ascontiguousarray(vectors.T)),
        "levels": np.rint(-LEVELS_PER_BIT * np.log2(spreads)).astype(np.int16),
    }
    return ModelFile("pca", train.layout.to_json(), {}, tensors)


def _without_unused(channels: np.ndarray, layout: Layout) -> np.ndarray:
    """A fitted basis needs no filling of unused subcarriers: it learns that they are zero."""
    if not layout.unused_subcarriers:
        return channels
    channels = channels.copy()
    channels[:, list(layout.unused_subcarriers)] = 0
    return channels


def _all_components(blocks: Iterable[np.ndarray], entries: int) -> tuple[np.ndarray, np.ndarray]:
    """Falling powers, and their orthonormal columns [entries, entries]."""
    moments = np.zeros((entries, entries), complex)
    for shapes in blocks:
        moments += shapes.T @ shapes.conj()
    powers, vectors = np.linalg.eigh(moments)
    return powers[::-1], vectors[:, ::-1].astype(np.complex64)


def _steps(train: Channels) -> list[Channels]:
    """The channels of each step of `_leading_components`. Each share spans the whole set."""
    count = min(-(-len(train) // SHARE), MOST_SHARES)
    share_of_row = np.arange(len(train)) // RUN % count
    shares = [train.take(share_of_row == share) for share in range(count)]
    return shares[:1] * WARMING_STEPS + shares


def _leading_components(
    steps: Iterable[Iterable[np.ndarray]], entries: int, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` of them, by subspace iteration, which never forms the covariance.

    The components so far stand in for the channels of earlier steps, so that those are not read again.
    """
    from scipy.linalg import svd

    vectors = np.random.default_rng(0).standard_normal((entries, 2 * count), np.float32).view(np.complex64)
    powers = np.zeros(count, np.float32)
    for step, blocks in enumerate(steps):
        image = vectors * (powers * (step > WARMING_STEPS))
        for shapes in blocks:
            image += shapes.T @ (shapes.conj() @ vectors)
        vectors, powers, _ = svd(image, full_matrices=False)
    return powers, vectors
