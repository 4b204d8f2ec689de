"""The encoder's own, unrounded view of the paths, kept in the order in which the decoder holds them."""

import numpy as np

from neft.codecs.geometric.paths import Paths
from neft.codecs.tracking.changes import ChangeCoder
from neft.codecs.tracking.courses import Courses, numbers_of

SAME_PATH = 40.0  # radians across the array: about twenty beams, which a path may move between reports
RELATED = 0.25  # the share of the power that must be in paths that the decoder holds
JUMP = 4  # a fit that is this many times worse than the last search's has lost a path
SEARCH_EVERY = 8  # reports, while the fit is what limits the error
SEARCH_BITS = 80  # for each path: a search at such a budget finds all that there is
FLOOR = 1e-10  # no fit in float32 is much better


class Follower:
    """Serves one run of reports that are sent as paths.

    Attributes:
        error: The share of the last channel's energy that its unrounded paths left.
        is_complete: Whether the last search ran out of paths to find, so that the rest looks like noise.
    """

    def __init__(self, coder: ChangeCoder) -> None:
        self._coder, self._count = coder, 0
        self.error = self._searched_error = 0.0
        self.is_complete = False
        self._exact: Courses | None = None

    def encode(self, channel: np.ndarray, courses: Courses, last_error: float) -> tuple[int, Courses] | None:
        """As `ChangeCoder.encode`, and None too if the channel's paths are not those of `courses`.

        `last_error` is the share of the energy that the last report missed.
        """
        if len(courses.spans) > self._coder.most_paths:
            return None
        found, kept = self._found(channel, courses, last_error)
        powers, old = np.vecdot(found.gains, found.gains).real, int(kept.sum())
        if powers[:old].sum() <= RELATED * powers.sum():
            return None
        has_room = old < min(len(powers), self._coder.most_paths)
        adds = has_room and powers[old] > (last_error - self.error) / 8 * powers.sum()
        return self._coder.encode(_some(found, slice(old + adds)), courses, kept)

    def _found(self, channel: np.ndarray, courses: Courses, last_error: float) -> tuple[Paths, np.ndarray]:
        """The channel's paths, those of `courses` first and in their order, and which of those it has."""
        self._count += 1
        if not self._exact:
            found, self.error = self._search(channel, courses)
            self._searched_error = self.error
            return self._adopted(found, courses)
        degrees = np.full_like(self._exact.degrees, min(self._exact.age, 2))
        start = self._exact.advanced(self._exact.extrapolated(degrees), degrees).paths()
        found, self.error = self._coder.geometric.follow(channel, start)
        self._exact = self._exact.advanced(numbers_of(found), degrees)
        is_due = self._count % SEARCH_EVERY == 0 or self.error > JUMP * self._searched_error
        if is_due and self.error > max(last_error / 4, FLOOR):
            anew, error = self._search(channel, courses)
            self._searched_error = min(error, self.error)
            if error < self.error / 2:
                self.error = error
                return self._adopted(anew, courses)
        return found, np.ones(len(courses.spans), bool)

    def _search(self, channel: np.ndarray, courses: Courses) -> tuple[Paths, float]:
        most = min(len(courses.spans) + 3, self._coder.most_paths + 1)
        branches = channel.shape[1] * self._coder.geometric.aperture.polarisations
        generous = self._coder.geometric.with_bits(most * (SEARCH_BITS + 20 * (branches - 1)))
        paths = generous.paths_of(generous.attempt(channel[None], most)[0][0])
        self.is_complete = len(paths.gains) < most
        return generous.follow(channel, paths)

    def _adopted(self, found: Paths, courses: Courses) -> tuple[Paths, np.ndarray]:
        from scipy.optimize import linear_sum_assignment

        distances = self._coder.distances(courses.coasted(1), found)
        held, partners = linear_sum_assignment(np.log1p(np.minimum(distances, SAME_PATH)))
        near = distances[held, partners] < SAME_PATH
        others = [path for path in range(len(found.gains)) if path not in partners[near]]
        found = _some(found, np.array([*partners[near], *others], int))
        self._exact = Courses.begin(found)._replace(age=courses.age + 1)
        self._exact.past[1:, : near.sum()] = courses.past[:-1, held[near]]  # or their pace would be forgotten
        return found, np.isin(range(len(distances)), held[near])


def _some(paths: Paths, chosen: np.ndarray | slice) -> Paths:
    return paths._replace(geometry=paths.geometry[chosen], gains=paths.gains[chosen])
