"""How close each restored channel is to the true one, in float64."""

from typing import NamedTuple

import numpy as np

FLOOR_DB = -300.0  # stands for no error at all, which JSON could not hold
CACHED_ENTRIES = 2**14  # this many entries stay in the cache as complex128
RESAMPLES = GROUPS = 1000


class Closeness(NamedTuple):
    """Each is [sample]. The last two are means over the subcarriers that are not zero."""

    power: np.ndarray
    error: np.ndarray
    rho: np.ndarray
    sgcs: np.ndarray
    gain: np.ndarray  # power through the restored channel's best beam, over that through the true one's


def closeness(true: np.ndarray, restored: np.ndarray) -> Closeness:
    """Compare complex [sample, subcarrier, rx, tx] channels."""
    size = max(1, CACHED_ENTRIES // true[0].size)
    parts = [_products(true[at : at + size], restored[at : at + size]) for at in range(0, len(true), size)]
    error, own, restored_own, cross = map(np.concatenate, zip(*parts, strict=True))
    power, restored_power, inner = (np.einsum("...ii", matrix) for matrix in (own, restored_own, cross))
    live = (power.real > 0).sum(axis=1)
    power, restored_power = power.real.sum(axis=1), restored_power.real.sum(axis=1)
    rho = np.minimum(divide(np.abs(inner.sum(axis=1)), np.sqrt(power * restored_power)), 1)

    # A channel's best beam is Hᴴu/σ, so every product of beams follows from these rx × rx matrices.
    strength, combiner = strongest_mode(own)
    restored_strength, restored_combiner = strongest_mode(restored_own)
    received = np.vecdot(restored_combiner[..., None, :].conj(), cross)
    sgcs = divide(np.abs(np.vecdot(combiner, received)) ** 2, strength * restored_strength)
    gain = divide(np.vecdot(received, received).real, strength * restored_strength)

    means = (divide(np.minimum(values, 1).sum(axis=1), live) for values in (sgcs, gain))
    return Closeness(power, error, rho, *means)


def _products(true: np.ndarray, restored: np.ndarray) -> tuple[np.ndarray, ...]:
    """Squared error [sample], then HHᴴ, ĤĤᴴ and HĤᴴ as [sample, subcarrier, rx, rx]."""
    true, restored = np.asarray(true, np.complex128), np.asarray(restored, np.complex128)
    miss = (true - restored).reshape(len(true), -1)
    return np.vecdot(miss, miss).real, gram(true, true), gram(restored, restored), gram(true, restored)


def gram(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left · rightᴴ over the last two axes."""
    return np.vecdot(right[..., None, :, :], left[..., :, None, :])


def strongest_mode(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalue [...] and its vector [..., n] of Hermitian [..., n, n]."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0, 0].real, np.ones(matrices.shape[:-1])
    values, vectors = np.linalg.eigh(matrices)
    return values[..., -1], vectors[..., -1]


def divide(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and zero where `bottom` is not positive."""
    return top / np.where(bottom > 0, bottom, np.inf)


def decibels(ratio: np.ndarray | float) -> np.ndarray:
    return 10 * np.log10(np.maximum(ratio, 10 ** (FLOOR_DB / 10)))


def ratio_intervals(tops: np.ndarray, bottoms: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bootstrap 95% intervals [score, 2] of Σtop / Σbottom, from [score, channel] with positive bottoms.

    A large set is first summed into groups at random, which keeps the variance and bounds the work.
    """
    count = min(tops.shape[1], GROUPS)
    group = rng.permutation(tops.shape[1]) % count
    sums = np.array([np.bincount(group, values) for values in (*tops, *bottoms)])
    draws = np.array(
        [np.bincount(row, minlength=count) for row in rng.integers(count, size=(RESAMPLES, count))]
    )
    top, bottom = np.split(sums @ draws.T, 2)
    return np.quantile(top / bottom, [0.025, 0.975], axis=1).T
