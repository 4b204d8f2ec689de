"""Whether phase falls with distance. Conjugating makes a diverging wave converge, which no source does."""

from dataclasses import dataclass

import numpy as np

from neft.channels.base import Channels
from neft.channels.inspection.rows import array_rows

FITTED_ROWS = 24
FEWEST_ANTENNAS = 16  # across fewer, one wave fits anything by chance
CURVATURES = 256  # each adds a quarter of a cycle at the array's ends
_FEW_CURVATURES = 40  # so many are all tried
_GLANCE_ROWS = 3
_WIDEST = 4096  # wavelengths


@dataclass(frozen=True)
class Convention:
    """The mean share of a channel's power that one spherical wave holds: as read, and conjugated."""

    own: float = 0
    opposite: float = 0
    rows: int = 0

    @property
    def verdict(self) -> int:
        """1 if the convention fits far better than its opposite, -1 if far worse, else 0."""
        # Scattering alone makes either side win by chance, and by more in fewer channels.
        # What one wave explains is no matter of chance.
        unexplained = min(1, 2 * (1 - max(self.own, self.opposite)))
        margin = 0.01 + (0.02 + 0.3 / max(self.rows, 1)) * unexplained
        return (self.own > self.opposite + margin) - (self.opposite > self.own + margin)

    def __str__(self) -> str:
        shares = f"{self.own:.0%} of the power, and {self.opposite:.0%} the other way round"
        return f"one spherical wave holds {shares}"


def find_convention(channels: Channels, hurry: bool = False) -> Convention:
    """From rows of different tracks. With `hurry`, a glance that bears the convention out is enough."""
    layout = channels.layout
    if layout.domain != "antenna" or layout.panel[0] < FEWEST_ANTENNAS:
        return Convention()
    rows, places = array_rows(layout, _WIDEST)
    across = places[:, 0]
    # Freely placed antennas move to the nearest eighth of a wavelength, which costs under 0.3 dB.
    step = 1 / 8 if layout.positions else across[1] - across[0]
    cells, kept = np.unique(np.rint((across - across.min()) / step).astype(int), return_index=True)
    vectors = _strongest_vectors(channels, rows[len(rows) // 2, kept])
    if not len(vectors):
        return Convention()
    if (
        hurry
        and (glance := _fit(vectors[:: -(-len(vectors) // _GLANCE_ROWS)], cells, across[kept])).verdict > 0
    ):
        return glance
    return _fit(vectors, cells, across[kept])


def _strongest_vectors(channels: Channels, antennas: np.ndarray) -> np.ndarray:
    """Unit vectors [row, antenna]: the strongest subcarrier and receive antenna of rows that have one."""
    for count in FITTED_ROWS, 8 * FITTED_ROWS:  # the second time because many rows were zero
        tracks = np.linspace(0, channels.tracks - 1, min(count, channels.tracks)).astype(np.int64)
        vectors = []
        for row in tracks * (channels.reports or 1):
            values = channels.fetch(np.array([row]))[0][..., antennas].reshape(-1, len(antennas))
            norms = np.linalg.norm(values.astype(np.complex128), axis=1)
            if 0 < norms.max() < np.inf:
                vectors.append(values[norms.argmax()] / norms.max())
        if 2 * len(vectors) >= len(tracks):
            break
    return np.array(vectors[:: 1 + len(vectors) // (2 * FITTED_ROWS)], np.complex64)


def _fit(vectors: np.ndarray, cells: np.ndarray, across: np.ndarray) -> Convention:
    """Each curvature is taken as a chirp, and an FFT along the array then tries every angle at once."""
    from scipy.fft import fft, next_fast_len  # several times quicker than NumPy's in single precision

    aperture = max(float(np.ptp(across)), 2.0)
    count, width = min(int(aperture / 2) + 2, CURVATURES), 4 * (int(cells[-1]) // 4 + 1)
    lines, phases = np.zeros((2 * len(vectors), width), np.complex64), np.zeros(width, np.float32)
    lines[:, cells] = np.vstack([vectors, vectors.conj()])
    phases[cells] = 2 * np.pi * (across / aperture) ** 2  # of the least curvature

    def power(curvatures: np.ndarray, parts: int, size: int) -> np.ndarray:
        """[line]: that of each part's strongest beam, summed over the parts."""
        distinct, places = np.unique(curvatures, return_inverse=True)
        turns = distinct[:, None].astype(np.float32) * phases
        flat = lines * (np.cos(turns) + 1j * np.sin(turns))[places]
        return (np.abs(fft(flat.reshape(len(lines), parts, -1), size)).max(axis=2) ** 2).sum(axis=1)

    # Half of the array tells curvatures apart a quarter as finely, so the search narrows as the parts widen.
    stages = [parts for parts in (4, 2, 1) if count > _FEW_CURVATURES * parts]
    tried = np.arange(0, count, 2 * stages[0] ** 2 if stages else 1)[:, None]  # [trial, line or all]
    for parts in stages:
        powers = [power(each, parts, next_fast_len(2 * width // parts)) for each in tried]
        best = np.take_along_axis(tried, np.argmax(powers, axis=0)[None], axis=0)
        tried = (best + np.arange(-2, 3)[:, None] * max(parts**2 // 2, 1)).clip(0, count - 1)
    plane = np.zeros(1)  # both conventions get it, or the narrowing's luck could favour one in the far field
    powers = [power(each, 1, 4 << int(cells[-1]).bit_length()) for each in (plane, *tried)]
    own, opposite = np.max(powers, axis=0).reshape(2, -1).mean(axis=1) / len(cells)
    return Convention(float(own), float(opposite), len(vectors))
