"""Fit the codec to a site: its array's gain and phase errors, and which paths are likely there."""

from collections.abc import Callable

import numpy as np

from neft.channels.base import BLOCK_ENTRIES, Channels
from neft.channels.layout import Layout
from neft.codecs.base import rms
from neft.codecs.geometric.codec import GeometricCodec
from neft.codecs.geometric.payload import FIRST, LAST
from neft.codecs.geometric.priors import CUT, DROP, EDGE, KINDS, LEVEL, SITE, as_frequencies
from neft.errors import NeftError
from neft.modelfile import ModelFile

MOST_CHANNELS = 2000
BUDGETS = (96, 384)  # the model serves any budget, so it learns from a small and a large one
CALIBRATION_ROUNDS = 12
WORTHWHILE = 0.95  # a round of calibration must leave at most this share of the validation error


def fit_site(
    train: Channels, validation: Channels, progress: Callable[[int, int], None] | None = None
) -> ModelFile:
    """A model for `GeometricCodec`, from a bounded sample of `train`. `progress` gets (done, in all)."""
    layout, steps = train.layout, CALIBRATION_ROUNDS + 1
    report = progress or (lambda done, total: None)
    codec = GeometricCodec(layout, BUDGETS[-1])
    most = min(MOST_CHANNELS, max(BLOCK_ENTRIES // layout.entries, 8))
    known, held_out = _sample(codec, train, most), _sample(codec, validation, most // 4)
    if not len(known):
        raise NeftError(f"Every channel read from {train.name} is zero, so there is nothing to fit.")
    held_out = held_out if len(held_out) else known

    tensors: dict[str, np.ndarray] = {}
    gains, error = np.ones(layout.tx, np.complex64), _error(codec, held_out)
    for done in range(CALIBRATION_ROUNDS):
        report(done, steps)
        gains = gains * _gain_errors(codec, known)
        gains = (gains / rms(gains[None])).astype(np.complex64)
        trial = {"calibration": gains.view(np.float32)}
        codec = GeometricCodec(layout, BUDGETS[-1], _model(layout, trial))
        before, error = error, _error(codec, held_out)
        if not error < WORTHWHILE * before:
            break
        tensors = trial
    report(steps - 1, steps)
    tensors |= _frequencies(layout, _model(layout, tensors), known)
    report(steps, steps)
    return _model(layout, tensors)


def _model(layout: Layout, tensors: dict[str, np.ndarray]) -> ModelFile:
    return ModelFile("geometric", layout.to_json(), {}, dict(tensors))


def _sample(codec: GeometricCodec, channels: Channels, count: int) -> np.ndarray:
    """Up to `count` channels that are not zero, checked as the encoder checks them."""
    codec.check_layout(channels)
    sample = channels.sample(count)
    rows = np.arange(len(sample))
    block = codec._in_range(sample.read(rows), sample, rows) if len(rows) else np.empty((0, 1), np.complex64)
    return block[block.any(axis=tuple(range(1, block.ndim)))]


def _round_trip(codec: GeometricCodec, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The channels and what comes back, both over each channel's magnitude."""
    scales = rms(channels).astype(np.float32)[:, None, None, None]
    return channels / scales, codec.decode_block(codec.encode_block(channels)) / scales


def _error(codec: GeometricCodec, channels: np.ndarray) -> float:
    """The geometric mean of the errors, which a few hard channels cannot sway."""
    true, restored = _round_trip(codec, channels)
    return float(np.exp(np.log(rms(true - restored) ** 2 + 1e-9).mean()))


def _gain_errors(codec: GeometricCodec, channels: np.ndarray) -> np.ndarray:
    """The factor [tx] that best takes what the codec restores to the channels, trusting good fits most."""
    true, restored = _round_trip(codec, channels)
    errors = rms(true - restored) ** 2
    weighted = restored.conj() / (errors + np.median(errors) + 1e-9)[:, None, None, None]
    match, power = ((weighted * side).sum(axis=(0, 1, 2)) for side in (true, restored))
    anchor = 1e-3 * power.real.mean()  # for antennas that no path reached
    return (match + anchor) / (power + anchor)


def _frequencies(layout: Layout, model: ModelFile, channels: np.ndarray) -> dict[str, np.ndarray]:
    """Each kind of symbol's frequencies: the counts, blurred, over a floor of the defaults."""
    seen: list[list[int]] = [[] for _ in KINDS]
    for bits in BUDGETS:
        codec = GeometricCodec(layout, bits, model)
        for payload in codec.encode_block(channels):
            *paths, shared = codec.outline(payload).tolist()
            for kind in range(EDGE + 1, SITE):
                seen[kind].append(shared[kind])
            for index, path in enumerate(paths):
                for kind in set(range(CUT + 1)) - {LEVEL if index else DROP}:
                    seen[kind].append(path[kind])
                seen[EDGE] += [edge - 1 for edge in (path[FIRST], path[LAST]) if 0 < edge < layout.tx]
    tables = {}
    for name, symbols, default in zip(KINDS[:SITE], seen, codec.frequencies, strict=False):
        counts = np.bincount(np.array(symbols, np.int64), minlength=len(default)) / len(BUDGETS)
        if len(default) > 4 and name != "count":
            counts = np.convolve(np.pad(counts, 1, "edge"), [0.15, 0.7, 0.15], "valid")
        doubt = 0.02 * counts.sum() + 2 * np.count_nonzero(counts < 1.5) ** 0.5 + np.count_nonzero(counts) / 2
        tables[name] = as_frequencies(counts + (doubt + 1) * default / default.sum())
    return tables
