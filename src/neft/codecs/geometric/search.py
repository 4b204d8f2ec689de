"""Find the next path: take a tile's strongest beam, then follow it outwards over the array.

Each doubling of the window quarters the doubt about the curvature, so a few short scans do the work of a
polar dictionary of a hundred thousand atoms.
"""

import math

import numpy as np

from neft.channels.wave import phasor
from neft.codecs.geometric.algebra import add_scaled, copy, inverse_fft, power
from neft.codecs.geometric.aperture import (
    CURVATURE,
    DELAY,
    DIRECTION,
    FLAT,
    PATH_COLUMNS,
    SPLIT,
    START,
    STOP,
    Aperture,
    Point,
    centre,
    confine,
    move_origin,
    sharpest,
)
from neft.codecs.geometric.compiling import allocating, inner, summing
from neft.codecs.geometric.tiles import Tiles
from neft.codecs.geometric.waves import TAPER, bending, shine, trace

CANDIDATES = 4  # tiles to follow a beam from; twice as many where tiles differ, as some then see poorly
SCAN_STEP = 0.5  # radians, root mean square over the window
MOST_STEPS = 12  # each way
THIN = 0.1  # wavelengths, root mean square: a window so thin says little of a direction
DOMINANT = 0.8  # a path with this share of the power can be followed on a few of the antennas


@allocating
def find_path(
    residual: np.ndarray, aperture: Aperture, tiles: Tiles, split: float, hasty: bool, path: np.ndarray
) -> float:
    """Write the best new path for `residual` [rx, subcarrier · tx], and return the energy it would take.

    If `hasty`, look from the middle tile alone.
    """
    count = len(tiles.members)
    seeds, strengths = np.zeros((count, PATH_COLUMNS)), np.zeros(count)
    for tile in range(count):
        if not hasty or tile == count // 2:
            strengths[tile] = _strongest_beam(residual, aperture.tones, tiles, tile, seeds[tile])
    best, trial = -1.0, path.copy()
    for _ in range(CANDIDATES * min(len(tiles.steering), 2)):
        tile = count // 2
        for other in range(count):
            if strengths[other] > strengths[tile]:
                tile = other
        if best >= 0 and not strengths[tile] > 0:
            break
        for other in range(count):  # tiles that see the same beam would lead to the same path
            apart = abs(seeds[other, DELAY] - seeds[tile, DELAY]) * aperture.tones
            for axis in range(3):
                apart += (
                    abs(seeds[other, DIRECTION + axis] - seeds[tile, DIRECTION + axis]) / tiles.steps[axis]
                )
            if apart < 0.9:
                strengths[other] = 0
        for alias in range(len(tiles.aliases)):
            copy(trial, seeds[tile])
            beyond = 0.0
            for axis in range(3):
                trial[DIRECTION + axis] += tiles.aliases[alias, axis]
                beyond += max(abs(trial[DIRECTION + axis]) - tiles.steps[axis], 0.0) ** 2
            if alias and beyond > 1:
                continue
            energy = _follow(residual, aperture, tiles.neighbours[tile], tiles.members.shape[1], split, trial)
            if energy > best:
                best = energy
                copy(path, trial)
    return best


@allocating
def _strongest_beam(residual: np.ndarray, tones: int, tiles: Tiles, tile: int, seed: np.ndarray) -> float:
    """Write the geometry and delay of a tile's strongest beam into `seed`, and return its power."""
    steering, members = tiles.steering[tile % len(tiles.steering)], tiles.members[tile]
    delays, tx = 1, tiles.neighbours.shape[1]
    while delays < 1.5 * (tones - 1):
        delays *= 2
    beams = np.empty((delays, steering.shape[1]), np.complex64)
    powers = np.zeros(beams.shape)
    for rx in range(len(residual)):
        beams[:] = 0
        for tone in range(tones):
            for member in range(len(members)):
                add_scaled(beams[tone], complex(residual[rx, tone * tx + members[member]]), steering[member])
        inverse_fft(beams)
        for at in range(beams.size):
            powers.flat[at] += power(beams.flat[at])
    peak = 0
    for at in range(powers.size):
        if powers.flat[at] > powers.flat[peak]:
            peak = at
    row, beam = divmod(peak, steering.shape[1])
    copy(seed, tiles.beams[beam])
    while row:  # the FFT's rows are in bit-reversed order
        seed[DELAY] += (row & 1) * delays / 2 / len(beams)
        row, delays = row >> 1, delays >> 1
    return powers.flat[peak]


@allocating
def _follow(
    residual: np.ndarray,
    aperture: Aperture,
    neighbours: np.ndarray,
    size: int,
    split: float,
    path: np.ndarray,
) -> float:
    """Grow a window from `size` antennas, and leave in `path` the fit that takes most energy."""
    tx = len(neighbours)
    points, rays = np.empty((3, tx)), np.empty((4, tx))
    trial, shared = path.copy(), np.zeros(2)
    shared[FLAT], shared[SPLIT] = 1, split
    origin = home = (0.0, 0.0, 0.0)
    best, share, known = -1.0, 0.0, 0
    while True:
        stride = size // 96 | 1 if share > DOMINANT else 1  # odd, as neighbours alternate from side to side
        window = neighbours[:size:stride].copy()
        x = y = z = 0.0
        start, stop, count = tx, 0, len(window)
        for at, antenna in enumerate(window):
            for axis in range(3):
                points[axis, at] = aperture.points[axis, antenna]
            x, y, z = x + points[0, at], y + points[1, at], z + points[2, at]
            start, stop = min(start, antenna), max(stop, antenna + 1)
        middle = x / count, y / count, z / count
        if not known:
            origin, known = middle, size
            confine(aperture, trial, origin)
        trace(points, 0, count, origin, trial, rays)
        turned, total = _demodulate(residual, aperture.tones, window, known // stride, rays, trial, shared)
        peak = _line_up(turned, known // stride, aperture, points, origin, rays, trial)
        confine(aperture, trial, origin)
        move_origin(aperture, trial, origin, middle, split)
        origin = middle

        share = peak / (count * aperture.tones) / (total + 1e-30)
        energy = share * total * size / count
        if energy > best:
            best, home = energy, origin
            trial[START], trial[STOP] = (
                start if start >= 2 * stride else 0,
                stop if stop <= tx - 2 * stride else tx,
            )
            copy(path, trial)
        if size == tx or energy < 0.4 * best:
            break
        known, size = size, min(2 * size, tx)
    move_origin(aperture, path, home, centre(aperture, path[START], path[STOP]), split)
    return best


@allocating
def _demodulate(
    residual: np.ndarray,
    tones: int,
    window: np.ndarray,
    known: int,
    rays: np.ndarray,
    path: np.ndarray,
    shared: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The residual on `window` with the traced wave divided out, and its energy before that.

    Subcarriers are summed, and receive antennas are combined as the first `known` of the window suggest.
    """
    count, tx = len(window), rays.shape[1]
    turned = np.zeros((len(residual) + 1, count), np.complex64)
    wave, total = turned[-1], 0.0
    for tone in range(tones):
        shine(rays, path, shared, tone - (tones - 1) / 2, wave)
        for rx in range(len(residual)):
            for at in range(count):
                value = residual[rx, tone * tx + window[at]]
                turned[rx, at] += wave[at].conjugate() * value
                total += power(value)
    if len(residual) == 1:
        return turned[0], total
    wave[:] = 0
    norm = 1e-30
    for rx in range(len(residual)):
        gain = 0j
        for at in range(known):
            gain += turned[rx, at]
        add_scaled(wave, gain.conjugate(), turned[rx])
        norm += power(gain)
    for at in range(count):
        wave[at] *= 1 / math.sqrt(norm)
    return wave, total


@allocating
def _line_up(
    turned: np.ndarray,
    known: int,
    aperture: Aperture,
    points: np.ndarray,
    origin: Point,
    rays: np.ndarray,
    path: np.ndarray,
) -> float:
    """Move `path` to level the phase of `turned`, and return |Σ turned|² after that.

    It scans along moves that are orthogonal on the first `known` antennas, so that no scan spoils what those
    have settled. On an arc, for one, they cannot tell a change of curvature from one of direction.
    """
    count, last = len(turned), aperture.dimensions
    rates, moves = np.empty((last + 1, count)), np.zeros((last + 1, DELAY))
    for move in range(last + 1):
        moves[move, CURVATURE if move == last else DIRECTION + move] = 1
        rate = rates[move]
        if move == last:
            for at in range(count):
                rate[at] = bending(rays, at)
        else:
            middle = origin[move]
            for at in range(count):
                rate[at] = (middle - points[move, at]) * rays[TAPER, at]
        for earlier in range(move):
            other = rates[earlier]
            share = _covariance(rate, other, known) / (_covariance(other, other, known) + THIN**2)
            for at in range(count):
                rate[at] -= share * other[at]
            for column in range(DELAY):
                moves[move, column] -= share * moves[earlier, column]
    work = np.empty((6, count), np.float32)
    heights = np.empty(2 * MOST_STEPS + 1)
    for move in range(last, -1, -1):
        rate, low, high = rates[move], -2.0, 2.0
        if move == last:
            low, high = -path[CURVATURE], sharpest(aperture, path, origin) - path[CURVATURE]
        spread = math.sqrt(_covariance(rate, rate, count) + 1e-30)
        step = SCAN_STEP / (2 * math.pi * spread)
        growth = spread / math.sqrt(_covariance(rate, rate, known) + 1e-30)  # and so of the doubt
        steps = int(min(max(1.5 * growth + 0.1, 3), MOST_STEPS)) if 16 * (high - low) > step else 0
        shift = _scan(turned, rate, low, high, step, work, heights[: 2 * steps + 1])
        for column in range(DELAY):
            path[column] += shift * moves[move, column]
    return _coherent_power(turned)


@summing
def _covariance(left: np.ndarray, right: np.ndarray, count: int) -> float:
    """Of the first `count` entries."""
    first = second = both = 0.0
    for at in range(count):
        one, other = left[at] - left[0], right[at] - right[0]
        first, second, both = first + one, second + other, both + one * other
    return (both - first * second / count) / count


@summing
def _scan(
    turned: np.ndarray,
    rates: np.ndarray,
    low: float,
    high: float,
    step: float,
    work: np.ndarray,
    heights: np.ndarray,
) -> float:
    """The shift, from `low` to `high`, that best lines up `turned`.

    A unit shift adds `rates` cycles. It tries one for each of `heights`, `step` apart, and updates `turned`.
    """
    count, steps = len(turned), len(heights) // 2
    real, imag, rotor_real, rotor_imag, cosines, sines = work[0], work[1], work[2], work[3], work[4], work[5]
    _phasors(rates, -step, rotor_real, rotor_imag)
    for at in range(count):  # apart, the real and imaginary parts vectorise without shuffling
        real[at], imag[at] = turned[at].real, turned[at].imag
    cosines[:] = 1
    sines[:] = 0
    for offset in range(steps + 1):
        even_real = even_imag = odd_real = odd_imag = np.float32(0)
        for at in range(count):
            cosine, sine = cosines[at], sines[at]
            even_real, even_imag = even_real + real[at] * cosine, even_imag + imag[at] * cosine
            odd_real, odd_imag = odd_real - imag[at] * sine, odd_imag + real[at] * sine
            cosines[at] = cosine * rotor_real[at] - sine * rotor_imag[at]
            sines[at] = cosine * rotor_imag[at] + sine * rotor_real[at]
        heights[steps + offset] = math.sqrt((even_real + odd_real) ** 2 + (even_imag + odd_imag) ** 2)
        heights[steps - offset] = math.sqrt((even_real - odd_real) ** 2 + (even_imag - odd_imag) ** 2)
    shift, tallest = 0.0, -1.0
    for at in range(len(heights)):
        place, height = float(at - steps), heights[at]
        if not low - step / 2 < place * step < high + step / 2:
            continue
        if 0 < at < 2 * steps:  # a gap in the array makes several peaks alike, so compare their tops
            left, right = heights[at - 1], heights[at + 1]
            slope, arch = (right - left) / 2, 2 * height - left - right
            nudge = min(max(slope / max(arch, 1e-30), -0.5), 0.5)
            place, height = place + nudge, height + nudge * (slope - nudge * arch / 2)
        if height > tallest:
            shift, tallest = min(max(place * step, low), high), height
    _phasors(rates, -shift, cosines, sines)
    for at in range(count):
        turned[at] *= complex(cosines[at], sines[at])
    return shift


@summing
def _coherent_power(values: np.ndarray) -> float:
    real = imag = np.float32(0)
    for at in range(len(values)):
        real, imag = real + values[at].real, imag + values[at].imag
    return power(complex(real, imag))


@inner
def _phasors(rates: np.ndarray, shift: float, cosines: np.ndarray, sines: np.ndarray) -> None:
    for at in range(len(cosines)):
        cosines[at], sines[at] = phasor(shift * rates[at])
