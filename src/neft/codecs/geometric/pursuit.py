"""The encoder's search for the set of paths that leaves least error once it is rounded to the budget."""

import math

import numpy as np

from neft.codecs.geometric.algebra import copy
from neft.codecs.geometric.aperture import FLAT, SPLIT, Aperture, set_span
from neft.codecs.geometric.compiling import allocating, inner
from neft.codecs.geometric.fit import Fit, edges, restore, settle, snapshot, weakest
from neft.codecs.geometric.payload import Message
from neft.codecs.geometric.priors import Priors
from neft.codecs.geometric.quantise import plan
from neft.codecs.geometric.refine import refine, try_whole_spans
from neft.codecs.geometric.search import DOMINANT, find_path
from neft.codecs.geometric.tiles import Tiles

FLOOR = 1e-11  # the share of a channel's energy that float32 waves cannot explain
CHEAPEST_PATH = 12  # bits; the `price` of one is the error that it removes
PATIENCE = 2  # rounds without gain


@allocating
def pursue(
    fit: Fit,
    aperture: Aperture,
    tiles: Tiles,
    priors: Priors,
    scale: float,
    message: Message,
    order: np.ndarray,
) -> int:
    """Leave the best paths in `fit`, settled and planned, and return their number.

    Paths are added until they stop paying, then taken away again, weakest first: what was found late often
    replaces what was found early. A set counts only if it explains more than noise would let it.
    """
    entries = fit.signal.size
    fit.shared[FLAT], fit.shared[SPLIT] = 0, max(aperture.split, 0.0)
    copy(fit.residual, fit.signal)
    best, growing = snapshot(fit), True
    count = best_count = misses = 0
    error, price, least, shortest = float(entries), FLOOR * entries, math.inf, math.inf
    patience = PATIENCE + 256 // entries  # on a small array, several paths together can look like noise
    for _ in range(2 * len(fit.paths) + 2):
        if growing:
            count, error = _grow(fit, aperture, tiles, count, error, price)
        else:
            count, error = _drop(fit, aperture, weakest(fit, count)[0], count, price)
        rounding, new_price = plan(fit, aperture, priors, count, scale, message, order)
        if rounding < math.inf:
            price = max(new_price, FLOOR * entries)
        length = _description_length(fit, count, error)
        misses += 1
        if error + rounding < least and (length < shortest or count <= best_count):
            misses = 0 if error + rounding < 0.99 * least else misses
            best, best_count, least, shortest = snapshot(fit), count, error + rounding, length
        spent = error < CHEAPEST_PATH * price or rounding > least or rounding == math.inf
        growing &= not spent and misses < patience and count < len(fit.paths)
        if not growing and (count == 1 or (count <= best_count and misses)):
            break

    if best_count and (misses or count != best_count):
        count = best_count
        restore(fit, best)
        settle(fit, aperture, 0, count)
        plan(fit, aperture, priors, count, scale, message, order)
    if count == 1 and (edges(fit, count) or fit.shared[FLAT]):
        # A small budget may not stretch to a lone path's edges, but it always holds a plain path.
        best, fit.shared[FLAT] = snapshot(fit), 0
        set_span(aperture, fit.paths[0], 0, fit.rays.shape[1], fit.shared[SPLIT])
        error = settle(fit, aperture, 0, count)
        if error + plan(fit, aperture, priors, count, scale, message, order)[0] > least:
            restore(fit, best)
            settle(fit, aperture, 0, count)
            plan(fit, aperture, priors, count, scale, message, order)
    return count


@inner
def _grow(
    fit: Fit, aperture: Aperture, tiles: Tiles, count: int, error: float, price: float
) -> tuple[int, float]:
    """Add a path, or several once there are many, and return the new count and error."""
    before, split = error, fit.shared[SPLIT]
    for _ in range(min(1 + count // 8, len(fit.paths) - count)):
        path = fit.paths[count]
        if count or find_path(fit.residual, aperture, tiles, split, True, path) < DOMINANT * error:
            find_path(fit.residual, aperture, tiles, split, False, path)
        count += 1
        before, error = error, settle(fit, aperture, count - 1, count)
    error = refine(fit, aperture, count, error, price, before)
    if count > 1:
        error = try_whole_spans(fit, aperture, count, error, price)
    if count > 2:
        index, loss = weakest(fit, count)
        if index < count - 1 and loss < (before - error) / 4:
            return _drop(fit, aperture, index, count, price)
    return count, error


@inner
def _drop(fit: Fit, aperture: Aperture, index: int, count: int, price: float) -> tuple[int, float]:
    """Take a path away, and return the new count and error."""
    count -= 1
    copy(fit.paths[index], fit.paths[count])
    return count, refine(fit, aperture, count, settle(fit, aperture, 0, count), price, 0.0)


@inner
def _description_length(fit: Fit, count: int, error: float) -> float:
    """In nats, taking the residual for white noise. A path costs more than the best fit to noise gains."""
    search, spare_gains = 2.3 * math.log(fit.signal.shape[1]) + 2, len(fit.signal) - 1
    each = search + spare_gains + math.sqrt(spare_gains * search)
    return fit.signal.size * math.log(error + 1e-30) + count * each + 2 * edges(fit, count)
