"""Unsigned fields of fixed widths to bytes and back, most significant bit first."""

import numpy as np


def pack(fields: np.ndarray, widths: np.ndarray, size: int) -> np.ndarray:
    """Integers [sample, field], each below 2**width, to uint8 [sample, size]. Spare bits are zero."""
    field, shift = _places(widths)
    bits = np.zeros((len(fields), 8 * size), np.uint8)
    bits[:, : len(field)] = fields[:, field] >> shift & 1
    return np.packbits(bits, axis=1)


def unpack(payloads: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The inverse of `pack`, as int64 [sample, field]. A field of no width is zero."""
    field, shift = _places(widths)
    totals = np.zeros((len(payloads), len(field) + 1), np.int64)
    # The running total may wrap around, which leaves its differences exact.
    np.cumsum(np.unpackbits(payloads, axis=1, count=len(field)) << shift, axis=1, out=totals[:, 1:])
    ends = np.cumsum(widths)
    return totals[:, ends] - totals[:, ends - widths]


def _places(widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each bit in turn, its field and its power of two in that field."""
    field = np.repeat(np.arange(len(widths)), widths)
    return field, np.cumsum(widths)[field] - 1 - np.arange(len(field))
