"""Channels from a scenario's definition: draw the paths, then add up their spherical waves.

Lengths are in carrier wavelengths. Shipped models were trained on these very draws, so they must not change.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from neft.channels.base import BLOCK_ENTRIES
from neft.channels.layout import Layout
from neft.channels.simulation.definition import Definition, Region
from neft.channels.simulation.drawn import DrawnChannels, bearings
from neft.channels.simulation.streams import gaussian, uniform
from neft.channels.wave import phasor, wavefront
from neft.kernels import kernel, times


@dataclass(frozen=True)
class _Sources:
    points: np.ndarray  # [row, source, 3]
    near: np.ndarray  # [row, source]: False for a plane wave
    spans: np.ndarray  # [row, source, 2]: the part of the array that sees it, within 0 to 1


class SimulatedChannels(DrawnChannels):
    """A line of sight and single bounces. Users walk in straight lines, and scatterers stand still."""

    def __init__(self, name: str, layout: Layout, definition: Definition, stream: str, count: int) -> None:
        super().__init__(name, layout, definition, stream, count)
        antennas = layout.antennas()[: layout.elements]
        aperture = max(float(np.linalg.norm(np.ptp(antennas, axis=0))), 0.5)
        self._units = {"metre": 1 / self._wavelength, "aperture": aperture, "rayleigh": 2 * aperture**2}
        origin = antennas[0] if definition.array.origin == "first" else 0
        self._antennas = np.ascontiguousarray((antennas - origin).T)
        self._long_axis = np.ptp(antennas, axis=0).argmax() if layout.positions else 1
        order = np.argsort(antennas[:, self._long_axis], stable=True)
        self._places = (np.argsort(order) + 0.5) / layout.elements

    def users(self, rows: np.ndarray) -> np.ndarray:
        user = self._sources("users", self._definition.users, rows, 1)
        return bearings((user.points + self._walks(rows))[:, 0] * self._wavelength)

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        layout = self.layout
        channels = np.empty((len(rows), *layout.shape), np.complex64)
        array = self._antennas, self._places, self._errors, layout.frequency_ratios()
        step = max(1, BLOCK_ENTRIES // (4 * layout.rx * (1 + self._definition.scatterers.count)))
        for start, polarisation in product(range(0, len(rows), step), range(layout.polarisations)):
            paths = self._paths(rows[start : start + step], polarisation)
            _add_waves(*paths, *array, polarisation * layout.elements, channels[start : start + step])
        channels[:, list(layout.unused_subcarriers)] = 0
        return channels

    def _draw(
        self, quantity: str, rows: np.ndarray, low: float = 0, high: float = 1, count: int = 1
    ) -> np.ndarray:
        """[rows, count], uniform, and the same all along a track."""
        return low + (high - low) * uniform(f"{self._stream}/{quantity}", self._along_tracks(rows)[0], count)

    def _walks(self, rows: np.ndarray) -> np.ndarray:
        """[rows, 1, 3]: from where each user began."""
        low, high = self._definition.users.heading_deg
        heading = np.radians(self._draw("users/heading", rows, low, high))
        distances = self._along_tracks(rows)[1][:, None, None]
        return distances * np.stack([np.cos(heading), np.sin(heading), 0 * heading], axis=-1)

    def _sources(self, kind: str, region: Region, rows: np.ndarray, count: int) -> _Sources:
        def draw(quantity: str, low: float = 0, high: float = 1) -> np.ndarray:
            return self._draw(f"{kind}/{quantity}", rows, low, high, count)

        azimuth = np.radians(draw("azimuth", *region.azimuth_deg))
        elevation = np.radians(draw("elevation", *region.elevation_deg))
        level = np.cos(elevation)
        directions = np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)
        ranges = draw("range", *region.range) * self._units[region.range_unit]
        width = draw("width", *region.visible)
        start = draw("start") * (1 - width)
        if self._stride:
            # As the shadow of something halfway to the user, which turns back at the array's ends.
            slide = -self._walks(rows)[..., self._long_axis] / self._units["aperture"]
            start = _folded(start + slide, 1 - width)
        spans = np.stack([start, start + width], axis=-1)
        return _Sources(directions * ranges[..., None], draw("far") > region.far_share, spans)

    def _paths(self, rows: np.ndarray, polarisation: int = 0) -> tuple[np.ndarray, ...]:
        """The first six arguments of `_add_waves`. Path 0 is the line of sight."""
        users, scatterers = self._definition.users, self._definition.scatterers
        user = self._sources("users", users, rows, 1)
        turn = self._draw("users/orientation", rows, *np.radians(users.orientation_deg))
        axis = np.stack([-np.sin(turn), np.cos(turn), 0 * turn], axis=-1)
        first = user.points + self._walks(rows) if self._stride else user.points
        receivers = (first + axis * np.arange(users.antennas)[:, None] / 2)[:, :, None]
        scatterer = self._sources("scatterers", scatterers, rows, scatterers.count)
        bounces = np.repeat(scatterer.points[:, None], users.antennas, axis=1)

        points = np.concatenate([receivers, bounces], axis=2)
        ranges = np.linalg.norm(points, axis=-1)
        lengths = ranges + np.linalg.norm(points - receivers, axis=-1)
        sight = ranges[:, :1, :1]
        gains = self._gains(rows, ranges, polarisation) * np.exp(-2j * np.pi * (lengths % 1))
        delays = lengths - sight if self._definition.band.synchronised else lengths
        curvatures = np.concatenate([user.near, scatterer.near], axis=1)[:, None] / ranges
        spans = np.concatenate([user.spans, scatterer.spans], axis=1)
        return points / ranges[..., None], curvatures, np.abs(gains), np.angle(gains), delays, spans

    def _gains(self, rows: np.ndarray, ranges: np.ndarray, polarisation: int) -> np.ndarray:
        """Complex [row, rx, path], without the phase of the path's length."""
        scatterers = self._definition.scatterers
        gains = (1 / (ranges * self._wavelength)).astype(complex)
        if scatterers.count:
            rician = 10 ** (scatterers.rician_db / 10)
            stream = f"{self._stream}/scatterers" + "/crossed" * polarisation
            fading = gaussian(stream, self._along_tracks(rows)[0], scatterers.count)[:, None]
            gains[..., 1:] = gains[:, :1, :1] * fading / np.sqrt((1 + rician) * scatterers.count)
            gains[..., 0] *= np.sqrt(rician / (1 + rician))
        if self.layout.polarisations == 2:  # the user's antennas lean at random between the two
            slant = self._draw("users/slant", rows, 0, 2 * np.pi)
            gains[..., 0] *= np.sqrt(2) * np.cos(slant - polarisation * np.pi / 2)
        return gains


def _folded(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """`values` reflected at 0 and at `limits` until they lie between."""
    return limits - np.abs(values % np.maximum(2 * limits, 1e-12) - limits)


@kernel
def _add_waves(
    directions: np.ndarray,  # [row, rx, path, 3]
    curvatures: np.ndarray,  # [row, rx, path], like the next three
    amplitudes: np.ndarray,
    phases: np.ndarray,  # radians, at the origin and the carrier
    delays: np.ndarray,  # carrier periods
    spans: np.ndarray,  # [row, path, 2]
    antennas: np.ndarray,  # [3, element]: those of one polarisation
    places: np.ndarray,  # [element]: where each antenna lies along the array, from 0 to 1
    errors: np.ndarray,  # [tx]
    ratios: np.ndarray,  # [subcarrier]: frequency over the carrier
    first_tx: int,  # of this polarisation
    channels: np.ndarray,  # [row, subcarrier, rx, tx], written
) -> None:
    x, y, z = antennas[0], antennas[1], antennas[2]
    squares = x * x + y * y + z * z
    offsets, weights = np.empty(len(x)), np.empty(len(x), np.float32)
    real, imag = np.empty((len(ratios), len(x)), np.float32), np.empty((len(ratios), len(x)), np.float32)
    for row, rx in np.ndindex(curvatures.shape[:2]):
        real[:] = imag[:] = 0
        for path in range(curvatures.shape[2]):
            at = row, rx, path
            ux, uy, uz = directions[at]
            first, last = spans[row, path]
            curvature, amplitude = curvatures[at], amplitudes[at]
            for tx in range(len(x)):
                offsets[tx], taper = wavefront(ux * x[tx] + uy * y[tx] + uz * z[tx], squares[tx], curvature)
                weights[tx] = amplitude * taper * ((first <= places[tx]) & (places[tx] < last))
            for tone, ratio in enumerate(ratios):
                cycles = (ratio - 1) * delays[at] - phases[at] / (2 * np.pi)
                for tx in range(len(x)):
                    cosine, sine = phasor(cycles + ratio * offsets[tx])
                    real[tone, tx] += weights[tx] * cosine
                    imag[tone, tx] += weights[tx] * sine
        own_errors = errors[first_tx:]
        for tone in range(len(ratios)):
            written = channels[row, tone, rx, first_tx:]
            for tx in range(len(x)):
                written[tx] = times(complex(real[tone, tx], imag[tone, tx]), own_errors[tx])
