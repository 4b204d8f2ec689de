"""The encoder's search: several payloads grow side by side, and the most promising are kept at each bin.

A path is scored by the exact SGCS of what it has sent, with the draft standing in for the bins to come. So it
may err where SGCS does not look, and later bins make up for earlier ones.
"""

from typing import NamedTuple

import numpy as np

from neft.codecs.beamspace.network import UNIT, Network
from neft.codecs.beamspace.precoders import model, planning
from neft.codecs.beamspace.precoders.planning import TINY, overlaps
from neft.codecs.beamspace.precoders.rings import FIRST_RADIUS, LAST_RING, POINTS, TURN, angle_of, value_of
from neft.codecs.beamspace.precoders.scan import DITHER, ITSELF, LEFT, RING
from neft.kernels import kernel, power, times

PRICES = 2.0 ** np.arange(3.5, -2.6, -0.5)  # of a bit, over the draft's price
NUDGE_WORTH, NUDGED_BITS = 0.55, 7.0  # what each of the first few bits that are left over still buys
HOPELESS = 8.0  # bits behind the best path
SHORTEST = np.float32(1e-5)  # of a squared length in steps; below it, rounding would pass for a gain

_OVERLAP, _SQUARE = -2, -1  # rows of a layer's beams, after the real ones: with the true beams, and its own
_TONE, _MATCH, _GROWTH = range(3)  # rows of a probe: what a step in one bin adds to its row, and to those two
_PROMISE, _SCORE, _PATH, _RING, _ANGLE, _COST = range(6)  # columns of the choices, which stand best first


class Draft(NamedTuple):
    true: np.ndarray  # [layer, row, subband]
    bins: np.ndarray  # [layer, row, delay], in steps
    tones: np.ndarray
    orthogonal: bool
    places: np.ndarray  # of each bin of the scan in `bins`
    standing: np.ndarray  # [bin]: the part of `bins` that a sent value replaces
    worths: np.ndarray  # [bin], in bits
    costs: np.ndarray  # [bin]: a guess at the least that it costs to send
    examined: np.ndarray  # bool [bin], up to the last that is; the others stay zero
    price: float


@kernel
def search(
    prior: Network, table: np.ndarray, start: np.ndarray, draft: Draft, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """From a state that holds the anchors to `width` full ones, and their scores. Unused paths have −inf."""
    (units, true, first, score), plan = _begin(draft), _plan(draft)
    states, beams = np.empty((width, len(start)), np.int32), np.empty((width, *first.shape), np.complex64)
    scores, choices, work = np.empty(width), np.empty((width, _COST + 1)), model.make_work()
    flat_beams, probe = beams.reshape(width, -1), np.empty((3, true.shape[2]), np.complex64)
    _copy(start, states[0])
    _copy(first.reshape(-1), flat_beams[0])
    scores[:], scores[0] = -np.inf, score
    for at in range(len(draft.examined)):
        standing = draft.standing[at]
        if start[table[at, ITSELF] + RING]:
            continue
        if not draft.examined[at]:
            for path in range(width):
                if scores[path] > -np.inf and states[path, LEFT] >= model.FEWEST_FOR_BIN:
                    chance = model.take_chance(prior, table, states[path], at, work)
                    states[path, LEFT] -= model.flag_cost(chance, False)
            continue
        line, delay = divmod(draft.places[at], len(draft.tones))
        layer, row = divmod(line, true.shape[1])
        earlier = units[: layer * draft.orthogonal]
        _set_probe(probe, draft.tones[delay], true[layer], earlier, row)
        choices[:, _PROMISE] = -np.inf
        for path in range(width):
            if scores[path] > -np.inf:
                here = (path, row, scores[path], standing, draft.price)
                _offer(
                    prior,
                    table,
                    at,
                    states[path],
                    beams[path, layer],
                    probe,
                    here,
                    plan[at + 1],
                    choices,
                    work,
                )
        for choice in range(_branch(choices, HOPELESS * draft.price, states, flat_beams, scores)):
            path, ring, angle = (
                int(choices[choice, _PATH]),
                int(choices[choice, _RING]),
                int(choices[choice, _ANGLE]),
            )
            scores[path] = choices[choice, _SCORE]
            states[path, LEFT] -= int(choices[choice, _COST])
            if ring:
                model.set_bin(table, states[path], at, ring, angle)
            if ring or standing != 0:
                _move(beams[path, layer], row, probe, earlier, value_of(ring, angle) - standing)
    for path in range(width):
        scores[path] += draft.price * _prospect(plan[-1], np.int64(states[path, LEFT]))
    return states, scores


@kernel
def _begin(draft: Draft) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The draft's unit beams, what each layer can reach of the true ones, and a path's beams and score."""
    units, lengths = planning.unit_beams(draft.bins, draft.tones, draft.orthogonal)
    true, (layers, rows, subbands) = draft.true.copy(), draft.true.shape
    beams, score = np.empty((layers, rows + 2, subbands), np.complex64), 0.0
    for layer in range(layers):
        planning.remove_earlier(true[layer], units, layer * draft.orthogonal)
        shared = overlaps(true[layer], units[layer])
        for subband in range(subbands):
            length, score = lengths[layer, subband], score + power(shared[subband]) / subbands
            for row in range(rows):
                beams[layer, row, subband] = units[layer, row, subband] * length
            beams[layer, _OVERLAP, subband], beams[layer, _SQUARE, subband] = (
                shared[subband] * length,
                length**2,
            )
    return units, true, beams, score


@kernel
def _plan(draft: Draft) -> np.ndarray:
    """[bin, price]: the bits that this and all later bins would take at each of `PRICES`."""
    plan = np.zeros((len(draft.examined) + 1, len(PRICES)), np.float32)
    for which in range(len(PRICES)):
        plan[-1, which] = NUDGED_BITS * (PRICES[which] < NUDGE_WORTH)
    for at in range(len(draft.examined) - 1, -1, -1):
        for which in range(len(PRICES)):
            worth, cost = draft.worths[at] / PRICES[which], draft.costs[at]
            plan[at, which] = plan[at + 1, which] + (planning.guess(worth, cost) if draft.examined[at] else 0)
    return plan


@kernel
def _prospect(plan: np.ndarray, left: int) -> float:
    """What the bits that are left will buy, in the worth of a bit at the draft's price."""
    total, spent = 0.0, 0.0
    for which in range(len(PRICES)):
        reached = min(plan[which], left / UNIT)
        total, spent = total + PRICES[which] * (reached - spent), reached
    return 2**0.25 * total + 0.05 * (left / UNIT - spent)


@kernel
def _offer(
    prior: Network,
    table: np.ndarray,
    at: int,
    state: np.ndarray,
    beams: np.ndarray,
    probe: np.ndarray,
    here: tuple[int, int, float, complex, float],
    plan: np.ndarray,
    choices: np.ndarray,
    work: np.ndarray,
) -> None:
    """Offer one path's ways on: zero, and the two nearest points of each of the two nearest rings."""
    path, row, score, standing, price = here
    left, dither = state[LEFT], np.int64(state[DITHER])
    ended, held = left < model.FEWEST_FOR_BIN, model.is_held(table, state, at)
    chance = 0 if ended else model.take_chance(prior, table, state, at, work)
    cost, flag = model.flag_cost(chance, False), model.flag_cost(chance, True)
    reached = score + (_gain(beams, row, probe, 0j - standing) if standing != 0 else 0.0)
    _insert(choices, reached + price * _prospect(plan, left - cost), reached, path, 0, 0, cost)
    if ended or flag > left:
        return
    step, best_gain = _newton(beams, row, probe)
    bar = max(choices[-1, _PROMISE], choices[0, _PROMISE] - HOPELESS * price)
    if score + 1.2 * best_gain + price * _prospect(plan, left - flag - UNIT) < bar:
        return
    if held:
        model.look(prior, table, state, at, False, work)
    model.take_pulls(table, state, at, work)
    bands, target = model.band_table(work), standing + step
    inner = int(min(np.sqrt(power(target)) + 1 - FIRST_RADIUS, LAST_RING - 1))
    turns = (np.arctan2(target.imag, target.real) / (2 * np.pi) - dither / TURN) % 1
    for ring in range(max(inner, 1), max(inner, 0) + 2):
        sectors = model.sector_table(ring, dither, work)
        for side in range(2):
            point = (int(turns * POINTS[ring]) + side) % POINTS[ring]
            cost, angle = flag + model.value_cost(bands, sectors, ring, point), angle_of(ring, point, dither)
            if cost <= left:
                reached = score + _gain(beams, row, probe, value_of(ring, angle) - standing)
                _insert(
                    choices, reached + price * _prospect(plan, left - cost), reached, path, ring, angle, cost
                )


@kernel
def _insert(
    choices: np.ndarray, promise: float, score: float, path: int, ring: int, angle: int, cost: int
) -> None:
    slot = len(choices) - 1
    if promise > choices[slot, _PROMISE]:
        while slot and choices[slot - 1, _PROMISE] < promise:
            for column in range(_COST + 1):
                choices[slot, column] = choices[slot - 1, column]
            slot -= 1
        choices[slot, _PROMISE], choices[slot, _SCORE], choices[slot, _PATH] = promise, score, path
        choices[slot, _RING], choices[slot, _ANGLE], choices[slot, _COST] = ring, angle, cost


@kernel
def _branch(
    choices: np.ndarray, margin: float, states: np.ndarray, beams: np.ndarray, scores: np.ndarray
) -> int:
    """Give a path to each choice within `margin` of the best, and count them.

    A path's first choice keeps it. Each further one gets a copy, in the place of a path that has none.
    """
    count = free = 0
    for path in range(len(scores)):
        scores[path] = -np.inf
        count += choices[path, _PROMISE] > choices[0, _PROMISE] - margin
    for choice in range(count - 1, -1, -1):
        scores[int(choices[choice, _PATH])] = choice
    for choice in range(count):
        parent = int(choices[choice, _PATH])
        if scores[parent] != choice:
            while scores[free] > -np.inf:
                free += 1
            _copy(states[parent], states[free])
            _copy(beams[parent], beams[free])
            scores[free], choices[choice, _PATH] = choice, free
    return count


@kernel
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Several times faster than assigning a slice."""
    for at in range(len(source)):
        target[at] = source[at]


@kernel
def _set_probe(probe: np.ndarray, tone: np.ndarray, true: np.ndarray, earlier: np.ndarray, row: int) -> None:
    for subband in range(len(tone)):
        share = 1.0
        for layer in range(len(earlier)):
            share -= power(earlier[layer, row, subband])
        probe[_TONE, subband], probe[_GROWTH, subband] = tone[subband], share * power(tone[subband])
        probe[_MATCH, subband] = times(true[row, subband].conjugate(), tone[subband])


@kernel
def _newton(beams: np.ndarray, row: int, probe: np.ndarray) -> tuple[np.complex64, float]:
    """The best change of one bin, and what it would gain."""
    slope, curvature = np.complex64(0), TINY
    for subband in range(probe.shape[1]):
        inverse = np.float32(1) / (beams[_SQUARE, subband].real + TINY)
        pull = times(beams[_OVERLAP, subband], inverse)
        along = times(probe[_TONE, subband].conjugate(), beams[row, subband])
        slope += times(pull, probe[_MATCH, subband].conjugate()) - times(power(pull), along)
        free = probe[_GROWTH, subband].real - power(along) * inverse
        curvature += power(pull) * max(free, np.float32(0.1) * power(probe[_TONE, subband]))
    return slope * (1 / curvature), power(slope) / (curvature * probe.shape[1])


@kernel
def _gain(beams: np.ndarray, row: int, probe: np.ndarray, change: complex) -> float:
    total, step = 0.0, np.complex64(change)
    for subband in range(probe.shape[1]):
        overlap, square = beams[_OVERLAP, subband], beams[_SQUARE, subband].real
        total -= power(overlap) / (square + SHORTEST)
        grown = _grown(square, beams[row, subband], probe[_TONE, subband], probe[_GROWTH, subband], step)
        total += power(overlap + times(step, probe[_MATCH, subband])) / (grown + SHORTEST)
    return total / probe.shape[1]


@kernel
def _move(beams: np.ndarray, row: int, probe: np.ndarray, earlier: np.ndarray, change: complex) -> None:
    step = np.complex64(change)
    for subband in range(probe.shape[1]):
        square, tone = beams[_SQUARE, subband].real, probe[_TONE, subband]
        beams[_SQUARE, subband] = _grown(square, beams[row, subband], tone, probe[_GROWTH, subband], step)
        beams[_OVERLAP, subband] += times(step, probe[_MATCH, subband])
        beams[row, subband] += times(step, tone)
        for layer in range(len(earlier)):
            share = times(times(step, tone), earlier[layer, row, subband].conjugate())
            for other in range(earlier.shape[1]):
                beams[other, subband] -= times(share, earlier[layer, other, subband])


@kernel
def _grown(square: float, entry: complex, tone: complex, growth: complex, step: complex) -> float:
    """A subband's squared length, after `step` times `tone` is added to one `entry`."""
    along = times(times(entry.conjugate(), step), tone).real
    return abs(square + np.float32(2) * along + power(step) * growth.real)
