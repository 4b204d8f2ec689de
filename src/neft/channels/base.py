"""A set of channels that is read a block at a time, wherever it lives."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from neft.channels.layout import Layout
from neft.errors import NeftError

BLOCK_ENTRIES = 2**20  # 8 MB of complex64
# The root mean square entry that a codec can carry: as a float32, and where it spends bits on the scale.
MAGNITUDES, QUANTISED_MAGNITUDES = (1e-30, 1e30), (1e-13, 1e5)


class Channels(ABC):
    """Channels [sample, subcarrier, rx, tx]. `np.asarray(channels)` loads them all, in `shape`."""

    def __init__(self, name: str, layout: Layout, shape: tuple[int, ...]) -> None:
        self.name = name  # for tables: a scenario's or a file's name, without its folder
        self.layout = layout
        self.shape = shape  # as the user sees the whole set, such as (1000, 1024), or (1024,) for one

    @abstractmethod
    def fetch(self, rows: np.ndarray) -> np.ndarray:
        """The given rows (ascending, at least one) as complex [rows, subcarrier, rx, tx], unchecked."""

    def users(self, rows: np.ndarray) -> np.ndarray | None:
        """[rows, 2]: each user's angle from broadside in radians and range in metres, where known."""
        return None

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
            raise NeftError(f"Row {row} of {self.name} holds NaN or infinite values; mend or drop that row.")
        return block

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Every channel in order, as (rows, block) pairs of a few megabytes."""
        size = max(1, BLOCK_ENTRIES // self.layout.entries)
        for start in range(0, len(self), size):
            rows = np.arange(start, min(start + size, len(self)))
            yield rows, self.read(rows)

    def take(self, rows: np.ndarray) -> "Channels":
        """The given rows (ascending) as a set of their own, still unread."""
        return _Selection(self, rows)

    def sample(self, count: int) -> "Channels":
        """At most `count` rows, evenly spread."""
        return self.take(np.linspace(0, len(self) - 1, min(count, len(self))).astype(np.int64))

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


class _Selection(Channels):
    def __init__(self, whole: Channels, rows: np.ndarray) -> None:
        super().__init__(whole.name, whole.layout, (len(rows), *whole.layout.short_shape))
        self._whole, self._rows = whole, rows

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        return self._whole.fetch(self._rows[rows])

    def users(self, rows: np.ndarray) -> np.ndarray | None:
        return self._whole.users(self._rows[rows])

    def row_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self._whole.row_numbers(self._rows[rows])


class ArrayChannels(Channels):
    """Channels in memory: a complex array [tx], [sample, tx], [sample, rx, tx] or all four axes."""

    def __init__(self, values: Any, name: str = "the array", layout: Layout | None = None) -> None:
        try:
            values = np.asarray(values)
        except (ValueError, TypeError, RuntimeError) as error:
            raise NeftError(f"The channels are not one array of numbers: {error}") from error
        if values.dtype.kind != "c":
            raise NeftError(f"Channels must be complex, but {name} holds {values.dtype}.")
        if not 1 <= values.ndim <= 4 or not values.size:
            raise NeftError(f"Channels are [sample, subcarrier, rx, tx] or fewer axes, not {values.shape}.")
        layout = layout or Layout(*(values.shape[:0:-1] or values.shape))
        super().__init__(name, layout, values.shape)
        self._values = values.reshape(-1, *layout.shape)

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        contiguous = rows[-1] - rows[0] + 1 == len(rows)
        return self._values[rows[0] : rows[-1] + 1] if contiguous else self._values[rows]


def as_channels(values: Any) -> Channels:
    return values if isinstance(values, Channels) else ArrayChannels(values)
