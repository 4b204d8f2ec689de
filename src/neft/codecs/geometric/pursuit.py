"""The encoder's search for the set of paths that leaves least error once it is rounded to the budget."""

import math

import numpy as np

from neft.codecs.geometric.algebra import copy
from neft.codecs.geometric.leastsquares import Fit, edges, restore, settle, snapshot, weakest
from neft.codecs.geometric.outline import Message
from neft.codecs.geometric.paths import PATH, assign, record_type, set_span
from neft.codecs.geometric.quantise import plan
from neft.codecs.geometric.refine import descend, edge_price, refine, uncut_near_newest
from neft.codecs.geometric.search import DOMINANT, Search, find_path
from neft.kernels import kernel

FLOOR = 1e-11  # the share of a channel's energy that float32 waves cannot explain
CHEAPEST_PATH = 12  # bits
PATIENCE = 2  # rounds without gain
DESCENTS = 4  # to follow paths that have moved
ALIKE = 0.05  # residuals whose energies differ by a smaller share are taken to hold the same next path

# One search for a path: the error before it, which is 0 until it has been made, and what it found.
LEAD = record_type(error=np.float64, path=PATH)


@kernel(inline=True)
def pursue(fit: Fit, search: Search, message: Message, leads: np.ndarray) -> bool:
    """Leave the best paths in `fit`, settled and planned. Returns whether it wanted room for more.

    Paths are added until they stop paying, then taken away again, weakest first: what was found late often
    replaces what was found early. A set counts only if it explains more than noise would let it.

    `leads` are LEAD [search], of any length. They carry searches over to other budgets for this signal.
    """
    state, entries = fit.state, fit.signal.size
    state.count, state.searches, state.is_flat, state.split = 0, 0, False, fit.aperture.split
    state.error, state.price = entries, FLOOR * entries
    for branch in range(len(fit.signal)):
        copy(fit.residual[branch], fit.signal[branch])
    best, growing, cramped = snapshot(fit), True, False
    least, shortest, misses = math.inf, math.inf, 0
    patience = PATIENCE + 256 // entries  # on a small array, several paths together can look like noise
    for _ in range(2 * len(fit.paths) + 2):
        surplus = _grow(fit, search, leads) if growing else weakest(fit)[0]
        if surplus >= 0:
            state.count -= 1
            fit.paths[surplus] = fit.paths[state.count]
            settle(fit, 0)
            refine(fit, 0.0)
        rounding, price = plan(fit, message)
        if rounding < math.inf:
            state.price = max(price, FLOOR * entries)
        total, length = state.error + rounding, _description_length(fit)
        misses += 1
        if total < least and (length < shortest or state.count <= len(best.paths)):
            misses = 0 if total < 0.99 * least else misses
            best, least, shortest = snapshot(fit), total, length
        spent = state.error < CHEAPEST_PATH * state.price or rounding > least or rounding == math.inf
        growing &= not spent and misses < patience
        if growing and state.count == len(fit.paths):
            growing, cramped = False, True
        if not growing and (state.count == 1 or (state.count <= len(best.paths) and misses)):
            break

    is_planned = not len(best.paths) or (not misses and state.count == len(best.paths))
    if not is_planned:
        restore(fit, best)
    if state.count == 1 and (edges(fit) or state.is_flat):
        # A small budget may not stretch to a lone path's edges, but it always holds a plain path.
        best, state.is_flat = snapshot(fit), False
        set_span(fit.aperture, fit.paths[0], 0, fit.aperture.points.shape[1], state.split)
        settle(fit, 0)
        is_planned = state.error + plan(fit, message)[0] <= least
        if not is_planned:
            restore(fit, best)
    if not is_planned:
        settle(fit, 0)
        plan(fit, message)
    return cramped


@kernel
def follow(fit: Fit, search: Search, extra: int) -> None:
    """Fit the paths that are in use to a new signal, then add up to `extra` that explain more than noise."""
    state = fit.state
    state.price = FLOOR * fit.signal.size
    settle(fit, 0)
    for added in range(extra + 1):
        saved, shortest = snapshot(fit), _description_length(fit)
        if added:
            if state.error < CHEAPEST_PATH * state.price:
                return
            find_path(fit, search, False)
            state.count += 1
            settle(fit, state.count - 1)
        for _ in range(DESCENTS if state.count else 0):
            before = state.error
            descend(fit)
            if state.error > before / 2:
                break
        if added and not _description_length(fit) < shortest:
            restore(fit, saved)
            settle(fit, 0)
            return


@kernel(inline=True)
def _grow(fit: Fit, search: Search, leads: np.ndarray) -> int:
    """Add a path, or several once there are many. Returns one that is now of little use, or −1."""
    state, before = fit.state, fit.state.error
    for _ in range(min(1 + state.count // 8, len(fit.paths) - state.count)):
        _next_path(fit, search, leads[state.searches :])
        state.searches += 1
        before = state.error
        state.count += 1
        settle(fit, state.count - 1)
    refine(fit, before)
    if state.count > 1:
        saved, cuts, error, price = snapshot(fit), edges(fit), state.error, edge_price(fit)
        if uncut_near_newest(fit):
            settle(fit, 0)
            refine(fit, 0.0)
            if not state.error + price * (edges(fit) - cuts) < error:
                restore(fit, saved)
                settle(fit, 0)
    if state.count > 2:
        index, loss = weakest(fit)
        if index < state.count - 1 and loss < (before - state.error) / 4:
            return index
    return -1


@kernel(inline=True)
def _next_path(fit: Fit, search: Search, leads: np.ndarray) -> None:
    """As `find_path`, unless the first of the `leads` has the answer already."""
    state = fit.state
    if len(leads) and abs(leads[0].error - state.error) < ALIKE * state.error:
        assign(fit.paths[state.count], leads[0].path)
        return
    may_hurry = not state.count and len(search.seeds) > 1
    if not may_hurry or find_path(fit, search, True) < DOMINANT * state.error:
        find_path(fit, search, False)
    if len(leads) and not leads[0].error:
        leads[0].error = state.error
        assign(leads[0].path, fit.paths[state.count])


@kernel
def _description_length(fit: Fit) -> float:
    """In nats, taking the residual for white noise. A path costs more than the best fit to noise gains."""
    search, spare_gains = 2.3 * math.log(fit.signal.shape[1]) + 2, len(fit.signal) - 1
    each = search + spare_gains + math.sqrt(spare_gains * search)
    return fit.signal.size * math.log(fit.state.error + 1e-30) + fit.state.count * each + 2 * edges(fit)
