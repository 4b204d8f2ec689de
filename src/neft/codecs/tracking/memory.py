"""What both ends of a track hold alike, and how each kind of report changes it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from neft.codecs.tracking.courses import Courses
from neft.codecs.tracking.grid import energy
from neft.codecs.tracking.predictor import Predictor

if TYPE_CHECKING:
    from neft.codecs.tracking.codec import TrackingCodec

# A channel's payload is `auto`'s own, unless it begins with five bits that `auto` never writes.
CORRECTION, PATHS, PREFIX_BITS = 0b11110, 0b11111, 5
LEAK = np.float32(0.98)  # of each prediction, so that the harm of a lost report fades
FARTHEST = 64  # reports; any prediction beyond is the same


class Report(NamedTuple):
    """One report as it is restored."""

    values: np.ndarray  # complex64 [subcarrier, rx, tx], or rows of about unit length
    news: float = 0.0  # the energy of what its payload added
    courses: Courses | None = None  # its paths, if it has any
    by_paths: bool = False  # whether it was sent as changes to them


class Memory:
    def __init__(self, codec: TrackingCodec) -> None:
        self._codec, self._count, self._noise = codec, 0, 0.0
        self.last = Report(np.zeros(codec.restored_layout.shape, np.complex64))
        self._predictor = Predictor(codec.grid, self.last.values)
        self._next: np.ndarray | None = None

    @property
    def is_fresh(self) -> bool:
        """Whether the next report starts afresh."""
        return self._count % self._codec.refresh == 0

    def predict(self, ahead: int) -> np.ndarray:
        if ahead == 1 and self._next is not None:
            return self._next
        if self.last.by_paths and self.last.courses:
            predicted = self._codec.by_paths(self.last.courses.coasted(min(ahead, FARTHEST))).values
        else:
            predicted = self._predictor.predict(min(ahead, FARTHEST))
        if ahead == 1:
            self._next = predicted
        return predicted

    def expected(self) -> np.ndarray:
        """What a correction is added to."""
        return LEAK * self.predict(1)

    def remember(self, report: Report) -> None:
        self._noise = report.news / self._codec.bits or self._noise
        if self.is_fresh or report.by_paths or self.last.by_paths:
            self._predictor = Predictor(self._codec.grid, report.values)
        else:
            self._predictor.learn(report.values, self._noise)
        self.last, self._count, self._next = report, self._count + 1, None


def match(first: np.ndarray, second: np.ndarray) -> float:
    """ρ² of two whole arrays, and as much again if their phases agree; 0 if either is zero."""
    overlap = complex(np.vdot(first, second))
    return abs(overlap) * (abs(overlap) + overlap.real) / (energy(first) * energy(second) or 1)
