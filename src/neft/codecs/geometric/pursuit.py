"""The encoder's search for the set of paths that leaves least error once it is rounded to the budget."""

import math

import numpy as np

from neft.codecs.geometric.algebra import copy, inner
from neft.codecs.geometric.aperture import FLAT, SPLIT, START, STOP, Aperture, centre, move_origin
from neft.codecs.geometric.fit import Fit, settle, weakest
from neft.codecs.geometric.payload import Message
from neft.codecs.geometric.priors import Priors
from neft.codecs.geometric.quantise import plan
from neft.codecs.geometric.refine import refine
from neft.codecs.geometric.search import find_path
from neft.codecs.geometric.tiles import Tiles

FLOOR = 1e-11  # the share of a channel's energy that float32 waves cannot explain
CHEAPEST_PATH = 12  # bits
PATIENCE = 2  # rounds without gain


@inner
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
    entries, tx = fit.signal.size, fit.rays.shape[1]
    kept, kept_shared = np.empty(fit.paths.shape), np.empty(2)
    fit.shared[FLAT], fit.shared[SPLIT] = 0, max(aperture.split, 0.0)
    copy(fit.residual, fit.signal)
    count = best_count = misses = 0
    error, price, least, shortest, growing = float(entries), 0.0, math.inf, math.inf, True
    patience = PATIENCE + 256 // entries  # on a small array, several paths together can look like noise
    for round_ in range(2 * len(fit.paths) + 2):
        if growing:
            for _ in range(min(1 + count // 8, len(fit.paths) - count)):
                path = fit.paths[count]
                if (
                    count
                    or find_path(fit.residual, aperture, tiles, fit.shared[SPLIT], count == 0, path)
                    < error / 2
                ):
                    find_path(fit.residual, aperture, tiles, fit.shared[SPLIT], count < 0, path)
                count += 1
                before, error = error, settle(fit, aperture, count - 1, count)
        else:
            copy(fit.paths[weakest(fit, count)[0]], fit.paths[count - 1])
            count -= 1
            error = settle(fit, aperture, np.int64(0), count)
        error = refine(fit, aperture, count, error, max(price, FLOOR * entries))
        if growing and count > 2:
            index, loss = weakest(fit, count)
            if index < count - 1 and loss < (before - error) / 4:
                copy(fit.paths[index], fit.paths[count - 1])
                count -= 1
                error = refine(fit, aperture, count, settle(fit, aperture, np.int64(0), count), price)
        rounding, new_price = plan(fit, aperture, priors, count, scale, message, order)
        price = new_price if rounding < math.inf else price
        length = _description_length(fit, count, error)
        misses += 1
        if error + rounding < least and (length < shortest or count <= best_count):
            misses = 0 if error + rounding < 0.99 * least else misses
            least, best_count, shortest = error + rounding, count, length
            copy(kept, fit.paths[:count])
            copy(kept_shared, fit.shared)
        spent = error < max(CHEAPEST_PATH * price, FLOOR * entries) or rounding > least
        growing &= not spent and misses < patience and count < len(fit.paths) and rounding < math.inf
        if not growing and (count == 1 or (count <= best_count and misses) or round_ < 0):
            break

    if best_count:
        if misses or count != best_count:
            count = best_count
            copy(fit.paths, kept[:count])
            copy(fit.shared, kept_shared)
            error = settle(fit, aperture, np.int64(0), count)
            plan(fit, aperture, priors, count, scale, message, order)
    path = fit.paths[0]
    if count == 1 and (path[STOP] - path[START] < tx or fit.shared[FLAT]):
        # In a small budget, one path may not be able to afford its edges.
        copy(kept, fit.paths[:1])
        copy(kept_shared, fit.shared)
        move_origin(
            aperture, path, centre(aperture, path[START], path[STOP]), (0.0, 0.0, 0.0), fit.shared[SPLIT]
        )
        path[START], path[STOP], fit.shared[FLAT] = 0, tx, 0
        error = settle(fit, aperture, np.int64(0), count)
        if error + plan(fit, aperture, priors, count, scale, message, order)[0] > least:
            copy(fit.paths, kept[:count])
            copy(fit.shared, kept_shared)
            settle(fit, aperture, np.int64(0), count)
            plan(fit, aperture, priors, count, scale, message, order)
    return count


@inner
def _description_length(fit: Fit, count: int, error: float) -> float:
    """In nats, taking the residual for white noise. A path costs more than the best fit to noise gains."""
    entries, spare_gains = fit.signal.size, len(fit.signal) - 1
    search = 2 * math.log(fit.signal.shape[1]) + 2
    length = entries * math.log(error + 1e-30) + count * (
        search + spare_gains + math.sqrt(spare_gains * search)
    )
    for path in fit.paths[:count]:
        length += 2 * ((path[START] > 0) + (path[STOP] < fit.rays.shape[1]))
    return length
