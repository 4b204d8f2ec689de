"""Patches of the array so small that any wave crosses them as a plane wave, and their beams."""

import math
from typing import NamedTuple

import numpy as np

from neft.codecs.geometric.aperture import Aperture

MAX_TILES = 64
MAX_STEERING = 2**22  # entries; past it, a freely placed array is searched from fewer tiles
MAX_DIRECTIONS = 2**16
FEWEST_ANTENNAS = 16


class Tiles(NamedTuple):
    members: np.ndarray  # [tile, member]: antennas
    neighbours: np.ndarray  # [tile, tx]: every antenna, the nearest first
    directions: np.ndarray  # [beam, 3]: twice as dense as a tile resolves
    steps: np.ndarray  # [3]: between those directions
    steering: np.ndarray  # complex64 [tile, member, beam], or one for all where the tiles are alike


def make_tiles(aperture: Aperture) -> Tiles:
    points = aperture.points.T
    members = _divide(points, side=1.05 * math.sqrt(4 * aperture.radius))
    members = _thinned(members, MAX_TILES)
    centres = points[members].mean(axis=1, keepdims=True)
    local = points[members] - centres
    directions, steps = _directions(math.sqrt(12) * local.std(axis=1).max(axis=0), aperture.dimensions)
    if np.allclose(local, local[0], atol=0.01):
        local = local[:1]
    else:
        most = max(1, MAX_STEERING // (members.shape[1] * len(directions)))
        members, centres, local = (_thinned(part, most) for part in (members, centres, local))
    phases = (-2 * np.pi * local @ directions.T).astype(np.float32)
    neighbours = np.array([np.argsort(((points - at) ** 2).sum(axis=1), stable=True) for at in centres])
    return Tiles(members, neighbours, directions, steps, np.cos(phases) + 1j * np.sin(phases))


def _divide(points: np.ndarray, side: float) -> np.ndarray:
    """Halve the antennas across their widest axis until the groups are at most `side` wide."""
    groups = np.arange(len(points))[None]
    while groups.shape[1] >= 2 * FEWEST_ANTENNAS:
        widths = np.ptp(points[groups], axis=1)
        if np.median(widths.max(axis=1)) <= side:
            break
        ranks = np.argsort(points[groups, widths.argmax(axis=1)[:, None]], axis=1, stable=True)
        groups, half = np.take_along_axis(groups, ranks, axis=1), -(-groups.shape[1] // 2)
        groups = np.stack([groups[:, :half], groups[:, -half:]], axis=1).reshape(-1, half)
    return np.sort(groups, axis=1)


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(np.int64)]


def _directions(widths: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """A grid over the direction cosines that exist, and its steps."""
    counts = np.maximum(np.rint(4 * widths), 1)
    counts = np.ceil(counts / max(counts.prod() / MAX_DIRECTIONS, 1) ** (1 / dimensions))
    axes = [(2 * np.arange(count) + 1) / count - 1 for count in counts]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, 3)
    nearest, farthest = (np.linalg.norm(np.maximum(abs(grid) + side / counts, 0), axis=1) for side in (-1, 1))
    return grid[(nearest <= 1) & (farthest >= 1)], 2 / counts
