"""`auto` for precoders: `beamspace`'s codec for them, or the channel's paths where those do better."""

from dataclasses import replace

import numpy as np

from neft.channels.layout import Layout
from neft.channels.precoders import align_phases, are_precoders, unit_rows
from neft.codecs import beamspace
from neft.codecs.auto.frame import PATHS, Division
from neft.codecs.auto.search import FIRST_PATHS
from neft.codecs.base import MAX_BITS, Codec, rms
from neft.codecs.families import Request
from neft.codecs.geometric import GeometricCodec
from neft.codecs.geometric.aperture import has_paths
from neft.codecs.precoding import PrecoderCodec
from neft.errors import BudgetError

ROWS = (1,)
WORTH_MORE_PATHS = 0.3  # the share of a channel's energy that the first few must leave less than


class AutoPrecoders(PrecoderCodec):
    name = "auto"
    depends_on = ("array", "band")

    def __init__(self, request: Request) -> None:
        assert request.target
        self._request = request
        self.layout, self.target, self.model = request.layout, request.target, request.model
        self.bits = request.budget
        try:
            rows = beamspace.build(replace(request, bits=max(self.bits - len(ROWS), 0)))
        except BudgetError as error:
            raise BudgetError(self.name, self.bits, error.smallest + len(ROWS)) from error
        assert isinstance(rows, PrecoderCodec)
        self._rows, self._paths = rows, None
        self._as_rows, self._as_paths = Division(ROWS, 0, rows.bits), Division(PATHS, self.bits - 1, 0)
        if has_paths(self.layout) and (paths := GeometricCodec(self.layout, MAX_BITS)).smallest < self.bits:
            self._paths = paths.with_bits(self._as_paths.path_bits)

    @property
    def weights_hash(self) -> str | None:
        return self._rows.weights_hash

    def for_layout(self, layout: Layout) -> Codec:
        return self if layout == self.layout else AutoPrecoders(replace(self._request, layout=layout))

    def encode_rows(self, rows: np.ndarray) -> np.ndarray:
        beams = self._rows.encode_rows(rows)
        joined = self._as_rows.join(beams[:, :0], beams)
        return np.pad(joined, [(0, 0), (0, self.payload_bytes - joined.shape[1])])

    def encode_block(self, channels: np.ndarray) -> np.ndarray:
        rows = self.target.rows(channels)
        payloads = self.encode_rows(rows)
        if self._paths:
            # A channel's magnitude is of no use to precoders, and may lie outside the range of paths.
            magnitudes = rms(channels)[:, None, None, None]
            channels = (channels / np.where(magnitudes > 0, magnitudes, 1)).astype(np.complex64)
            if (given := are_precoders(channels)).any():
                channels[given] = align_phases(channels[given])
            leads = self._paths.new_leads(len(channels))
            paths, outcomes = self._paths.attempt(channels, FIRST_PATHS, leads)
            more = outcomes["cramped"] & (outcomes["unexplained"] < WORTH_MORE_PATHS)
            if more.any():
                paths[more] = self._paths.attempt(channels[more], leads=leads[more])[0]
            rivals = self._as_paths.join(paths, paths[:, :0])
            better = _similarity(rows, self.decode_block(rivals)) > _similarity(
                rows, self.decode_block(payloads)
            )
            payloads[better] = rivals[better]
        return payloads

    def decode_block(self, payloads: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(payloads), *self.restored_layout.shape), np.complex64)
        as_rows = self._as_rows.begins(payloads)
        if as_rows.any():
            rows[as_rows] = self._rows.decode_block(self._as_rows.split(payloads[as_rows])[1])
        if self._paths and not as_rows.all():
            channels = self._paths.decode_block(self._as_paths.split(payloads[~as_rows])[0])
            rows[~as_rows] = self.target.rows(channels)
        return unit_rows(rows)


def _similarity(true: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """[sample]: the mean SGCS of unit rows."""
    return (np.abs(np.vecdot(true.astype(complex), restored)) ** 2).mean(axis=(1, 2))
