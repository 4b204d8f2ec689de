"""An eType II report: its parameters, its size, and the precoders that it stands for."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from neft.codecs.standard.panel import Panel, bits_for

REFERENCE_BITS, AMPLITUDE_BITS, PHASE_BITS = 4, 3, 4
TOP_REFERENCE, TOP_AMPLITUDE = 2**REFERENCE_BITS - 1, 2**AMPLITUDE_BITS - 1
REFERENCES = np.exp2((np.arange(TOP_REFERENCE + 1, dtype=np.float32) - TOP_REFERENCE) / 4)
AMPLITUDES = np.exp2((np.arange(TOP_AMPLITUDE + 1, dtype=np.float32) - TOP_AMPLITUDE) / 2)
PHASES = np.exp(2j * np.pi * np.arange(2**PHASE_BITS) / 2**PHASE_BITS).astype(np.complex64)
MOST_FREE_SUBBANDS = 19  # with more, the delays lie in a window


class Combination(NamedTuple):
    beams: int  # L
    delay_share: float  # p at ranks 1 and 2
    high_rank_delay_share: float  # p at ranks 3 and 4
    kept_share: float  # β


COMBINATIONS = {
    1: Combination(2, 1 / 4, 1 / 8, 1 / 4),
    2: Combination(2, 1 / 4, 1 / 8, 1 / 2),
    3: Combination(4, 1 / 4, 1 / 8, 1 / 4),
    4: Combination(4, 1 / 4, 1 / 8, 1 / 2),
    5: Combination(4, 1 / 4, 1 / 4, 3 / 4),
    6: Combination(4, 1 / 2, 1 / 4, 1 / 2),
    7: Combination(6, 1 / 4, 0, 1 / 2),
    8: Combination(6, 1 / 4, 0, 3 / 4),
}


class Coefficients(NamedTuple):
    """The part of several reports that weighs their beams. A row is a beam on one polarisation."""

    window: np.ndarray  # [report]: M_initial, from 1 − 2M to 0
    delays: np.ndarray  # [report, layer, M], ascending from 0
    strongest: np.ndarray  # [report, layer]: its row, at delay 0
    references: np.ndarray  # [report, layer, polarisation]: k1
    kept: np.ndarray  # [report, layer, M, row]: the bitmap
    amplitudes: np.ndarray  # [report, layer, M, row]: k2
    phases: np.ndarray  # [report, layer, M, row]: c

    def values(self) -> np.ndarray:
        """complex64 [report, layer, M, row]."""
        references = for_rows(REFERENCES[self.references], self.kept.shape[-1])
        return self.kept * references * AMPLITUDES[self.amplitudes] * PHASES[self.phases]


def for_rows(references: np.ndarray, rows: int) -> np.ndarray:
    """[report, layer, polarisation] as [report, layer, 1, row]."""
    return np.repeat(references, rows // 2, axis=2)[:, :, None]


class Reports(NamedTuple):
    basis: np.ndarray  # [report]: q1·O2 + q2
    beams: np.ndarray  # [report, L], ascending
    coefficients: Coefficients


@dataclass(frozen=True)
class Codebook:
    panel: Panel
    combination: int
    rank: int
    subbands: int  # N3
    r: int = 1

    @property
    def fault(self) -> str | None:
        """Why the standard does not allow this, and the cure."""
        if self.beams > self.panel.elements:
            return "needs more than 4 ports; use --combination 1 or 2"
        if self.beams == 6 and (self.panel.ports < 32 or self.r > 1 or self.rank > 2):
            return "needs 32 ports or more, R = 1 and a rank of 1 or 2; use --combination 1 to 6"
        if self.most_kept < self.rank:
            return f"keeps {self.most_kept} coefficients here, too few for rank {self.rank}; use a higher one"
        return None

    @cached_property
    def beams(self) -> int:
        """L."""
        return COMBINATIONS[self.combination].beams

    @cached_property
    def delays(self) -> int:
        """M."""
        shares = COMBINATIONS[self.combination]
        share = shares.delay_share if self.rank <= 2 else shares.high_rank_delay_share
        return math.ceil(share * self.subbands / self.r)

    @cached_property
    def most_in_layer(self) -> int:
        """K0, which follows the M of rank 1 at every rank."""
        shares = COMBINATIONS[self.combination]
        delays = math.ceil(shares.delay_share * self.subbands / self.r)
        return math.ceil(shares.kept_share * 2 * self.beams * delays)

    @cached_property
    def most_kept(self) -> int:
        """The limit of K_NZ."""
        return min(self.rank, 2) * self.most_in_layer

    @cached_property
    def windowed(self) -> bool:
        return self.subbands > MOST_FREE_SUBBANDS

    @cached_property
    def delay_span(self) -> int:
        """How many delays a layer chooses among."""
        return 2 * self.delays if self.windowed else self.subbands

    def widths(self, kept: int) -> dict[str, int]:
        """The bits of each field, over all layers, when K_NZ is `kept`."""
        return self._fixed_widths | {
            "i18": bits_for(kept) if self.rank == 1 else self.rank * bits_for(2 * self.beams),
            "i24": AMPLITUDE_BITS * (kept - self.rank),
            "i25": PHASE_BITS * (kept - self.rank),
        }

    @cached_property
    def _fixed_widths(self) -> dict[str, int]:
        return {
            "K_NZ": bits_for(self.most_kept),
            "i11": bits_for(self.panel.o1 * self.panel.o2),
            "i12": bits_for(math.comb(self.panel.elements, self.beams)),
            "i23": REFERENCE_BITS * self.rank,
            "i15": bits_for(self.delay_span) * self.windowed,
            "i16": self.rank * bits_for(math.comb(self.delay_span - 1, self.delays - 1)),
            "i17": 2 * self.beams * self.delays * self.rank,
        }

    @cached_property
    def bits(self) -> int:
        """The largest report, with its K_NZ field."""
        return sum(self.widths(self.most_kept).values())

    @cached_property
    def bases(self) -> np.ndarray:
        return self.panel.bases()

    def weights(self, coefficients: Coefficients) -> np.ndarray:
        """[report, layer, subband, row]: each beam's weight in each subband."""
        values = coefficients.values()
        taps = np.zeros((*values.shape[:2], self.subbands, values.shape[3]), np.complex64)
        report, layer, _ = np.indices((*values.shape[:2], 1), sparse=True)
        taps[report, layer, coefficients.delays] = values
        return self.transform(taps, inverse=True)

    def transform(self, values: np.ndarray, inverse: bool = False) -> np.ndarray:
        """The DFT from [..., subband, row] to [..., delay, row], or back, with no scaling."""
        if self.subbands > 64:
            return np.fft.ifft(values, axis=-2, norm="forward") if inverse else np.fft.fft(values, axis=-2)
        return (self._dft.conj() if inverse else self._dft) @ values  # several times quicker at these sizes

    @cached_property
    def _dft(self) -> np.ndarray:
        return np.fft.fft(np.eye(self.subbands, dtype=np.complex64))

    def precoders(self, reports: Reports) -> np.ndarray:
        """[report, layer, subband, port], before each is brought to unit length."""
        weights = self.weights(reports.coefficients)
        beams = self.bases[reports.basis[:, None], reports.beams]
        return (weights.reshape(len(beams), -1, self.beams) @ beams).reshape(*weights.shape[:3], -1)
