"""The encoder's choice of how to divide each payload.

Paths are coded for real at every division that is tried, which is cheap because the divisions share their
searches. The beams are dear, so they are first estimated.
"""

import math
from dataclasses import dataclass

import numpy as np

from neft.codecs.auto.frame import Division, Frame
from neft.codecs.auto.parts import Parts
from neft.cores import in_threads

FIRST_PATHS = 8  # the first search stops at so many, which costs little if paths turn out not to pay
NEGLIGIBLE = 3e-10  # of a channel's energy: about what float32 waves leave
FEW_BITS = 192  # too few to judge paths by, as is less than a third of the budget
PACE = 0.85  # of the beams' decibels for each bit: slower paths never catch up
HOPELESS = 30  # an estimate of the beams' error is never so many times too high, unless they are fitted
PROMISING = 1.1  # times the least error: a mix that is expected to leave more is not coded
# For each effort from 1: how many mixes are coded in full. The last also tries paths that are behind.
MIXES = (1, 1, 3, 32)

NO_BYTES = np.zeros(0, np.uint8)


def encode_channels(parts: Parts, frame: Frame, channels: np.ndarray) -> np.ndarray:
    """Complex64 [sample, subcarrier, rx, tx] to uint8 payloads."""
    payloads = np.zeros((len(channels), -(-frame.bits // 8)), np.uint8)
    open_rows = np.arange(len(channels))
    if frame.paths:
        codec = parts.paths_at(frame.paths.path_bits)
        leads = codec.new_leads(len(channels))
        paths, outcomes = codec.attempt(channels, FIRST_PATHS, leads)
        payloads = frame.paths.join(paths, paths[:, :0])
        open_rows = np.flatnonzero(~are_explained(outcomes))

    def encode(some: slice) -> None:
        for row in open_rows[some]:
            search = Search(parts, frame, channels[row])
            if frame.paths:
                search.try_paths(paths[row], outcomes[row]["cramped"], leads[row : row + 1])
            payloads[row] = search.best_payload()

    if len(open_rows):
        in_threads(encode, len(open_rows), 1000 * (parts.layout.entries + 8 * frame.bits))
    return payloads


def are_explained(outcomes: np.ndarray) -> np.ndarray:
    """Whether the paths leave so little that the beams could not earn the bits that they start with."""
    worth = outcomes["price"] * 4 * 100 ** (1 / np.maximum(outcomes["paths"], 1))
    return ~outcomes["cramped"] & (outcomes["unexplained"] <= np.clip(worth, NEGLIGIBLE, 2e-3))


@dataclass
class Draft:
    """One division of one channel's payload. Errors are shares of the channel's energy."""

    division: Division
    paths: np.ndarray  # their payload
    rest: np.ndarray  # what they leave, as the beams take it
    weight: float  # the error of a unit of energy in `rest`
    estimate: float  # of the error
    beams: np.ndarray | None = None  # their payload, once it has been coded
    error: float = math.inf  # likewise


class Search:
    """For one channel [subcarrier, rx, tx]."""

    def __init__(self, parts: Parts, frame: Frame, channel: np.ndarray) -> None:
        self.parts, self.frame, self.channel = parts, frame, channel
        self.energy = self._energy(channel) or 1.0
        self.is_exhaustive = parts.effort == len(MIXES)
        self.drafts: dict[Division, Draft] = {}
        self.leads: np.ndarray | None = None

    def try_paths(self, first: np.ndarray, cramped: bool, leads: np.ndarray) -> None:
        """Double the paths' bits for as long as they keep pace with the beams.

        `first` is the first search's payload, on the whole budget, `cramped` whether it was cut short, and
        `leads` what it found.
        """
        frame, self.leads = self.frame, leads
        assert frame.paths
        self._draft(frame.paths, first)
        doublings = frame.mixes if self.is_exhaustive else frame.mixes[::-2][::-1]
        if all(map(self._keeps_pace, doublings)) and cramped:
            short = self.drafts.pop(frame.paths)
            self.drafts[frame.paths] = min(short, self._draft(frame.paths), key=lambda draft: draft.error)

    def best_payload(self) -> np.ndarray:
        self._beams_error()
        if mixes := self._ranked_mixes():
            place = self.frame.mixes.index(mixes[0].division)
            if self._is_promising(mixes[0]):
                for neighbour in self.frame.mixes[max(place - 1, 0) : place + 2]:
                    self._draft(neighbour)
            for mix in self._ranked_mixes()[: MIXES[self.parts.effort - 1]]:
                if self.is_exhaustive or self._is_promising(mix):
                    self._complete(mix)
        best = min(self.drafts.values(), key=lambda draft: draft.error)
        assert best.beams is not None
        return best.division.join(best.paths, best.beams)

    def _keeps_pace(self, division: Division) -> bool:
        draft, share = self._draft(division), division.path_bits / self.frame.bits
        if self.is_exhaustive or division.path_bits <= FEW_BITS or share < 1 / 3:
            return True
        return draft.weight * self._energy(draft.rest) <= self._beams_error() ** (PACE * share)

    def _beams_error(self) -> float:
        """Of the beams alone. They are not coded, and it is infinite, if they have no chance."""
        if not self.frame.beams:
            return math.inf
        beams = self._draft(self.frame.beams)
        if self.parts.is_fitted or beams.estimate <= HOPELESS * self._least_error():
            self._complete(beams)
        return beams.error

    def _least_error(self) -> float:
        return min(draft.error for draft in self.drafts.values())

    def _ranked_mixes(self) -> list[Draft]:
        return sorted(
            (self.drafts[each] for each in self.frame.mixes if each in self.drafts), key=self._expected
        )

    def _is_promising(self, mix: Draft) -> bool:
        return self._expected(mix) < PROMISING * self._least_error()

    def _expected(self, mix: Draft) -> float:
        """Its estimate, corrected by how far off that of the beams alone was."""
        beams = self.drafts[self.frame.beams] if self.frame.beams else None
        if not beams or not 0 < beams.error < beams.estimate:
            return mix.estimate
        return mix.estimate * (beams.error / beams.estimate) ** (mix.division.beam_bits / self.frame.bits)

    def _draft(self, division: Division, paths: np.ndarray | None = None) -> Draft:
        if division in self.drafts:
            return self.drafts[division]
        if division.path_bits:
            codec = self.parts.paths_at(division.path_bits)
            paths = codec.attempt(self.channel[None], leads=self.leads)[0][0] if paths is None else paths
            rest, unit = self.parts.rest(self.channel, codec.decode_block(paths[None])[0])
        else:
            paths, rest, unit = NO_BYTES, self.channel, 1.0
        weight = unit**2 / self.energy
        if division.beam_bits:
            estimate = weight * self.parts.beamspace.estimate(rest, division.beam_bits)
            draft = Draft(division, paths, rest, weight, estimate)
        else:
            error = weight * self._energy(rest)
            draft = Draft(division, paths, rest, weight, error, NO_BYTES, error)
        self.drafts[division] = draft
        return draft

    def _complete(self, draft: Draft) -> None:
        if draft.beams is None:
            draft.beams, restored = self.parts.write_beams(draft.rest, draft.division.beam_bits)
            draft.error = draft.weight * self._energy(draft.rest - restored)

    def _energy(self, values: np.ndarray) -> float:
        used = np.delete(values, list(self.parts.layout.unused_subcarriers), axis=0).astype(complex)
        return float(np.vdot(used, used).real)
