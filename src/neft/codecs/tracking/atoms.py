"""Corrects predicted precoders with a few waves from the grid.

A report of some tens of bits holds about five. They lie anywhere, so no prior would shorten them much, and
all are sent as plain digits. They come in groups of one size each, whose order is not paid for.
"""

import bisect
import math

import numpy as np

from neft.channels.layout import Layout
from neft.codecs.tracking.digits import Reader, Writer
from neft.codecs.tracking.grid import Grid
from neft.kernels import kernel, power, times

GROUP = 8
MOST_ATOMS = 256
SIZES, SIZE_RATIO = 20, 2 ** (-1 / 3)  # from the length of a whole layer downwards
FEWEST_PHASES, MOST_PHASES = 4, 16
ROUNDS = 2
FIRST_SIZE = 0.8  # of the strongest match
HOLD_LENGTH = 0.3  # how hard a row is drawn back to unit length, which SGCS alone would not ask for


class AtomCoder:
    """For rows [subband, layer, tx] of `layout`, in a number below 2**bits."""

    def __init__(self, layout: Layout, bits: int) -> None:
        self._grid = Grid(layout, mix_polarisations=True)
        self._places = math.prod(self._grid.shape)
        self._sizes = math.sqrt(layout.subcarriers) * SIZE_RATIO ** np.arange(SIZES)
        room, most = 1 << bits, min(MOST_ATOMS, self._places)
        count = bisect.bisect(range(1, most + 1), room, key=lambda count: self._codes(count, FEWEST_PHASES))
        choices = range(FEWEST_PHASES + 1, MOST_PHASES + 1)
        phases = FEWEST_PHASES + bisect.bisect(choices, room, key=lambda phases: self._codes(count, phases))
        self._groups = _groups(count)
        self._turns = np.exp(2j * np.pi * np.arange(phases) / phases).astype(np.complex64)
        first = self._waves(np.array([0]), np.ones(1))
        self._overlaps = np.ascontiguousarray(np.tile(self._grid.analyse(first)[0], 2))

    def encode(self, rows: np.ndarray, predicted: np.ndarray) -> int:
        """The correction that brings `predicted` nearest to unit `rows`, whatever their phases."""
        writer = Writer()
        for count in self._groups:
            places, phases, waves = np.full(count, -1), np.zeros(count, np.int64), 0 * predicted
            size, level = 0.0, 0
            for _ in range(ROUNDS):
                matches = self._grid.analyse(_wanted(rows, predicted + waves) - predicted - waves)
                if not size:
                    size = FIRST_SIZE * float(np.abs(matches).max())
                _choose(matches, self._overlaps, self._turns, size, places, phases)
                best = size + np.vdot(self._turns[phases], matches.ravel()[places]).real / count
                level = int(np.abs(self._sizes - best).argmin())
                size = float(self._sizes[level])
                waves = self._waves(places, size * self._turns[phases])
            predicted, order = predicted + waves, np.argsort(places)
            writer.digit(SIZES, level)
            rank = sum(math.comb(place, nth + 1) for nth, place in enumerate(places[order].tolist()))
            writer.digit(math.comb(self._places, count), rank)
            for phase in phases[order].tolist():
                writer.digit(len(self._turns), phase)
        return writer.number

    def decode(self, number: int) -> np.ndarray:
        """Any number to a correction, complex64 [subband, layer, tx]."""
        reader, places, gains = Reader(number), [], []
        for count in self._groups:
            size = self._sizes[reader.digit(SIZES)]
            places += _subset(reader.digit(math.comb(self._places, count)), count, self._places)
            gains += [size * self._turns[reader.digit(len(self._turns))] for _ in range(count)]
        return self._waves(np.array(places, np.int64), np.array(gains))

    def _codes(self, count: int, phases: int) -> int:
        """How many different corrections of `count` atoms there are."""
        return phases**count * math.prod(SIZES * math.comb(self._places, each) for each in _groups(count))

    def _waves(self, places: np.ndarray, gains: np.ndarray) -> np.ndarray:
        points = np.zeros(self._places, np.complex64)
        np.add.at(points, places, gains * self._grid.redundancy)
        return self._grid.synthesise(points)


def _groups(count: int) -> list[int]:
    """As few and as even as can be, the smaller first."""
    groups = -(-count // GROUP)
    return [(count + nth) // groups for nth in range(groups)]


def _subset(rank: int, count: int, size: int) -> list[int]:
    """The ascending numbers below `size` that have this rank in the combinatorial number system."""
    members = []
    for nth in range(count, 0, -1):
        size = bisect.bisect(range(size), rank, key=lambda member: math.comb(member, nth)) - 1
        rank -= math.comb(size, nth)
        members.append(size)
    return members[::-1]


def _wanted(rows: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """Each true row at the phase of its restored row, and about its length."""
    lengths = np.sqrt(np.vecdot(restored, restored).real)
    turns = np.exp(1j * np.angle(np.vecdot(rows, restored)))
    return rows * (turns * (lengths + HOLD_LENGTH * (1 - lengths)))[..., None]


@kernel
def _choose(
    matches: np.ndarray,  # [layer, polarisation, delay, up, across]: with what is still wanted; updated
    overlaps: np.ndarray,  # of atom 0 with those of its layer, and twice over along the last axis
    turns: np.ndarray,  # [phase]
    size: float,
    places: np.ndarray,  # [atom]: −1 if it has none yet; updated, like `phases`
    phases: np.ndarray,
) -> None:
    """Give each atom in turn the best place and phase that the others leave."""
    flat = matches.reshape(-1)
    for atom in range(len(places)):
        if places[atom] >= 0:
            _add(matches, overlaps, places[atom], np.complex64(size * turns[phases[atom]]))
        best, bar, chosen, places[atom] = -1.0, np.float32(-1), 0, -1
        for place in range(len(flat)):
            match = flat[place]
            if power(match) > bar and not _holds(places, place):
                for phase in range(len(turns)):
                    gain = match.real * turns[phase].real + match.imag * turns[phase].imag
                    if gain > best:
                        best, bar, chosen, phases[atom] = gain, gain * abs(gain), place, phase
        places[atom] = chosen
        _add(matches, overlaps, chosen, np.complex64(-size * turns[phases[atom]]))


@kernel
def _holds(places: np.ndarray, place: int) -> bool:
    for each in places:  # noqa: SIM110 - Numba compiles no generator
        if each == place:
            return True
    return False


@kernel
def _add(matches: np.ndarray, overlaps: np.ndarray, place: int, gain: complex) -> None:
    _, turns, delays, ups, acrosses = matches.shape
    place, across = divmod(place, acrosses)
    place, up = divmod(place, ups)
    place, delay = divmod(place, delays)
    layer, turn = divmod(place, turns)
    for t in range(turns):
        for d in range(delays):
            for u in range(ups):
                source = overlaps[t - turn, d - delay, u - up]
                if abs(source[0].real) + abs(source[0].imag) > 1e-5:  # most are orthogonal
                    for a in range(acrosses):
                        matches[layer, t, d, u, a] += times(gain, source[acrosses + a - across])
