"""A set of channels that is read a block at a time, wherever it lives."""

from __future__ import annotations

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neft.channels.layout import Layout
from neft.errors import NeftError

if TYPE_CHECKING:
    from neft.channels.splits import Splits

BLOCK_ENTRIES = 2**20  # 8 MB of complex64
# The root mean square entry that a codec can carry: as a float32, and where it spends bits on the scale.
MAGNITUDES, QUANTISED_MAGNITUDES = (1e-30, 1e30), (1e-13, 1e5)


@dataclass(frozen=True)
class Reading:
    """How a set's values were taken. Every result carries it."""

    how: str = "as given"  # for people: the format, the variable and the axes, or the scenario
    array_known: bool = False  # False if nothing stated the array, so that a line was taken
    conjugated: bool = False  # the user's own values are the conjugates of these
    skipped_rows: int = 0  # of NaN, left out on request
    subbands: int | None = None  # a scenario's own, for precoder feedback


class Channels(ABC):
    """A set of channels, each complex [subcarrier, rx, tx], that is read or computed only as it is needed.

    `np.asarray(channels)` loads them all, in `shape`. With a time axis, the rows run track by track, so that
    row `track * reports + t` is a track's report t, and `len` counts the reports of all tracks.

    Attributes:
        name: For tables: a scenario's or a file's name, without its folder.
        layout: The shape of one channel, its array and its band.
        shape: Of the whole set as the user sees it, such as (1000, 1024), or (tracks, reports, 1024).
        reading: How the values were taken.
        reports: In each track; None without a time axis.
        files: Those that it is read from, which no command may replace.
    """

    files: tuple[Path, ...] = ()

    def __init__(
        self,
        name: str,
        layout: Layout,
        shape: tuple[int, ...],
        reading: Reading | None = None,
        reports: int | None = None,
    ) -> None:
        self.name, self.layout, self.shape = name, layout, shape
        self.reading, self.reports = reading or Reading(), reports

    @abstractmethod
    def fetch(self, rows: np.ndarray) -> np.ndarray:
        """The given rows (ascending, at least one) as complex [rows, subcarrier, rx, tx], unchecked."""

    def users(self, rows: np.ndarray) -> np.ndarray | None:
        """[rows, 2]: each user's angle from broadside in radians and range in metres, where known."""
        return None

    def check_convention(self) -> None:  # noqa: B027
        """Refuse values whose phase plainly rises with distance, where nobody stated its convention."""

    def row_numbers(self, rows: np.ndarray) -> np.ndarray:
        """Where the given rows stand in the user's own file or array."""
        return rows

    def __len__(self) -> int:
        return math.prod(self.shape) // self.layout.entries

    def read(self, rows: np.ndarray) -> np.ndarray:
        """`fetch`, checked to be finite."""
        block = self.fetch(rows)
        finite = np.isfinite(block).reshape(len(rows), -1).all(axis=1)
        if not finite.all():
            row = self.row_numbers(rows)[finite.argmin()]
            raise NeftError(
                f"Row {row} of {self.name} holds NaN or infinite values; mend it, or pass --skip-nan."
            )
        return block

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every channel in order, as (rows, block) pairs of a few megabytes."""
        size = max(1, BLOCK_ENTRIES // self.layout.entries)
        for start in range(0, len(self), size):
            rows = np.arange(start, min(start + size, len(self)))
            yield rows, self.read(rows)

    @property
    def tracks(self) -> int:
        """How many independent users there are. Without a time axis each row is one."""
        return len(self) // (self.reports or 1)

    def take(self, rows: Any) -> Channels:
        """Some rows as a set of their own, still unread, and with no time axis.

        `rows` is whatever indexes a NumPy vector: numbers in any order, a mask or a slice.
        """
        return _Selection(self, _indices(rows, len(self), self.name))

    def take_tracks(self, tracks: Any) -> Channels:
        """As `take`, but by whole tracks, which keep their time axis."""
        reports = self.reports or 1
        rows = _indices(tracks, self.tracks, self.name)[:, None] * reports + np.arange(reports)
        return _Selection(self, rows.ravel(), self.reports)

    def sample(self, count: int) -> Channels:
        """At most `count` rows, or whole tracks, evenly spread."""
        if not isinstance(count, Integral) or count < 1:
            raise NeftError(f"The number of channels must be a whole number, 1 or more, not {count}.")
        return self.take_tracks(np.linspace(0, self.tracks - 1, min(count, self.tracks)).astype(np.int64))

    def splits(self, train_count: int | None = None, split: str | None = None) -> Splits:
        from neft.channels.splits import split_channels

        return split_channels(self, split, train_count)

    def held_out(self, records: Mapping[str, dict[str, Any]]) -> tuple[Channels, str]:
        from neft.channels.splits import held_out

        return held_out(self, records)

    def stored(self) -> Channels:
        return self

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the values, the same whatever file format or precision they came in."""
        digest = hashlib.sha256(repr(self.layout.shape).encode())
        for _, block in self.blocks():
            digest.update(np.ascontiguousarray(block, "<c8").data)
        return digest.hexdigest()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.read(np.arange(len(self))).reshape(self.shape), dtype, copy=copy or None)

    def __repr__(self) -> str:
        return f"<{len(self):,} channels of {self.layout} from {self.name}>"


def _indices(chosen: Any, count: int, name: str) -> np.ndarray:
    """Non-negative indices. A scenario may have 10**12 rows, so they are never all listed."""
    if isinstance(chosen, slice):
        chosen = np.arange(*chosen.indices(count))
    indices = np.atleast_1d(list(chosen) if isinstance(chosen, Iterator) else chosen)
    if indices.dtype == bool and indices.shape == (count,):
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise NeftError(f"That takes none of {name}; choose at least one row.")
    if (
        indices.dtype.kind not in "iu"
        or indices.ndim > 1
        or not -count <= indices.min() <= indices.max() < count
    ):
        raise NeftError(f"Choose from {name} by whole numbers below {count:,}, or by a mask of that length.")
    return indices.astype(np.int64) % count


class _Selection(Channels):
    def __init__(self, whole: Channels, rows: np.ndarray, reports: int | None = None) -> None:
        leading = (len(rows) // reports, reports) if reports else (len(rows),)
        super().__init__(
            whole.name, whole.layout, (*leading, *whole.layout.short_shape), whole.reading, reports
        )
        self._whole, self._rows, self.files = whole, rows, whole.files
        self._ascending = bool((np.diff(rows) > 0).all())

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        if self._ascending:
            return self._whole.fetch(self._rows[rows])
        distinct, places = np.unique(self._rows[rows], return_inverse=True)
        return self._whole.fetch(distinct)[places]

    def users(self, rows: np.ndarray) -> np.ndarray | None:
        return self._whole.users(self._rows[rows])

    def check_convention(self) -> None:
        self._whole.check_convention()

    def row_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self._whole.row_numbers(self._rows[rows])


class ArrayChannels(Channels):
    """Channels in memory: a complex array [tx], [sample, tx], [sample, rx, tx] or all four axes.

    Five axes are tracks, with time after sample.
    """

    def __init__(self, values: Any, name: str = "the array", layout: Layout | None = None) -> None:
        values = as_array(values)
        if values.dtype.kind != "c":
            raise NeftError(f"Channels must be complex, but {name} holds {values.dtype}.")
        if not 1 <= values.ndim <= 5 or not values.size:
            raise NeftError(
                f"Channels are [sample, time, subcarrier, rx, tx] or fewer axes, not {values.shape}."
            )
        reading = Reading(array_known=layout is not None)
        layout = layout or Layout(*(values.shape[:0:-1] or values.shape)[:3])
        super().__init__(name, layout, values.shape, reading, values.shape[1] if values.ndim == 5 else None)
        self._values = values.reshape(-1, *layout.shape)

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        contiguous = rows[-1] - rows[0] + 1 == len(rows)
        return self._values[rows[0] : rows[-1] + 1] if contiguous else self._values[rows]


def as_array(values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise NeftError(f"The channels are not one array of numbers: {error}") from error


def as_channels(values: Any) -> Channels:
    return values if isinstance(values, Channels) else ArrayChannels(values)
