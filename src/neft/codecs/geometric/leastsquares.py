"""A set of paths fitted to one channel: their gains by least squares, and what they leave.

An atom is a path's wave on every used subcarrier and element. An error is a residual's energy.
"""

import math
from typing import NamedTuple

import numpy as np

from neft.codecs.geometric.algebra import add_scaled, copy, dot, eliminate, solve, turn
from neft.codecs.geometric.aperture import Aperture
from neft.codecs.geometric.paths import PATH, Record, centre, new_record, record_type
from neft.codecs.geometric.waves import by_curvature, by_direction, shine, shine_band, trace
from neft.kernels import kernel, power, times

RIDGE = 2e-6  # above the rounding of float32 sums, so that two like paths cannot take huge, opposed gains

STATE = record_type(
    count=np.int64,  # of the paths in use
    searches=np.int64,  # for a path, so far
    is_flat=np.bool_,
    split=np.float64,
    error=np.float64,  # as last settled
    price=np.float64,  # the error that one bit is worth
    scale=np.float64,  # the channel over the signal
)


class Fit(NamedTuple):
    """One thread's working memory."""

    aperture: Aperture
    state: Record  # STATE
    signal: np.ndarray  # complex64 [branch, subcarrier · element], at unit power
    residual: np.ndarray  # likewise
    paths: np.ndarray  # PATH [path]
    gains: np.ndarray  # complex128 [branch, path]
    atoms: np.ndarray  # complex64 [path, subcarrier · element]
    slopes: np.ndarray  # complex64 [path, 2 + dimensions, element]: at the carrier, wave and derivatives


class Snapshot(NamedTuple):
    paths: np.ndarray
    is_flat: bool
    split: float


def make_fit(aperture: Aperture, paths: int, drawn: int | None = None) -> Fit:
    """Room for so many `paths`, and for the atoms of all of them or of `drawn`."""
    elements, branches = aperture.points.shape[1], aperture.polarisations * aperture.rx
    size = len(aperture.band) * elements
    return Fit(
        aperture,
        new_record(STATE),
        signal=np.empty((branches, size), np.complex64),
        residual=np.empty((branches, size), np.complex64),
        paths=np.zeros(paths, PATH),
        gains=np.zeros((branches, paths), np.complex128),
        atoms=np.empty((drawn or paths, size), np.complex64),
        slopes=np.empty((drawn or paths, 2 + aperture.dimensions, elements), np.complex64),
    )


@kernel(inline=True)
def _draw(fit: Fit, index: int) -> None:
    """Compute one path's atom and slopes."""
    aperture, state, path, slopes = fit.aperture, fit.state, fit.paths[index], fit.slopes[index]
    start, stop, origin = path.start, path.stop, centre(aperture, path.start, path.stop)
    rays = trace(aperture.points, start, stop, origin, path)
    shine_band(aperture, rays, start, state, fit.atoms[index])
    wave = slopes[0, start:stop]
    if aperture.subcarriers > 1:
        shine(rays, 0.0, state.split, state.is_flat, wave)
    else:
        copy(wave, fit.atoms[index, start:stop])
    by_curvature(rays, path.curvature, state.is_flat, wave, slopes[1, start:stop])
    for axis in range(aperture.dimensions):
        places = aperture.points[axis, start:stop]
        by_direction(rays.tapers, places, origin[axis], wave, slopes[2 + axis, start:stop])


@kernel
def overlaps(atoms: np.ndarray, count: int) -> np.ndarray:
    """The Gram matrix of the first `count` atoms, after elimination."""
    gram = np.empty((count, count), np.complex128)
    for row in range(count):
        for column in range(row, count):
            gram[row, column] = dot(atoms[row], atoms[column])
        gram[row, row] *= 1 + RIDGE
    eliminate(gram, count)
    return gram


@kernel
def settle(fit: Fit, drawn: int) -> None:
    """Draw all but the first `drawn` paths, and find the gains, the residual and the error."""
    count = fit.state.count
    for index in range(drawn, count):
        _draw(fit, index)
    gram, error = overlaps(fit.atoms, count), 0.0
    for branch in range(len(fit.signal)):
        gains, residual = fit.gains[branch], fit.residual[branch]
        for index in range(count):
            gains[index] = dot(fit.atoms[index], fit.signal[branch])
        solve(gram, gains)
        copy(residual, fit.signal[branch])
        for index in range(count):
            add_scaled(residual, -gains[index], fit.atoms[index])
        error += dot(residual, residual).real
    fit.state.error = error


@kernel
def snapshot(fit: Fit) -> Snapshot:
    return Snapshot(fit.paths[: fit.state.count].copy(), fit.state.is_flat, fit.state.split)


@kernel
def restore(fit: Fit, saved: Snapshot) -> None:
    """Go back to a `snapshot`, which must then be settled."""
    copy(fit.paths, saved.paths)
    fit.state.count, fit.state.is_flat, fit.state.split = len(saved.paths), saved.is_flat, saved.split


@kernel
def edges(fit: Fit) -> int:
    """How many ends of the paths' spans lie inside the array."""
    total = 0
    for index in range(fit.state.count):
        total += (fit.paths[index].start > 0) + (fit.paths[index].stop < fit.aperture.points.shape[1])
    return total


@kernel
def strength(gains: np.ndarray, index: int) -> float:
    """A path's squared gain, summed over the branches."""
    total = 0.0
    for branch in range(len(gains)):
        total += power(gains[branch, index])
    return total


@kernel
def weakest(fit: Fit) -> tuple[int, float]:
    """The path that the others can best stand in for, and the error that its loss would add."""
    count = fit.state.count
    gram, unit = overlaps(fit.atoms, count), np.empty(count, np.complex128)
    found, least = 0, math.inf
    for index in range(count):
        unit[:] = 0
        unit[index] = 1
        solve(gram, unit)
        loss = strength(fit.gains, index) / unit[index].real
        if loss < least:
            found, least = index, loss
    return found, least


@kernel
def unknowns(aperture: Aperture) -> int:
    """How many of a path's parameters are fitted. They are its curvature, its directions, and any delay."""
    return 1 + aperture.dimensions + (aperture.subcarriers > 1)


@kernel
def hessian(fit: Fit, stiffness: float) -> np.ndarray:
    """The Gauss–Newton matrix of every path's unknowns, with the gains free to follow (Kaufman's).

    `stiffness` holds the gains.
    """
    count, each = fit.state.count, unknowns(fit.aperture)
    gram = _derivative_overlaps(fit)
    for index in range(count):
        gram[index, index] *= 1 + stiffness
    eliminate(gram, count)
    matrix = np.empty((count * each, count * each), np.complex128)
    matrix[:] = 0
    for left in range(count):
        for right in range(left, count):
            gains = 0j
            for branch in range(len(fit.gains)):
                gains += times(fit.gains[branch, left].conjugate(), fit.gains[branch, right])
            for row in range(left * each, (left + 1) * each):
                for column in range(max(row, right * each), (right + 1) * each):
                    matrix[row, column] = times(gains, gram[count + row, count + column]).real
    return matrix


@kernel
def _derivative_overlaps(fit: Fit) -> np.ndarray:
    """The Gram matrix of the atoms, and after them of each one's derivatives by its unknowns.

    It takes an atom as the product of a part over elements and a part over subcarriers. That leaves out beam
    split, which is the same for any two paths that are close enough to matter here.
    """
    count, each, spatial = fit.state.count, unknowns(fit.aperture), fit.slopes.shape[1]
    gram = np.empty((count * (1 + each), count * (1 + each)), np.complex128)
    for left in range(count):
        for right in range(left, count):
            start = max(fit.paths[left].start, fit.paths[right].start)
            stop = max(min(fit.paths[left].stop, fit.paths[right].stop), start)
            moments = _band_moments(fit.aperture.band, fit.paths[right].delay - fit.paths[left].delay)
            for first in range(1 + each):
                row = count + left * each + first - 1 if first else left
                one, by_delay = fit.slopes[left, first % spatial, start:stop], first // spatial
                for second in range(first if left == right else 0, 1 + each):
                    column = count + right * each + second - 1 if second else right
                    value = dot(one, fit.slopes[right, second % spatial, start:stop])
                    value = times(-value if by_delay else value, moments[by_delay + second // spatial])
                    gram[row, column], gram[column, row] = value, value.conjugate()
    return gram


@kernel
def _band_moments(band: np.ndarray, delay: float) -> tuple[complex, complex, complex]:
    """Σ exp(−j2π·subcarrier·delay) over the band, and its first two derivatives by the delay."""
    total = slope = curve = 0j
    value, rotor = turn(delay * band[0]), turn(delay)
    for at in range(len(band)):
        if at and band[at] - band[at - 1] > 1:
            value = turn(delay * band[at])
        rate = complex(0, -2 * math.pi * band[at])
        rising = times(value, rate)
        total, slope, curve = total + value, slope + rising, curve + times(rising, rate)
        value = times(value, rotor)
    return total, slope, curve
