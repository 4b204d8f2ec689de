"""What `neft inspect` says of a set of channels."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from neft.channels.base import Channels
from neft.channels.focus import AngleRangeMap, angle_range_map, array_rows
from neft.channels.layout import Layout

__all__ = ["AngleRangeMap", "Inspection", "angle_range_map", "inspect"]

FAR_BETTER_DB = 1.0  # a conjugate that gathers this much more into one spherical wave is the right way round
FITTED_ROWS = 24


@dataclass(frozen=True)
class Inspection:
    name: str
    how: str
    count: int
    shape: tuple[int, ...]
    layout: Layout
    magnitudes: tuple[float, float, float] | None  # least, median and greatest RMS entry of non-zero rows
    zero_rows: int
    conjugate_gain_db: float | None  # how much more of the conjugate's power one spherical wave holds

    @property
    def conjugate_fits_better(self) -> bool:
        return (self.conjugate_gain_db or 0) > FAR_BETTER_DB

    def to_json(self) -> dict[str, Any]:
        extra = {"layout": self.layout.to_json(), "conjugate_fits_better": self.conjugate_fits_better}
        return asdict(self) | extra

    def lines(self) -> list[tuple[str, str]]:
        """Labels and values, for people."""
        layout = self.layout
        lines = [("Source", self.name), ("Read as", self.how), ("Shape", str(list(self.shape)))]
        lines += [("Channels", f"{self.count:,} of {layout}"), ("Array", _describe_array(layout))]
        for label, hertz in ("Carrier", layout.carrier), ("Subcarrier spacing", layout.subcarrier_spacing):
            lines += [(label, f"{hertz / 1e6:,.9g} MHz")] if hertz else []
        if self.magnitudes:
            least, median, greatest = self.magnitudes
            lines += [("Magnitude", f"{least:.2e} to {greatest:.2e}, median {median:.2e} (RMS entry)")]
        lines += [("All-zero rows", f"{self.zero_rows:,}")]
        if self.conjugate_gain_db is not None:
            lines += [("Phase", self._describe_phase(self.conjugate_gain_db))]
        return lines

    def _describe_phase(self, gain: float) -> str:
        if self.conjugate_fits_better:
            cure = "drop --conjugate" if self.how.endswith("conjugated") else "pass --conjugate"
            return f"the opposite convention fits far better, by {gain:.1f} dB: {cure}"
        if gain < -FAR_BETTER_DB:
            return f"falls with distance, as expected ({-gain:.1f} dB better than the opposite)"
        return "the wavefronts curve too little to tell the convention"


def inspect(channels: Channels) -> Inspection:
    """Reads every channel once, so that a bad value anywhere is found."""
    magnitudes = np.concatenate([_magnitudes(block) for _, block in channels.blocks()])
    live = np.flatnonzero(magnitudes)
    spread = gain = None
    if len(live):
        least, median, greatest = np.quantile(magnitudes[live], [0, 0.5, 1]).tolist()
        spread = least, median, greatest
        if channels.layout.domain == "antenna":
            gain = _conjugate_gain(channels.take(live).sample(FITTED_ROWS))
    how = getattr(channels, "how", "as given")
    zeros = len(channels) - len(live)
    return Inspection(channels.name, how, len(channels), channels.shape, channels.layout, spread, zeros, gain)


def _magnitudes(block: np.ndarray) -> np.ndarray:
    flat = block.reshape(len(block), -1).astype(np.complex128)
    return np.sqrt(np.vecdot(flat, flat).real / flat.shape[1])


def _describe_array(layout: Layout) -> str:
    if layout.domain != "antenna":
        return "none: the values are already in the angle–delay domain"
    if layout.positions:
        return f"{layout.tx} freely placed antennas over {np.linalg.norm(np.ptp(layout.positions, 0)):.3g} m"
    return (
        f"a {layout.grid[0]}x{layout.grid[1]} grid" if layout.grid else "a line"
    ) + " at half a wavelength"


def _conjugate_gain(channels: Channels) -> float:
    """Decibels by which converging waves fit better than diverging ones, on average over the channels.

    Conjugating turns one into the other. An FFT along the array tries every angle of each curvature at once.
    """
    layout = channels.layout
    rows, places = array_rows(layout)
    vectors = np.concatenate([block[:, :, 0][..., rows[len(rows) // 2]] for _, block in channels.blocks()])
    vectors = vectors[np.arange(len(vectors)), np.abs(vectors).sum(axis=2).argmax(axis=1)]
    peaks = np.abs(vectors).max(axis=1, keepdims=True)
    vectors = (vectors / np.where(peaks > 0, peaks, 1)).astype(np.complex64)
    across = places[:, 0]
    aperture = max(float(np.ptp(across)), 2.0)
    # Freely placed antennas move to the nearest eighth of a wavelength, which costs under 0.3 dB.
    cells = np.rint((across - across.min()) * (8 if layout.positions else 2)).astype(int)
    line = np.zeros((len(vectors), 2 << int(cells.max()).bit_length()), np.complex64)
    best = np.full((2, len(vectors)), 1e-30)
    for curvature in np.linspace(0, 1 / aperture, int(aperture / 2) + 2):
        for side, sign in enumerate((1, -1)):
            line[:] = 0
            chirp = np.exp(sign * 1j * np.pi * curvature * across**2).astype(np.complex64)
            np.add.at(line, (slice(None), cells), vectors * chirp)
            best[side] = np.maximum(best[side], np.abs(np.fft.fft(line)).max(axis=1))
    return float(np.mean(20 * np.log10(best[1] / best[0])))
