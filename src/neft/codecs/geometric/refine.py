"""Improve a settled fit: Levenberg–Marquardt on all its paths' geometry, in turn with their spans."""

import math

import numpy as np

from neft.codecs.geometric.algebra import add_scaled, dot, eliminate, solve
from neft.codecs.geometric.aperture import MAX_BANDWIDTH, Aperture, Point
from neft.codecs.geometric.leastsquares import (
    RIDGE,
    Fit,
    edges,
    hessian,
    restore,
    settle,
    snapshot,
    strength,
    unknowns,
)
from neft.codecs.geometric.paths import Record, centre, confine, set_span
from neft.codecs.geometric.waves import shine_band, trace
from neft.kernels import kernel, power, times

FAINT = 1e-9  # an error with this share of the energy may be only rounding
PASSES = 4
STEPS = 4
ATTEMPTS = 3  # at one step, each more damped than the last
WORTHWHILE = 0.01  # the share of the error that a step or an edge must remove
EDGE_NOISE = 6.0  # noise alone rarely gains so many times its variance from an edge


@kernel
def refine(fit: Fit, before: float) -> None:
    """`before` is the error without the newest path."""
    state = fit.state
    descend(fit)
    # Many simulators keep amplitude level along the array, where nature has it fall with distance. Try the
    # other once little is left to hide the difference.
    if max(state.price, FAINT * fit.signal.size) < state.error < before / 2:
        saved, to_beat = snapshot(fit), state.error + (0.5 if state.is_flat else -0.5) * edge_price(fit)
        state.is_flat = not state.is_flat
        settle(fit, 0)
        descend(fit)
        if not state.error < to_beat:
            restore(fit, saved)
            settle(fit, 0)
    for _ in range(PASSES):
        if not _reshape(fit):
            break
        settle(fit, 0)
        descend(fit)


@kernel
def edge_price(fit: Fit) -> float:
    """The error that an edge must remove."""
    least_share = max(WORTHWHILE, EDGE_NOISE / fit.signal.size)
    return max(fit.state.price * math.log2(fit.aperture.points.shape[1]), fit.state.error * least_share)


@kernel
def uncut_near_newest(fit: Fit) -> bool:
    """Give the whole array to the newest path and those close to it, if any are and that removes an edge.

    Two close paths beat, and the first to be found is cut to where they agree. No small step undoes that.
    """
    aperture, count = fit.aperture, fit.state.count
    saved, cuts = snapshot(fit), edges(fit)
    newest, close = fit.paths[count - 1], 0
    for index in range(count - 1, -1, -1):
        set_span(aperture, fit.paths[index], 0, aperture.points.shape[1], fit.state.split)
        if _separation(aperture, fit.paths[index], newest) < 1:
            close += 1
        else:
            fit.paths[index] = saved.paths[index]
    if close > 1 and edges(fit) < cuts:
        return True
    restore(fit, saved)
    return False


@kernel
def _separation(aperture: Aperture, one: Record, other: Record) -> float:
    """Squared, in about beamwidths."""
    total = ((one.delay - other.delay) * aperture.subcarriers) ** 2
    sweep = abs(one.curvature - other.curvature) * aperture.radius  # their directions may cross
    for axis in range(3):
        apart = max(abs(one.direction[axis] - other.direction[axis]) - sweep, 0.0)
        total += apart * apart * aperture.variances[axis]
    return total


@kernel
def descend(fit: Fit) -> None:
    """Move the paths' geometry, and leave their spans."""
    state, each, damping = fit.state, unknowns(fit.aperture), 1e-4
    for _ in range(STEPS):
        error = state.error
        enough = max(error * WORTHWHILE / 20 if state.count == 1 else error * WORTHWHILE, state.price / 20)
        if error < enough:
            return
        matrix, downhill, saved = hessian(fit, RIDGE), _gradient(fit), snapshot(fit)
        for index in range(state.count):
            if fit.paths[index].curvature == 0 and downhill[index * each].real < 0:
                matrix[index * each, index * each] = 1e30  # a plane wave can be no flatter
        failures = 0
        while failures < ATTEMPTS:
            step, promise = _damped_step(matrix, downhill, damping)
            if not promise > enough:
                break
            _take_step(fit, step)
            settle(fit, 0)
            if state.error < error:
                break
            restore(fit, saved)
            failures, damping = failures + 1, max(30 * damping, 0.1)
        if failures and not state.error < error:
            settle(fit, 0)
            return
        if error - state.error < enough:
            return
        damping /= 10


@kernel(inline=True)
def _damped_step(matrix: np.ndarray, downhill: np.ndarray, damping: float) -> tuple[np.ndarray, float]:
    """The change of every unknown, and the error that it promises to remove."""
    factored, step, promise = matrix.copy(), downhill.copy(), 0.0
    for at in range(len(step)):
        factored[at, at] = abs(factored[at, at].real) * (1 + damping)
    eliminate(factored, len(step))
    solve(factored, step)
    for at in range(len(step)):
        promise += step[at].real * downhill[at].real
    return step, promise


@kernel
def _take_step(fit: Fit, step: np.ndarray) -> None:
    aperture, each = fit.aperture, unknowns(fit.aperture)
    for index in range(fit.state.count):
        path, first = fit.paths[index], index * each
        path.curvature += step[first].real
        for axis in range(aperture.dimensions):
            path.direction[axis] += step[first + 1 + axis].real
        if aperture.subcarriers > 1:
            path.delay += step[first + each - 1].real
        _take_real_lobe(path, aperture.periods)
        confine(aperture, path, centre(aperture, path.start, path.stop))


@kernel
def _take_real_lobe(path: Record, periods: Point) -> None:
    """No wave comes from cosines whose squares sum to more than 1, but one may from their grating lobe."""
    direction = path.direction
    is_real = direction[0] ** 2 + direction[1] ** 2 + direction[2] ** 2 <= 1
    for axis in range(3):
        if periods[axis] > 0 and not is_real:
            direction[axis] = direction[axis] - periods[axis] * np.rint(direction[axis] / periods[axis])


@kernel
def _matches(fit: Fit, atom: np.ndarray, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Each element's match of the residual with a path: plain, and weighted by the subcarrier."""
    band, elements = fit.aperture.band, fit.aperture.points.shape[1]
    rows = np.empty((3, elements), np.complex64)
    plain, weighted, match = rows[0], rows[1], rows[2]
    plain[:] = 0
    weighted[:] = 0
    for subcarrier in range(len(band)):
        first = subcarrier * elements
        wave = atom[first : first + elements]
        for branch in range(len(fit.gains)):
            gain, residual = np.complex64(fit.gains[branch, index]), fit.residual[branch, first:]
            for at in range(elements):
                match[at] = times(times(gain, wave[at]).conjugate(), residual[at])
                plain[at] += match[at]
            if band[subcarrier]:
                add_scaled(weighted, complex(band[subcarrier]), match)
    return plain, weighted


@kernel
def _gradient(fit: Fit) -> np.ndarray:
    """Half the rate at which the error falls with each unknown."""
    aperture, each = fit.aperture, unknowns(fit.aperture)
    downhill = np.empty(fit.state.count * each, np.complex128)
    for index in range(fit.state.count):
        start, stop = fit.paths[index].start, fit.paths[index].stop
        plain, weighted = _matches(fit, fit.atoms[index], index)
        wave, match = fit.slopes[index, 0, start:stop], plain[start:stop]
        for at in range(len(wave)):
            match[at] = times(match[at], times(wave[at], np.float32(1) / power(wave[at])))
        for unknown in range(1 + aperture.dimensions):
            downhill[index * each + unknown] = dot(fit.slopes[index, 1 + unknown, start:stop], match).real
        if aperture.subcarriers > 1:
            by_delay = 0.0
            for at in range(start, stop):
                by_delay -= 2 * math.pi * weighted[at].imag
            downhill[index * each + each - 1] = by_delay
    return downhill


@kernel
def _reshape(fit: Fit) -> bool:
    """Choose each path's span, and the beam split if it is sent. True if any changed."""
    aperture, state, price = fit.aperture, fit.state, edge_price(fit)
    elements, changed = aperture.points.shape[1], False
    worth, whole = np.empty(elements), np.empty(fit.atoms.shape[1], np.complex64)
    split_slope = split_weight = 1e-30
    for index in range(state.count):
        path = fit.paths[index]
        start, stop = path.start, path.stop
        if state.error < price / 10 and stop - start == elements:
            continue
        rays = trace(aperture.points, 0, elements, centre(aperture, start, stop), path)
        shine_band(aperture, rays, 0, state, whole)
        plain, weighted = _matches(fit, whole, index)
        energy = strength(fit.gains, index) * len(aperture.band)
        for at in range(elements):
            own = energy if state.is_flat else energy * rays.tapers[at] * rays.tapers[at]
            worth[at] = 2 * plain[at].real + (own if start <= at < stop else -own)
        if aperture.split_is_sent:
            for at in range(start, stop):
                split_slope += rays.alongs[at] * weighted[at].imag
                split_weight += rays.alongs[at] * rays.alongs[at] * energy
        first, last = _best_span(worth, price, start, stop)
        if first != start or last != stop:
            changed = True
            for row in range(0, len(whole), elements):
                whole[row : row + first] = 0
                whole[row + last : row + elements] = 0
            add_scaled(whole, -1 + 0j, fit.atoms[index])
            for branch in range(len(fit.gains)):
                add_scaled(fit.residual[branch], -fit.gains[branch, index], whole)
            set_span(aperture, path, first, last, state.split)
    if aperture.split_is_sent:
        step = split_slope / (split_weight * 2 * math.pi * aperture.band_variance)
        split = min(max(state.split + step, 0.0), MAX_BANDWIDTH / aperture.subcarriers)
        if 2 * math.pi * split_slope * (split - state.split) > price / 10:
            state.split, changed = split, True
    return changed


@kernel
def _best_span(worth: np.ndarray, price: float, start: int, stop: int) -> tuple[int, int]:
    """The run with the greatest sum less `price` for each inner edge (Kadane), if it beats start:stop."""
    elements = len(worth)
    first = last = opened = 0
    best, running, present = -math.inf, 0.0, -price * ((start > 0) + (stop < elements))
    for at in range(elements):
        if running < -price:
            running, opened = -price, at
        running += worth[at]
        closed = running - (price if at + 1 < elements else 0)
        if closed > best:
            best, first, last = closed, opened, at + 1
    for at in range(start, stop):
        present += worth[at]
    if best > present + price / 20 and last - first >= min(4, elements):
        return first, last
    return start, stop
