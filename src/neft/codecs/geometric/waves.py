"""A path's spherical wave on every antenna and subcarrier, and how it changes with the path."""

import math

import numpy as np

from neft.channels.wave import phasor, wavefront
from neft.codecs.geometric.aperture import CURVATURE, DELAY, DIRECTION, FLAT, SPLIT, Point
from neft.codecs.geometric.compiling import inner

# Rows of the scratch array that `trace` fills.
OFFSET, TAPER, ALONG, SQUARE = range(4)


@inner
def trace(
    points: np.ndarray, start: int, stop: int, origin: Point, path: np.ndarray, rays: np.ndarray
) -> None:
    """Fill `rays` [4, stop − start or more] with how points[:, start:stop] see the path."""
    xs, ys, zs = points[0, start:stop], points[1, start:stop], points[2, start:stop]
    offsets, tapers, alongs, squares = rays[OFFSET], rays[TAPER], rays[ALONG], rays[SQUARE]
    u, v, w, curvature = path[DIRECTION], path[DIRECTION + 1], path[DIRECTION + 2], path[CURVATURE]
    for at in range(len(xs)):
        x, y, z = xs[at] - origin[0], ys[at] - origin[1], zs[at] - origin[2]
        alongs[at], squares[at] = u * x + v * y + w * z, x * x + y * y + z * z
    for at in range(len(xs)):
        offsets[at], tapers[at] = wavefront(alongs[at], squares[at], curvature)


@inner
def shine(rays: np.ndarray, path: np.ndarray, shared: np.ndarray, tone: float, wave: np.ndarray) -> None:
    """The traced wave into complex64 `wave`, `tone` subcarriers from the middle of the band."""
    offsets, tapers = rays[OFFSET], rays[TAPER]
    ratio, cycles, flat = 1 + tone * shared[SPLIT], tone * path[DELAY], shared[FLAT] > 0
    for at in range(len(wave)):
        cosine, sine = phasor(cycles + ratio * offsets[at])
        weight = np.float32(1.0 if flat else tapers[at])
        wave[at] = complex(weight * np.float32(cosine), weight * np.float32(sine))


@inner
def shine_band(
    rays: np.ndarray, path: np.ndarray, shared: np.ndarray, start: int, stop: int, atom: np.ndarray
) -> None:
    """The traced wave into `atom` [subcarrier · tx], zero outside start:stop."""
    tx = rays.shape[1]
    tones = len(atom) // tx
    if stop - start < tx:
        atom[:] = 0
    for tone in range(tones):
        shine(rays, path, shared, tone - (tones - 1) / 2, atom[tone * tx + start : tone * tx + stop])


@inner
def bending(rays: np.ndarray, at: int) -> float:
    """The derivative of a traced point's offset by the curvature."""
    return rays[TAPER, at] * (rays[SQUARE, at] - rays[OFFSET, at] * rays[OFFSET, at]) / 2


@inner
def by_curvature(
    rays: np.ndarray, curvature: float, flat: float, wave: np.ndarray, slope: np.ndarray
) -> None:
    """The derivative of `wave` by the curvature, into `slope`."""
    for at in range(len(wave)):
        swell = (
            (1 - flat) * (rays[ALONG, at] - curvature * rays[SQUARE, at]) * rays[TAPER, at] * rays[TAPER, at]
        )
        slope[at] = wave[at] * complex(np.float32(swell), np.float32(-2 * math.pi * bending(rays, at)))


@inner
def by_direction(
    rays: np.ndarray, places: np.ndarray, middle: float, wave: np.ndarray, slope: np.ndarray
) -> None:
    """The derivative of `wave`'s phase by the direction cosine along which the antennas lie at `places`."""
    for at in range(len(wave)):
        rate = np.float32(2 * math.pi * rays[TAPER, at] * (places[at] - middle))
        slope[at] = complex(-rate * wave[at].imag, rate * wave[at].real)
