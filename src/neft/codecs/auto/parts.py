"""The two codecs that `auto` is made of, each at any budget, and how what they restore adds up."""

import numpy as np

from neft.codecs.auto.frame import Division
from neft.codecs.base import MAX_BITS, rms
from neft.codecs.beamspace.coder import ChannelCoder
from neft.codecs.entropy.rangecoder import finish_writing, make_coder, start_writing
from neft.codecs.families import Request
from neft.codecs.geometric import GeometricCodec
from neft.codecs.geometric.aperture import has_paths
from neft.codecs.unused import fill_unused


class Parts:
    def __init__(self, request: Request) -> None:
        self.layout, self.effort = request.layout, request.options.effort
        self.geometric = (
            GeometricCodec(self.layout, MAX_BITS, request.model) if has_paths(self.layout) else None
        )
        self.is_fitted = request.model is not None
        self.beamspace = ChannelCoder(self.layout, request.model, self.effort)

    def paths_at(self, bits: int) -> GeometricCodec:
        assert self.geometric
        return self.geometric.with_bits(bits)

    def rest(self, channel: np.ndarray, paths: np.ndarray) -> tuple[np.ndarray, float]:
        """What restored `paths` leave of a channel, as the beams take it, and the unit that it is in."""
        unit = float(_units(paths[None])[0])
        rest = (channel - paths) / np.float32(unit)
        if self.layout.unused_subcarriers:
            rest = fill_unused(rest[None], self.layout.unused_subcarriers)[0].astype(np.complex64)
        return rest, unit

    def write_beams(self, channel: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
        """A uint8 payload, and what it restores."""
        coder, payload = make_coder(bits), np.empty(-(-bits // 8), np.uint8)
        start_writing(coder)
        restored = self.beamspace.write(coder, channel)
        finish_writing(coder, payload)
        return payload, restored

    def decode(self, division: Division, payloads: np.ndarray) -> np.ndarray:
        """Whole payloads that are all divided alike, to complex64 [sample, subcarrier, rx, tx]."""
        paths, beams = division.split(payloads)
        if division.path_bits:
            channels = self.paths_at(division.path_bits).decode_block(paths)
        else:
            channels = np.zeros((len(payloads), *self.layout.shape), np.complex64)

        if bits := division.beam_bits:
            rest = self.beamspace.read_block(beams, bits)
            channels += _units(channels).astype(np.float32)[:, None, None, None] * rest
        return channels


def _units(paths: np.ndarray) -> np.ndarray:
    """The beams count in the paths' magnitude, so that a faint channel's rest stays in their range."""
    magnitudes = rms(paths)
    return np.where(magnitudes > 0, magnitudes, 1)
