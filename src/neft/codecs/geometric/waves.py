"""A path's spherical wave on every element and subcarrier, and how it changes with the path."""

import math
from typing import NamedTuple

import numpy as np

from neft.channels.wave import phasor, wavefront
from neft.codecs.geometric.aperture import Aperture, Point
from neft.codecs.geometric.paths import Record
from neft.kernels import kernel, times


class Rays(NamedTuple):
    """How some points see a path. Each array is [point]."""

    offsets: np.ndarray  # distance to the source, less the origin's
    tapers: np.ndarray  # amplitude, over the origin's
    alongs: np.ndarray  # place along the path's direction
    squares: np.ndarray  # squared distance from the origin
    delay: float  # the path's


@kernel
def trace(points: np.ndarray, start: int, stop: int, origin: Point, path: Record) -> Rays:
    """How points[:, start:stop] see the path."""
    xs, ys, zs = points[0, start:stop], points[1, start:stop], points[2, start:stop]
    rows = np.empty((4, len(xs)))
    offsets, tapers, alongs, squares = rows[0], rows[1], rows[2], rows[3]
    u, v, w, curvature = path.direction[0], path.direction[1], path.direction[2], path.curvature
    for at in range(len(xs)):
        x, y, z = xs[at] - origin[0], ys[at] - origin[1], zs[at] - origin[2]
        alongs[at], squares[at] = u * x + v * y + w * z, x * x + y * y + z * z
    for at in range(len(xs)):
        offsets[at], tapers[at] = wavefront(alongs[at], squares[at], curvature)
    return Rays(offsets, tapers, alongs, squares, path.delay)


@kernel
def shine(rays: Rays, subcarrier: float, split: float, is_flat: bool, wave: np.ndarray) -> None:
    """The traced wave into complex64 `wave`, at `subcarrier` from the middle of the band."""
    offsets, tapers = rays.offsets, rays.tapers
    ratio, cycles = 1 + subcarrier * split, subcarrier * rays.delay
    for at in range(len(wave)):
        cosine, sine = phasor(cycles + ratio * offsets[at])
        weight = np.float32(1.0 if is_flat else tapers[at])
        wave[at] = complex(weight * np.float32(cosine), weight * np.float32(sine))


@kernel
def shine_band(aperture: Aperture, rays: Rays, start: int, common: Record, atom: np.ndarray) -> None:
    """The wave traced from element `start` on, into `atom` [subcarrier · element], and zero elsewhere."""
    elements, seen = aperture.points.shape[1], len(rays.offsets)
    if seen < elements:
        atom[:] = 0
    for at in range(len(aperture.band)):
        first = at * elements + start
        shine(rays, aperture.band[at], common.split, common.is_flat, atom[first : first + seen])


@kernel
def bending(offset: float, taper: float, square: float) -> float:
    """The derivative of a traced point's offset by the curvature."""
    return taper * (square - offset * offset) / 2


@kernel
def by_curvature(rays: Rays, curvature: float, is_flat: bool, wave: np.ndarray, slope: np.ndarray) -> None:
    """The derivative of `wave` by the curvature, into `slope`."""
    offsets, tapers, alongs, squares, _ = rays
    falling = 0.0 if is_flat else 1.0
    for at in range(len(wave)):
        swell = falling * (alongs[at] - curvature * squares[at]) * tapers[at] * tapers[at]
        rate = -2 * math.pi * bending(offsets[at], tapers[at], squares[at])
        slope[at] = times(wave[at], complex(np.float32(swell), np.float32(rate)))


@kernel
def by_direction(
    tapers: np.ndarray, places: np.ndarray, middle: float, wave: np.ndarray, slope: np.ndarray
) -> None:
    """The derivative of `wave`'s phase by the direction cosine along which the elements lie at `places`."""
    for at in range(len(wave)):
        rate = np.float32(2 * math.pi * tapers[at] * (places[at] - middle))
        slope[at] = complex(-rate * wave[at].imag, rate * wave[at].real)
