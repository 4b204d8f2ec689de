"""Improve all paths together: Levenberg–Marquardt on their geometry, in turn with their spans."""

import math

import numpy as np

from neft.codecs.geometric.algebra import add_scaled, copy, dot, eliminate, power, solve
from neft.codecs.geometric.aperture import (
    CURVATURE,
    DELAY,
    DIRECTION,
    FLAT,
    MAX_BANDWIDTH,
    SPLIT,
    START,
    STOP,
    Aperture,
    centre,
    confine,
    set_span,
)
from neft.codecs.geometric.compiling import allocating, inner
from neft.codecs.geometric.fit import (
    RIDGE,
    Fit,
    column_of,
    edges,
    hessian,
    restore,
    settle,
    snapshot,
    strength,
    unknowns,
)
from neft.codecs.geometric.waves import ALONG, TAPER, shine_band, trace

FAINT = 1e-9  # an error with this share of the energy may be only rounding
PASSES = 4
STEPS = 4
WORTHWHILE = 0.01  # the share of the error that a step or an edge must remove
EDGE_NOISE = 6.0  # noise alone rarely gains so many times its variance from an edge


@inner
def refine(fit: Fit, aperture: Aperture, count: int, error: float, price: float, before: float) -> float:
    """Improve a settled fit, and return its new error.

    `price` is the error that one bit is worth, and `before` the error without the newest path.
    """
    error = _descend(fit, aperture, count, error, price)
    if max(price, FAINT * fit.signal.size) < error < before / 2:  # little is left to hide how amplitude falls
        error = _try_other_amplitude(fit, aperture, count, error, price)
    for _ in range(PASSES):
        if not _reshape(fit, aperture, count, error, _toll(fit, error, price)):
            break
        error = _descend(fit, aperture, count, settle(fit, aperture, 0, count), price)
    return error


@inner
def _toll(fit: Fit, error: float, price: float) -> float:
    """The error that an edge must remove."""
    return max(price * math.log2(fit.rays.shape[1]), error * max(WORTHWHILE, EDGE_NOISE / fit.signal.size))


@allocating
def _try_other_amplitude(fit: Fit, aperture: Aperture, count: int, error: float, price: float) -> float:
    """Many simulators keep amplitude level along the array, where nature has it fall with distance."""
    saved, toll = snapshot(fit), (-0.5 if fit.shared[FLAT] else 0.5) * _toll(fit, error, price)
    fit.shared[FLAT] = 1 - fit.shared[FLAT]
    after = _descend(fit, aperture, count, settle(fit, aperture, 0, count), price)
    if after + toll < error:
        return after
    restore(fit, saved)
    return settle(fit, aperture, 0, count)


@allocating
def try_whole_spans(fit: Fit, aperture: Aperture, count: int, error: float, price: float) -> float:
    """Refit the newest path and those close to it from the whole array, and keep that if it is better.

    Two close paths beat, and the first to be found is cut to where they agree. No small step undoes that.
    """
    saved, cuts, toll = snapshot(fit), edges(fit, count), _toll(fit, error, price)
    newest, close = fit.paths[count - 1], 0
    for index in range(count - 1, -1, -1):
        path = fit.paths[index]
        set_span(aperture, path, 0, fit.rays.shape[1], fit.shared[SPLIT])
        apart = (path[DELAY] - newest[DELAY]) ** 2 * aperture.tones**2
        sweep = abs(path[CURVATURE] - newest[CURVATURE]) * aperture.radius  # their directions may cross
        for axis in range(3):
            turn = max(abs(path[DIRECTION + axis] - newest[DIRECTION + axis]) - sweep, 0.0)
            apart += turn * turn * aperture.variances[axis]
        if apart < 1:
            close += 1
        else:
            copy(path, saved[0][index])
    if close == 1 or edges(fit, count) == cuts:
        restore(fit, saved)
        return error
    after = refine(fit, aperture, count, settle(fit, aperture, 0, count), price, 0.0)
    if after + toll * (edges(fit, count) - cuts) < error:
        return after
    restore(fit, saved)
    return settle(fit, aperture, 0, count)


@allocating
def _descend(fit: Fit, aperture: Aperture, count: int, error: float, price: float) -> float:
    each, damping = unknowns(aperture), 1e-4
    for _ in range(STEPS):
        enough = max(error * WORTHWHILE / 20 if count == 1 else error * WORTHWHILE, price / 20)
        if error < enough:
            break
        matrix, downhill = hessian(fit, aperture, count, RIDGE), _gradient(fit, aperture, count)
        before = fit.paths[:count].copy()
        for index in range(count):
            if before[index, CURVATURE] == 0 and downhill[index * each].real < 0:
                matrix[index * each, index * each] = 1e30
        for attempt in range(4):
            factored, step = matrix.copy(), downhill.copy()
            for at in range(len(step)):
                factored[at, at] = abs(factored[at, at].real) * (1 + damping)
            eliminate(factored, len(step))
            solve(factored, step)
            promise = 0.0
            for at in range(len(step)):
                promise += step[at].real * downhill[at].real
            if attempt == 3 or not promise > enough:
                return settle(fit, aperture, 0, count) if attempt else error
            for index in range(count):
                path = fit.paths[index]
                for unknown in range(each):
                    path[column_of(aperture, unknown)] += step[index * each + unknown].real
                confine(aperture, path, centre(aperture, path[START], path[STOP]))
            after = settle(fit, aperture, 0, count)
            if after < error:
                break
            copy(fit.paths, before)
            damping = max(30 * damping, 0.1)
        gained, error, damping = error - after, after, damping / 10
        if gained < enough:
            break
    return error


@inner
def _profile(fit: Fit, atom: np.ndarray, index: int, out: np.ndarray) -> None:
    """Each antenna's match of the residual with a path into out[0], weighted by tone into out[1]."""
    tx = out.shape[1]
    tones = len(atom) // tx
    plain, weighted, match = out[0], out[1], out[2]
    out[:2] = 0
    for tone in range(tones):
        wave = atom[tone * tx : (tone + 1) * tx]
        for rx in range(len(fit.gains)):
            gain, residual = np.complex64(fit.gains[rx, index]), fit.residual[rx, tone * tx : (tone + 1) * tx]
            for at in range(tx):
                match[at] = (gain * wave[at]).conjugate() * residual[at]
                plain[at] += match[at]
            if tones > 1:
                add_scaled(weighted, complex(tone - (tones - 1) / 2), match)


@allocating
def _gradient(fit: Fit, aperture: Aperture, count: int) -> np.ndarray:
    """Half the rate at which the error falls with each unknown."""
    each = unknowns(aperture)
    downhill = np.zeros(count * each, np.complex128)
    profile = np.empty((3, fit.rays.shape[1]), np.complex64)
    for index in range(count):
        start, stop = int(fit.paths[index, START]), int(fit.paths[index, STOP])
        _profile(fit, fit.atoms[index], index, profile)
        wave, match = fit.slopes[index, 0, start:stop], profile[0, start:stop]
        for at in range(len(wave)):
            match[at] *= wave[at] * (np.float32(1) / power(wave[at]))
        for unknown in range(1 + aperture.dimensions):
            downhill[index * each + unknown] = dot(fit.slopes[index, 1 + unknown, start:stop], match).real
        if aperture.tones > 1:
            for at in range(start, stop):
                downhill[index * each + each - 1] -= 2 * math.pi * profile[1, at].imag
    return downhill


@allocating
def _reshape(fit: Fit, aperture: Aperture, count: int, error: float, toll: float) -> bool:
    """Choose each path's span, at `toll` for an edge, and any unknown beam split. True if any changed."""
    tx, changed = fit.rays.shape[1], False
    profile, worth = np.empty((3, tx), np.complex64), np.empty(tx)
    whole = np.empty(fit.atoms.shape[1], np.complex64)
    squint = squint_scale = 1e-30
    for index in range(count):
        path = fit.paths[index]
        start, stop, origin = int(path[START]), int(path[STOP]), centre(aperture, path[START], path[STOP])
        if error < toll / 10 and stop - start == tx:
            continue
        trace(aperture.points, 0, tx, origin, path, fit.rays)
        shine_band(fit.rays, path, fit.shared, 0, tx, whole)
        _profile(fit, whole, index, profile)
        energy = strength(fit, index) * aperture.tones
        for at in range(tx):
            own = energy if fit.shared[FLAT] else energy * fit.rays[TAPER, at] ** 2
            worth[at] = 2 * profile[0, at].real + (own if start <= at < stop else -own)
        for at in range(start, stop if aperture.split < 0 else start):
            along = fit.rays[ALONG, at]
            squint, squint_scale = squint + along * profile[1, at].imag, squint_scale + along * along * energy
        first, last = _best_span(worth, toll, start, stop)
        if (first, last) != (start, stop):
            changed = True
            for tone in range(0, len(whole), tx):
                whole[tone : tone + first] = 0
                whole[tone + last : tone + tx] = 0
            add_scaled(whole, -1 + 0j, fit.atoms[index])
            for rx in range(len(fit.gains)):
                add_scaled(fit.residual[rx], -fit.gains[rx, index], whole)
            set_span(aperture, path, first, last, fit.shared[SPLIT])
    if aperture.split < 0:
        step = squint / (squint_scale * 2 * math.pi * (aperture.tones**2 - 1) / 12)
        split = min(max(fit.shared[SPLIT] + step, 0.0), MAX_BANDWIDTH / aperture.tones)
        if 2 * math.pi * squint * (split - fit.shared[SPLIT]) > toll / 10:
            fit.shared[SPLIT], changed = split, True
    return changed


@inner
def _best_span(worth: np.ndarray, toll: float, start: int, stop: int) -> tuple[int, int]:
    """The run with the greatest sum less a toll for each inner edge (Kadane), if it beats start:stop."""
    tx = len(worth)
    first = last = opened = 0
    best, running, present = -math.inf, 0.0, -toll * ((start > 0) + (stop < tx))
    for at in range(tx):
        if running < -toll:
            running, opened = -toll, at
        running += worth[at]
        closed = running - (toll if at + 1 < tx else 0)
        if closed > best:
            best, first, last = closed, opened, at + 1
    for at in range(start, stop):
        present += worth[at]
    return (first, last) if best > present + toll / 20 and last - first >= min(4, tx) else (start, stop)
