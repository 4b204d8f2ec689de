"""An exact range coder for a fixed number of bits. Every string of bits decodes, and none is wasted.

The same calls write and read: each takes the symbol to write, and returns the symbol written or read.
"""

import numpy as np

from neft.codecs.geometric.compiling import inner

# A coder is one int64 array: these four, then one entry for each bit of the payload.
WIDTH, VALUE, TAKEN, MODE = range(4)
STATE = 4
MEASURING, WRITING, READING = range(3)
PRECISION = 38  # bits of WIDTH; totals of frequencies must stay below 2**24


@inner
def begin(coder: np.ndarray, mode: int) -> None:
    coder[WIDTH], coder[VALUE], coder[TAKEN], coder[MODE] = 1, 0, 0, mode
    if mode == WRITING:
        coder[STATE:] = 0
    _widen(coder)


@inner
def _widen(coder: np.ndarray) -> None:
    while 0 < coder[WIDTH] < 1 << PRECISION and STATE + coder[TAKEN] < len(coder):
        coder[WIDTH] *= 2
        if coder[MODE] == READING:
            coder[VALUE] = 2 * coder[VALUE] + coder[STATE + coder[TAKEN]]
        coder[TAKEN] += 1


@inner
def _narrow(coder: np.ndarray, below: int, through: int, total: int) -> None:
    """Keep the part of the range from below/total to through/total. No width is left if it does not fit."""
    low = coder[WIDTH] * below // total
    coder[WIDTH] = coder[WIDTH] * through // total - low
    if coder[MODE] == READING:
        coder[VALUE] -= low
    elif coder[MODE] == WRITING:
        coder[STATE + coder[TAKEN] - 1] += low  # `finish` carries
    _widen(coder)


@inner
def _pointer(coder: np.ndarray, total: int) -> int:
    """The greatest count whose share of the range starts at or below the value being read."""
    return ((coder[VALUE] + 1) * total - 1) // coder[WIDTH]


@inner
def uniform(coder: np.ndarray, count: int, symbol: int) -> int:
    """One of `count` equally likely symbols."""
    if coder[MODE] == READING:
        symbol = _pointer(coder, count)
    _narrow(coder, symbol, symbol + 1, count)
    return symbol


@inner
def weighted(
    coder: np.ndarray, table: np.ndarray, seen: np.ndarray, same: int, near: int, symbol: int
) -> int:
    """A symbol by a cumulative `table`, to which each symbol `seen` adds `same`, and `near` beside it."""
    size = len(table) - 1
    total = _below(table, seen, same, near, size)
    if coder[MODE] == READING:
        pointer, symbol, above = _pointer(coder, total), 0, size
        while above - symbol > 1:
            middle = (symbol + above) // 2
            if _below(table, seen, same, near, middle) <= pointer:
                symbol = middle
            else:
                above = middle
    _narrow(
        coder, _below(table, seen, same, near, symbol), _below(table, seen, same, near, symbol + 1), total
    )
    return symbol


@inner
def _below(table: np.ndarray, seen: np.ndarray, same: int, near: int, symbol: int) -> int:
    total = table[symbol]
    for earlier in seen:
        total += same * (earlier < symbol) + near * ((0 < earlier <= symbol) + (earlier + 1 < symbol))
    return total


@inner
def finish(coder: np.ndarray) -> None:
    """Carry, so that each entry after the state is one bit."""
    carry = 0
    for at in range(len(coder) - 1, STATE - 1, -1):
        carry += coder[at]
        coder[at], carry = carry & 1, carry >> 1
