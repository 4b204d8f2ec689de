"""What every codec is: complex channels to payloads of a fixed size, and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from neft.channels.base import BLOCK_ENTRIES, MAGNITUDES, Channels, as_channels
from neft.channels.base import QUANTISED_MAGNITUDES as QUANTISED_MAGNITUDES
from neft.channels.layout import Layout
from neft.errors import NeftError
from neft.modelfile import ModelFile

MAX_BITS = 2**20
BATCH_ENTRIES = 2**15


class Payloads(list[bytes]):
    """A list of payloads that remembers the shape of the array it came from, to give that shape back."""

    def __init__(self, payloads: Iterable[bytes], shape: tuple[int, ...]) -> None:
        super().__init__(payloads)
        self.shape = shape


class Codec(ABC):
    """A subclass sets `name`, `layout` and `bits`, and writes `encode_block` and `decode_block`."""

    name: str
    layout: Layout
    bits: int  # one channel's whole payload; bits that pad its last byte, the low ones, carry nothing
    quantisation: str = ""  # for tables: how a network's numbers became bits
    # The root mean square entry of a channel that is not all zero lies in this range, going in or out.
    magnitudes: tuple[float, float] = MAGNITUDES
    decodes: bool = True  # not so for an exported encoder without its decoder
    model: ModelFile | None = None  # what a fitted codec was loaded from

    @abstractmethod
    def encode_block(self, channels: np.ndarray) -> np.ndarray:
        """Finite, C-ordered complex64 [sample, subcarrier, rx, tx] to uint8 [sample, payload_bytes]."""

    @abstractmethod
    def decode_block(self, payloads: np.ndarray) -> np.ndarray:
        """Any uint8 [sample, payload_bytes] to finite complex64 [sample, subcarrier, rx, tx]."""

    @property
    def payload_bytes(self) -> int:
        return -(-self.bits // 8)

    @property
    def weights_hash(self) -> str | None:
        return self.model.weights_hash if self.model else None

    @property
    def training_data(self) -> dict[str, Any] | None:
        """The `Splits.record` of the data that the codec was fitted to."""
        return self.model.training.get("data") if self.model else None

    def encode(self, channels: Any) -> Payloads:
        """One payload for each channel of [tx], [sample, tx], [sample, rx, tx] or all four axes."""
        if (block := self._as_clean_block(channels)) is not None:
            return Payloads(map(np.ndarray.tobytes, self.encode_block(block)), channels.shape)
        channels = as_channels(channels)
        payloads = (row.tobytes() for _, _, block in self.encode_blocks(channels) for row in block)
        return Payloads(payloads, channels.shape)

    def decode(self, payloads: Sequence[bytes] | bytes) -> np.ndarray:
        """Complex64 channels, in the shape that `encode` was given. Bare bytes give one channel."""
        if isinstance(payloads, bytes | bytearray):
            return self.decode([bytes(payloads)])[0]
        for row, payload in enumerate(payloads):
            if not isinstance(payload, bytes | bytearray) or len(payload) != self.payload_bytes:
                raise NeftError(
                    f"Payload {row} is not the {self.payload_bytes} bytes that {self.name} sends."
                )
        packed = np.frombuffer(b"".join(payloads), np.uint8).reshape(-1, self.payload_bytes)
        restored = np.empty((len(packed), *self.layout.shape), np.complex64)
        size = max(1, BLOCK_ENTRIES // self.layout.entries)
        for start in range(0, len(packed), size):
            restored[start : start + size] = self.decode_block(packed[start : start + size])
        if isinstance(payloads, Payloads) and np.prod(payloads.shape) == restored.size:
            return restored.reshape(payloads.shape)
        return restored.reshape(-1, *self.layout.short_shape)

    def encode_blocks(self, channels: Channels) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Check and encode a set of any size, as (rows, channels, payloads) for each block."""
        self.check_layout(channels)
        for rows, block in channels.blocks():
            yield rows, block, self.encode_block(self._in_range(block, channels, rows))

    def check_layout(self, channels: Channels) -> None:
        if channels.layout.domain != "antenna" and self.layout.domain == "antenna":
            raise NeftError(
                f"{self.name} takes channels across antennas, but {channels.name} is in the angle–delay "
                "domain; use a codec that was trained or loaded for it."
            )
        if channels.layout.shape != self.layout.shape:
            raise NeftError(
                f"{self.name} takes channels of {self.layout}, but {channels.name} has {channels.layout}; "
                "use a codec made for that shape, or state the order of the axes with --axes."
            )

    def _as_clean_block(self, values: Any) -> np.ndarray | None:
        """`values` as one block, if it plainly passes every check. Checking in full costs more than a small
        exported encoder does, so this keeps the latency for one channel low."""
        layout = self.layout
        if type(values) is not np.ndarray or values.dtype.kind != "c" or not 0 < values.size <= BATCH_ENTRIES:
            return None
        if (values.shape[1:] or values.shape) not in (layout.short_shape, layout.shape):
            return None
        low, high = self._plain_energies
        flat = values.reshape(-1, layout.entries)
        for row in range(len(flat)):
            if not low < np.vdot(flat[row], flat[row]).real < high:  # NaN fails too
                return None
        return np.ascontiguousarray(values, np.complex64).reshape(-1, *layout.shape)

    @cached_property
    def _plain_energies(self) -> tuple[float, float]:
        """Well inside both the codec's range and what float32 can sum."""
        low, high = max(2 * self.magnitudes[0], 1e-15), min(self.magnitudes[1] / 2, 1e15)
        return low**2 * self.layout.entries, high**2 * self.layout.entries

    def _in_range(self, block: np.ndarray, channels: Channels, rows: np.ndarray) -> np.ndarray:
        low, high = self.magnitudes
        magnitude = rms(block)
        outside = (magnitude > high) | ((magnitude < low) & (magnitude > 0))
        if outside.any():
            first = outside.argmax()
            raise NeftError(
                f"Row {channels.row_numbers(rows)[first]} of {channels.name} has magnitude "
                f"{magnitude[first]:.1e}, outside the {low:.0e} to {high:.0e} of {self.name}; rescale it."
            )
        return np.ascontiguousarray(block, np.complex64)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.layout} in {self.bits} bits>"


def as_pairs(values: np.ndarray) -> np.ndarray:
    """complex64 [...] seen as float32 [..., 2], the form that networks take."""
    return values[..., None].view(np.float32)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(np.complex64)[..., 0]


def in_batches(run: Callable[[np.ndarray], np.ndarray], values: np.ndarray, layout: Layout) -> np.ndarray:
    """Run a network over `values` in batches whose activations stay in a CPU's cache."""
    size = max(1, BATCH_ENTRIES // layout.entries)
    if len(values) <= size:
        return run(values)
    return np.concatenate([run(values[start : start + size]) for start in range(0, len(values), size)])


def rms(channels: np.ndarray) -> np.ndarray:
    """Root mean square entry of each channel: complex [sample, ...] to float64 [sample]."""
    flat = np.ascontiguousarray(channels, np.complex128).reshape(len(channels), -1)
    parts = flat.view(np.float64)
    return np.sqrt(np.vecdot(parts, parts) / flat.shape[1])


def describe_quantisation(payload_type: np.dtype, bits: int, trained_bits: int | None) -> str:
    """For tables: how a network's numbers became bits."""
    if payload_type.kind == "f":
        return "float32"
    return "trained for bits" if bits == trained_bits else "quantised after training"
