"""Line a wave up with the residual on a window of the array, by scanning one parameter at a time."""

import math
from typing import NamedTuple

import numpy as np

from neft.channels.wave import phasor
from neft.codecs.geometric.aperture import Aperture, Point
from neft.codecs.geometric.paths import Record, sharpest
from neft.codecs.geometric.waves import Rays, bending
from neft.kernels import kernel, times

SCAN_STEP = 0.5  # radians, root mean square over the window
MOST_STEPS = 12  # each way
THIN = 0.1  # wavelengths, root mean square: a window so thin says little of a direction


class Window(NamedTuple):
    members: np.ndarray  # elements, the nearest to its tile first
    known: int  # how many of them the last, smaller window covered
    points: np.ndarray  # [3, member or more]
    origin: Point
    rays: Rays


class Sweep(NamedTuple):
    """The shifts that a scan tries: `steps` to each side of zero, as far as they lie from `low` to `high`."""

    low: float
    high: float
    step: float
    steps: int


@kernel(inline=True)
def line_up(aperture: Aperture, window: Window, turned: np.ndarray, path: Record) -> float:
    """Move `path` to level the phase of `turned`, and return |Σ turned|² after that."""
    rates, moves = _independent_moves(window, aperture.dimensions)
    curving = aperture.dimensions
    for move in range(curving, -1, -1):
        rate, low, high = rates[move], -2.0, 2.0
        if move == curving:
            low, high = -path.curvature, sharpest(aperture.radius, path, window.origin) - path.curvature
        spread = math.sqrt(_covariance(rate, rate, len(rate)) + 1e-30)
        step = SCAN_STEP / (2 * math.pi * spread)
        growth = spread / math.sqrt(_covariance(rate, rate, window.known) + 1e-30)  # and so of the doubt
        steps = int(min(max(1.5 * growth + 0.1, 3), MOST_STEPS)) if 16 * (high - low) > step else 0
        shift = _scan(turned, rate, Sweep(low, high, step, steps))
        path.curvature += shift * moves[move, curving]
        for axis in range(aperture.dimensions):
            path.direction[axis] += shift * moves[move, axis]
    return _coherent_power(turned)


@kernel
def _independent_moves(window: Window, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Moves that are orthogonal on the known members, so that no scan spoils what those have settled.

    On an arc, for one, they cannot tell a change of curvature from one of direction. Returns the cycles that
    each adds [move, member], and what it changes [move, each direction and then the curvature].
    """
    offsets, tapers, _, squares, _ = window.rays
    rates, moves = np.empty((dimensions + 1, len(offsets))), np.empty((dimensions + 1, dimensions + 1))
    moves[:] = 0
    for move in range(dimensions + 1):
        moves[move, move], rate = 1, rates[move]
        if move == dimensions:
            for at in range(len(rate)):
                rate[at] = bending(offsets[at], tapers[at], squares[at])
        else:
            middle, places = window.origin[move], window.points[move]
            for at in range(len(rate)):
                rate[at] = (middle - places[at]) * tapers[at]
        for earlier in range(move):
            other = rates[earlier]
            share = _covariance(rate, other, window.known) / (
                _covariance(other, other, window.known) + THIN**2
            )
            for at in range(len(rate)):
                rate[at] -= share * other[at]
            for column in range(move):
                moves[move, column] -= share * moves[earlier, column]
    return rates, moves


@kernel(reorder_sums=True)
def _covariance(left: np.ndarray, right: np.ndarray, count: int) -> float:
    """Of the first `count` entries."""
    first = second = both = 0.0
    for at in range(count):
        one, other = left[at] - left[0], right[at] - right[0]
        first, second, both = first + one, second + other, both + one * other
    return (both - first * second / count) / count


@kernel(inline=True)
def _scan(turned: np.ndarray, rates: np.ndarray, sweep: Sweep) -> float:
    """Find the shift that best lines up `turned`, and apply it. A unit shift adds `rates` cycles."""
    rotors = np.empty(len(turned), np.complex64)
    _phasors(rates, -sweep.step, rotors)
    shift = _summit(_heights(turned, rotors, sweep.steps), sweep)
    _phasors(rates, -shift, rotors)
    for at in range(len(turned)):
        turned[at] = times(turned[at], rotors[at])
    return shift


@kernel(reorder_sums=True)
def _heights(values: np.ndarray, rotors: np.ndarray, steps: int) -> np.ndarray:
    """|Σ values · rotorsⁿ| for each n from −`steps` to `steps`."""
    heights, rows = np.empty(2 * steps + 1), np.empty((6, len(values)), np.float32)
    real, imag, rotor_real, rotor_imag, cosines, sines = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    for at in range(len(values)):  # apart, the real and imaginary parts vectorise without shuffling
        real[at], imag[at] = values[at].real, values[at].imag
    for at in range(len(values)):
        rotor_real[at], rotor_imag[at] = rotors[at].real, rotors[at].imag
    cosines[:] = 1
    sines[:] = 0
    for step in range(steps + 1):
        even_real = even_imag = odd_real = odd_imag = np.float32(0)
        for at in range(len(values)):
            cosine, sine = cosines[at], sines[at]
            even_real, even_imag = even_real + real[at] * cosine, even_imag + imag[at] * cosine
            odd_real, odd_imag = odd_real - imag[at] * sine, odd_imag + real[at] * sine
            cosines[at] = cosine * rotor_real[at] - sine * rotor_imag[at]
            sines[at] = cosine * rotor_imag[at] + sine * rotor_real[at]
        heights[steps + step] = math.sqrt((even_real + odd_real) ** 2 + (even_imag + odd_imag) ** 2)
        heights[steps - step] = math.sqrt((even_real - odd_real) ** 2 + (even_imag - odd_imag) ** 2)
    return heights


@kernel
def _summit(heights: np.ndarray, sweep: Sweep) -> float:
    """The shift at the top of the tallest peak."""
    low, high, step, steps = sweep
    shift, tallest = 0.0, -1.0
    for at in range(len(heights)):
        place, height = float(at - steps), heights[at]
        if not low - step / 2 < place * step < high + step / 2:
            continue
        if 0 < at < 2 * steps:  # a gap in the array makes several peaks alike, so compare their tops
            left, right = heights[at - 1], heights[at + 1]
            slope, arch = (right - left) / 2, 2 * height - left - right
            nudge = min(max(slope / max(arch, 1e-30), -0.5), 0.5)
            place, height = place + nudge, height + nudge * (slope - nudge * arch / 2)
        if height > tallest:
            shift, tallest = min(max(place * step, low), high), height
    return shift


@kernel(reorder_sums=True)
def _coherent_power(values: np.ndarray) -> float:
    real = imag = np.float32(0)
    for at in range(len(values)):
        real, imag = real + values[at].real, imag + values[at].imag
    return float(real * real + imag * imag)


@kernel
def _phasors(rates: np.ndarray, shift: float, rotors: np.ndarray) -> None:
    for at in range(len(rotors)):
        cosine, sine = phasor(shift * rates[at])
        rotors[at] = complex(np.float32(cosine), np.float32(sine))
