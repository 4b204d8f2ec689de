"""Choosing a report, which the standard leaves to the device."""

from typing import NamedTuple

import numpy as np

from neft.codecs.aiming import TINY, aim
from neft.codecs.standard.etype2.report import (
    AMPLITUDES,
    PHASES,
    REFERENCES,
    TOP_AMPLITUDE,
    TOP_REFERENCE,
    Codebook,
    Coefficients,
    Reports,
    for_rows,
)

BASES_TRIED = 3
ROUNDS_FOR_EACH_BASIS, LAST_ROUNDS = 1, 5
STRIDE = 1.25


class _Attempt(NamedTuple):
    coefficients: Coefficients
    scores: np.ndarray  # [report, layer]: SGCS
    next_aim: np.ndarray  # [report, layer, subband, row]


def usual(codebook: Codebook, precoders: np.ndarray) -> Reports:
    """One pass over [report, layer, subband, port]: the strongest beams, delays and coefficients."""
    basis, beams, weights = _strongest_beams(codebook, precoders, 1)
    return Reports(basis, beams, _quantise(codebook, _by_strongest_row(weights), careful=False))


def search(codebook: Codebook, precoders: np.ndarray) -> Reports:
    """Like `usual`, over several bases, with each subband's free phase and length set to suit the report."""
    count = len(precoders)
    basis, beams, weights = _strongest_beams(codebook, precoders, BASES_TRIED)
    starts = (_by_strongest_row(weights), _by_wideband_beam(weights))
    first, second = (_attempt(codebook, weights, start) for start in starts)
    aims = np.where((first.scores >= second.scores)[..., None, None], first.next_aim, second.next_aim)
    found = _improve(codebook, weights, _attempt(codebook, weights, aims), ROUNDS_FOR_EACH_BASIS)
    best = found.scores.sum(axis=1).reshape(count, -1).argmax(axis=1) + BASES_TRIED * np.arange(count)
    coefficients = Coefficients(*(field[best] for field in found.coefficients))
    found = _Attempt(coefficients, found.scores[best], found.next_aim[best])
    return Reports(
        basis[best], beams[best], _improve(codebook, weights[best], found, LAST_ROUNDS).coefficients
    )


def _strongest_beams(
    codebook: Codebook, precoders: np.ndarray, tried: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each report's `tried` best bases in turn: its number, beams and weights [layer, subband, row]."""
    count, elements = len(precoders), codebook.panel.elements
    halves = precoders.reshape(count, -1, elements)
    projected = halves.reshape(-1, elements) @ codebook.bases.reshape(-1, elements).conj().T
    parts = projected.view(np.float32).reshape(count, halves.shape[1], -1)
    powers = np.einsum("nsb,nsb->nb", parts, parts).reshape(count, -1, elements, 2).sum(axis=3)
    basis = np.argsort(-np.sort(powers)[..., -codebook.beams :].sum(axis=2), stable=True)[:, :tried]
    beams = np.sort(np.argsort(-powers[np.arange(count)[:, None], basis])[..., : codebook.beams])
    weights = halves[:, None] @ codebook.bases[basis[..., None], beams].conj().swapaxes(2, 3)
    shape = (count * tried, *precoders.shape[1:3], 2 * codebook.beams)
    return basis.ravel(), beams.reshape(-1, codebook.beams), weights.reshape(shape)


def _by_strongest_row(weights: np.ndarray) -> np.ndarray:
    """With the strongest row made real. Unless the phases are fixed somehow, the delays are not sparse."""
    row = _power(weights).sum(axis=2, keepdims=True).argmax(axis=3, keepdims=True)
    return weights * _unit(np.take_along_axis(weights, row, axis=3)).conj()


def _by_wideband_beam(weights: np.ndarray) -> np.ndarray:
    """With each subband turned to the mean of all, which comes near the strongest singular vector."""
    weights = _by_strongest_row(weights)
    for _ in range(3):
        weights = weights * _unit(weights.conj() @ weights.sum(axis=2)[..., None])
    return weights


def _attempt(codebook: Codebook, weights: np.ndarray, aims: np.ndarray) -> _Attempt:
    coefficients = _quantise(codebook, aims, careful=True)
    next_aim, scores = aim(weights, codebook.weights(coefficients), STRIDE)
    return _Attempt(coefficients, scores, next_aim)


def _improve(codebook: Codebook, weights: np.ndarray, best: _Attempt, rounds: int) -> _Attempt:
    """The best report met in further rounds, with the last aim. A worse round may lead to a better one."""
    for _ in range(rounds):
        latest = _attempt(codebook, weights, best.next_aim)
        worse = latest.scores.sum(axis=1) < best.scores.sum(axis=1)
        for new, old in zip(
            (*latest.coefficients, latest.scores), (*best.coefficients, best.scores), strict=True
        ):
            new[worse] = old[worse]
        best = latest
    return best


def _quantise(codebook: Codebook, weights: np.ndarray, careful: bool) -> Coefficients:
    """The report nearest to [report, layer, subband, row] as its phases stand."""
    taps = codebook.transform(weights)
    count, rank, subbands, rows = taps.shape
    report, layer, _ = np.indices((count, rank, 1), sparse=True)
    powers = _power(taps)
    shift, strongest = np.divmod(powers.reshape(count, rank, -1).argmax(axis=2, keepdims=True), rows)
    if careful:  # a delay is worth only what its few largest coefficients bring
        floor = np.sort(powers.reshape(count, rank, -1))[
            ..., -min(2 * codebook.most_in_layer, subbands * rows)
        ]
        powers = np.maximum(powers - floor[..., None, None], 0.01 * powers)
    profile = (powers @ np.ones(rows, np.float32))[report, layer, (np.arange(subbands) + shift) % subbands]
    window, delays = _choose_delays(codebook, profile)

    values = taps[report, layer, (delays + shift) % subbands]
    peak = taps[report, layer, shift, strongest][..., None]
    sizes = np.abs(values)
    sizes[report, layer, 0, strongest] = np.inf
    kept = _largest(sizes.reshape(count, rank, -1), codebook.most_in_layer)
    if rank > 2:
        kept &= _largest((sizes.reshape(kept.shape) * kept).reshape(count, -1), codebook.most_kept).reshape(
            kept.shape
        )
    values *= kept.reshape(values.shape) * peak.conj() / (_power(peak) + TINY)
    values[report, layer, 0, strongest] = 1
    references, amplitudes = _choose_amplitudes(np.abs(values), careful)
    kept = kept.reshape(values.shape)
    if careful:
        kept &= 2 * np.abs(values) > AMPLITUDES[0] * for_rows(REFERENCES[references], rows)
    phases = np.rint(np.angle(values) * (len(PHASES) / (2 * np.pi))).astype(np.int8) % len(PHASES)
    return Coefficients(window, delays, strongest[..., 0], references, kept, amplitudes, phases)


def _choose_delays(codebook: Codebook, profile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each delay's worth [report, layer, delay]: the window, and each layer's ascending delays."""
    span, subbands = codebook.delay_span, codebook.subbands
    window = np.zeros(len(profile), np.int64)
    if span < subbands:
        running = np.cumsum(profile.sum(axis=1)[:, np.arange(-span, span) % subbands], axis=1)
        window = (running[:, span:] - running[:, :span]).argmax(axis=1) + 1 - span
        profile = np.where((np.arange(subbands) - window[:, None, None]) % subbands < span, profile, -1)
    profile[..., 0] = np.inf
    return window, np.sort(np.argsort(-profile)[..., : codebook.delays])


def _choose_amplitudes(sizes: np.ndarray, careful: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each polarisation's reference and each coefficient's amplitude, for sizes that are one at most."""
    count, rank, _, rows = sizes.shape
    largest = sizes.max(axis=2).reshape(count, rank, 2, -1).max(axis=3)
    exact = np.clip(TOP_REFERENCE + 4 * np.log2(largest + TINY), 1, TOP_REFERENCE)
    steps = 2 * np.log2(sizes + TINY) + (TOP_AMPLITUDE + TOP_REFERENCE / 2)

    def under(references: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        amplitudes = np.clip(np.rint(steps - for_rows(references, rows) / 2), 0, TOP_AMPLITUDE)
        return references.astype(np.int8), amplitudes.astype(np.int8)

    if not careful:
        return under(np.rint(exact))
    # References are half an amplitude step apart, so the two nearest offer different sets of levels.
    nearest, errors = (np.floor(exact), np.ceil(exact)), []
    for references, amplitudes in map(under, nearest):
        misses = (sizes - for_rows(REFERENCES[references], rows) * AMPLITUDES[amplitudes]) ** 2
        errors.append(
            np.einsum("nlmpb->nlp", np.minimum(misses, sizes**2).reshape(count, rank, -1, 2, rows // 2))
        )
    return under(np.where(errors[0] < errors[1], *nearest))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """A mask of the `count` largest along the last axis."""
    mask = np.zeros(values.shape, bool)
    np.put_along_axis(mask, np.argsort(-values)[..., :count], True, axis=-1)
    return mask


def _power(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def _unit(values: np.ndarray) -> np.ndarray:
    values = values + np.float32(1e-12)
    return values / np.abs(values)
