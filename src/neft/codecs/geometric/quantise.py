"""From fitted paths to a payload: choose the outline, then round each value while the rest make up for it."""

import math

import numpy as np

from neft.codecs.geometric.algebra import carried, eliminate, power, turn
from neft.codecs.geometric.aperture import CURVATURE, DELAY, DIRECTION, FLAT, SPLIT, START, STOP, Aperture
from neft.codecs.geometric.compiling import allocating, inner
from neft.codecs.geometric.fit import Fit, column_of, hessian, overlaps, settle, strength, unknowns
from neft.codecs.geometric.payload import (
    AMPLITUDE,
    FIRST,
    GAIN,
    LAST,
    PHASE,
    STEER,
    UNUSED,
    Message,
    bend_scale,
    bins,
    code_outline,
    gain_unit,
    lay_out,
    read_gain,
    read_path,
    read_split,
    share_out,
    squint_scale,
    value,
)
from neft.codecs.geometric.priors import (
    BEND,
    COUNT,
    CUT,
    DROP,
    DROPS,
    FREE,
    IS_FLAT,
    LAG,
    LEVEL,
    LEVELS,
    RADIANS,
    SITE,
    SQUINT,
    UNIT_LEVEL,
    Priors,
)
from neft.codecs.geometric.rangecoder import MEASURING, WIDTH, begin

STIFFNESS = 0.02  # how firmly gains and geometry are held near their bins while they make up for rounding


@inner
def plan(
    fit: Fit,
    aperture: Aperture,
    priors: Priors,
    count: int,
    scale: float,
    message: Message,
    order: np.ndarray,
) -> tuple[float, float]:
    """Outline the paths of a channel of magnitude `scale`, and write which path each row is into `order`.

    Returns the error that rounding will add, infinite if the outline does not fit, and the price of a bit.
    """
    rx = len(fit.gains)
    least, best_price, best_site, best_toll = math.inf, math.inf, 0, math.inf
    site, toll = 0, math.inf
    tries = 1 if rx == 1 else 4  # whether gains go free depends on the price of a bit, and that on them
    total = tries * len(priors.tables)
    for attempt in range(total + (total > 1)):
        if attempt == total:
            site, toll = best_site, best_toll
        elif attempt % tries == 0:
            site, toll = attempt // tries, math.inf
        error = _outline(fit, aperture, priors, count, scale, toll, message, order)
        message.outline[-1, SITE] = site
        begin(message.coder, MEASURING)
        code_outline(message, priors)
        if not message.coder[WIDTH]:
            toll *= 100
            continue
        lay_out(message, priors, aperture, rx)
        unit = 2.0 ** float(message.outline[0, LEVEL] - UNIT_LEVEL) / scale**2 * fit.signal.shape[1]
        rounding, fields = share_out(message) * unit, 0
        for weight in message.weights[:count].flat:
            fields += weight != UNUSED
        price = rounding * 2 * math.log(2) / fields
        if error + rounding < least:
            least, best_price, best_site, best_toll = error + rounding, price, site, toll
        toll = price if toll == math.inf else math.sqrt(toll * price)
    return least, best_price


@inner
def _radian_bin(radians: float, count: int) -> int:
    found = 0
    while found + 1 < count and RADIANS[found + 1] <= radians:
        found += 1
    return found


@inner
def _steering(gains: np.ndarray) -> tuple[complex, float]:
    """The gain at the middle, and the cycles from one receive antenna to the next, that best fit `gains`."""
    rx, cycles, lag = len(gains), 0.0, 1
    while 3 * lag <= 2 * rx:  # each longer lag sharpens the estimate of the one before
        product = 0j
        for at in range(rx - lag):
            product += gains[at] * gains[at + lag].conjugate()
        product *= turn(cycles * lag)
        cycles += math.atan2(product.imag, product.real) / (2 * math.pi * lag)
        lag *= 2
    cycles -= np.rint(cycles)
    return _middle_gain(gains, cycles), cycles


@inner
def _middle_gain(gains: np.ndarray, cycles: float) -> complex:
    total = 0j
    for at in range(len(gains)):
        total += gains[at] * turn(-cycles * (at - (len(gains) - 1) / 2))
    return total * (1 / len(gains))


@allocating
def _outline(
    fit: Fit,
    aperture: Aperture,
    priors: Priors,
    count: int,
    scale: float,
    price: float,
    message: Message,
    order: np.ndarray,
) -> float:
    """Put every parameter in its bin. Returns the error of the gains that are taken as steered."""
    rx, tx, error = len(fit.gains), fit.rays.shape[1], 0.0
    levels, free, gains = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(rx, np.complex128)
    for index in range(count):
        seen, largest = fit.paths[index, STOP] - fit.paths[index, START], 0.0
        for at in range(rx):
            gains[at] = fit.gains[at, index]
            largest = max(largest, gains[at].real ** 2, gains[at].imag ** 2)
        steered = power(_steering(gains)[0])
        missed = max(strength(fit, index) - rx * steered, 0.0) * seen * aperture.tones
        # Each further field takes this many bits, and leaves an error worth 0.7 of a bit.
        bits = 0.7 + math.log2(1 + largest * seen * aperture.tones / price) / 2
        free[index] = rx > 1 and missed > price * (2 * rx - 3) * bits
        error += 0 if free[index] else missed
        level = (largest if free[index] else steered) * scale**2 * seen / tx
        levels[index] = math.floor(math.log2(level + 1e-300)) + UNIT_LEVEL
        place = index
        while place and levels[order[place - 1]] < levels[index]:
            order[place], place = order[place - 1], place - 1
        order[place] = index

    head = message.outline[-1]
    head[COUNT], head[IS_FLAT] = count, fit.shared[FLAT]
    head[SQUINT] = _radian_bin(fit.shared[SPLIT] * squint_scale(aperture), bins(priors, SQUINT))
    level = min(max(levels[order[0]], 0), LEVELS - 1)
    for place in range(count):
        row, path = message.outline[place], fit.paths[order[place]]
        row[DROP] = min(max(level - levels[order[place]], 0), DROPS - 1) if place else 0
        level -= row[DROP]
        row[LEVEL], row[FREE] = level, free[order[place]]
        row[FIRST], row[LAST] = path[START], path[STOP]
        row[CUT] = (path[START] > 0) + 2 * (path[STOP] < tx)
        row[BEND] = _radian_bin(path[CURVATURE] * bend_scale(aperture, path), bins(priors, BEND))
        for column in range(DIRECTION, DELAY):
            row[column] = min(int((path[column] + 1) / 2 * bins(priors, column)), bins(priors, column) - 1)
        row[LAG] = round(path[DELAY] * bins(priors, LAG)) % bins(priors, LAG)
    return error


@inner
def _round(message: Message, row: int, field: int, target: float) -> float:
    """Choose the cell nearest to `target`, and return its value."""
    cells = message.cells[row, field]
    place = (target - message.lows[row, field]) / message.widths[row, field] * cells
    message.places[row, field] = int(min(place, cells - 1)) if place > 0 else 0
    return value(message, row, field)


@allocating
def round_paths(fit: Fit, aperture: Aperture, count: int, scale: float, message: Message) -> None:
    """Choose every field's place, for settled paths in the order of the message's rows.

    The weakest path is rounded first, and what is not yet rounded moves to make up for it (Babai's nearest
    plane). The gains are then fitted afresh to the rounded geometry, and rounded in the same way.
    """
    message.places[:count] = 0
    message.places[-1] = 0
    _round(message, -1, 0, fit.shared[SPLIT] * squint_scale(aperture))
    fit.shared[SPLIT] = read_split(message, aperture)
    each = unknowns(aperture)
    matrix, errors = hessian(fit, aperture, count, STIFFNESS), np.zeros(count * each, np.complex128)
    for at in range(len(matrix)):
        matrix[at, at] *= 1 + STIFFNESS
    eliminate(matrix, len(matrix))
    for index in range(count - 1, -1, -1):
        path = fit.paths[index]
        path[DELAY] += np.rint(message.lows[index, DELAY] + message.widths[index, DELAY] / 2 - path[DELAY])
        for unknown in range(each - 1, -1, -1):
            at, column = index * each + unknown, column_of(aperture, unknown)
            unit = bend_scale(aperture, path) if column == CURVATURE else 1.0
            rounded = (
                _round(message, index, column, (path[column] - carried(matrix, at, errors).real) * unit)
                / unit
            )
            errors[at], path[column] = rounded - path[column], rounded
        read_path(message, aperture, index, path)
    settle(fit, aperture, 0, count)
    _round_gains(fit, count, scale, message)


@allocating
def _round_gains(fit: Fit, count: int, scale: float, message: Message) -> None:
    rx, gram = len(fit.gains), overlaps(fit, count)
    errors, targets = np.zeros((rx, count), np.complex128), np.empty(rx, np.complex128)
    for index in range(count - 1, -1, -1):
        unit = gain_unit(message, index, fit.rays.shape[1]) / scale
        for at in range(rx):
            targets[at] = (fit.gains[at, index] - carried(gram, index, errors[at])) * (1 / unit)
        if message.outline[index, FREE]:
            for at in range(rx):
                _round(message, index, GAIN + 2 * at, targets[at].real)
                _round(message, index, GAIN + 2 * at + 1, targets[at].imag)
        else:
            gain = _middle_gain(targets, _round(message, index, STEER, _steering(targets)[1]))
            cycles = _round(message, index, PHASE, -math.atan2(gain.imag, gain.real) / (2 * math.pi))
            _round(message, index, AMPLITUDE, math.log(max((gain * turn(-cycles)).real, 1e-30)))
        for at in range(rx):
            errors[at, index] = read_gain(message, index, at, rx) * unit - fit.gains[at, index]
