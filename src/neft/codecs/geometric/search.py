"""Find the next path: take a tile's strongest beam, then follow it outwards over the array.

Each doubling of the window quarters the doubt about the curvature, so a few short scans do the work of a
polar dictionary of a hundred thousand atoms.
"""

import math

import numpy as np

from neft.channels.wave import phasor
from neft.codecs.geometric.algebra import add_scaled, copy, inner, inverse_fft, power, summing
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
    centre,
    confine,
    move_origin,
    sharpest,
)
from neft.codecs.geometric.tiles import Tiles
from neft.codecs.geometric.waves import bending, shine, trace

CANDIDATES = 4
SCAN_STEP = 0.5  # radians, root mean square over the window
DOMINANT = 0.8  # a path with this share of the power can be followed on a few of the antennas


@inner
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
    best = -1.0
    for _ in range(CANDIDATES):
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
        energy = _follow(
            residual, aperture, tiles.neighbours[tile], tiles.members.shape[1], split, seeds[tile]
        )
        if energy > best:
            best = energy
            copy(path, seeds[tile])
    return best


@inner
def _strongest_beam(residual: np.ndarray, tones: int, tiles: Tiles, tile: int, seed: np.ndarray) -> float:
    """Write the direction and delay of a tile's strongest beam into `seed`, and return its power."""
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
    for axis in range(3):
        seed[DIRECTION + axis] = tiles.directions[beam, axis]
    while row:  # the FFT's rows are in bit-reversed order
        seed[DELAY] += (row & 1) * delays / 2 / len(beams)
        row, delays = row >> 1, delays >> 1
    return powers.flat[peak]


@inner
def _follow(
    residual: np.ndarray,
    aperture: Aperture,
    neighbours: np.ndarray,
    size: int,
    split: float,
    path: np.ndarray,
) -> float:
    """Grow a window from `size` antennas, and leave in `path` the fit to the window that takes most energy."""
    tx = len(neighbours)
    points, rays, rates = np.empty((3, tx)), np.empty((4, tx)), np.empty(tx)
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
        trace(points, np.int64(0), count, origin, trial, rays)
        turned, total = _demodulate(residual, aperture.tones, window, known // stride, rays, trial, shared)

        for at in range(count):
            rates[at] = bending(rays, at)
        room = sharpest(aperture, origin) - trial[CURVATURE]
        shift, peak = _scan(turned, rates, -trial[CURVATURE], room, 3.0)
        trial[CURVATURE] += shift
        move_origin(aperture, trial, origin, middle, split)
        origin = middle
        for axis in range(aperture.dimensions):
            for at in range(count):
                rates[at] = middle[axis] - points[axis, at]
            shift, peak = _scan(turned, rates, -1.0, 1.0, 1.5)
            trial[DIRECTION + axis] += shift
        confine(aperture, trial, origin)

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


@inner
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


@summing
def _scan(
    turned: np.ndarray, rates: np.ndarray, low: float, high: float, reach: float
) -> tuple[float, float]:
    """The shift, from `low` to `high`, that best lines up `turned`, and |Σ turned|² after it.

    A unit shift adds `rates` cycles. The scan goes `reach` radians each way, and `turned` is updated.
    """
    count = len(turned)
    first = second = 0.0
    for at in range(count):
        first, second = first + rates[at], second + rates[at] * rates[at]
    spread = 2 * math.pi * math.sqrt(max(second / count - (first / count) ** 2, 1e-30))
    step = SCAN_STEP / spread
    steps = int(reach / SCAN_STEP) if 4 * (high - low) > step else 0
    work = np.empty((3, count), np.complex64)
    rotor, ahead, behind = work[0], work[1], work[2]
    heights = np.empty(2 * steps + 1)
    _phasors(rates, -step, rotor)
    copy(ahead, turned)
    copy(behind, turned)
    for offset in range(steps + 1):
        forward = backward = np.complex64(0)
        for at in range(count):
            forward, backward = forward + ahead[at], backward + behind[at]
            ahead[at] *= rotor[at]
            behind[at] *= rotor[at].conjugate()
        heights[steps + offset], heights[steps - offset] = abs(forward), abs(backward)
    top = steps
    for at in range(len(heights)):
        if low - step / 2 < (at - steps) * step < high + step / 2 and heights[at] > heights[top]:
            top = at
    place = float(top - steps)
    if 0 < top < 2 * steps:
        arch = 2 * heights[top] - heights[top - 1] - heights[top + 1]
        place += min(max((heights[top + 1] - heights[top - 1]) / (2 * max(arch, 1e-30)), -0.5), 0.5)
    shift = min(max(place * step, low), high)
    _phasors(rates, -shift, rotor)
    total = np.complex64(0)
    for at in range(count):
        turned[at] *= rotor[at]
        total += turned[at]
    return shift, float(power(total))


@inner
def _phasors(rates: np.ndarray, shift: float, out: np.ndarray) -> None:
    for at in range(len(out)):
        cosine, sine = phasor(shift * rates[at])
        out[at] = complex(cosine, sine)
