"""What scoring gives back."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from neft.channels.layout import Layout


@dataclass(frozen=True)
class LinkScore:
    """What feedback error costs a link at one SNR. Rates are in bit/s/Hz."""

    snr_db: float
    beamforming_gain_db: float  # against a beam from perfect CSI, so at most 0
    beamforming_rate: float
    perfect_beamforming_rate: float
    users: int
    sum_rate: float  # of `users` served at once by zero forcing
    perfect_sum_rate: float


@dataclass(frozen=True)
class PerChannel:
    """One entry for each channel that is not all zero."""

    row: np.ndarray  # in the user's own file or array
    nmse_db: np.ndarray
    rho: np.ndarray
    sgcs: np.ndarray
    users: np.ndarray | None  # [channels, 2]: angle in radians and range in metres, where known


@dataclass(frozen=True)
class Example:
    """One channel before and after, each [subcarrier, rx, tx]."""

    row: int
    layout: Layout
    true: np.ndarray
    restored: np.ndarray


@dataclass(frozen=True, eq=False)
class Scores:
    """One codec at one budget on one set of channels."""

    codec: str
    bits: int
    quantisation: str
    trained_on: str | None
    data: str
    count: int  # channels read, the zero ones among them
    zero_channels: int
    noise_snr: float | None
    bit_error_rate: float
    nmse_db: float  # total error over total power: the paper's equation 18
    mean_nmse_db: float  # the mean of each channel's ratio
    median_db: float
    p95_db: float
    rho: float
    sgcs: float
    # 95% intervals of nmse_db, mean_nmse_db, rho and sgcs, by those names; empty for a single channel.
    intervals: dict[str, tuple[float, float]]
    link: list[LinkScore]
    per_channel: PerChannel = field(repr=False)
    examples: list[Example] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """Everything but the arrays. Every number is finite."""
        summary = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        intervals = {name: list(interval) for name, interval in self.intervals.items()}
        return summary | {"intervals": intervals, "link": [asdict(link) for link in self.link]}

    def __str__(self) -> str:
        zeros = f" ({self.zero_channels:,} all zero, left out)" if self.zero_channels else ""
        return (
            f"{self.codec} at {self.bits:,} bits on {self.count:,} channel{'s' * (self.count > 1)} of "
            f"{self.data}{zeros}: NMSE {self.nmse_db:.2f} dB, mean of ratios {self.mean_nmse_db:.2f} dB, "
            f"rho {self.rho:.6f}"
        )


@dataclass(frozen=True)
class Unmet:
    """A codec that cannot meet a budget."""

    codec: str
    bits: int
    reason: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return self.reason
