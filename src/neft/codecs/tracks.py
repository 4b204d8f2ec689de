"""The two ends of a track, one report at a time, and whole sets of tracks run through them."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from neft.channels.base import ArrayChannels, Channels
from neft.channels.precoders import unit_rows
from neft.errors import NeftError

if TYPE_CHECKING:
    from neft.codecs.base import Codec


class Encoder:
    """The user's end of one track. A codec with memory overrides `send`."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec

    def send(self, channel: np.ndarray) -> np.ndarray:
        """The next report: complex64 [subcarrier, rx, tx] to uint8 [payload_bytes]."""
        return self.codec.encode_block(channel[None])[0]

    def encode(self, channel: Any) -> bytes:
        """The next report's payload, from one complex channel [tx], [rx, tx] or [subcarrier, rx, tx]."""
        one, rows = ArrayChannels(np.asarray(channel)[None]), np.arange(1)
        self.codec.check_layout(one)
        return self.send(self.codec.prepared(one.read(rows), one, rows)[0]).tobytes()


class Decoder:
    """The base station's end of one track. It holds the last report; a codec with memory does better."""

    def __init__(self, codec: Codec) -> None:
        self.codec = codec
        self._last = nothing_known(codec)

    def receive(self, payload: np.ndarray | None) -> None:
        """Take the next report: uint8 [payload_bytes], or None if it was lost."""
        if payload is not None:
            self._last = self.codec.decode_block(payload[None])[0]

    def predict(self, ahead: int) -> np.ndarray:
        """Complex64 `restored_layout.shape`, for `ahead` reports after the last that was taken."""
        return self._last

    def decode(self, payload: bytes | None, ahead: int = 0) -> np.ndarray:
        """Take the next report's payload, or None if it was lost, and predict `ahead` reports from it.

        Returns one complex64 channel, or with a target unit rows [subband, layer, tx].
        """
        _check_ahead(ahead)
        self.receive(None if payload is None else self.codec.as_block([payload])[0])
        layout = self.codec.restored_layout
        restored = self.predict(ahead).copy()
        restored[list(layout.unused_subcarriers)] = 0
        return restored if self.codec.target else restored.reshape(layout.short_shape)


class TrackEncoder:
    """Encodes a set's blocks in order, with a new encoder for each track."""

    def __init__(self, codec: Codec, channels: Channels) -> None:
        if not channels.reports:
            raise NeftError(
                f"{codec.name} needs tracks, and {channels.name} has no time axis; name one in --axes, "
                "or give a scenario --speed."
            )
        self._codec, self._reports, self._row = codec, channels.reports, 0

    def __call__(self, channels: np.ndarray) -> np.ndarray:
        payloads = np.empty((len(channels), self._codec.payload_bytes), np.uint8)
        for at, channel in enumerate(channels):
            if self._row % self._reports == 0:
                self._encoder = self._codec.encoder()
            payloads[at] = self._encoder.send(channel)
            self._row += 1
        return payloads


class TrackDecoder:
    """Decodes a set's blocks in order. Entry t of a track is its prediction for report t + `ahead`."""

    def __init__(self, codec: Codec, reports: int | None, ahead: int) -> None:
        _check_ahead(ahead)
        if ahead and not reports:
            raise NeftError("--ahead predicts along tracks, and these channels have no time axis; drop it.")
        self._codec, self._reports, self._ahead, self._row = codec, reports or 1, ahead, 0

    def __call__(self, payloads: np.ndarray, lost: np.ndarray | None = None) -> np.ndarray:
        """uint8 [sample, payload_bytes] to complex64 [sample, ...]. Give `lost` for all blocks or none."""
        codec, layout = self._codec, self._codec.restored_layout
        if codec.has_memory or lost is not None:
            arrived = [None if lost is not None and lost[at] else each for at, each in enumerate(payloads)]
            restored = np.stack([self._next(payload) for payload in arrived])
        else:
            restored = codec.decode_block(payloads)
        if restored.shape != (shape := (len(payloads), *layout.shape)):
            raise NeftError(f"{codec.name}'s decoder must give the shape {shape}, not {restored.shape}.")
        if layout.unused_subcarriers:
            restored[:, list(layout.unused_subcarriers)] = 0
        return restored

    def _next(self, payload: np.ndarray | None) -> np.ndarray:
        if self._row % self._reports == 0:
            self._decoder = self._codec.decoder()
        self._row += 1
        self._decoder.receive(payload)
        return self._decoder.predict(self._ahead).copy()


def nothing_known(codec: Codec) -> np.ndarray:
    """What a decoder gives before any report has arrived."""
    zero = np.zeros(codec.restored_layout.shape, np.complex64)
    return unit_rows(zero) if codec.target else zero


def _check_ahead(ahead: int) -> None:
    if not isinstance(ahead, Integral) or ahead < 0:
        raise NeftError(f"--ahead takes a whole number of reports, 0 or more, not {ahead}.")
