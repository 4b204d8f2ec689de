"""Kernels that add, move and drop atoms, to lower the squared error plus a price for each bit."""

import math
from typing import NamedTuple

import numpy as np

from neft.codecs.beamspace.crowds import (
    CHEAPEST_PLACE,
    FIRST_RING_BITS,
    Crowds,
    count_atom,
    gain_bits,
    place_bits,
)
from neft.codecs.beamspace.lattice import Lattice
from neft.codecs.beamspace.overlaps import Overlaps
from neft.codecs.beamspace.rings import RINGS, phase_count, ring_point
from neft.kernels import kernel, times

ANY_COUNT = -1
_ABSURD = 100.0  # for a gain's power, in a channel of unit norm: the neglected overlaps have run away


class Atoms(NamedTuple):
    """In no order; the first `Crowds.held` are in use."""

    places: np.ndarray
    gains: np.ndarray
    codes: np.ndarray  # [atom, 2]: ring and phase
    merits: np.ndarray  # what each saves, in squared error, for each bit that it takes


class Board(NamedTuple):
    match: np.ndarray  # float32 [row × line, 2 × cell]: the residual's inner product with each atom, as pairs
    atoms: Atoms
    crowds: Crowds
    lattice: Lattice
    overlaps: Overlaps


class Terms(NamedTuple):
    price: float  # of a bit, in squared error
    step: float
    rounded: bool  # whether gains are held to the rings


@kernel
def settle(board: Board, terms: Terms, count: int) -> float:
    """Add the atoms that pay and improve them all; then, if it is given, make their number `count`.

    Returns:
        About how many bits they take.
    """
    held, room = board.crowds.held, len(board.atoms.places) - 1
    _improve(board, terms, False)
    _add(board, terms, room)
    if count != ANY_COUNT:
        _improve(board, terms, False)
        if held[0] < count:
            _add(board, Terms(0.6 * terms.price, terms.step, terms.rounded), min(count, room))
        _drop_worst(board, held[0] - count)
    _improve(board, terms, count != ANY_COUNT)
    return _improve(board, terms, count != ANY_COUNT)


@kernel
def _improve(board: Board, terms: Terms, keep: bool) -> float:
    """Give each atom in turn its best place nearby and its best gain. Unless `keep`, it must pay or go."""
    bits = 0.0
    for atom in range(board.crowds.held[0] - 1, -1, -1):
        line, cell = divmod(board.atoms.places[atom], board.lattice.cells)
        count_atom(board.crowds, board.lattice, board.overlaps, line, cell, -1)
        taken = _seat(board, terms, keep, atom, line, cell)
        bits += taken
        if not taken:
            _fill_gap(board.atoms, atom, board.crowds.held[0])
    return bits


@kernel
def _add(board: Board, terms: Terms, most: int) -> None:
    """Seat an atom at or near each promising place where it still pays, the best first, until `most`."""
    match, held = board.match, board.crowds.held
    for key in _candidates(board, terms.price):
        line, cell = divmod(key & _LOW_HALF, board.lattice.cells)
        if held[0] >= most:
            break
        if (
            not board.crowds.taken[line, cell]
            and match[line, 2 * cell] ** 2 + match[line, 2 * cell + 1] ** 2 > terms.price
        ):
            board.atoms.gains[held[0]] = 0
            _seat(board, terms, False, held[0], line, cell)


# A place or an atom is sorted as one integer: a rank in the high half, and its number in the low half.
_LOW_HALF = 2**32 - 1


@kernel
def _candidates(board: Board, price: float) -> np.ndarray:
    match, cells, is_fine = board.match, board.lattice.cells, board.lattice.cells_per_bin > 1
    keys, count = np.empty(board.crowds.taken.size, np.int64), 0
    powers = np.zeros(cells + 2, np.float32)
    floor = np.float32(price * (FIRST_RING_BITS + (1.5 if is_fine else CHEAPEST_PLACE)))
    for line in range(len(match)):
        above = 0
        for cell in range(cells):
            powers[cell + 1] = match[line, 2 * cell] ** 2 + match[line, 2 * cell + 1] ** 2
            above += powers[cell + 1] > floor
        for cell in range(cells if above else 0):
            power = powers[cell + 1]
            if power <= floor or board.crowds.taken[line, cell]:
                continue
            if is_fine and power < max(powers[cell], powers[cell + 2]):
                continue
            cost = price * (
                FIRST_RING_BITS + place_bits(board.crowds, board.lattice, board.overlaps, line, cell)
            )
            if power > cost:
                keys[count], count = (int(2**30 * cost / power) << 32) + line * cells + cell, count + 1
    return _sorted(keys[:count])


@kernel
def _drop_worst(board: Board, count: int) -> None:
    atoms, held = board.atoms, board.crowds.held
    if count <= 0:
        return
    keys = np.empty(held[0], np.int64)
    for atom in range(held[0]):
        keys[atom] = (int(2**20 * math.log2(max(atoms.merits[atom], 1e-30))) << 32) + atom
    worst = _sorted(keys)[:count]
    for at in range(count):
        worst[at] = -(worst[at] & _LOW_HALF)
    for negated in _sorted(worst):  # the last first, since filling a gap renumbers the last atom
        line, cell = divmod(atoms.places[-negated], board.lattice.cells)
        count_atom(board.crowds, board.lattice, board.overlaps, line, cell, -1)
        _subtract(board, line, cell, -atoms.gains[-negated])
        _fill_gap(atoms, -negated, held[0])


@kernel
def _sorted(keys: np.ndarray) -> np.ndarray:
    """Shell's sort, in place. Numba's own takes seconds to compile."""
    gap = len(keys)
    while gap > 1:
        gap = max(gap * 4 // 9, 1)
        for end in range(gap, len(keys)):
            key, at = keys[end], end
            while at >= gap and keys[at - gap] > key:
                keys[at], at = keys[at - gap], at - gap
            keys[at] = key
    return keys


@kernel
def _fill_gap(atoms: Atoms, atom: int, last: int) -> None:
    atoms.places[atom], atoms.gains[atom] = atoms.places[last], atoms.gains[last]
    atoms.codes[atom, 0], atoms.codes[atom, 1] = atoms.codes[last, 0], atoms.codes[last, 1]
    atoms.merits[atom] = atoms.merits[last]


@kernel
def _seat(board: Board, terms: Terms, keep: bool, atom: int, line: int, cell: int) -> float:
    """Seat an atom that the crowds do not count, though the match does. Returns its bits; 0 if it goes."""
    match, atoms, crowds, lattice, overlaps = board
    old, cells, along, price = atoms.gains[atom], lattice.cells, overlaps.along, terms.price
    best, best_line, best_cell, best_bits = -np.inf if keep else 0.0, -1, 0, 0.0
    best_gain, best_ring, best_phase = 0j, 0, 0
    where, reach = _coordinates(lattice, line), (lattice.cells_per_bin + 1) // 3
    for near in range(overlaps.movable):
        there = _moved(lattice, overlaps, where, near)
        own, table, placing = times(old, overlaps.weights[near]), overlaps.offsets[near, 4], np.nan
        for move in range(2 * reach + 1 if there >= 0 else 0):
            shift = (move + 1) // 2 if move % 2 else -(move // 2)
            at = cell + shift + cells * ((cell + shift < 0) - (cell + shift >= cells))
            of = along.shape[2] // 2 - 1 + 2 * shift
            gain = complex(match[there, 2 * at], match[there, 2 * at + 1])
            gain += times(own, complex(along[table, 0, of], along[table, 0, of + 1]))
            power = gain.real**2 + gain.imag**2
            if (
                crowds.taken[there, at]
                or not best + price * (FIRST_RING_BITS + CHEAPEST_PLACE) < power < _ABSURD
            ):
                continue
            if math.isnan(placing):
                placing = place_bits(crowds, lattice, overlaps, there, cell)
            if power - price * (FIRST_RING_BITS + placing) <= best:
                continue
            turn = overlaps.line_turns[there] * overlaps.cell_turns[at]
            ring, phase, error, bits = _best_code(gain * turn * (1 / terms.step), lattice.bulge, terms)
            saving = power - error - price * (bits + placing)
            if saving > best:
                best, best_line, best_cell, best_bits = saving, there, at, bits + placing
                best_gain, best_ring, best_phase = gain, ring, phase
    if old and (best_line != line or best_cell != cell):
        _subtract(board, line, cell, -old)
        old = 0j
    if best_line < 0:
        return 0.0
    if terms.rounded:
        turn = overlaps.line_turns[best_line] * overlaps.cell_turns[best_cell]
        best_gain = ring_point(best_ring, best_phase, lattice.bulge) * terms.step * turn.conjugate()
    elif (best_gain - old).real ** 2 + (best_gain - old).imag ** 2 < 0.1 * price:  # not worth the time
        best_gain = old
    if best_gain != old:
        _subtract(board, best_line, best_cell, best_gain - old)
    count_atom(crowds, lattice, overlaps, best_line, best_cell, 1)
    atoms.places[atom], atoms.gains[atom] = best_line * cells + best_cell, best_gain
    atoms.codes[atom, 0], atoms.codes[atom, 1] = best_ring, best_phase
    atoms.merits[atom] = best / best_bits + price
    return best_bits


@kernel
def _best_code(gain: complex, bulge: int, terms: Terms) -> tuple[int, int, float, float]:
    """The ring, phase, squared error and bits for a gain in steps; or, unless rounded, what to expect."""
    size = math.sqrt(gain.real**2 + gain.imag**2)
    if not terms.rounded:
        return 0, 0, terms.step**2 / 6, gain_bits(size - bulge / 16)
    cycles = math.atan2(gain.imag, gain.real) / (2 * math.pi)
    inner = int(max(min(size - bulge / 16, RINGS - 2), 1))
    best = (0, 0, np.inf, 0.0)
    for ring in range(inner, inner + (2 if size > inner + bulge / 16 + 0.3 else 1)):
        count, radius = phase_count(ring, bulge), ring + bulge / 16
        phase = math.floor(cycles * count + 0.5)
        square = (2 * math.pi * (cycles - phase / count)) ** 2
        error = ((size - radius) ** 2 + size * radius * square * (1 - square / 12)) * terms.step**2
        bits = gain_bits(float(ring))
        if error + terms.price * bits < best[2] + terms.price * best[3]:
            best = (ring, phase + count if phase < 0 else phase, error, bits)
    return best


@kernel
def _subtract(board: Board, line: int, cell: int, gain: complex) -> None:
    """Take an atom from the residual, as far as it overlaps others enough to matter."""
    match, lattice, overlaps = board.match, board.lattice, board.overlaps
    cells, along, offsets, where = (
        lattice.cells,
        overlaps.along,
        overlaps.offsets,
        _coordinates(lattice, line),
    )
    for near in range(len(offsets)):
        there = _moved(lattice, overlaps, where, near)
        scaled, length = times(gain, overlaps.weights[near]), offsets[near, 3] if there >= 0 else 0
        # Unsigned indices let the loop vectorise.
        other, table = np.uint64(there), np.uint64(offsets[near, 4])
        real, imaginary = np.float32(scaled.real), np.float32(scaled.imag)
        first, source = cell - length // 2, along.shape[2] // 4 - length // 2
        first = first + cells if first < 0 else first
        while length:  # twice if the cells wrap round
            part, to, of = min(length, cells - first), np.uint64(2 * first), np.uint64(2 * source)
            for at in range(np.uint64(2 * part)):
                match[other, to + at] -= (
                    real * along[table, 0, of + at] + imaginary * along[table, 1, of + at]
                )
            first, source, length = 0, source + part, length - part


@kernel
def _coordinates(lattice: Lattice, line: int) -> tuple[int, int, int, int]:
    """Row, polarisation, receiver and height."""
    rest, height = divmod(line, lattice.heights)
    rest, receiver = divmod(rest, lattice.receivers)
    return rest // lattice.polarisations, rest % lattice.polarisations, receiver, height


@kernel
def _moved(lattice: Lattice, overlaps: Overlaps, where: tuple[int, int, int, int], near: int) -> int:
    """The line at one of the `offsets`, or −1 if there is none."""
    offsets = overlaps.offsets
    row, receiver, height = (
        where[0] + offsets[near, 0],
        where[2] + offsets[near, 1],
        where[3] + offsets[near, 2],
    )
    row -= overlaps.row_period * (row >= overlaps.row_period)
    receiver -= lattice.receivers * (receiver >= lattice.receivers)
    height -= lattice.heights * (height >= lattice.heights)
    sheet = (row * lattice.polarisations + where[1]) * lattice.receivers + receiver
    return sheet * lattice.heights + height if row < lattice.rows else -1
