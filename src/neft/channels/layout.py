"""The shape of one channel, and the array and frequencies that it was taken on."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from neft.errors import NeftError

SPEED_OF_LIGHT = 299_792_458.0  # m/s
LIMITS = {"tx": 65_536, "rx": 1_024, "subcarriers": 16_384}
LOWEST_CARRIER = 1e6  # Hz; anything lower was meant as megahertz or gigahertz
MAX_ENTRIES = 2**24  # subcarriers × rx × tx


@dataclass(frozen=True)
class Layout:
    """One channel is [subcarriers, rx, tx].

    The base station's array is a line along y at half a wavelength, unless `grid` or `positions` is set.
    """

    tx: int
    rx: int = 1
    subcarriers: int = 1
    grid: tuple[int, int] | None = None  # (along y, along z) at half a wavelength; y runs fastest
    positions: tuple[tuple[float, ...], ...] | None = None  # [tx, 3] in metres; needs the carrier
    carrier: float | None = None  # Hz, at the middle of the band
    subcarrier_spacing: float | None = None  # Hz
    domain: Literal["antenna", "angle-delay"] = "antenna"

    def __post_init__(self) -> None:
        for axis, limit in LIMITS.items():
            if not 1 <= getattr(self, axis) <= limit:
                raise NeftError(f"A channel's {axis} axis takes 1 to {limit:,}, not {getattr(self, axis):,}.")
        if self.entries > MAX_ENTRIES:
            raise NeftError(f"A channel of {self} has more than the limit of {MAX_ENTRIES:,} entries.")
        for name in ("carrier", "subcarrier_spacing"):
            if getattr(self, name) is not None and not 0 < getattr(self, name) < math.inf:
                raise NeftError(f"--{name.replace('_', '-')} must be a positive number of hertz.")
        if self.carrier and self.carrier < LOWEST_CARRIER:
            raise NeftError(f"--carrier is in hertz, and {self.carrier:g} is too low; 28 GHz is 28e9.")
        if self.frequency_ratios()[0] <= 0:
            raise NeftError("The band reaches below 0 Hz; check the carrier and the subcarrier spacing.")
        placed = math.prod(self.grid) if self.grid else len(self.positions or ()) or self.tx
        if placed != self.tx:
            raise NeftError(f"The array has {placed} antennas but the channels have {self.tx}; see --array.")
        if self.positions and not self.carrier:
            raise NeftError("Antenna positions are in metres, so they need the frequency: pass --carrier.")

    def __str__(self) -> str:
        if self.domain == "angle-delay":
            return f"{self.subcarriers} delay taps × {self.tx} angles"
        parts = [f"{self.subcarriers} subcarriers"] * (self.subcarriers > 1)
        parts += [f"{self.rx} receive antennas"] * (self.rx > 1)
        return " × ".join([*parts, f"{self.tx} antennas"])

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return self.subcarriers, self.rx, self.tx

    @cached_property
    def short_shape(self) -> tuple[int, ...]:
        """`shape` without its leading axes of length one: how users see one channel."""
        return self.shape if self.subcarriers > 1 else self.shape[1 if self.rx > 1 else 2 :]

    @cached_property
    def entries(self) -> int:
        return math.prod(self.shape)

    def antennas(self) -> np.ndarray:
        """Antenna positions [tx, 3] in carrier wavelengths, from the array's centre."""
        if self.positions and self.carrier:
            points = np.array(self.positions) * self.carrier / SPEED_OF_LIGHT
        else:
            z, y = np.divmod(np.arange(self.tx), self.grid[0] if self.grid else self.tx)
            points = np.stack([0 * y, y, z], axis=1) / 2
        return points - points.mean(axis=0)

    def frequency_ratios(self) -> np.ndarray:
        """Each subcarrier's frequency over the carrier, [subcarriers]; ones if either is unknown."""
        step = self.subcarrier_spacing / self.carrier if self.subcarrier_spacing and self.carrier else 0.0
        return 1 + step * (np.arange(self.subcarriers) - (self.subcarriers - 1) / 2)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Layout":
        fields = dict(fields)
        if "grid" in fields:
            fields["grid"] = tuple(fields["grid"])
        if "positions" in fields:
            fields["positions"] = tuple(map(tuple, fields["positions"]))
        return cls(**fields)
