"""The geometric codec's face: checks, tables, and the way between a layout's order and the aperture's."""

import copy
import math
import threading
from collections.abc import Callable

import numpy as np

from neft.channels.layout import Layout
from neft.codecs.base import MAX_BITS, QUANTISED_MAGNITUDES, Codec, rms
from neft.codecs.geometric.aperture import make_aperture
from neft.codecs.geometric.blocks import OUTCOME, confine_all, decode_rows, encode_rows, render
from neft.codecs.geometric.leastsquares import Fit, make_fit
from neft.codecs.geometric.outline import Message, make_message
from neft.codecs.geometric.paths import Paths
from neft.codecs.geometric.priors import (
    KINDS,
    MAX_PATHS,
    SITE,
    default_frequencies,
    make_priors,
    smallest_budget,
)
from neft.codecs.geometric.pursuit import LEAD, follow
from neft.codecs.geometric.search import Search, make_search
from neft.codecs.geometric.tiles import Tiles, make_tiles
from neft.codecs.pairing import antennas_by_place, pairing_settings
from neft.cores import in_threads
from neft.errors import BudgetError, NeftError
from neft.modelfile import ModelFile

MAX_ATOM_ENTRIES = 2**26  # paths × subcarriers × elements that one thread holds: 512 MB, if all are needed
MAX_KEPT_ENTRIES = 2**16
WEAKEST_ANTENNA = 0.1  # the encoder does not amplify a failed antenna's noise beyond this gain's inverse

_THREAD = threading.local()


class GeometricCodec(Codec):
    """Sends a channel as a few spherical waves. `model`, from `fit_site`, adapts it to one site.

    Attributes:
        smallest: The smallest budget that works.
    """

    name = "geometric"
    depends_on = ("array", "band")
    magnitudes = QUANTISED_MAGNITUDES

    def __init__(
        self, layout: Layout, bits: int, model: ModelFile | None = None, pair_antennas: bool = True
    ) -> None:
        if layout.domain != "antenna":
            raise NeftError(
                "geometric needs channels by antenna, but these are in the angle–delay domain; "
                "use a network or pca for them."
            )
        if model and Layout.from_json(model.layout) != layout:
            raise NeftError(
                f"This geometric model was fitted to {Layout.from_json(model.layout)}, on its own array and "
                "carrier; use it for those, or train another."
            )
        if model:
            pair_antennas = model.settings.get("pair_antennas", False)
        self.layout, self.model = layout, model
        self.aperture, self._antennas = make_aperture(layout, antennas_by_place(layout, pair_antennas))
        self.settings = pairing_settings(layout, self.aperture.polarisations)
        self.frequencies = default_frequencies(self.aperture)
        self.smallest = smallest_budget(self.frequencies)
        self.bits = self._checked(bits)
        tensors = model.tensors if model else {}
        site = [tensors[kind] for kind in KINDS[:SITE]] if KINDS[0] in tensors else None
        self._priors = make_priors(self.frequencies, site)
        self._calibrated = "calibration" in tensors
        gains = tensors["calibration"].view(np.complex64) if self._calibrated else np.ones(layout.tx)
        self._calibration = np.ascontiguousarray(gains[self._antennas], np.complex64)
        self._in_order = bool((self._antennas.ravel() == np.arange(layout.tx)).all())
        self._used = np.delete(np.arange(layout.subcarriers), list(layout.unused_subcarriers))
        self._tiles: list[Tiles] = []  # made when first needed, and shared with this codec's copies

    def _checked(self, bits: int) -> int:
        if bits < self.smallest:
            raise BudgetError(self.name, bits, self.smallest)
        if bits > MAX_BITS:
            raise NeftError(f"A payload takes at most {MAX_BITS:,} bits, not {bits:,}.")
        return bits

    def with_bits(self, bits: int) -> GeometricCodec:
        """This codec at another budget. It costs next to nothing."""
        codec = copy.copy(self)
        codec.bits = self._checked(bits)
        return codec

    def encode_block(self, channels: np.ndarray) -> np.ndarray:
        return self.attempt(channels)[0]

    def attempt(
        self, channels: np.ndarray, most_paths: int = MAX_PATHS, leads: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `encode_block`, and how each search ended, as `blocks.OUTCOME` [sample].

        Attempts at the same channels share their searches through `leads`, from `new_leads`.
        """
        leads = np.zeros((len(channels), 0), LEAD) if leads is None else leads
        payloads = np.zeros((len(channels), self.payload_bytes), np.uint8)
        outcomes = np.zeros(len(channels), OUTCOME)
        room = MAX_ATOM_ENTRIES // (self.layout.subcarriers * self._antennas.shape[1])
        paths = min(most_paths, self.bits // 8, room)

        def encode(rows: slice) -> None:
            block = self._arranged(channels[rows])
            flat = block.reshape(len(block), -1)
            outcomes["scale"][rows] = np.sqrt(np.vecdot(flat, flat).real.astype(np.float64) / flat.shape[1])
            memory = self._kept("encoding", paths, lambda: self._encoding_memory(paths))
            encode_rows(block, *memory, (outcomes[rows], leads[rows], payloads[rows]))

        in_threads(encode, len(channels), self.layout.entries * self.bits)
        return payloads, outcomes

    def new_leads(self, count: int) -> np.ndarray:
        """Room for the searches of `count` channels. It is no larger than they are."""
        return np.zeros((count, min(self.layout.entries * 8 // LEAD.itemsize, MAX_PATHS)), LEAD)

    def decode_block(self, payloads: np.ndarray) -> np.ndarray:
        channels = self._new_channels(len(payloads))

        def decode(rows: slice) -> None:
            self._decode(payloads[rows], channels[rows])

        in_threads(decode, len(payloads), self.layout.entries * self.bits // 16)
        return self._in_layout_order(channels)

    def _decode(self, payloads: np.ndarray, channels: np.ndarray) -> tuple[Fit, Message]:
        fit, message = self._kept("decoding", 1, self._decoding_memory)
        decode_rows(np.require(payloads, np.uint8, ["C", "W"]), fit, message, self._calibration, channels)
        return fit, message

    def _encoding_memory(self, paths: int) -> tuple[Fit, Search, Message]:
        message = make_message(self.aperture, self._priors, self.bits, paths)
        return make_fit(self.aperture, paths), self._new_search(), message

    def _decoding_memory(self) -> tuple[Fit, Message]:
        message = make_message(self.aperture, self._priors, self.bits, MAX_PATHS)
        return make_fit(self.aperture, MAX_PATHS, drawn=1), message

    def _kept[Memory](self, use: str, atoms: int, make: Callable[[], Memory]) -> Memory:
        """This thread's working memory. Making it takes a fifth as long as coding one plain channel does."""
        if atoms * self.layout.entries > MAX_KEPT_ENTRIES:
            return make()
        priors, size, memory = vars(_THREAD).get(use, (None, None, None))
        if priors is not self._priors or size != (self.bits, atoms):
            memory = make()
            vars(_THREAD)[use] = self._priors, (self.bits, atoms), memory
        return memory

    def _new_search(self) -> Search:
        if not self._tiles:
            self._tiles.append(make_tiles(self.aperture))
        return make_search(self._tiles[0])

    def _new_channels(self, count: int) -> np.ndarray:
        polarisations, elements = self._antennas.shape
        return np.zeros((count, polarisations * self.layout.rx, len(self._used) * elements), np.complex64)

    def _arranged(self, channels: np.ndarray) -> np.ndarray:
        """[sample, subcarrier, rx, tx] as the kernels take it, with the calibration undone."""
        block = channels[:, self._used] if self.layout.unused_subcarriers else channels
        block = block if self._in_order else block[..., self._antennas.ravel()]
        block = block.reshape(*block.shape[:3], *self._antennas.shape)
        if self._calibrated:
            gains = self._calibration
            block = block * (gains.conj() / np.maximum(np.abs(gains), WEAKEST_ANTENNA) ** 2)
        block = np.require(block.swapaxes(1, 3), np.complex64, ["C", "W"])
        return block.reshape(len(block), len(self._antennas) * self.layout.rx, -1)

    def _in_layout_order(self, arranged: np.ndarray) -> np.ndarray:
        """From the kernels' order to [sample, subcarrier, rx, tx]."""
        (polarisations, elements), (_, rx, tx) = self._antennas.shape, self.layout.shape
        block = arranged.reshape(-1, polarisations, rx, len(self._used), elements).swapaxes(1, 3)
        block = block.reshape(-1, len(self._used), rx, tx)
        block = block if self._in_order else block[..., np.argsort(self._antennas, axis=None)]
        if not self.layout.unused_subcarriers:
            return np.ascontiguousarray(block)
        channels = np.zeros((len(block), *self.layout.shape), np.complex64)
        channels[:, self._used] = block
        return channels

    def symbols_of(self, payload: np.ndarray) -> list[np.ndarray]:
        """For each kind, the symbols that outline a uint8 payload."""
        message = self._decode(payload[None], self._new_channels(1))[1]
        return [
            symbols[:count].copy() for symbols, count in zip(message.symbols, message.tallies, strict=True)
        ]

    def paths_of(self, payload: np.ndarray) -> Paths:
        """The paths in a uint8 payload, the strongest first."""
        return _paths_in(self._decode(payload[None], self._new_channels(1))[0])

    def follow(self, channel: np.ndarray, start: Paths, grow: int = 0) -> tuple[Paths, float]:
        """Fit paths to a channel [subcarrier, rx, tx] from where they were, without rounding them.

        They keep their order and spans, and up to `grow` are added. Also returns the share of the channel's
        energy that they leave.
        """
        fit, signal = self._fit_of(start, len(start.geometry) + grow), self._arranged(channel[None])
        fit.state.scale = rms(signal)[0]
        if not fit.state.scale:
            return _paths_in(fit), 0.0
        fit.signal[:] = signal[0] / fit.state.scale
        follow(fit, self._new_search(), grow)
        return _paths_in(fit), fit.state.error / fit.signal.size

    def render(self, paths: Paths) -> np.ndarray:
        """Paths with any finite values, as a complex64 channel [subcarrier, rx, tx]."""
        fit, channels = self._fit_of(paths, drawn=1), self._new_channels(1)
        fit.state.scale = np.abs(paths.gains).max(initial=1e-300)
        fit.gains[:, : fit.state.count] = paths.gains.T / fit.state.scale
        render(fit, self._calibration, channels[0])
        return self._in_layout_order(channels)[0]

    def sensitivities(self, paths: Paths) -> np.ndarray:
        """[path, 5]: about the radians that a unit of curvature, each direction and delay moves a wave."""
        rates = np.zeros((len(paths.geometry), 5))
        for rate, path in zip(rates, self._fit_of(paths, drawn=1).paths, strict=False):
            spreads = self.aperture.points[:, path.start : path.stop].var(axis=1)
            rate[0] = 2.81 * np.linalg.norm(spreads * np.maximum(1 - path.direction**2, 0.05))
            rate[1:] = 2 * math.pi * np.sqrt([*spreads, self.aperture.band_variance])
        return rates

    def _fit_of(self, paths: Paths, room: int = 0, drawn: int | None = None) -> Fit:
        """A fit that holds the geometry of `paths`, brought into range."""
        count, elements = len(paths.geometry), self._antennas.shape[1]
        fit = make_fit(self.aperture, max(count, room, 1), drawn)
        fit.state.count, fit.state.is_flat, fit.state.split = count, paths.is_flat, np.clip(paths.split, 0, 2)
        geometry = fit.paths[:count]
        geometry[:] = paths.geometry
        geometry["start"] = np.clip(geometry["start"], 0, elements - 1)
        geometry["stop"] = np.clip(geometry["stop"], geometry["start"] + 1, elements)
        confine_all(fit)
        return fit


def _paths_in(fit: Fit) -> Paths:
    state = fit.state
    gains = fit.gains[:, : state.count].T * state.scale
    return Paths(fit.paths[: state.count].copy(), gains, bool(state.is_flat), float(state.split))
