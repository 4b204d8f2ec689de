"""Improve all paths together: Levenberg–Marquardt on their geometry, in turn with their spans."""

import math

import numpy as np

from neft.codecs.geometric.algebra import add_scaled, copy, dot, eliminate, inner, power, solve
from neft.codecs.geometric.aperture import (
    CURVATURE,
    FLAT,
    MAX_BANDWIDTH,
    SPLIT,
    START,
    STOP,
    Aperture,
    centre,
    confine,
    move_origin,
)
from neft.codecs.geometric.fit import RIDGE, Fit, column_of, hessian, settle, strength, unknowns
from neft.codecs.geometric.waves import ALONG, TAPER, shine_band, trace

PASSES = 4
STEPS = 4
WORTHWHILE = 0.01  # the share of the error that a step or an edge must remove
EDGE_NOISE = 6.0  # noise alone rarely gains so many times its variance from an edge


@inner
def refine(fit: Fit, aperture: Aperture, count: int, error: float, price: float) -> float:
    """Improve a settled fit, and return its new error. `price` is the error that one bit is worth."""
    for _ in range(PASSES):
        error = _descend(fit, aperture, count, error, price)
        toll = max(
            price * math.log2(fit.rays.shape[1]), error * max(WORTHWHILE, EDGE_NOISE / fit.signal.size)
        )
        if not _reshape(fit, aperture, count, error, toll):
            return error
        error = settle(fit, aperture, np.int64(0), count)
    return _descend(fit, aperture, count, error, price)


@inner
def _descend(fit: Fit, aperture: Aperture, count: int, error: float, price: float) -> float:
    each, damping = unknowns(aperture), 1e-4
    # A step that is small against the noise of one entry is not worth taking either.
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
                return settle(fit, aperture, np.int64(0), count) if attempt else error
            for index in range(count):
                path = fit.paths[index]
                for unknown in range(each):
                    path[column_of(aperture, unknown)] += step[index * each + unknown].real
                confine(aperture, path, centre(aperture, path[START], path[STOP]))
            after = settle(fit, aperture, np.int64(0), count)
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
    """Each antenna's match of the residual with a path, into out[0]; weighted by subcarrier, into out[1]."""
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


@inner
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


@inner
def _reshape(fit: Fit, aperture: Aperture, count: int, error: float, toll: float) -> bool:
    """Choose each path's span, at `toll` for an edge, and what the paths share. True if anything changed."""
    tx, changed = fit.rays.shape[1], False
    profile, worth = np.empty((3, tx), np.complex64), np.empty(tx)
    whole = np.empty(fit.atoms.shape[1], np.complex64)
    swell = swell_scale = squint = squint_scale = 1e-30
    for index in range(count):
        path = fit.paths[index]
        start, stop, origin = int(path[START]), int(path[STOP]), centre(aperture, path[START], path[STOP])
        if error < toll / 10 and stop - start == tx:
            continue
        trace(aperture.points, np.int64(0), tx, origin, path, fit.rays)
        shine_band(fit.rays, path, fit.shared, np.int64(0), tx, whole)
        _profile(fit, whole, index, profile)
        energy = strength(fit, index) * aperture.tones
        for at in range(tx):
            own = energy if fit.shared[FLAT] else energy * fit.rays[TAPER, at] ** 2
            worth[at] = 2 * profile[0, at].real + (own if start <= at < stop else -own)
        for at in range(start, stop):
            along, rise = fit.rays[ALONG, at], fit.rays[TAPER, at] - 1
            swell, swell_scale = swell + rise * profile[0, at].real, swell_scale + rise * rise * energy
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
            path[START], path[STOP] = first, last
            move_origin(aperture, path, origin, centre(aperture, path[START], path[STOP]), fit.shared[SPLIT])
    if 2 * (swell if fit.shared[FLAT] else -swell) - swell_scale > (0 if fit.shared[FLAT] else toll / 2):
        fit.shared[FLAT], changed = 1 - fit.shared[FLAT], True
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
