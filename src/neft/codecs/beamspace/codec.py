"""`beamspace` for whole channels."""

from collections.abc import Callable

import numpy as np

from neft.channels.splits import Splits
from neft.codecs.base import QUANTISED_MAGNITUDES, Codec, learnt_parts
from neft.codecs.beamspace.coder import FEWEST_BITS, ChannelCoder, shipped
from neft.codecs.beamspace.payloads import write_each
from neft.codecs.families import Request
from neft.errors import BudgetError
from neft.modelfile import ModelFile


def build(request: Request) -> BeamspaceCodec:
    return BeamspaceCodec(request)


def fit(splits: Splits, request: Request, progress: Callable[[int, int], None] | None) -> ModelFile:
    from neft.codecs.beamspace.fitting import fit_tensors

    return ModelFile("beamspace", request.layout.to_json(), {}, fit_tensors(splits, progress))


class BeamspaceCodec(Codec):
    name = "beamspace"
    magnitudes = QUANTISED_MAGNITUDES

    def __init__(self, request: Request) -> None:
        if request.budget < FEWEST_BITS:
            raise BudgetError(self.name, request.budget, FEWEST_BITS)
        self.layout, self.bits, self.model = request.layout, request.budget, request.model
        self.depends_on = learnt_parts(self.layout) if self.model else ["array"]
        self.coder = ChannelCoder(self.layout, self.model, request.options.effort)

    @property
    def weights_hash(self) -> str:
        return (self.model or shipped()).weights_hash

    def encode_block(self, channels: np.ndarray) -> np.ndarray:
        return write_each(
            self.coder.send, channels, self.bits, 10**6 + 1000 * (self.layout.entries + 8 * self.bits)
        )

    def decode_block(self, payloads: np.ndarray) -> np.ndarray:
        return self.coder.read_block(payloads, self.bits)
