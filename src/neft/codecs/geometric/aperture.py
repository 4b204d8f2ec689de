"""The array in its own frame, and how one path is described on it.

Lengths are in carrier wavelengths. A path is a row of float64, seen from the centre of its own span of the
array, which keeps its parameters nearly independent.
"""

import math
from typing import NamedTuple

import numpy as np

from neft.channels.layout import Layout
from neft.channels.wave import wavefront
from neft.codecs.geometric.algebra import inner

# A path's columns: 1/distance; three direction cosines; cycles for each subcarrier; its span of antennas.
CURVATURE, DIRECTION, DELAY, START, STOP = 0, 1, 4, 5, 6
PATH_COLUMNS = 7
# What a channel's paths share: whether amplitude is level along the array; subcarrier spacing over carrier.
FLAT, SPLIT = 0, 1
MAX_BANDWIDTH = 0.5  # over the carrier, where the layout does not state it

Point = tuple[float, float, float]


class Aperture(NamedTuple):
    points: np.ndarray  # [3, tx] along the array's principal axes, sorted along the first
    moments: np.ndarray  # [tx + 1, 6]: running sums of the coordinates and of their squares
    dimensions: int  # 1 for a line, 2 for a plane
    radius: float
    aliased: bool  # at half a wavelength, direction cosines 2 apart look alike
    tones: int
    split: float  # subcarrier spacing over carrier; negative if each payload has to say


def make_aperture(layout: Layout) -> tuple[Aperture, np.ndarray]:
    """The aperture, and which of the layout's antennas each of its points is."""
    points = layout.antennas()
    points = points @ _principal_axes(points) if layout.positions else points[:, [1, 2, 0]]
    thick = points.std(axis=0) > 1e-4
    dimensions = int(np.flatnonzero(thick).max(initial=0)) + 1
    points[:, dimensions:] = 0
    order = np.argsort(np.rint(points[:, 0] * 1024), stable=True)
    points = points[order]
    moments = np.zeros((layout.tx + 1, 6))
    np.cumsum(np.hstack([points, points**2]), axis=0, out=moments[1:])
    steps = 2 * (points - points[0])
    aliased = bool(np.abs(steps - np.rint(steps)).max() < 0.01)
    radius = max(float(np.linalg.norm(points, axis=1).max()), 0.25)
    ratios = layout.frequency_ratios()
    split = float(ratios[1] - ratios[0]) or -1.0 if len(ratios) > 1 else 0.0
    points = np.ascontiguousarray(points.T)
    return Aperture(points, moments, dimensions, radius, aliased, layout.subcarriers, split), order


def _principal_axes(points: np.ndarray) -> np.ndarray:
    """Columns, longest first. Ties and signs are settled here, so that every LAPACK gives the same."""
    scatter = points.T @ points
    axes = np.linalg.eigh(scatter + np.diag([0, 2e-7, 1e-7]) * np.trace(scatter))[1][:, ::-1]
    return axes * np.sign(np.sqrt([2, 3, 7]) @ axes)


@inner
def centre(aperture: Aperture, start: float, stop: float) -> Point:
    low, high = aperture.moments[int(start)], aperture.moments[int(stop)]
    count = stop - start
    return (high[0] - low[0]) / count, (high[1] - low[1]) / count, (high[2] - low[2]) / count


@inner
def variance(aperture: Aperture, start: int, stop: int, axis: int) -> float:
    low, high = aperture.moments[start], aperture.moments[stop]
    mean = (high[axis] - low[axis]) / (stop - start)
    return max((high[3 + axis] - low[3 + axis]) / (stop - start) - mean * mean, 0.0)


@inner
def sharpest(aperture: Aperture, origin: Point) -> float:
    """The greatest curvature seen from `origin`: the source stays clear of every antenna."""
    return 0.95 / (aperture.radius + math.sqrt(origin[0] ** 2 + origin[1] ** 2 + origin[2] ** 2))


@inner
def confine(aperture: Aperture, path: np.ndarray, origin: Point) -> None:
    """Bring a path's parameters into their ranges."""
    square = 0.0
    for column in range(DIRECTION, DELAY):
        if aperture.aliased and abs(path[column]) > 1:
            path[column] -= 2 * np.rint(path[column] / 2)
        square += path[column] ** 2
    for column in range(DIRECTION, DELAY):
        path[column] /= math.sqrt(max(square, 1.0))
    path[CURVATURE] = min(max(path[CURVATURE], 0.0), sharpest(aperture, origin))
    path[DELAY] -= np.rint(path[DELAY])


@inner
def move_origin(aperture: Aperture, path: np.ndarray, old: Point, new: Point, split: float) -> None:
    """Describe the same wave from another point."""
    along = square = 0.0
    for axis in range(3):
        along += path[DIRECTION + axis] * (new[axis] - old[axis])
        square += (new[axis] - old[axis]) ** 2
    path[CURVATURE] = min(path[CURVATURE], 0.99 / math.sqrt(square + 1e-9))
    offset, taper = wavefront(along, square, path[CURVATURE])
    for axis in range(3):
        path[DIRECTION + axis] = (path[DIRECTION + axis] - path[CURVATURE] * (new[axis] - old[axis])) * taper
    path[CURVATURE] *= taper
    path[DELAY] += split * offset
    confine(aperture, path, new)
