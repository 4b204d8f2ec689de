"""The array in its own frame, and how one path is described on it.

Lengths are in carrier wavelengths. A path is a row of float64, seen from the centre of its own span of the
array, which keeps its parameters nearly independent.
"""

import math
from typing import NamedTuple

import numpy as np

from neft.channels.layout import Layout
from neft.channels.wave import wavefront
from neft.codecs.geometric.compiling import inner, summing
from neft.errors import NeftError

# A path's columns: 1/distance; three direction cosines; cycles for each subcarrier; its span of antennas.
CURVATURE, DIRECTION, DELAY, START, STOP = 0, 1, 4, 5, 6
PATH_COLUMNS = 7
# What a channel's paths share: whether amplitude is level along the array; subcarrier spacing over carrier.
FLAT, SPLIT = 0, 1
MAX_BANDWIDTH = 0.5  # over the carrier, where the layout does not state it
MAX_RADIUS = 2**17

Point = tuple[float, float, float]


class Aperture(NamedTuple):
    points: np.ndarray  # [3, tx] along the array's principal axes, sorted along the first
    sums: np.ndarray  # [tx + 1, 3]: running sums of the points
    variances: Point  # of the points, along each axis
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
    sums = np.vstack([np.zeros(3), points.cumsum(axis=0)])
    x, y, z = points.var(axis=0).tolist()
    steps = 2 * (points - points[0])
    aliased = bool(np.abs(steps - np.rint(steps)).max() < 0.01)
    radius = max(float(np.linalg.norm(points, axis=1).max()), 0.25)
    if radius > MAX_RADIUS:
        raise NeftError(
            f"The array reaches {radius:.3g} wavelengths from its centre, past geometric's limit of "
            f"{MAX_RADIUS:,}; check that --array is in metres and --carrier in hertz."
        )
    ratios = layout.frequency_ratios()
    split = float(ratios[1] - ratios[0]) or -1.0 if len(ratios) > 1 else 0.0
    points = np.ascontiguousarray(points.T)
    return Aperture(points, sums, (x, y, z), dimensions, radius, aliased, layout.subcarriers, split), order


def _principal_axes(points: np.ndarray) -> np.ndarray:
    """Columns, longest first. Ties and signs are settled here, so that every LAPACK gives the same."""
    scatter = points.T @ points
    axes = np.linalg.eigh(scatter + np.diag([0, 2e-7, 1e-7]) * np.trace(scatter))[1][:, ::-1]
    return axes * np.sign(np.sqrt([2, 3, 7]) @ axes)


@inner
def centre(aperture: Aperture, start: float, stop: float) -> Point:
    low, high = aperture.sums[int(start)], aperture.sums[int(stop)]
    count = stop - start
    return (high[0] - low[0]) / count, (high[1] - low[1]) / count, (high[2] - low[2]) / count


@summing
def variance(aperture: Aperture, start: int, stop: int, axis: int) -> float:
    """Not from running sums of squares: the format depends on it, and their rounding differs by machine."""
    mean, total = centre(aperture, float(start), float(stop))[axis], 0.0
    places = aperture.points[axis, start:stop]
    for at in range(len(places)):
        total += (places[at] - mean) * (places[at] - mean)
    return total / len(places)


@inner
def sharpest(aperture: Aperture, path: np.ndarray, origin: Point) -> float:
    """The greatest curvature of a path seen from `origin`: its source stays clear of the array."""
    clear, along, square = aperture.radius / 0.95, 0.0, 0.0
    for axis in range(3):
        along, square = along + path[DIRECTION + axis] * origin[axis], square + origin[axis] * origin[axis]
    return 1 / max(math.sqrt(along * along + clear * clear - square) - along, clear)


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
    path[CURVATURE] = min(max(path[CURVATURE], 0.0), sharpest(aperture, path, origin))
    path[DELAY] -= np.rint(path[DELAY])


@inner
def move_origin(aperture: Aperture, path: np.ndarray, old: Point, new: Point, split: float) -> None:
    """Describe the same confined wave from another point."""
    along = square = 0.0
    for axis in range(3):
        along += path[DIRECTION + axis] * (new[axis] - old[axis])
        square += (new[axis] - old[axis]) ** 2
    offset, taper = wavefront(along, square, path[CURVATURE])
    for axis in range(3):
        path[DIRECTION + axis] = (path[DIRECTION + axis] - path[CURVATURE] * (new[axis] - old[axis])) * taper
    path[CURVATURE] *= taper
    path[DELAY] += split * offset
    confine(aperture, path, new)


@inner
def set_span(aperture: Aperture, path: np.ndarray, start: int, stop: int, split: float) -> None:
    """Let other antennas see the same wave."""
    old = centre(aperture, path[START], path[STOP])
    path[START], path[STOP] = start, stop
    move_origin(aperture, path, old, centre(aperture, path[START], path[STOP]), split)
