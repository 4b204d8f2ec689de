"""Latency and throughput of each half of a codec, through the calls that users make."""

import importlib.util
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from neft import catalog
from neft.api.comparing import held_out
from neft.api.data import Progress
from neft.channels.base import BLOCK_ENTRIES
from neft.codecs.base import Codec
from neft.codecs.onnx import DECODER_NAME, ENCODER_NAME, OnnxCodec
from neft.study.tables import Cell, Table

SLOT_MICROSECONDS = 125  # at a subcarrier spacing of 120 kHz
BATCH_CHANNELS = 256


@dataclass(frozen=True)
class Timing:
    codec: str
    bits: int
    runtime: str
    half: str
    median_us: float  # for one channel
    p99_us: float
    channels_per_second: float  # in batches
    size_bytes: int | None
    macs: int | None


def run(
    codecs: Sequence[catalog.Source],
    data: Any = None,
    bits: int | None = None,
    onnx: bool = True,
    seconds: float = 0.5,
    data_options: dict[str, Any] | None = None,
    progress: Progress | None = None,
) -> list[Timing]:
    """With `onnx`, and that extra installed, each network is also exported and timed on ONNX Runtime."""
    entries = [catalog.find(codec) for codec in codecs]
    channels = held_out(entries, data, True, data_options or {})[0]
    built = [entry.build(channels.layout, bits) for entry in entries]
    for codec in built:
        codec.check_layout(channels)
    values = np.asarray(
        channels.sample(max(1, min(BATCH_CHANNELS, BLOCK_ENTRIES // channels.layout.entries)))
    )
    timings: list[Timing] = []
    with one_core():
        for number, codec in enumerate(built):
            if progress:
                progress(number, len(built), codec.name)
            timings += time_halves(codec, values, seconds)
            if onnx and _runtime(codec) == "torch" and importlib.util.find_spec("onnxscript"):
                from neft.exporting.exporter import export_codec

                with tempfile.TemporaryDirectory() as scratch:
                    timings += time_halves(export_codec(codec, Path(scratch), False, False), values, seconds)
    return timings


@contextmanager
def one_core() -> Iterator[None]:
    """Libraries that are loaded already obey threadpoolctl, and the others the variable."""
    with threadpool_limits(1), patch.dict(os.environ, OMP_NUM_THREADS="1"):
        yield


def time_halves(codec: Codec, channels: np.ndarray, seconds: float) -> list[Timing]:
    """`channels` is complex [sample, ...]."""
    halves: dict[str, tuple[Callable[[Any], Any], Any]] = {}
    if not isinstance(codec, OnnxCodec) or ENCODER_NAME in codec.graphs:
        halves["encoder"] = codec.encode, channels
    if codec.decodes:
        sent = list(codec.encode(channels)) if halves else [bytes(codec.payload_bytes)] * len(channels)
        halves["decoder"] = codec.decode, sent
    timings = []
    for half, (call, inputs) in halves.items():
        singles = durations(call, [inputs[row : row + 1] for row in range(len(inputs))], seconds)
        median, p99 = (1e6 * np.quantile(singles, [0.5, 0.99])).tolist()
        rate = len(inputs) / float(np.median(durations(call, [inputs], seconds)))
        timings.append(
            Timing(codec.name, codec.bits, _runtime(codec), half, median, p99, rate, *_size(codec, half))
        )
    return timings


def durations(call: Callable[[Any], Any], inputs: Sequence[Any], seconds: float) -> list[float]:
    """Seconds for each call, taking `inputs` in turn, after one call to warm up."""
    call(inputs[0])
    taken: list[float] = []
    turns, end = cycle(inputs), time.perf_counter() + seconds
    while not taken or time.perf_counter() < end:
        argument, start = next(turns), time.perf_counter()
        call(argument)
        taken.append(time.perf_counter() - start)
    return taken


def _runtime(codec: Codec) -> str:
    if isinstance(codec, OnnxCodec):
        return "onnxruntime"
    return "torch" if codec.model and codec.model.kind == "learned" else "numpy"


def _size(codec: Codec, half: str) -> tuple[int | None, int | None]:
    """The bytes that a half must hold, and its multiply-accumulates."""
    if isinstance(codec, OnnxCodec):
        size, cost = (
            len(codec.graphs[ENCODER_NAME if half == "encoder" else DECODER_NAME]),
            codec.manifest["cost"],
        )
    elif codec.model:
        other = "decoder." if half == "encoder" else "encoder."
        size = sum(
            tensor.nbytes for name, tensor in codec.model.tensors.items() if not name.startswith(other)
        )
        cost = codec.model.training.get("cost")
    else:
        return None, None
    return size, cost and (cost["encoder_macs"] if half == "encoder" else cost["macs"] - cost["encoder_macs"])


def table(timings: Sequence[Timing]) -> Table:
    rows: list[list[Cell]] = [
        [
            *(each.codec, each.runtime, each.half, each.bits, round(each.median_us), round(each.p99_us)),
            *(each.median_us / SLOT_MICROSECONDS, round(each.channels_per_second)),
            *(each.size_bytes and round(each.size_bytes / 1000), each.macs and each.macs / 1e6),
        ]
        for each in timings
    ]
    columns = [
        "Codec",
        "Runtime",
        "Half",
        "Bits",
        "Median, µs",
        "99th pct., µs",
        "Slots",
        "Channels a second",
    ]
    note = (
        f"On one core. Times are for one channel, between complex values and bytes; a slot is "
        f"{SLOT_MICROSECONDS} µs. Channels a second are in batches."
    )
    return Table("Speed", [*columns, "Size, kB", "MACs, M"], rows, note, keys=3)
