"""The user's end of a track: it holds what the decoder holds, and picks the kind of each report.

Coding a report in every way would take too long. So it tries the kind that promises the least error, and
another only if that disappoints.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from neft.channels.precoders import unit_rows
from neft.codecs.tracking.courses import Courses
from neft.codecs.tracking.follower import Follower
from neft.codecs.tracking.grid import energy
from neft.codecs.tracking.memory import CORRECTION, PATHS, Memory, Report
from neft.codecs.tracks import Encoder

if TYPE_CHECKING:
    from neft.codecs.tracking.codec import TrackingCodec

USELESS = 0.8  # a prediction that leaves this share of the error is not worth correcting
ONLY_PATHS = 0.01  # the share of a report's energy that may lie outside its paths, if they are to be followed
# Unrounded paths must leave only noise, or this share of the error of a report alone, or less than
# corrections could ever reach.
SPARSE, FINE = 1 / 8, 1e-3
SLACK = 1.1  # times the error of a report alone, which one by paths may have, since it predicts better
INVESTMENT, INVESTING = 3, 3  # and so many times more of what paths could mend, for so many reports
LONGEST_WAIT = 32  # reports, before paths that have failed are tried again


class _Trial(NamedTuple):
    error: float  # as a share
    payload: np.ndarray
    report: Report


class _TrackEncoder(Encoder, ABC):
    codec: TrackingCodec

    def __init__(self, codec: TrackingCodec) -> None:
        super().__init__(codec)
        self._memory = Memory(codec)
        self._error = self._error_alone = 1.0  # of the last report, and of the last that was coded alone
        self._left = 0.0  # of a prediction's error, by the last correction

    def send(self, channel: np.ndarray) -> np.ndarray:
        self._channel = channel
        true = self.codec.target.rows(channel[None])[0] if self.codec.target else channel
        chosen = self._alone(true) if self._memory.is_fresh else self._best(true)
        self._memory.remember(chosen.report)
        self._error = chosen.error
        return chosen.payload

    def _best(self, true: np.ndarray) -> _Trial:
        expected = self._memory.expected()
        before = self._missed(true, expected)
        promised, corrected = before * self._left, None
        if before < USELESS and promised < self._error_alone:
            corrected = self._tried(true, self._correction(true, expected))
            self._left = corrected.error / (before or 1)
            if corrected.error < self._error_alone:
                return corrected
        alone = self._alone(true)
        self._left *= 0.95  # or one bad correction could be the last
        return corrected if corrected and corrected.error < alone.error else alone

    def _alone(self, true: np.ndarray) -> _Trial:
        trial = self._tried(true, self._without_memory(true))
        self._error_alone = trial.error
        return trial

    def _tried(self, true: np.ndarray, payload: np.ndarray) -> _Trial:
        report = self.codec.restore(payload, self._memory)
        return _Trial(self._missed(true, report.values), payload, report)

    @abstractmethod
    def _missed(self, true: np.ndarray, restored: np.ndarray) -> float: ...

    @abstractmethod
    def _without_memory(self, true: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _correction(self, true: np.ndarray, expected: np.ndarray) -> np.ndarray: ...


class RowEncoder(_TrackEncoder):
    def _missed(self, true: np.ndarray, restored: np.ndarray) -> float:
        return 1 - float(np.mean(np.abs(np.vecdot(true, unit_rows(restored))) ** 2))

    def _without_memory(self, true: np.ndarray) -> np.ndarray:
        return self.codec.prefixed(0, self.codec.inner.encode_block(self._channel[None])[0])

    def _correction(self, true: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return self.codec.prefixed(1, self.codec.atoms.encode(true, expected))


class ChannelEncoder(_TrackEncoder):
    def __init__(self, codec: TrackingCodec) -> None:
        super().__init__(codec)
        self._follower: Follower | None = None
        self._wait = self._patience = 0  # reports until paths are tried again, and after the next failure

    def _best(self, true: np.ndarray) -> _Trial:
        last, self._wait = self._memory.last, self._wait - 1
        if (
            self._wait <= 0
            and last.courses
            and (last.by_paths or self._is_only_paths(last.values, last.courses))
        ):
            if trial := self._by_paths(true, last.courses):
                self._patience = 0
                return trial
            self._wait, self._patience = self._patience, min(2 * self._patience + 2, LONGEST_WAIT)
        return super()._best(true)

    def _by_paths(self, true: np.ndarray, courses: Courses) -> _Trial | None:
        """None if another kind of report would serve better."""
        assert self.codec.changes
        if not (self._follower and self._memory.last.by_paths):
            self._follower = Follower(self.codec.changes)
        follower, alone = self._follower, self._error_alone
        sent = follower.encode(true, courses, self._error)
        if not sent or not (follower.is_complete or follower.error <= SPARSE * alone + FINE):
            return None
        report = self.codec.by_paths(sent[1])
        error = self._missed(true, report.values)
        investment = INVESTMENT * max(alone - follower.error, 0) * (courses.age < INVESTING)
        if error >= min(SLACK * alone + investment, USELESS):
            return None
        return _Trial(error, self.codec.prefixed(PATHS, sent[0]), report)

    def _is_only_paths(self, restored: np.ndarray, courses: Courses) -> bool:
        return self._missed(restored, self.codec.by_paths(courses).values) < ONLY_PATHS

    def _missed(self, true: np.ndarray, restored: np.ndarray) -> float:
        return energy(true - restored) / total if (total := energy(true)) else 1.0

    def _without_memory(self, true: np.ndarray) -> np.ndarray:
        return self.codec.whole.encode_block(true[None])[0]

    def _correction(self, true: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return self.codec.prefixed(CORRECTION, self.codec.inner.encode_block((true - expected)[None])[0])
