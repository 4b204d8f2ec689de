"""A set of paths fitted to one channel: their gains by least squares, and what they leave."""

import math
from typing import NamedTuple

import numpy as np

from neft.codecs.geometric.algebra import add_scaled, copy, dot, eliminate, power, solve, turn
from neft.codecs.geometric.aperture import (
    CURVATURE,
    DELAY,
    FLAT,
    PATH_COLUMNS,
    START,
    STOP,
    Aperture,
    centre,
)
from neft.codecs.geometric.compiling import allocating, inner
from neft.codecs.geometric.waves import by_curvature, by_direction, shine, shine_band, trace

RIDGE = 2e-6  # above the rounding of float32 sums, so that two like paths cannot take huge, opposed gains


class Fit(NamedTuple):
    """One thread's working memory. Kernels are told how many of the paths are in use."""

    signal: np.ndarray  # complex64 [rx, subcarrier · tx], at unit power
    residual: np.ndarray  # likewise
    paths: np.ndarray  # [path, PATH_COLUMNS]
    shared: np.ndarray  # [FLAT, SPLIT]
    gains: np.ndarray  # complex128 [rx, path]
    atoms: np.ndarray  # complex64 [path, subcarrier · tx]
    slopes: np.ndarray  # complex64 [path, 2 + dimensions, tx]: at the carrier, the wave and its derivatives
    rays: np.ndarray  # [4, tx]: scratch


def make_fit(aperture: Aperture, rx: int, paths: int) -> Fit:
    tx = aperture.points.shape[1]
    signal, residual, atoms = (
        np.empty((rows, aperture.tones * tx), np.complex64) for rows in (rx, rx, paths)
    )
    gains, slopes = (
        np.empty((rx, paths), complex),
        np.empty((paths, 2 + aperture.dimensions, tx), np.complex64),
    )
    rows = np.empty((paths, PATH_COLUMNS))
    return Fit(signal, residual, rows, np.empty(2), gains, atoms, slopes, np.empty((4, tx)))


@inner
def draw(fit: Fit, aperture: Aperture, index: int) -> None:
    """Compute one path's atom and slopes."""
    path, slopes = fit.paths[index], fit.slopes[index]
    start, stop, origin = int(path[START]), int(path[STOP]), centre(aperture, path[START], path[STOP])
    trace(aperture.points, start, stop, origin, path, fit.rays)
    shine_band(fit.rays, path, fit.shared, start, stop, fit.atoms[index])
    wave = slopes[0, start:stop]
    if aperture.tones > 1:
        shine(fit.rays, path, fit.shared, 0.0, wave)
    else:
        copy(wave, fit.atoms[index, start:stop])
    by_curvature(fit.rays, path[CURVATURE], fit.shared[FLAT], wave, slopes[1, start:stop])
    for axis in range(aperture.dimensions):
        places = aperture.points[axis, start:stop]
        by_direction(fit.rays, places, origin[axis], wave, slopes[2 + axis, start:stop])


@allocating
def overlaps(fit: Fit, count: int) -> np.ndarray:
    """The atoms' Gram matrix, after elimination."""
    gram = np.empty((count, count), np.complex128)
    for row in range(count):
        for column in range(row, count):
            gram[row, column] = dot(fit.atoms[row], fit.atoms[column])
        gram[row, row] *= 1 + RIDGE
    eliminate(gram, count)
    return gram


@allocating
def settle(fit: Fit, aperture: Aperture, drawn: int, count: int) -> float:
    """Draw all but the first `drawn` paths, solve for the gains, and return the residual's energy."""
    for index in range(drawn, count):
        draw(fit, aperture, index)
    gram, error = overlaps(fit, count), 0.0
    for rx in range(len(fit.signal)):
        gains, residual = fit.gains[rx], fit.residual[rx]
        for index in range(count):
            gains[index] = dot(fit.atoms[index], fit.signal[rx])
        solve(gram, gains)
        copy(residual, fit.signal[rx])
        for index in range(count):
            add_scaled(residual, -gains[index], fit.atoms[index])
        error += dot(residual, residual).real
    return error


@allocating
def snapshot(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    return fit.paths.copy(), fit.shared.copy()


@inner
def restore(fit: Fit, saved: tuple[np.ndarray, np.ndarray]) -> None:
    """Go back to a `snapshot`, which must then be settled."""
    copy(fit.paths, saved[0])
    copy(fit.shared, saved[1])


@inner
def edges(fit: Fit, count: int) -> int:
    """How many ends of the paths' spans lie inside the array."""
    total = 0
    for index in range(count):
        total += (fit.paths[index, START] > 0) + (fit.paths[index, STOP] < fit.rays.shape[1])
    return total


@inner
def strength(fit: Fit, index: int) -> float:
    """A path's squared gain, summed over the receive antennas."""
    total = 0.0
    for rx in range(len(fit.gains)):
        total += power(fit.gains[rx, index])
    return total


@allocating
def weakest(fit: Fit, count: int) -> tuple[int, float]:
    """The path that the others can best stand in for, and the energy that would be lost with it."""
    gram, unit = overlaps(fit, count), np.empty(count, np.complex128)
    found, least = 0, math.inf
    for index in range(count):
        unit[:] = 0
        unit[index] = 1
        solve(gram, unit)
        loss = strength(fit, index) / unit[index].real
        if loss < least:
            found, least = index, loss
    return found, least


@inner
def unknowns(aperture: Aperture) -> int:
    """How many of a path's parameters are fitted: curvature, directions, and any delay."""
    return 1 + aperture.dimensions + (aperture.tones > 1)


@inner
def column_of(aperture: Aperture, unknown: int) -> int:
    return unknown if unknown <= aperture.dimensions else DELAY


@allocating
def hessian(fit: Fit, aperture: Aperture, count: int, stiffness: float) -> np.ndarray:
    """The Gauss–Newton matrix of every path's unknowns, with the gains free to follow (Kaufman's).

    It takes each atom as a product of an antenna part and a subcarrier part. That leaves out beam split,
    which is the same for any two paths that are close enough to matter here. `stiffness` holds the gains.
    """
    each, spatial = unknowns(aperture), fit.slopes.shape[1]
    size = count * each
    gram = np.empty((count + size, count + size), np.complex128)
    band = np.empty(3, np.complex128)
    for left in range(count):
        for right in range(left, count):
            start = int(max(fit.paths[left, START], fit.paths[right, START]))
            stop = max(int(min(fit.paths[left, STOP], fit.paths[right, STOP])), start)
            _band_moments(aperture.tones, fit.paths[right, DELAY] - fit.paths[left, DELAY], band)
            for first in range(1 + each):
                for second in range(first if left == right else 0, 1 + each):
                    one, other = fit.slopes[left, first % spatial], fit.slopes[right, second % spatial]
                    value = (
                        dot(one[start:stop], other[start:stop]) * band[first // spatial + second // spatial]
                    )
                    value *= -1 if first == spatial else 1
                    row = count + left * each + first - 1 if first else left
                    column = count + right * each + second - 1 if second else right
                    gram[row, column], gram[column, row] = value, value.conjugate()
        gram[left, left] *= 1 + stiffness
    eliminate(gram, count)
    matrix = np.zeros((size, size), np.complex128)
    for left in range(count):
        for right in range(left, count):
            gains = 0j
            for rx in range(len(fit.gains)):
                gains += fit.gains[rx, left].conjugate() * fit.gains[rx, right]
            for row in range(left * each, (left + 1) * each):
                for column in range(max(row, right * each), (right + 1) * each):
                    matrix[row, column] = (gains * gram[count + row, count + column]).real
    return matrix


@inner
def _band_moments(tones: int, delay: float, band: np.ndarray) -> None:
    """Σ exp(−j2π·tone·delay) over the band, and its first two derivatives by the delay."""
    band[:] = 0
    value, rotor = turn(-delay * (tones - 1) / 2), turn(delay)
    for tone in range(tones):
        rate = -2j * math.pi * (tone - (tones - 1) / 2)
        band[0] += value
        band[1] += value * rate
        band[2] += value * rate * rate
        value *= rotor
