"""The encoder's rough draft: bins of any value, at a guessed cost in bits.

Beams are [layer, row, subband] and bins [layer, row, delay]. `tones` [delay, subband] takes bins to beams.
"""

import numpy as np

from neft.codecs.aiming import SHORT_ROW
from neft.kernels import kernel, power, times

TINY = np.float32(1e-20)
STRIDE = np.float32(1.15)  # times Newton's step, in drafting
ROUNDING_LOSS = 1.4  # what a bin that is sent still loses, in the worth of a bit
FIRST_RING_POWER = 12.0  # in the same unit
ANCHOR_BITS = 2.0  # each layer's strongest bin has no phase, and few sizes


@kernel
def remove_earlier(beams: np.ndarray, units: np.ndarray, count: int) -> None:
    """Take from one layer's `beams` their part along the first `count` layers of `units`."""
    for earlier in range(count):
        shares = overlaps(units[earlier], beams)
        for row in range(len(beams)):
            for subband in range(len(shares)):
                beams[row, subband] -= times(shares[subband], units[earlier, row, subband])


@kernel
def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each subband, the inner product of two arrays [row, subband]."""
    sums = np.zeros(first.shape[1], np.complex64)
    for row in range(len(first)):
        for subband in range(len(sums)):
            sums[subband] += times(first[row, subband].conjugate(), second[row, subband])
    return sums


@kernel
def unit_beams(bins: np.ndarray, tones: np.ndarray, orthogonal: bool) -> tuple[np.ndarray, np.ndarray]:
    """What a decoder makes of bins: unit beams, and the lengths [layer, subband] that they had."""
    layers, rows, subbands = len(bins), bins.shape[1], tones.shape[1]
    units, lengths = (
        np.empty((layers, rows, subbands), np.complex64),
        np.empty((layers, subbands), np.float32),
    )
    for layer in range(layers):
        beams = units[layer]
        np.dot(bins[layer], tones, beams)
        remove_earlier(beams, units, layer * orthogonal)
        squares = overlaps(beams, beams)
        for subband in range(subbands):
            lengths[layer, subband] = np.sqrt(squares[subband].real + TINY)
            squares[subband] = 1 / lengths[layer, subband]
        for row in range(rows):
            for subband in range(subbands):
                beams[row, subband] = times(beams[row, subband], squares[subband])
    return units, lengths


@kernel
def aim(
    true: np.ndarray, bins: np.ndarray, tones: np.ndarray, orthogonal: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Newton's step on SGCS from `bins`, as in `codecs.aiming`, through the decoder's orthogonalisation.

    Returns:
        The step [layer, row, delay], the SGCS that a unit of squared error costs in each layer, and the sum
        of the layers' SGCS.
    """
    units, lengths = unit_beams(bins, tones, orthogonal)
    (layers, rows, subbands), analysis = true.shape, np.conj(tones)
    steps, weights, total = np.empty_like(bins), np.empty(layers), 0.0
    for layer in range(layers):
        slopes, pushes = true[layer].copy(), np.empty(subbands, np.complex64)
        remove_earlier(slopes, units, layer * orthogonal)
        pulls, score, length = overlaps(slopes, units[layer]), 1e-6, 0.0
        for subband in range(subbands):
            score += power(pulls[subband]) / subbands
            length += lengths[layer, subband] / subbands
        for subband in range(subbands):
            stride = length * (1 + SHORT_ROW) / ((lengths[layer, subband] / length + SHORT_ROW) * score)
            pushes[subband] = stride * power(pulls[subband])
            pulls[subband] *= stride
        for row in range(rows):
            for subband in range(subbands):
                pulled = times(slopes[row, subband], pulls[subband])
                slopes[row, subband] = pulled - times(units[layer, row, subband], pushes[subband])
        np.dot(slopes, analysis.T, steps[layer])
        weights[layer], total = score / (subbands * length * length), total + score
    return steps, weights, total


@kernel
def guess(worth: float, cost: float) -> float:
    """The mean bits of a bin that is worth so many, and at least costs `cost` if it is sent."""
    odds = (worth / (cost + ROUNDING_LOSS)) ** 2
    kept = odds * odds / (1 + odds * odds)
    return kept * (cost + 1.3 * np.log2(worth / FIRST_RING_POWER) if worth > FIRST_RING_POWER else cost)


@kernel
def draft(
    true: np.ndarray,
    bins: np.ndarray,
    tones: np.ndarray,
    orthogonal: bool,
    costs: np.ndarray,
    budget: float,
    price: float,
    rounds: int,
) -> float:
    """Make `bins` sparse, in place, by turning and stretching subbands, which SGCS ignores.

    `price` is the SGCS that a bit should buy. Returns the price that meets `budget`.
    """
    flat_costs = costs.reshape(len(bins), -1)
    for _ in range(rounds):
        steps, weights, _ = aim(true, bins, tones, orthogonal)
        flat, flat_steps = bins.reshape(len(bins), -1), steps.reshape(len(bins), -1)
        spent = 0.0
        for layer in range(len(bins)):
            scale, strongest = weights[layer] / price, 0.0
            for at in range(flat.shape[1]):
                value = flat[layer, at] + STRIDE * flat_steps[layer, at]
                worth, cost = power(value) * scale, flat_costs[layer, at]
                flat[layer, at] = value * np.float32(worth * worth / (worth * worth + cost * cost) + 1e-6)
                if 3 * worth > cost:
                    bits = guess(worth, cost)
                    spent, strongest = spent + bits, max(strongest, bits)
            spent -= strongest - ANCHOR_BITS
        price = min(max(price * min(max((spent + 8) / (budget + 8), 0.25), 4) ** 1.2, 1e-8), 0.03)
    return price
