"""Principal components of a site's channels, with bits shared out by reverse water-filling."""

from collections.abc import Callable, Iterator

import numpy as np

from neft.channels.base import Channels
from neft.channels.layout import Layout
from neft.codecs.bits import pack, unpack
from neft.codecs.classical.base import (
    FEWEST_SCALE_BITS,
    ClassicalCodec,
    decode_scale,
    encode_scale,
    normalise,
    scale_width,
)
from neft.errors import NeftError
from neft.modelfile import ModelFile

MOST_COMPLETE = 2048  # channels of up to so many entries get a complete basis
MOST_COMPONENTS, MOST_BASIS_ENTRIES = 1024, 2**23  # for larger ones
POWER_PASSES = 3
LEVELS_PER_BIT = 8  # spreads are stored as integers, so that every machine shares out the bits alike
MOST_WIDTH = 18
LOADINGS = 2 ** (np.arange(-6, 7) / 2)


class PcaCodec(ClassicalCodec):
    def __init__(self, model: ModelFile, bits: int) -> None:
        super().__init__("pca", Layout.from_json(model.layout), bits, FEWEST_SCALE_BITS + 2)
        self.model = model
        levels = np.repeat(model.tensors["levels"].astype(np.int64), 2)  # real and imaginary parts
        widths = _share(levels, self.bits - FEWEST_SCALE_BITS)
        self._scale_bits = scale_width(int(widths.max()), int(np.count_nonzero(widths)) // 2)
        widths = _share(levels, self.bits - self._scale_bits)
        used = (np.count_nonzero(widths) + 1) // 2
        self._basis = np.ascontiguousarray(model.tensors["basis"][:used]).view(np.complex64)[..., 0]
        self._widths = widths[: 2 * used]
        # Within 0.1 dB of the best uniform quantiser for a Gaussian, at every width.
        spreads = 2.0 ** (-levels[: 2 * used] / LEVELS_PER_BIT)
        self._steps = 2.8 * np.sqrt(np.maximum(self._widths, 1.25)) / 2.0**self._widths * spreads

    def _values(self, codes: np.ndarray) -> np.ndarray:
        return (codes - (2**self._widths - 1) / 2) * self._steps

    def _encode(self, shapes: np.ndarray, magnitudes: np.ndarray) -> np.ndarray:
        parts = (shapes.conj() @ self._basis.T).conj().view(np.float32) / self.layout.entries**0.5
        best, codes = np.full(len(shapes), -np.inf), np.zeros(parts.shape, np.int64)
        # The decoder takes only the direction from these codes, so any loading of the quantiser is free.
        for loading in LOADINGS:
            tried = np.clip(
                np.floor(parts * (loading / self._steps) + 2**self._widths / 2), 0, 2**self._widths - 1
            )
            values = self._values(tried)
            fit = np.vecdot(values, parts) / np.linalg.norm(values, axis=1)
            codes[fit > best] = tried[fit > best]
            best = np.maximum(best, fit)
        scale = encode_scale(magnitudes * best, self._scale_bits)
        fields = np.column_stack([scale, codes * (scale > 0)[:, None]])
        return pack(fields, np.append(self._scale_bits, self._widths), self.payload_bytes)

    def _decode(self, payloads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fields = unpack(payloads, np.append(self._scale_bits, self._widths))
        values = self._values(fields[:, 1:])
        values *= self.layout.entries**0.5 / np.linalg.norm(values, axis=1, keepdims=True)
        shapes = np.ascontiguousarray(values, np.float32).view(np.complex64) @ self._basis
        return shapes, decode_scale(fields[:, 0], self._scale_bits)


def _share(levels: np.ndarray, bits: int) -> np.ndarray:
    """Widths [part]: each bit in turn goes to the part whose error is then largest, the first of equals."""
    claims = levels[:, None] + LEVELS_PER_BIT * np.arange(MOST_WIDTH)
    return np.bincount(np.argsort(claims, axis=None, stable=True)[:bits] // MOST_WIDTH, minlength=len(levels))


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
    done, total = 0, len(train) * (1 if complete else POWER_PASSES + 1) + len(validation)

    def read(channels: Channels) -> Iterator[np.ndarray]:
        nonlocal done
        for rows, block in channels.blocks():
            yield normalise(block)[0]
            done += len(rows)
            if progress:
                progress(done, total)

    count = entries if complete else max(1, min(len(train), MOST_COMPONENTS, MOST_BASIS_ENTRIES // entries))
    subspace = None if complete else _leading_subspace(lambda: read(train), count, entries)
    moments = np.zeros((count, count), complex)
    for shapes in read(train):
        parts = shapes if subspace is None else shapes @ subspace.conj()
        moments += parts.T @ parts.conj()
    if not moments.any():
        raise NeftError(f"Every training channel of {train.name} is zero, so there is nothing to fit.")
    powers, vectors = np.linalg.eigh(moments)
    vectors = vectors[:, ::-1].astype(np.complex64)
    vectors = vectors if subspace is None else subspace @ vectors

    held_out = sum(
        (np.abs(shapes @ vectors.conj()) ** 2).sum(axis=0, dtype=float) for shapes in read(validation)
    )
    powers = isotonic_regression(held_out if np.any(held_out) else powers[::-1], increasing=False).x
    spreads = np.sqrt(np.maximum(powers / powers.sum(), 1e-14) / 2)
    tensors = {
        "basis": np.ascontiguousarray(vectors.T)[..., None].view(np.float32),
        "levels": np.rint(-LEVELS_PER_BIT * np.log2(spreads)).astype(np.int16),
    }
    return ModelFile("pca", train.layout.to_json(), {}, tensors)


def _leading_subspace(read: Callable[[], Iterator[np.ndarray]], count: int, entries: int) -> np.ndarray:
    """Orthonormal columns [entries, count] by subspace iteration, which never forms the covariance."""
    from scipy.linalg import qr

    subspace = np.random.default_rng(0).standard_normal((entries, 2 * count), np.float32).view(np.complex64)
    for _ in range(POWER_PASSES):
        image = np.zeros_like(subspace)
        for shapes in read():
            image += shapes.T @ (shapes.conj() @ subspace)
        subspace = qr(image, mode="economic")[0]
    return subspace
