"""Channels that lie in a stored array, in any order of axes, or in several such arrays."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from neft.channels.base import BLOCK_ENTRIES, Channels, Reading
from neft.channels.files.axes import CHANNEL_AXES, NAMES, ROW_AXES, Axes, channel_shape, length
from neft.channels.files.variables import Variable, part_fields
from neft.channels.inspection.convention import Convention, find_convention
from neft.channels.layout import Layout
from neft.errors import NeftError

FIRST_ROWS = 64


class StoredChannels(Channels):
    """Values keep their precision: complex64 from single precision, complex128 from double."""

    def __init__(
        self,
        name: str,
        layout: Layout,
        variable: Variable,
        axes: Axes,
        reading: Reading,
        offset: float = 0,  # the stored value of a real or imaginary part that is zero
    ) -> None:
        count = length("sample", axes, variable.shape)
        reports = length("time", axes, variable.shape) if "time" in axes else None
        outermost = min(CHANNEL_AXES.index(axis) for axis in axes if axis in CHANNEL_AXES)
        lone = "sample" not in axes and outermost == 2
        rows = (count, reports) if reports else () if lone else (count,)
        super().__init__(name, layout, (*rows, *layout.shape[outermost:]), reading, reports)
        self._variable, self._axes, self._offset = variable, axes, offset

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        return _read_rows(self._variable, self._axes, self._offset, rows)


def first_rows(variable: Variable, axes: Axes, offset: float) -> np.ndarray:
    """A few rows [row, subcarrier, rx, tx] to judge a reading by, without any that are zero or not finite."""
    entries = math.prod(channel_shape(axes, variable.shape))
    count = math.prod(length(axis, axes, variable.shape) for axis in ROW_AXES)
    size = max(1, min(FIRST_ROWS, BLOCK_ENTRIES // entries))
    for start in dict.fromkeys((0, count // 2, count - 1)):  # a survey may begin where nothing is received
        rows = _read_rows(variable, axes, offset, np.arange(start, min(start + size, count)))
        rows = rows[np.isfinite(rows).all(axis=(1, 2, 3)) & rows.any(axis=(1, 2, 3))]
        if len(rows):
            break
    return rows


def _read_rows(variable: Variable, axes: Axes, offset: float, rows: np.ndarray) -> np.ndarray:
    stored = _gather(variable, axes, rows)
    if fields := part_fields(stored.dtype):
        stored = np.stack([stored[field] for field in fields], axis=-1)
    single = np.can_cast(stored.dtype, np.complex64)
    dtype = np.complex64 if single else np.complex128
    if stored.dtype.kind != "c":
        parts = np.ascontiguousarray(stored, np.float32 if single else np.float64)
        stored = parts.reshape(len(rows), -1).view(dtype)
    block: np.ndarray = stored.astype(dtype, copy=False).reshape(
        len(rows), *channel_shape(axes, variable.shape)
    )
    return block - offset * (1 + 1j) if offset else block


def _gather(variable: Variable, axes: Axes, rows: np.ndarray) -> np.ndarray:
    """[rows, subcarrier, rx, tx, part] as stored, from slabs along one axis of samples or of time."""
    order = sorted(range(len(axes)), key=lambda axis: (*NAMES, "1").index(axes[axis]))
    count = sum(axis in ROW_AXES for axis in axes)
    if not count:
        return variable.load().transpose(order)[None].repeat(len(rows), axis=0)
    shape = [variable.shape[axis] for axis in order]
    indices = np.array(np.unravel_index(rows, shape[:count]))
    # The axis along which the least is read that is not wanted.
    sliced = min(range(count), key=lambda at: count > 1 and len(np.unique(indices[at])) / shape[at])
    places = np.argsort(indices[sliced], stable=True)
    indices = indices[:, places]
    along = indices[sliced].copy()
    widest = max(1, 2 * BLOCK_ENTRIES * shape[sliced] // variable.size)
    far = np.diff(along) > variable.stride(order[sliced]) + 1
    edges = [0, *(np.flatnonzero(far | (np.diff((along - along[0]) // widest) > 0)) + 1).tolist(), len(rows)]
    indices[sliced] -= np.repeat(along[edges[:-1]], np.diff(edges))
    gathered = np.empty((len(rows), *shape[count:]), variable.dtype)
    with variable.open() as read:
        for first, last in itertools.pairwise(edges):
            slab = read(order[sliced], int(along[first]), int(along[last - 1]) + 1).transpose(order)
            gathered[places[first:last]] = slab[tuple(indices[:, first:last])]
    return gathered


class RestatedChannels(Channels):
    """Another set's values as the user states them: on a layout, and in a phase convention.

    `conjugate` is None if nothing was stated, and then the values themselves may belie it.
    """

    _conjugate: bool | None

    def __init__(self, whole: Channels, layout: Layout, reading: Reading, conjugate: bool | None) -> None:
        if conjugate is None and isinstance(whole, RestatedChannels) and whole._conjugate is False:
            conjugate = False  # stating more of them does not take that back
        if conjugate:
            reading = replace(reading, how=f"{reading.how}, conjugated", conjugated=not reading.conjugated)
        super().__init__(whole.name, layout, whole.shape, reading, whole.reports)
        self._whole, self._conjugate, self.files = whole, conjugate, whole.files

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        return self._restated(self._whole.fetch(rows))

    def read(self, rows: np.ndarray) -> np.ndarray:
        if self.layout.unused_subcarriers:  # those may hold anything
            return super().read(rows)
        return self._restated(self._whole.read(rows))

    def _restated(self, block: np.ndarray) -> np.ndarray:
        if unused := self.layout.unused_subcarriers:
            block = block.copy()
            block[:, list(unused)] = 0
        return block.conj() if self._conjugate else block

    def users(self, rows: np.ndarray) -> np.ndarray | None:
        return self._whole.users(rows)

    def row_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self._whole.row_numbers(rows)

    def check_convention(self) -> None:
        if self._conjugate is not False and self._convention.verdict < 0:
            cure = "drop --conjugate" if self._conjugate else "pass --conjugate"
            insist = "" if self._conjugate else ", or --no-conjugate to take them as they are"
            raise NeftError(
                f"The phase of {self.name} rises with distance as read, and neft's falls "
                f"({self._convention}); {cure}{insist}."
            )

    @cached_property
    def _convention(self) -> Convention:
        return find_convention(self, hurry=True)


class JoinedChannels(Channels):
    """Sets of one layout, end to end."""

    def __init__(self, name: str, parts: Sequence[Channels]) -> None:
        self._parts, self._starts = parts, np.cumsum([0, *map(len, parts)])
        first = parts[0]
        how = f"{len(parts):,} arrays end to end, from {first.name}: {first.reading.how}"
        shape = (sum(part.tracks for part in parts), *(first.shape[1:] or first.shape))
        super().__init__(name, first.layout, shape, replace(first.reading, how=how), first.reports)

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([part.fetch(own) for part, own in self._by_part(rows)])

    def read(self, rows: np.ndarray) -> np.ndarray:
        """So that a bad value is reported by its own file and row."""
        return np.concatenate([part.read(own) for part, own in self._by_part(rows)])

    def _by_part(self, rows: np.ndarray) -> list[tuple[Channels, np.ndarray]]:
        edges = np.searchsorted(rows, self._starts)
        return [
            (self._parts[part], rows[edges[part] : edges[part + 1]] - self._starts[part])
            for part in np.flatnonzero(np.diff(edges)).tolist()
        ]
