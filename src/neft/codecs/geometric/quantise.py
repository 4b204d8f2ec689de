"""From fitted paths to a payload: choose the outline, then round each value while the rest make up for it."""

import math

import numpy as np

from neft.codecs.entropy.rangecoder import overflowed, start_measuring
from neft.codecs.geometric.algebra import carried, eliminate, turn
from neft.codecs.geometric.fields import (
    AMPLITUDE,
    PHASE,
    bend_scale,
    fields_of,
    gain_unit,
    lay_out,
    read_gain,
    read_path,
    read_split,
    share_out,
    split_scale,
    value,
)
from neft.codecs.geometric.leastsquares import Fit, hessian, overlaps, settle, strength, unknowns
from neft.codecs.geometric.outline import GAINS, Message, bins, code_outline
from neft.codecs.geometric.paths import Record
from neft.codecs.geometric.priors import BEND, DELAY, DROPS, LEVELS, RADIANS, SPLIT, UNIT_LEVEL, U
from neft.kernels import kernel, power

STIFFNESS = 0.02  # how firmly gains and geometry are held near their bins while they make up for rounding
PRICE_ROUNDS = 4  # whether gains go free depends on the price of a bit, and that on them


@kernel
def plan(fit: Fit, message: Message) -> tuple[float, float]:
    """Outline the paths, with whichever tables and price of a bit leave the least error.

    Returns the error that rounding will add, infinite if the outline does not fit, and the price of a bit.
    """
    sites, rounds = len(message.priors.tables), PRICE_ROUNDS if fit.aperture.rx > 1 else 1
    least, price, best_site, best_guess = math.inf, math.inf, 0, math.inf
    for site in range(sites):
        guess = math.inf
        for _ in range(rounds):
            error, found = _try_outline(fit, message, site, guess)
            if error < least:
                least, price, best_site, best_guess = error, found, site, guess
            if error == math.inf:
                guess *= 100
            else:
                guess = found if guess == math.inf else math.sqrt(guess * found)
    if sites * rounds > 1:
        _try_outline(fit, message, best_site, best_guess)
    return least, price


@kernel
def _try_outline(fit: Fit, message: Message, site: int, price: float) -> tuple[float, float]:
    """As `plan`, with one set of tables and a guess of the price."""
    error = _outline(fit, message, price)
    message.header.site = site
    start_measuring(message.coder)
    code_outline(message, fit.aperture.points.shape[1])
    if overflowed(message.coder):
        return math.inf, math.inf
    lay_out(message, fit.aperture)
    rounding, fields = share_out(message)
    rounding *= (
        2.0 ** float(message.outlines[0].level - UNIT_LEVEL) / fit.state.scale**2 * fit.signal.shape[1]
    )
    return error + rounding, rounding * 2 * math.log(2) / fields


@kernel
def _radian_bin(radians: float, count: int) -> int:
    found = 0
    while found + 1 < count and RADIANS[found + 1] <= radians:
        found += 1
    return found


@kernel
def _steering(gains: np.ndarray, rx: int) -> float:
    """The cycles from one of the user's antennas to the next that best fit `gains` [branch]."""
    cycles, apart = 0.0, 1
    while 3 * apart <= 2 * rx:  # antennas further apart sharpen the estimate from those before
        product = 0j
        for branch in range(len(gains)):
            if branch % rx + apart < rx:
                product += gains[branch] * gains[branch + apart].conjugate()
        product *= turn(cycles * apart)
        cycles += math.atan2(product.imag, product.real) / (2 * math.pi * apart)
        apart *= 2
    return cycles - np.rint(cycles)


@kernel
def _middle_gain(gains: np.ndarray, cycles: float) -> complex:
    """The gain at the middle of the user's antennas that best fits `gains` [rx] with that steering."""
    total = 0j
    for at in range(len(gains)):
        total += gains[at] * turn(-cycles * (at - (len(gains) - 1) / 2))
    return total * (1 / len(gains))


@kernel
def _largest_part(gain: complex) -> float:
    return max(gain.real * gain.real, gain.imag * gain.imag)


@kernel
def _choose_gains(fit: Fit, index: int, price: float) -> tuple[bool, int, float]:
    """Whether a path's gains are to be free, its level, and the error that steering them adds."""
    aperture, rx, path = fit.aperture, fit.aperture.rx, fit.paths[index]
    gains, entries = np.empty(len(fit.gains), np.complex128), (path.stop - path.start) * len(aperture.band)
    free_peak = steered_peak = steered = 0.0
    for branch in range(len(gains)):
        gains[branch] = fit.gains[branch, index]
        free_peak = max(free_peak, _largest_part(gains[branch]))
    cycles = _steering(gains, rx)
    for first in range(0, len(gains), rx):
        middle = _middle_gain(gains[first : first + rx], cycles)
        steered += rx * power(middle)
        steered_peak = max(steered_peak, _largest_part(middle) if len(gains) > rx else power(middle))
    missed = max(strength(fit.gains, index) - steered, 0.0) * entries
    # Each further field takes this many bits, and leaves an error worth 0.7 of a bit.
    bits = 0.7 + math.log2(1 + free_peak * entries / price) / 2
    is_free = rx > 1 and missed > price * (2 * aperture.polarisations * (rx - 1) - 1) * bits
    peak = (free_peak if is_free else steered_peak) * fit.state.scale**2
    level = math.floor(math.log2(peak * (path.stop - path.start) / aperture.points.shape[1] + 1e-300))
    return is_free, level + UNIT_LEVEL, 0.0 if is_free else missed


@kernel
def _outline(fit: Fit, message: Message, price: float) -> float:
    """Put every parameter in its bin. Returns the error of the gains that are taken as steered."""
    aperture, priors, header, outlines = fit.aperture, message.priors, message.header, message.outlines
    header.count, header.is_flat = fit.state.count, fit.state.is_flat
    header.split = _radian_bin(fit.state.split * split_scale(aperture), bins(priors, SPLIT))
    error = 0.0
    for index in range(header.count):
        is_free, level, missed = _choose_gains(fit, index, price)
        error += missed
        place = index
        while place and outlines[place - 1].level < level:
            outlines[place], place = outlines[place - 1], place - 1
        outline, path = outlines[place], fit.paths[index]
        outline.source, outline.level, outline.is_free = index, level, is_free
        outline.start, outline.stop = path.start, path.stop
        outline.bend = _radian_bin(path.curvature * bend_scale(aperture, path), bins(priors, BEND))
        for axis in range(3):
            count = bins(priors, U + axis)
            outline.direction[axis] = min(int((path.direction[axis] + 1) / 2 * count), count - 1)
        outline.delay = round(path.delay * bins(priors, DELAY)) % bins(priors, DELAY)
    lowest, highest = 0, LEVELS - 1
    for place in range(header.count):
        highest = outlines[place].level = min(max(outlines[place].level, lowest), highest)
        lowest = highest - (DROPS - 1)
    return error


@kernel
def _round(field: Record, target: float) -> float:
    """Choose the cell nearest to `target`, and return its value."""
    place = (target - field.low) / field.width * field.cells
    field.place = int(min(place, field.cells - 1)) if place > 0 else 0
    return value(field)


@kernel
def round_paths(fit: Fit, message: Message) -> None:
    """Choose every field's place, for a fit that has been planned.

    The weakest path is rounded first, and what is not yet rounded moves to make up for it (Babai's nearest
    plane). The gains are then fitted afresh to the rounded geometry, and rounded in the same way.
    """
    aperture, count, each = fit.aperture, fit.state.count, unknowns(fit.aperture)
    if count > 1:
        found = fit.paths[:count].copy()
        for index in range(count):
            fit.paths[index] = found[message.outlines[index].source]
        settle(fit, 0)
    _round(message.fields[0], fit.state.split * split_scale(aperture))
    fit.state.split = read_split(message, aperture)
    matrix, errors = hessian(fit, STIFFNESS), np.empty(count * each, np.complex128)
    for at in range(len(matrix)):
        matrix[at, at] *= 1 + STIFFNESS
    eliminate(matrix, len(matrix))
    for index in range(count - 1, -1, -1):
        path, fields, first = fit.paths[index], fields_of(message, index), index * each
        if aperture.subcarriers > 1:
            field, at = fields[DELAY], first + each - 1
            delay = path.delay + np.rint(field.low + field.width / 2 - path.delay)
            errors[at] = _round(field, delay - carried(matrix, at, errors).real) - delay
        for axis in range(aperture.dimensions - 1, -1, -1):
            cosine, at = path.direction[axis], first + 1 + axis
            path.direction[axis] = _round(fields[U + axis], cosine - carried(matrix, at, errors).real)
            errors[at] = path.direction[axis] - cosine
        unit, curvature = bend_scale(aperture, path), path.curvature - carried(matrix, first, errors).real
        errors[first] = _round(fields[BEND], curvature * unit) / unit - path.curvature
        read_path(message, aperture, index, path)
    settle(fit, 0)
    _round_gains(fit, message)


@kernel(inline=True)
def _round_gains(fit: Fit, message: Message) -> None:
    aperture, count, branches = fit.aperture, fit.state.count, len(fit.gains)
    gram, errors = overlaps(fit.atoms, count), np.empty((branches, count), np.complex128)
    targets = np.empty(branches, np.complex128)
    for index in range(count - 1, -1, -1):
        outline, fields = message.outlines[index], fields_of(message, index)
        unit = gain_unit(outline, aperture.points.shape[1]) / fit.state.scale
        for branch in range(branches):
            targets[branch] = (fit.gains[branch, index] - carried(gram, index, errors[branch])) * (1 / unit)
        group, cycles = 1, 0.0  # of the branches that share a gain, and the steering within it
        if not outline.is_free:
            group = aperture.rx
            cycles = _round(fields[GAINS + 2 * aperture.polarisations], _steering(targets, group))
        for at in range(branches // group):
            gain = _middle_gain(targets[at * group : (at + 1) * group], cycles)
            if aperture.polarisations == 1 and not outline.is_free:
                phase = _round(fields[PHASE], -math.atan2(gain.imag, gain.real) / (2 * math.pi))
                _round(fields[AMPLITUDE], math.log(max((gain * turn(-phase)).real, 1e-30)))
            else:
                _round(fields[GAINS + 2 * at], gain.real)
                _round(fields[GAINS + 2 * at + 1], gain.imag)
        for branch in range(branches):
            errors[branch, index] = (
                read_gain(message, aperture, index, branch) * unit - fit.gains[branch, index]
            )
