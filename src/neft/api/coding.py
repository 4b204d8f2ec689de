"""Loading a codec, and running it over files."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from neft import atomic, catalog
from neft.api.data import Progress, counter, open_data
from neft.channels.arrays import with_options
from neft.channels.files.writing import write_channels
from neft.channels.layout import Layout
from neft.channels.options import LayoutOptions
from neft.codecs.base import Codec
from neft.codecs.stream import open_stream, write_stream
from neft.evaluation import Scores, score
from neft.options import names, parse

PAPER_ANTENNAS = 1024
ROUND_TRIP_CHANNELS = 64


def load(
    codec: catalog.Source,
    bits: int | None = None,
    *,
    like: Any = None,
    rank: int | None = None,
    subbands: int | None = None,
    antennas: int | None = None,
    user_antennas: int | None = None,
    subcarriers: int | None = None,
    device: str | None = None,
    **options: Any,
) -> Codec:
    """A codec, ready to encode and decode.

    Args:
        codec: A built-in name, a model file, a run's or an export's folder, or "my_module:factory".
        bits: The whole payload of one channel. By default a network's own, and otherwise at most 256.
        like: Channels or a scenario whose layout to take. By default a model's own, or a line of 1,024.
        rank: Feed back this many precoders for each subband, and not the channel.
        subbands: For `rank`. By default a scenario's own, and otherwise each subcarrier is one.
        antennas, user_antennas, subcarriers: The length of a channel's tx, rx and subcarrier axes.
        device: Where a network runs: "cpu", "cuda" or "mps".
        **options: The array and the band as for `scenario`, and the codec's own, such as `combination=4`.

    Raises:
        BudgetError: If `bits` is too few. Its `smallest` is the least that works.

    Example:
        >>> neft.load("etype2", 172, ports="8x2", subcarriers=13)
        <etype2: 13 subcarriers × 32 antennas in 172 bits>
    """
    stated = {name: options.pop(name) for name in names(LayoutOptions) if name in options}
    entry = catalog.find(codec, options)
    source = None if like is None else open_data(like, entry.layout)
    layout = source.layout if source is not None else entry.layout or Layout(PAPER_ANTENNAS)
    if source is None and not entry.layout:  # the rows themselves are the smallest channel that has them
        user_antennas, subcarriers = user_antennas or rank, subcarriers or subbands
    sizes: dict[str, Any] = {"rx": user_antennas, "subcarriers": subcarriers}
    layout = replace(layout, **{axis: size for axis, size in sizes.items() if size is not None})
    if antennas is not None:
        layout = replace(layout, tx=antennas, grid=None, positions=None, ports=None, polarisations=1)
    resize = antennas is None and source is None
    layout = with_options(layout, parse(LayoutOptions, stated, "load"), resize)
    usual = None if source is None else source.reading.subbands
    built = entry.build(layout, bits, catalog.choose_target([entry], layout, rank, subbands, usual))
    known = bool(stated) or (source is not None and source.reading.array_known)
    built.check_accepts(layout, "what was asked for", known)
    return built.to(device) if device else built


class Encoded(NamedTuple):
    channels: int
    bits: int  # of each channel
    sample: Scores | None  # the round trip of a few channels, unless they are all zero
    reading: str  # how the channels were read, and which array was taken


def encode_file(
    codec: catalog.Source,
    channels: Any,
    path: str | Path,
    bits: int | None = None,
    force: bool = False,
    *,
    rank: int | None = None,
    subbands: int | None = None,
    device: str | None = None,
    data_options: dict[str, Any] | None = None,
    progress: Progress | None = None,
) -> Encoded:
    """Encode channels into a .csi stream, a block at a time.

    Args:
        codec, bits, rank, subbands, device: As for `load`.
        channels: Whatever `read` takes, with its options as `data_options`.
        path: The stream to write.
        force: Whether to replace a file that is there. One that is being read never is.
        progress: Called with the channels done, the channels in all, and a remark.

    Returns:
        The number of `channels`, the `bits` of each, the scores of a small `sample`, and their `reading`.
    """
    path = atomic.output(path, force)
    entry = catalog.find(codec)
    opened = open_data(channels, entry.layout, **(data_options or {})).stored()
    atomic.refuse_input(path, [*opened.files, *entry.files])
    target = catalog.choose_target([entry], opened.layout, rank, subbands, opened.reading.subbands)
    built = entry.build(opened.layout, bits, target)
    write_stream(path, built.to(device) if device else built, opened, force, counter(progress, len(opened)))
    sample = opened.sample(-(-ROUND_TRIP_CHANNELS // (opened.reports or 1)))
    scorable = built.decodes and any(block.any() for _, block in sample.blocks())
    reading = built.describe_reading(opened)
    return Encoded(len(opened), built.bits, score(built, sample) if scorable else None, reading)


def decode_file(
    stream: str | Path,
    path: str | Path,
    model: catalog.Source | None = None,
    force: bool = False,
    *,
    ahead: int = 0,
    device: str | None = None,
    progress: Progress | None = None,
) -> int:
    """Restore a .csi stream into a file of channels or precoders, in the phase convention that was encoded.

    Args:
        stream: What `encode_file` wrote.
        path: A .npy, .npz, .mat or .h5 file to write.
        model: The codec, as for `load`, if it is not built in.
        force: Whether to replace a file that is there. One that is being read never is.
        ahead: For tracks: entry t becomes the prediction for report t + `ahead`, from reports up to t.
        device: As for `load`.
        progress: Called with the channels done, the channels in all, and a remark.

    Returns:
        The number of channels.
    """
    path, opened = atomic.output(path, force), open_stream(Path(stream).expanduser())
    entry = catalog.for_stream(opened, model)
    atomic.refuse_input(path, [opened.path, *entry.files])
    codec = entry.build(opened.codec_layout, opened.bits, opened.target)
    restored = opened.decode(codec.to(device) if device else codec, ahead)
    write_channels(path, restored, force, counter(progress, len(opened)))
    return len(opened)
