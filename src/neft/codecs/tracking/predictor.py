"""Predicts the next report from those restored before it, with a short filter for each beam and delay.

A large array leaves only a few rays at each point of the grid, and each ray turns at its own Doppler shift.
A filter of n taps can follow n of them. Everything here is continuous in its input, with no choice that
rounding could tip.
"""

from collections import deque

import numpy as np
from scipy.ndimage import uniform_filter

from neft.codecs.tracking.grid import Grid, energy
from neft.kernels import kernel, times

TAPS = 4
FORGETTING = 0.85  # of what has been learnt, at each report
NOISE = 3.5  # times a correction's energy for each bit: about the power below which a point is not corrected
# A point's turn is drawn towards its cluster's, and its filter towards that turn alone. In noises:
CLUSTER_WEIGHT, TURN_WEIGHT = 0.6, 1.0
CLUSTER_BEAMS, CLUSTER_DELAYS = 0.08, 3  # a share of all beams, and points
ELSEWHERE = 1.0  # the weight of all points, beside those of the cluster
RIDGE = 0.02  # the turn's further weight, as a share of the point's own power
YOUTH, YOUTH_POWER = 8.0, 3.0  # until about so many reports have been learnt, the turn weighs more
FAINT = 0.01  # noises: such a point just turns
DAMPING = 0.97  # of a turn
# A point draws a report towards itself by (1 + its power / FLOOR mean powers) ** CONTRAST.
FLOOR, CONTRAST = 2, 0.7
MOST_DRAW = 30  # with no limit, a strong ray lets the two ends' rounding errors grow a millionfold
SHARPNESS = 0.75  # the share of that power that is taken after such drawing, and not before
SWELL = 1.5  # a point's predicted power is at most this many times the most that it had lately
_MIRRORED = np.array([(i, j) for j in range(TAPS + 1) for i in range(min(j, TAPS - j) + 1)])


class Predictor:
    """Starts from one restored report, complex64 [subcarrier, rx, tx]."""

    def __init__(self, grid: Grid, first: np.ndarray) -> None:
        self._grid, self._last, self._count = grid, first, 0
        self._energies = deque([energy(first)], 2 * TAPS)
        self._powers = self._sharp_powers = np.zeros((), np.float32)

    def learn(self, restored: np.ndarray, news: float) -> None:
        """Take the next report. `news` is the energy of its correction for each bit."""
        noise = NOISE * news + 1e-36
        if not self._count:
            points = self._points(self._last)
            self._past = np.zeros((TAPS + 1, *points.shape), np.complex64)  # the newest first
            self._past[0] = points
            self._products = np.zeros((len(_MIRRORED), points.shape[1]), np.complex64)
            self._turns = np.zeros((3, points.shape[1]), np.float32)
            self._filters = np.empty((TAPS, points.shape[1]), np.complex64)
        self._energies.append(energy(restored))
        self._past[1:] = self._past[:-1]
        self._past[0], self._last, self._count = self._points(restored), restored, self._count + 1
        votes = np.empty_like(self._turns)
        _add_turns(self._past, noise, FORGETTING, self._turns, votes)
        if self._count >= TAPS:
            _add_products(self._past, FORGETTING, self._products)
        youth = 1 + (YOUTH / max(self._count - TAPS + 1, 1)) ** YOUTH_POWER
        weights = CLUSTER_WEIGHT * noise, TURN_WEIGHT * noise * youth, RIDGE * youth, FAINT * noise
        _solve(self._products, self._turns, self._pooled(votes), *weights, DAMPING, self._filters)

    def predict(self, ahead: int) -> np.ndarray:
        """The report that is `ahead` after the last, with no more energy than any lately."""
        if not self._count:
            return self._last
        points = np.empty_like(self._past[0])
        _run(self._filters, self._past, ahead, points)
        predicted = self._grid.synthesise(points)
        most, found = max(self._energies), energy(predicted)
        return predicted * np.float32((most / found) ** 0.5) if found > most else predicted

    def _points(self, values: np.ndarray) -> np.ndarray:
        """[link, point], drawn to where power has been, or a ray's side lobes would upset other filters."""
        powers = _powers(self._grid.analyse(values))
        self._powers = FORGETTING * self._powers + (1 - SHARPNESS) * powers + SHARPNESS * self._sharp_powers
        weights = (self._powers / (self._powers.mean() + np.float32(1e-36)) / FLOOR + 1) ** CONTRAST
        points = self._grid.concentrate(values, weights / (1 + weights / MOST_DRAW))
        self._sharp_powers = _powers(points)
        return points.reshape(-1, weights.size)

    def _pooled(self, votes: np.ndarray) -> np.ndarray:
        """[3, point], averaged over about a cluster around each point."""
        delays, ups, acrosses = self._grid.shape[2:]
        up, across = (2 * int(CLUSTER_BEAMS * beams / 2 + 0.75) + 1 for beams in (ups, acrosses))
        near = uniform_filter(
            votes.reshape(3, delays, ups, acrosses), (1, CLUSTER_DELAYS, up, across), mode="wrap"
        )
        return near.reshape(3, -1) + np.float32(ELSEWHERE) * votes.mean(axis=1, keepdims=True)


def _powers(points: np.ndarray) -> np.ndarray:
    return np.square(np.abs(points)).sum(axis=(0, 1))


@kernel
def _add_turns(past: np.ndarray, noise: float, keep: float, turns: np.ndarray, votes: np.ndarray) -> None:
    """Add each point's last turn to its running sums in `turns`: real part, imaginary part and size.

    `votes` gets the same in noises, with a size of one at most, so that no one ray speaks for a cluster.
    """
    for at in range(past.shape[2]):
        turn, now, before = 0j, 0.0, 0.0
        for link in range(past.shape[1]):
            a, b = np.complex128(past[0, link, at]), np.complex128(past[1, link, at])
            turn += times(a, b.conjugate())
            now, before = now + a.real**2 + a.imag**2, before + b.real**2 + b.imag**2
        turns[0, at] = keep * turns[0, at] + turn.real
        turns[1, at] = keep * turns[1, at] + turn.imag
        turns[2, at] = keep * turns[2, at] + (now * before) ** 0.5
        share = 1 / max(turns[2, at], noise)
        for part in range(3):
            votes[part, at] = turns[part, at] * share


@kernel
def _add_products(past: np.ndarray, keep: float, products: np.ndarray) -> None:
    """Add `past` [age, link, point] to the running products of its ages, forwards and backwards in time.

    Ages (i, j) and (TAPS − j, TAPS − i) then have the same product, so only one is kept.
    """
    for pair in range(len(_MIRRORED)):
        i, j, sums = _MIRRORED[pair, 0], _MIRRORED[pair, 1], products[pair]
        for at in range(len(sums)):
            sums[at] = times(sums[at], np.float32(keep))
        for link in range(past.shape[1]):
            a, b, c, d = past[i, link], past[j, link], past[TAPS - j, link], past[TAPS - i, link]
            for at in range(len(sums)):
                sums[at] += times(a[at].conjugate(), b[at]) + times(c[at].conjugate(), d[at])


@kernel
def _solve(
    products: np.ndarray,
    turns: np.ndarray,
    clusters: np.ndarray,
    cluster_weight: float,
    turn_weight: float,
    ridge: float,
    faint: float,
    damping: float,
    filters: np.ndarray,
) -> None:
    """Each point's filter by least squares, into [tap, point]."""
    system = np.empty((TAPS + 1, TAPS + 1), np.complex128)  # column 0 is the right-hand side
    for at in range(filters.shape[1]):
        cluster = complex(clusters[0, at], clusters[1, at]) * (cluster_weight / (abs(clusters[2, at]) + 1e-9))
        turn = (complex(turns[0, at], turns[1, at]) + cluster) * (damping / (turns[2, at] + cluster_weight))
        power = products[0, at].real
        if power <= faint:
            for tap in range(TAPS):
                filters[tap, at] = 0 if tap else turn
            continue
        for pair in range(len(_MIRRORED)):
            i, j = _MIRRORED[pair, 0], _MIRRORED[pair, 1]
            system[i, j] = system[TAPS - j, TAPS - i] = products[pair, at]
            system[j, i] = system[TAPS - i, TAPS - j] = products[pair, at].conjugate()
        weight = (
            (turn_weight + ridge * (power + system[TAPS // 2, TAPS // 2].real) / 2) * power / (power - faint)
        )
        system[1, 0] += weight * turn
        for row in range(1, TAPS + 1):
            system[row, row] += weight
        for pivot in range(1, TAPS + 1):
            inverse = 1 / system[pivot, pivot].real
            for row in range(1, TAPS + 1):
                if row != pivot:
                    factor = times(system[row, pivot], inverse)
                    system[row, 0] -= times(factor, system[pivot, 0])
                    for column in range(pivot + 1, TAPS + 1):
                        system[row, column] -= times(factor, system[pivot, column])
        for row in range(1, TAPS + 1):
            filters[row - 1, at] = system[row, 0] * (1 / system[row, row].real)


@kernel
def _run(filters: np.ndarray, past: np.ndarray, ahead: int, predicted: np.ndarray) -> None:
    """Run the filters `ahead` reports on from `past` [age, link, point], into [link, point]."""
    taps, links = len(filters), past.shape[1]
    line = np.empty((taps + ahead, links), np.complex64)  # one point in time order
    for at in range(past.shape[2]):
        most = 0.0
        for age in range(len(past)):
            power = 0.0
            for link in range(links):
                value = past[age, link, at]
                power += value.real**2 + value.imag**2
                if age < taps:
                    line[taps - 1 - age, link] = value
            most = max(most, SWELL * power)
        for time in range(taps, taps + ahead):
            power = 0.0
            for link in range(links):
                value = np.complex64(0)
                for tap in range(taps):
                    value += times(filters[tap, at], line[time - 1 - tap, link])
                line[time, link] = value
                power += value.real**2 + value.imag**2
            if power > most:
                for link in range(links):
                    line[time, link] *= np.float32((most / power) ** 0.5)
        for link in range(links):
            predicted[link, at] = line[-1, link]
