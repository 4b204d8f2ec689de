"""Find the next path: take a tile's strongest beam, then follow it outwards over the array.

Each doubling of the window quarters the doubt about the curvature, so a few short scans do the work of a
polar dictionary of a hundred thousand atoms.
"""

import math
from typing import NamedTuple

import numpy as np

from neft.codecs.geometric.algebra import add_scaled, inverse_fft
from neft.codecs.geometric.leastsquares import Fit
from neft.codecs.geometric.paths import PATH, Record, assign, centre, confine, move_origin, new_record
from neft.codecs.geometric.scans import Window, line_up
from neft.codecs.geometric.tiles import Tiles
from neft.codecs.geometric.waves import shine, trace
from neft.kernels import kernel, power, times

CANDIDATES = 4  # tiles to follow a beam from; twice as many where tiles differ, as some then see poorly
DOMINANT = 0.8  # a path with this share of the power can be followed on a few of the elements


class Search(NamedTuple):
    """One thread's working memory."""

    tiles: Tiles
    seeds: np.ndarray  # PATH [tile]: each one's strongest beam
    trial: Record  # PATH: what is being followed
    candidate: Record  # PATH: the best that it has been


def make_search(tiles: Tiles) -> Search:
    return Search(tiles, np.zeros(len(tiles.members), PATH), new_record(PATH), new_record(PATH))


@kernel
def find_path(fit: Fit, search: Search, hasty: bool) -> float:
    """Put the best path for the residual after those in use, and return the error that it would remove.

    If `hasty`, look from the middle tile alone.
    """
    tiles, seeds, trial = search.tiles, search.seeds, search.trial
    count, best = len(seeds), -1.0
    strengths = np.empty(count)
    for tile in range(count):
        looks = not hasty or tile == count // 2
        strengths[tile] = _strongest_beam(fit, tiles, tile, seeds[tile]) if looks else 0.0
    for _ in range(CANDIDATES * min(len(tiles.steering), 2)):
        tile = count // 2
        for other in range(count):
            if strengths[other] > strengths[tile]:
                tile = other
        if best >= 0 and not strengths[tile] > 0:
            break
        for other in range(count):  # tiles that see the same beam would lead to the same path
            apart = abs(seeds[other].delay - seeds[tile].delay) * fit.aperture.subcarriers
            for axis in range(3):
                apart += abs(seeds[other].direction[axis] - seeds[tile].direction[axis]) / tiles.steps[axis]
            if apart < 0.9:
                strengths[other] = 0
        for alias in range(len(tiles.aliases)):
            assign(trial, seeds[tile])
            beyond = 0.0
            for axis in range(3):
                trial.direction[axis] += tiles.aliases[alias, axis]
                beyond += max(abs(trial.direction[axis]) - tiles.steps[axis], 0.0) ** 2
            if alias and beyond > 1:
                continue
            energy = _follow(fit, search, tile)
            if energy > best:
                best = energy
                assign(fit.paths[fit.state.count], search.candidate)
    return best


@kernel
def _strongest_beam(fit: Fit, tiles: Tiles, tile: int, seed: Record) -> float:
    """Write the geometry and delay of a tile's strongest beam into `seed`, and return its power."""
    steering, members = tiles.steering[tile % len(tiles.steering)], tiles.members[tile]
    band, elements, delays = fit.aperture.band, fit.aperture.points.shape[1], 1
    while delays < 1.5 * (fit.aperture.subcarriers - 1):
        delays *= 2
    beams, powers = np.empty((delays, steering.shape[1]), np.complex64), np.empty(delays * steering.shape[1])
    powers[:] = 0
    for branch in range(len(fit.residual)):
        beams[:] = 0
        for subcarrier in range(len(band)):
            sums, values = (
                beams[int(band[subcarrier] - band[0])],
                fit.residual[branch, subcarrier * elements :],
            )
            for member in range(len(members)):
                add_scaled(sums, complex(values[members[member]]), steering[member])
        inverse_fft(beams)
        for at in range(len(powers)):
            powers[at] += power(beams.flat[at])
    peak = 0
    for at in range(len(powers)):
        if powers[at] > powers[peak]:
            peak = at
    assign(seed, tiles.beams[peak % steering.shape[1]])
    row, cycles = peak // steering.shape[1], 0.5
    while row:  # the FFT's rows are in bit-reversed order
        seed.delay += (row & 1) * cycles
        row, cycles = row >> 1, cycles / 2
    return powers[peak]


@kernel(inline=True)
def _follow(fit: Fit, search: Search, tile: int) -> float:
    """Grow a window from a tile, and keep as the candidate the trial that takes most energy. Returns that."""
    aperture, split, trial, candidate = fit.aperture, fit.state.split, search.trial, search.candidate
    neighbours, size = search.tiles.neighbours[tile], search.tiles.members.shape[1]
    elements = len(neighbours)
    points = np.empty((3, elements))
    origin = home = (0.0, 0.0, 0.0)
    best, share, known = -1.0, 0.0, 0
    while True:
        stride = size // 96 | 1 if share > DOMINANT else 1  # odd, as neighbours alternate from side to side
        members = neighbours[:size:stride].copy()
        x = y = z = 0.0
        start, stop, count = elements, 0, len(members)
        for at in range(count):
            for axis in range(3):
                points[axis, at] = aperture.points[axis, members[at]]
            x, y, z = x + points[0, at], y + points[1, at], z + points[2, at]
            start, stop = min(start, members[at]), max(stop, members[at] + 1)
        middle = x / count, y / count, z / count
        if not known:
            origin, known = middle, size
            confine(aperture, trial, origin)
        window = Window(members, known // stride, points, origin, trace(points, 0, count, origin, trial))
        turned, total = _demodulate(fit, window)
        peak = line_up(aperture, window, turned, trial)
        confine(aperture, trial, origin)
        move_origin(aperture, trial, origin, middle, split)
        origin = middle

        share = peak / (count * len(aperture.band)) / (total + 1e-30)
        energy = share * total * size / count
        if energy > best:
            best, home = energy, origin
            trial.start = start if start >= 2 * stride else 0
            trial.stop = stop if stop <= elements - 2 * stride else elements
            assign(candidate, trial)
        if size == elements or energy < 0.4 * best:
            break
        known, size = size, min(2 * size, elements)
    move_origin(aperture, candidate, home, centre(aperture, candidate.start, candidate.stop), split)
    return best


@kernel
def _demodulate(fit: Fit, window: Window) -> tuple[np.ndarray, float]:
    """The residual on `window` with the traced wave divided out, and its energy before that.

    Subcarriers are summed, and branches are combined as the window's known members suggest.
    """
    band, members, branches = fit.aperture.band, window.members, len(fit.residual)
    turned = np.empty((branches + 1, len(members)), np.complex64)
    turned[:] = 0
    wave, total = turned[branches], 0.0
    for subcarrier in range(len(band)):
        shine(window.rays, band[subcarrier], fit.state.split, True, wave)
        for branch in range(branches):
            sums, values = turned[branch], fit.residual[branch, subcarrier * fit.aperture.points.shape[1] :]
            for at in range(len(members)):
                sums[at] += times(wave[at].conjugate(), values[members[at]])
                total += power(values[members[at]])
    if branches == 1:
        return turned[0], total
    combined, norm = turned[branches], 1e-30
    combined[:] = 0
    for branch in range(branches):
        gain = 0j
        for at in range(window.known):
            gain += turned[branch, at]
        add_scaled(combined, gain.conjugate(), turned[branch])
        norm += power(gain)
    for at in range(len(members)):
        combined[at] = times(combined[at], 1 / math.sqrt(norm))
    return combined, total
