"""One channel into whatever is left of a range coder, and back."""

from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np

from neft.channels.layout import Layout
from neft.codecs.base import as_complex
from neft.codecs.beamspace.contexts import CELL_FEATURES, LINE_FEATURES
from neft.codecs.beamspace.gains import GAIN_FEATURES, GAIN_OUTPUTS, PLACE, RING
from neft.codecs.beamspace.grids import make_grids
from neft.codecs.beamspace.header import USUAL_BITS, code_header, step_size, steps_per_octave, traits
from neft.codecs.beamspace.network import find_layers, pack
from neft.codecs.beamspace.options import USUAL_EFFORT
from neft.codecs.beamspace.payloads import read_each
from neft.codecs.beamspace.rings import ring_points
from neft.codecs.beamspace.search import Message, Search
from neft.codecs.beamspace.survey import plain_powers, water_fill
from neft.codecs.beamspace.syntax import NO_RECORDS, RECORD, Prior, code_atoms
from neft.codecs.entropy.rangecoder import BIT, make_coder, overflowed, spare, start_measuring
from neft.errors import NeftError
from neft.modelfile import ModelFile

SHIPPED = Path(__file__).with_name("prior.safetensors")
PREFIX = "beamspace."  # of the tensors that are this codec's
ENDS = {"lines": (LINE_FEATURES, 1), "cells": (CELL_FEATURES, 1), "gains": (GAIN_FEATURES, GAIN_OUTPUTS)}
CALIBRATION, BEAMS, JOINT = (
    PREFIX + name for name in ("calibration", "beams", "joint")
)  # a site may add these
FEWEST_BITS = 16

Tensors = dict[str, np.ndarray]


@cache
def shipped() -> ModelFile:
    return ModelFile.read(SHIPPED)


def load_prior(tensors: Mapping[str, np.ndarray]) -> Prior:
    networks = {name: pack(find_layers(tensors, PREFIX + name)) for name in ENDS}
    if any((network.sizes[0], network.sizes[-1]) != ENDS[name] for name, network in networks.items()):
        raise NeftError("The model's prior is not one for beamspace's channels; train it again.")
    return Prior(**networks)


def _complex(tensors: Mapping[str, np.ndarray], name: str, width: int) -> np.ndarray | None:
    """Rows of `width` complex numbers, which are stored as pairs."""
    if (pairs := tensors.get(name)) is None:
        return None
    if pairs.shape[1:] != (width, 2) or not 0 < len(pairs) <= width or not np.abs(pairs).max() <= 2:
        raise NeftError(f"The model's {name} does not fit its layout; train it again.")
    return as_complex(np.ascontiguousarray(pairs, np.float32))


class ChannelCoder:
    """Codes channels of one layout at any budget. It holds no state, so threads may share it.

    Args:
        model: A site's, if it has been fitted to one. Only tensors whose names begin with `PREFIX` are read.
        effort: From 1 to 4; only writing depends on it.
    """

    def __init__(self, layout: Layout, model: ModelFile | None = None, effort: int = USUAL_EFFORT) -> None:
        self.layout, self.effort = layout, effort
        tensors = (model or shipped()).tensors
        self.prior = load_prior(tensors)
        phases = _complex(tensors, CALIBRATION, layout.tx)
        self._calibration = np.complex64(1) if phases is None else phases[0]
        self.grids = make_grids(
            layout, _complex(tensors, BEAMS, layout.tx), _complex(tensors, JOINT, layout.entries)
        )

    def write(self, coder: np.ndarray, channel: np.ndarray) -> np.ndarray:
        """Write `channel` [subcarrier, rx, tx] into all that is left of `coder`. Returns what `read` will."""
        budget = spare(coder) // BIT
        return self.restore(self.send(coder, channel), budget)

    def send(self, coder: np.ndarray, channel: np.ndarray) -> Message | None:
        """Like `write`, but it returns the message."""
        budget = spare(coder) // BIT
        for message in self.propose(channel, spare(coder) / BIT):
            copy = coder.copy()
            self._code(copy, budget, message)
            if not overflowed(copy):  # the last few bits are coarser than those that were measured
                coder[:] = copy
                return message
        code_header(coder, self.grids, budget, None)
        return None

    def read(self, coder: np.ndarray) -> np.ndarray:
        """Complex64 [subcarrier, rx, tx], from all that is left of `coder`."""
        budget = spare(coder) // BIT
        header = code_header(coder, self.grids, budget, None)
        if header is None:
            return self.restore(None, budget)
        grid, atoms = self.grids[header.grid], np.zeros((budget, 3), np.int64)
        fixed = traits(grid, header.curve > 0, budget)
        count, _ = code_atoms(coder, self.prior, grid.lattice, fixed, budget, atoms, True, NO_RECORDS)
        return self.restore(Message(header, atoms[:count]), budget)

    def read_block(self, payloads: np.ndarray, bits: int) -> np.ndarray:
        """`read` of each uint8 payload, on all cores."""
        return read_each(self.read, payloads, bits, self.layout.shape, 20 * self.layout.entries + 1000 * bits)

    def estimate(self, channel: np.ndarray, bits: int) -> float:
        """Roughly the squared error that `write` would leave, from one FFT."""
        powers = plain_powers(self.grids[0].arrange(channel * self._calibration.conj()).astype(complex))
        total = float(powers.sum())
        if not total or bits < FEWEST_BITS:
            return total
        return total * min(water_fill(powers / total, bits - USUAL_BITS)[1], 1)

    def propose(self, channel: np.ndarray, bits: float) -> list[Message]:
        """Messages that were measured to fit in `bits`, the best first."""
        if bits < FEWEST_BITS or not channel.any():
            return []
        return [trial.message for trial in self.search(channel, bits).run(self.effort)]

    def search(self, channel: np.ndarray, bits: float, guessing: bool = False) -> Search:
        """With `guessing`, the prior is not asked about bits."""
        measure = None if guessing else partial(self.measure, int(bits))
        return Search(self.grids, channel * self._calibration.conj(), bits, measure)

    def measure(self, budget: int, message: Message) -> float:
        """The bits that `message` takes, if it is written where `budget` are left."""
        room = 4 * budget + 256
        coder = make_coder(room)
        start_measuring(coder)
        self._code(coder, budget, message, to_the_end=False)
        return room - spare(coder) / BIT

    def records(self, budget: int, message: Message) -> np.ndarray:
        """What the prior is asked in coding `message`, and the right answers: int16 [record, RECORD]."""
        room = 64 * len(message.atoms) + 1024
        while True:
            coder, records = make_coder(64), np.zeros((room, RECORD), np.int16)
            start_measuring(coder)
            if (count := self._code(coder, budget, message, False, records)) < room:
                return records[:count].copy()
            room *= 4

    def restore(self, message: Message | None, budget: int) -> np.ndarray:
        if message is None:
            return np.zeros(self.layout.shape, np.complex64)
        (header, atoms), grid = message, self.grids[message.header.grid]
        lines, cells = np.divmod(atoms[:, PLACE], grid.lattice.cells)
        gains = ring_points(atoms[:, RING:], grid.lattice.bulge)
        gains *= step_size(header.step, steps_per_octave(grid, budget))
        gains /= grid.centring[0][lines] * grid.centring[1][cells]
        arranged = grid.synthesise(atoms[:, PLACE], gains, grid.carrier(header.shifts, header.curve))
        return grid.restore(arranged, header.mirrors) * self._calibration

    def _code(
        self,
        coder: np.ndarray,
        budget: int,
        message: Message,
        to_the_end: bool = True,
        records: np.ndarray = NO_RECORDS,
    ) -> int:
        header, grid = message.header, self.grids[message.header.grid]
        code_header(coder, self.grids, budget, header)
        fixed = traits(grid, header.curve > 0, budget)
        return code_atoms(coder, self.prior, grid.lattice, fixed, budget, message.atoms, to_the_end, records)[
            1
        ]
