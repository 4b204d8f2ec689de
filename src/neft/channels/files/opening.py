"""Users' files and arrays as channels: find the variables, arrange and join them, and attach the array."""

import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neft.channels.arrays import positions_files, states_array, with_options
from neft.channels.base import BLOCK_ENTRIES, Channels, as_array
from neft.channels.files.arranging import Arranger
from neft.channels.files.choosing import choose, counting_order
from neft.channels.files.formats import list_contents
from neft.channels.files.options import ReadOptions
from neft.channels.files.stored import JoinedChannels, RestatedChannels
from neft.channels.files.variables import Contents, InMemory
from neft.channels.layout import Layout
from neft.errors import NeftError
from neft.options import flag, parse, stated

CHECKED_ARRAYS = 8  # of a file's many cells, these first ones are looked at for an offset


def open_channels(
    paths: Sequence[str | Path] | str | Path, *, expect: Layout | None = None, **given: Any
) -> Channels:
    """The channels in one file, several, or those that match a pattern, read only as they are needed.

    `given` are `ReadOptions`. `expect` is the layout of the codec that will take the channels, which may
    settle the axes.
    """
    options = parse(ReadOptions, given, "a file of channels")
    patterns = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    files = [file for pattern in patterns for file in _expand(pattern)]
    if not files:
        raise NeftError("No file of channels was given.")
    arranger, parts = Arranger(options, expect), []
    for file in files:
        contents = list_contents(file)
        chosen = choose(contents, options.variable, file)
        for number, each in enumerate(chosen):
            name = f"{each.name} in {file.name}" if len(chosen) > 1 else file.name
            parts.append(arranger.arrange(name, each, contents, check=number < CHECKED_ARRAYS))
    name = files[0].name + f" and {len(files) - 1:,} more" * (len(files) > 1)
    channels = parts[0] if len(parts) == 1 else _joined(name, parts, options)
    channels.files = tuple(files)
    return _as_stated(channels, options)


def from_array(values: Any, **given: Any) -> Channels:
    """Channels in memory, by the same rules as for a NumPy file. They are not copied."""
    options = parse(ReadOptions, given, "an array of channels")
    if options.variable:
        raise NeftError(
            "--variable chooses among a file's arrays, and these channels are in memory; drop it."
        )
    values = as_array(values)
    if values.dtype.hasobject:
        raise NeftError("The channels are not one array of numbers; pass a complex array.")
    return _as_stated(
        Arranger(options).arrange("the array", InMemory(values), Contents("in memory")), options
    )


def restated(channels: Channels, **given: Any) -> Channels:
    """Channels that are open already, with more stated of them."""
    options = parse(ReadOptions, given, "channels that are open already")
    for name in {"variable", "axes", "offset"} & stated(options).keys():
        raise NeftError(f"{flag(name)} says how to read a file or an array; these channels are open already.")
    return _as_stated(channels, options) if stated(options) else channels


def _expand(pattern: str | Path) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise NeftError(f"{path} is a folder; name its files with a pattern, such as '{path / '*.npy'}'.")
    if os.path.lexists(path) or not glob.has_magic(str(path)):
        return [path]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 - Path.glob takes no absolute pattern
    if not matches:
        raise NeftError(f"No file matches {pattern}.")
    return [Path(match) for match in sorted(matches, key=counting_order)]


def _joined(name: str, parts: Sequence[Channels], options: ReadOptions) -> Channels:
    """Parts may differ in what the options state anew, and in nothing else."""
    first = parts[0]
    layouts = {layout: with_options(layout, options) for layout in {part.layout for part in parts}}
    for part in parts:
        if part.reports != first.reports:
            has, differs = (f"tracks of {each.reports or 1} reports" for each in (first, part))
        elif layouts[part.layout] != layouts[first.layout]:
            same_shape = part.layout.shape == first.layout.shape
            has = f"channels of {first.layout}"
            differs = "another array or band, or states none" if same_shape else str(part.layout)
        else:
            continue
        raise NeftError(
            f"{first.name} has {has}, but {part.name} has {differs}; give only files of one kind."
        )
    return JoinedChannels(name, parts)


def _as_stated(channels: Channels, options: ReadOptions) -> Channels:
    layout, reading = with_options(channels.layout, options), channels.reading
    layout = replace(layout, domain=options.domain or layout.domain)  # type: ignore[arg-type]
    if layout.domain != "antenna" and states_array(options):
        raise NeftError(f"{channels.name} is in angle and delay, and so has no array; drop its options.")
    if options.unused_subcarriers is None and (silent := _silent_subcarriers(channels, layout)):
        layout = replace(layout, unused_subcarriers=silent)
        reading = replace(reading, how=f"{reading.how}, with {len(silent):,} all-zero subcarriers as unused")
    reading = replace(reading, array_known=reading.array_known or states_array(options))
    channels = RestatedChannels(channels, layout, reading, options.conjugate)
    channels.files += positions_files(options)
    return _without_nan(channels) if options.skip_nan else channels


def _all_blocks(channels: Channels) -> Iterator[np.ndarray]:
    """Unchecked blocks of all the rows, in order. The first row comes alone."""
    size = max(1, BLOCK_ENTRIES // channels.layout.entries)
    edges = [0, *range(1, len(channels), size), len(channels)]
    return (channels.fetch(np.arange(start, stop)) for start, stop in itertools.pairwise(edges))


def _silent_subcarriers(channels: Channels, layout: Layout) -> tuple[int, ...]:
    """Those that are zero in every row, such as guard bands. Most often one row shows that none is."""
    if layout.domain != "antenna" or layout.subcarriers == 1 or layout.unused_subcarriers:
        return ()
    silent = np.ones(layout.subcarriers, bool)
    for block in _all_blocks(channels):
        silent &= ~np.nan_to_num(block).any(axis=(0, 2, 3))
        if not silent.any():
            break
    return () if silent.all() else tuple(np.flatnonzero(silent).tolist())


def _without_nan(channels: Channels) -> Channels:
    """A track that has such a row goes whole, as its reports must stay evenly spaced."""
    finite = np.concatenate([np.isfinite(each).all(axis=(1, 2, 3)) for each in _all_blocks(channels)])
    whole = finite.reshape(channels.tracks, -1).all(axis=1)
    if not whole.any():
        raise NeftError(f"Every {'track' if channels.reports else 'row'} of {channels.name} holds NaN.")
    if whole.all():
        return channels
    kept = channels.take_tracks(whole)
    kept.shape = (kept.tracks, *channels.shape[1:])
    kept.reading = replace(kept.reading, skipped_rows=kept.reading.skipped_rows + len(channels) - len(kept))
    return kept
