"""A set of indices in nearly the fewest bits: Elias–Fano coding, which does not pay for their order."""

import numpy as np


class IndexCode:
    """`count` ascending indices below `size`, as their low bits and then a bitmap of their high parts."""

    def __init__(self, count: int, size: int) -> None:
        self._count, self._size = count, size
        full = (size - 1).bit_length()
        options = [(low, count + (size - 1 >> low)) for low in range(full)] + [(full, 0)]
        if count == size:  # every index is there
            options = [(0, 0)]
        self._low, self._bitmap = min(options, key=lambda option: count * option[0] + option[1])
        self.bits = count * self._low + self._bitmap

    @property
    def widths(self) -> np.ndarray:
        return np.repeat([self._low, 1], [self._count, self._bitmap])

    def encode(self, indices: np.ndarray) -> np.ndarray:
        """Ascending [sample, count] to fields of `widths`."""
        bitmap = np.zeros((len(indices), self._bitmap), np.int64)
        if self._bitmap:
            np.put_along_axis(bitmap, (indices >> self._low) + np.arange(self._count), 1, axis=1)
        return np.concatenate([indices & (1 << self._low) - 1, bitmap], axis=1)

    def decode(self, fields: np.ndarray) -> np.ndarray:
        """Any fields to indices [sample, count] below `size`."""
        indices, bitmap = np.split(fields, [self._count], axis=1)
        if self._count == self._size:
            return indices + np.arange(self._count)
        if self._bitmap:
            # Bit errors may leave too few ones, so the bitmap is read as if ones followed it.
            padded = np.pad(bitmap == 0, [(0, 0), (0, self._count)])
            ones = np.argsort(padded, axis=1, stable=True)[:, : self._count]
            indices = indices | (ones - np.arange(self._count)) << self._low
        return np.minimum(indices, self._size - 1)
