"""The Type I single-panel codebook (TS 38.214, 5.2.2.2.1 and 5.2.2.2.1a), searched in full."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from neft.channels.layout import Layout
from neft.channels.precoders import Precoders
from neft.codecs.bits import pack, unpack
from neft.codecs.families import Request
from neft.codecs.standard.base import StandardCodec, first_that_fits
from neft.codecs.standard.panel import RELEASE_15, RELEASE_19, TWO_PORTS, Panel, bits_for
from neft.errors import NeftError
from neft.options import option

QUARTER_TURNS = np.array([1, 1j, -1, -1j], np.complex64)


@dataclass(frozen=True)
class Options:
    mode: Literal[1, 2, "1", "2", "A", "B"] | None = option(
        None, "Type I's mode: 1 or 2, or A or B from 48 ports.  [default: the best that fits]", "1|2|A|B"
    )
    cophase: Literal["subband", "wideband"] | None = option(
        None, "How often Type I sends i2.  [default: for each subband, if that fits]", "subband|wideband"
    )


def build(request: Request) -> Type1Codec:
    options, target = request.options, request.target
    assert target
    panel = Panel.of(request.layout, "type1", (TWO_PORTS, *RELEASE_15, *RELEASE_19))
    modes = ["B", "A"] if panel.ports > 32 else ["2", "1"] if panel.ports > 2 else ["1"]
    if options.mode is not None and str(options.mode) not in modes:
        known = " or ".join(sorted(modes))
        raise NeftError(f"With {panel.ports} ports, --mode of type1 is {known}, not {options.mode}.")
    forms = [
        (OwnBeams if mode == "B" else SharedBeams)(panel, target, mode, cophase)
        for cophase in ([options.cophase] if options.cophase else ["subband", "wideband"])
        for mode in (modes if options.mode is None else [str(options.mode)])
    ]
    return Type1Codec(request.layout, target, first_that_fits("type1", forms, request))


@dataclass(frozen=True)
class SharedBeams:
    """Modes 1, 2 and A. A report is (i11, i12, i13), then i2 once or for each subband."""

    panel: Panel
    target: Precoders
    mode: str
    cophase: str

    @property
    def wideband_ranges(self) -> tuple[int, ...]:
        panel = self.panel
        first, second = panel.n1 * panel.o1, panel.n2 * panel.o2
        if self._splits_panel:
            return first // 2, second, 4
        if self._moves_beam:
            first, second = first // 2, max(1, second // 2)
        return first, second, len(self._offsets)

    @property
    def i2_ranges(self) -> tuple[int, ...]:
        return (self._phases * (4 if self._moves_beam else 1),)

    @property
    def groups(self) -> int:
        """How many times i2 is sent."""
        return self.target.subbands if self.cophase == "subband" else 1

    @property
    def ranges(self) -> np.ndarray:
        return np.array(self.wideband_ranges + self.i2_ranges * self.groups)

    @property
    def widths(self) -> list[int]:
        return [bits_for(count) for count in self.ranges.tolist()]

    @property
    def bits(self) -> int:
        return sum(self.widths)

    def search(self, precoders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One channel's [layer, subband, port] to its wideband fields, and i2 as [group, field]."""
        gains = self._gains(precoders).sum(axis=0).reshape(self.groups, *self.i2_ranges, -1)
        best = gains.max(axis=1).sum(axis=0).argmax()
        return np.array(np.unravel_index(best, self.wideband_ranges)), gains[..., best].argmax(axis=1)[
            :, None
        ]

    def precoders(self, wideband: np.ndarray, i2: np.ndarray) -> np.ndarray:
        """Fields [sample, field] and [sample, group, field] to [sample, group, layer, port]."""
        i11, i12, i13 = wideband.T[..., None]
        return self._codewords(i11, i12, i13, i2[..., 0])

    def _gains(self, precoders: np.ndarray) -> np.ndarray:
        """[layer, group, codeword]: the squared overlaps, summed over a group's subbands."""
        overlaps = precoders.conj() @ self._table
        gains = overlaps.real**2 + overlaps.imag**2
        return gains if self.cophase == "subband" else gains.sum(axis=1, keepdims=True)

    @cached_property
    def _table(self) -> np.ndarray:
        """[layer, port, codeword], with i2 running slowest."""
        i2, i11, i12, i13 = np.indices(self.i2_ranges + self.wideband_ranges).reshape(4, -1)
        return np.ascontiguousarray(self._codewords(i11, i12, i13, i2).transpose(1, 2, 0))

    def _codewords(self, i11: np.ndarray, i12: np.ndarray, i13: np.ndarray, i2: np.ndarray) -> np.ndarray:
        """[..., layer, port], with entries of modulus one."""
        panel, layers = self.panel, np.arange(self.target.rank)
        i11, i12, i13, i2 = (index[..., None] for index in np.broadcast_arrays(i11, i12, i13, i2))
        shift, phase = np.divmod(i2, self._phases)
        if self._moves_beam:
            up, across = np.divmod(shift, 2 if panel.n2 > 1 else 4)
            i11, i12 = 2 * i11 + across, 2 * i12 + up
        if self._splits_panel:
            half = panel.beams(2 * i11, i12)[..., : panel.elements // 2]
            turn = (np.exp(0.25j * np.pi * i13) * (-1) ** layers).astype(np.complex64)[..., None]
            beams = np.concatenate([half * np.ones_like(turn), half * turn], axis=-1)
        else:
            offsets = np.array(self._offsets)[i13] * (layers % 2)[:, None]
            beams = panel.beams(i11 + panel.o1 * offsets[..., 0], i12 + panel.o2 * offsets[..., 1])
        negated = layers >= (1 if self.target.rank == 2 else 2)
        return np.concatenate([beams, beams * QUARTER_TURNS[(phase + 2 * negated) % 4, None]], axis=-1)

    @property
    def _phases(self) -> int:
        return 4 if self.target.rank == 1 else 2

    @property
    def _moves_beam(self) -> bool:
        """Whether i2 also picks one of four neighbouring beams."""
        return self.mode == "2" and self.target.rank <= 2

    @property
    def _splits_panel(self) -> bool:
        return self.target.rank > 2 and 16 <= self.panel.ports <= 32

    @property
    def _offsets(self) -> list[tuple[int, int]]:
        """From the first beam to the second for each i13, in orthogonal beams."""
        n1, n2, rank = self.panel.n1, self.panel.n2, self.target.rank
        if rank == 1:
            return [(0, 0)]
        if n2 == 1:
            return [(step, 0) for step in range(rank > 2, n1)][:4]
        if rank == 2:
            return [(0, 0), (1, 0), (0, 1), (1, 1) if n1 == n2 and self.mode != "A" else (2, 0)]
        return [(1, 0), (0, 1), (1, 1), (2, 0)][: 3 if n1 == 2 else 4]


class OwnBeams(SharedBeams):
    """Mode B. A report is a basis and each layer's beam in it, then each layer's co-phase as i2."""

    @property
    def wideband_ranges(self) -> tuple[int, ...]:
        return self.panel.o1 * self.panel.o2, *[self.panel.elements] * self.target.rank

    @property
    def i2_ranges(self) -> tuple[int, ...]:
        return (len(QUARTER_TURNS),) * self.target.rank

    def search(self, precoders: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gains = self._gains(precoders).reshape(self.target.rank, self.groups, *self._columns.shape[:-1])
        totals = gains.max(axis=2).sum(axis=1)  # [layer, basis, beam]
        basis = totals.max(axis=2).sum(axis=0).argmax()
        beams = totals[:, basis].argmax(axis=1)
        return np.append(basis, beams), gains[np.arange(len(beams)), :, :, basis, beams].argmax(axis=2).T

    def precoders(self, wideband: np.ndarray, i2: np.ndarray) -> np.ndarray:
        return self._columns[i2, wideband[:, None, :1], wideband[:, None, 1:]]

    @cached_property
    def _columns(self) -> np.ndarray:
        """[co-phase, basis, i12, port]. The standard counts i12 down from the last beam."""
        beams = self.panel.bases()[:, ::-1]
        return np.stack([np.concatenate([beams, turn * beams], axis=-1) for turn in QUARTER_TURNS])

    @cached_property
    def _table(self) -> np.ndarray:
        return self._columns.reshape(-1, self.panel.ports).T


class Type1Codec(StandardCodec):
    def __init__(self, layout: Layout, target: Precoders, form: SharedBeams) -> None:
        super().__init__("type1", layout, target, form.bits)
        self.settings = {"mode": form.mode, "cophase": form.cophase}
        self._form = form
        self._widths = np.array(form.widths)
        self._group_order = np.argsort(np.arange(form.groups) % 2, stable=True)  # even subbands go first

    def encode_precoders(self, precoders: np.ndarray) -> np.ndarray:
        reports = map(self._form.search, precoders)
        fields = np.array([np.append(wideband, i2[self._group_order]) for wideband, i2 in reports])
        return pack(fields, self._widths, self.payload_bytes)

    def decode_precoders(self, payloads: np.ndarray) -> np.ndarray:
        form = self._form
        fields = unpack(payloads, self._widths) % form.ranges  # a field may hold more than its range
        wideband, i2 = np.split(fields, [len(form.wideband_ranges)], axis=1)
        i2 = i2.reshape(len(fields), form.groups, -1)[:, np.argsort(self._group_order)]
        precoders = form.precoders(wideband, i2).swapaxes(1, 2)
        return np.repeat(precoders, self.target.subbands // form.groups, axis=2)
