"""The payload that says what the extrapolation of paths has missed, in steps that do equal harm."""

import math
from typing import NamedTuple

import numpy as np

from neft.codecs.geometric.codec import GeometricCodec
from neft.codecs.geometric.paths import Paths
from neft.codecs.tracking.courses import (
    DEGREES,
    EXTRAPOLATIONS,
    GEOMETRY,
    SPLIT,
    Courses,
    amplitudes,
    no_courses,
    numbers_of,
    phases,
    spans_of,
)
from neft.codecs.tracking.digits import Digits, Reader, Writer, signed_length
from neft.kernels import kernel

STEPS = 2.0 ** (np.arange(336) / 4 - 66)  # in the channel's own units
# Each kind of number has its own order of Golomb code: geometry and gains, then those of a new path.
ORDERS, LOWEST_ORDERS = 6, (0, 0, 5, 0)
NEW_SPAN_ORDER = 4
NEW_SIZES = 2.0 ** (2 - np.arange(16))  # of its gains, over the largest amplitude that is held
BITS_FOR_A_PATH, MOST_PATHS = 16, 64
WEAKEST = 1e-4  # of the largest amplitude: no weight counts on less
STILL = 1e-3  # radians for a unit of geometry: a number that moves the whole array less is not sent
_ENDED = DEGREES**2


class Change(NamedTuple):
    """One payload's fields, but for the misses."""

    step: int = 0  # an index into `STEPS`
    orders: tuple[int, ...] = (0, 0, 0, 0)  # for each kind of number, above its lowest
    is_flat: bool = False
    degrees: tuple[int, ...] = ()  # for each path that was held: its two as one number, or `_ENDED`
    new_size: tuple[int, ...] = ()  # an index into `NEW_SIZES`, if a path is added
    shifts: tuple[int, ...] = ()  # of each span's two ends, if any moves


class ChangeCoder:
    """Takes `Courses` on to the next report, in a number below 2**bits."""

    def __init__(self, geometric: GeometricCodec, bits: int) -> None:
        layout, aperture = geometric.layout, geometric.aperture  # which pairs antennas that share a place
        self.geometric, self._bits, self._elements = geometric, bits, aperture.points.shape[1]
        self.most_paths = max(min(bits // BITS_FOR_A_PATH, MOST_PATHS), 1)
        self._none = no_courses(layout.rx * aperture.polarisations)
        spread = np.linalg.norm(layout.antennas().std(axis=0)) * np.arange(layout.subcarriers).std()
        rates = geometric.sensitivities(self._none.with_plain_path(1, self._elements).paths())[0]
        self._rates = np.append(rates, 0.0 if layout.knows_band else math.pi * spread)
        self._numbers = self._none.past.shape[2]
        self._sent = np.append(self._rates > STILL, np.ones(self._numbers - GEOMETRY, bool))

    def decode(self, number: int, courses: Courses | None) -> Courses:
        """Any number, whatever `courses` are: after a loss they are not the encoder's."""
        reader = Reader(number)
        change = self._code(reader, Change())
        kept = np.array(change.degrees, int) != _ENDED
        base = self._shifted(self._base(courses or self._none, kept, change.new_size), change.shifts)
        kinds = self._kinds(int(kept.sum()), len(base.spans))
        misses = np.zeros(kinds.shape)
        misses[kinds >= 0] = _code_misses(reader, change, kinds, misses)
        return self._changed(base, change, misses * STEPS[change.step] / self._weights(base))

    def encode(self, paths: Paths, courses: Courses, kept: np.ndarray) -> tuple[int, Courses] | None:
        """The number, and what `decode` makes of it. None if nothing fits.

        `paths` are the `kept` ones of `courses` in order, and at most one more.
        """
        old = int(kept.sum())
        new_size: tuple[int, ...] = ()
        if len(paths.gains) > old:
            share = np.linalg.norm(paths.gains[old]) / _largest(courses.taken(kept))
            new_size = (int(np.abs(NEW_SIZES - share).argmin()),)
        base = self._base(courses, kept, new_size)
        shifts = tuple((spans_of(paths) - base.spans).ravel().tolist())
        base = self._shifted(base, shifts := shifts * any(shifts))
        kinds, weights = self._kinds(old, len(base.spans)), self._weights(base)
        choices = numbers_of(paths) - (EXTRAPOLATIONS @ base.past.reshape(DEGREES, -1)).reshape(
            base.past.shape
        )
        turns = phases(choices)
        turns -= 2 * np.pi * np.rint(turns / (2 * np.pi))
        degrees, misses = np.full(len(kept), _ENDED), np.zeros(kinds.shape)
        degrees[kept] = _choose_degrees(choices * weights, kinds, misses)[:old]
        change = Change(
            is_flat=paths.is_flat, degrees=tuple(degrees.tolist()), new_size=new_size, shifts=shifts
        )
        self._code(writer := Writer(), change)
        orders = np.zeros(len(LOWEST_ORDERS), np.int64)
        step = _choose_step(misses, kinds, self._bits - math.log2(writer.weight) - 1e-9, orders)
        if step == len(STEPS):
            return None
        change, misses = (
            change._replace(step=step, orders=tuple(orders.tolist())),
            np.rint(misses / STEPS[step]),
        )
        self._code(writer := Writer(), change)
        _code_misses(writer, change, kinds, misses)
        return writer.number, self._changed(base, change, misses * STEPS[step] / weights)

    def distances(self, courses: Courses, paths: Paths) -> np.ndarray:
        """[held path, path]: about the radians by which their waves differ."""
        gaps = courses.past[0, :, None, :SPLIT] - numbers_of(paths)[:, :SPLIT]
        return np.linalg.norm(gaps * self._rates[:SPLIT], axis=2)

    def _code(self, digits: Digits, given: Change) -> Change:
        """Write `given`, or read one."""
        step = digits.digit(len(STEPS), given.step)
        is_flat = bool(digits.digit(2, given.is_flat))
        held = digits.digit(self.most_paths + 1, len(given.degrees))
        degrees = tuple(digits.digit(_ENDED + 1, each) for each in given.degrees or (0,) * held)
        added = digits.digit(2, len(given.new_size))
        new_size = tuple(digits.digit(len(NEW_SIZES), each) for each in given.new_size or (0,) * added)
        orders = tuple(digits.digit(ORDERS, order) for order in given.orders[: 2 + 2 * added])
        ends = ([0, 0] * (held - degrees.count(_ENDED)) + [NEW_SPAN_ORDER] * 2 * added) * digits.digit(
            2, bool(given.shifts)
        )
        shifts = tuple(map(digits.signed, ends, given.shifts or [0] * len(ends), strict=False))
        return Change(step, orders, is_flat, degrees, new_size, shifts)

    def _base(self, courses: Courses, kept: np.ndarray, new_size: tuple[int, ...]) -> Courses:
        """The `kept` paths and any new one, before the change. Those that the decoder missed are empty."""
        while len(courses.spans) < len(kept):
            courses = courses.with_plain_path(0, self._elements)
        courses = courses.taken(np.flatnonzero(kept))
        for size in new_size:
            courses = courses.with_plain_path(NEW_SIZES[size] * _largest(courses), self._elements)
        return courses

    def _shifted(self, courses: Courses, shifts: tuple[int, ...]) -> Courses:
        if not shifts:
            return courses
        spans = (courses.spans + np.reshape(shifts, (-1, 2))).clip(0, self._elements)
        return courses.seen_by(spans, self.geometric.aperture.sums)

    def _changed(self, base: Courses, change: Change, misses: np.ndarray) -> Courses:
        pairs = [divmod(each, DEGREES) for each in change.degrees if each != _ENDED]
        degrees = np.array(pairs + [(0, 0)] * len(change.new_size), int).reshape(-1, 2)
        numbers = base.extrapolated(degrees) + misses
        phases(numbers)[:] %= 2 * np.pi
        moved = base.advanced(numbers, degrees)
        moved.past[:, len(pairs) :] = moved.past[0, len(pairs) :]
        return moved._replace(is_flat=change.is_flat)

    def _kinds(self, old: int, count: int) -> np.ndarray:
        """[path, number]: 0 for geometry, 1 for gains, 2 and 3 for a new path's, and −1 if it is not sent."""
        kinds = np.zeros((count, self._numbers), np.int64)
        kinds[:, GEOMETRY:] = 1
        kinds[old:] += 2
        kinds[:, ~self._sent] = kinds[1:, SPLIT] = -1
        return kinds

    def _weights(self, courses: Courses) -> np.ndarray:
        """[path, number]: about how far a unit of each number moves the channel's entries."""
        seen = np.maximum(courses.spans[:, 1:] - courses.spans[:, :1], 1) / self._elements
        sizes = np.maximum(np.abs(amplitudes(courses.past[0])), WEAKEST * _largest(courses))
        weights = np.ones((len(seen), self._numbers))
        weights[:, :GEOMETRY] = np.maximum(self._rates, STILL) * seen ** (2, 1, 0, 0, 0, 0)
        weights[:, :GEOMETRY] *= np.sqrt(np.vecdot(sizes, sizes))[:, None]
        phases(weights)[:] = sizes
        return weights * np.sqrt(seen)


def _code_misses(digits: Digits, change: Change, kinds: np.ndarray, given: np.ndarray) -> list[int]:
    """Write or read those that are sent, in whole steps."""
    orders = [LOWEST_ORDERS[kind] + change.orders[kind] for kind in kinds[kinds >= 0].tolist()]
    return list(map(digits.signed, orders, given[kinds >= 0].astype(np.int64).tolist(), strict=True))


def _largest(courses: Courses) -> float:
    return float(np.abs(amplitudes(courses.past[0])).max(initial=STEPS[0]))


@kernel
def _choose_degrees(choices: np.ndarray, kinds: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """Each path's two degrees as one number, from what each would miss, [degree, path, number].

    What they miss goes into `misses`.
    """
    chosen = np.zeros(len(kinds), np.int64)
    for path in range(len(kinds)):
        for first, last in (0, GEOMETRY), (GEOMETRY, kinds.shape[1]):
            best, least = 0, math.inf
            for degree in range(DEGREES):
                cost = 0.0
                for at in range(first, last):
                    cost += math.sqrt(abs(choices[degree, path, at])) * (0 <= kinds[path, at] < 2)
                if cost < least:
                    best, least = degree, cost
            chosen[path] = chosen[path] * DEGREES + best
            for at in range(first, last):
                misses[path, at] = choices[best, path, at] * (kinds[path, at] >= 0)
    return chosen


@kernel
def _choose_step(misses: np.ndarray, kinds: np.ndarray, bits: float, orders: np.ndarray) -> int:
    """The finest step at which the misses fit, or one past the last. Its best orders go into `orders`."""
    low, high = 0, len(STEPS)
    while low < high:
        step, lengths = (low + high) // 2, np.zeros((len(orders), ORDERS))
        for path in range(len(kinds)):
            for at in range(kinds.shape[1]):
                kind, whole = kinds[path, at], np.rint(misses[path, at] / STEPS[step])
                for order in range(ORDERS if kind >= 0 else 0):
                    lengths[kind, order] += signed_length(whole, LOWEST_ORDERS[kind] + order)
        total = 0.0
        for kind in range(len(orders)):
            total += lengths[kind].min()
        if total > bits:
            low = step + 1
            continue
        high = step
        for kind in range(len(orders)):
            orders[kind] = lengths[kind].argmin()
    return high
