"""Channels: simulated, read and written."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neft.channels.base import Channels
from neft.channels.files.opening import from_array, open_channels, restated
from neft.channels.files.writing import write_channels
from neft.channels.layout import Layout
from neft.channels.simulation.scenarios import PRESETS, Scenario, load_scenario
from neft.channels.source import Source
from neft.errors import unknown_name

Progress = Callable[[int, int, str], None]  # done, in all, and a remark


def scenario(source: str | Path = "paper", **changes: Any) -> Scenario:
    """A scenario, to train or score on.

    Args:
        source: A preset's name, or a TOML file.
        **changes: `antennas`, `user_antennas` and `subcarriers` (counts); the array, as `array`, `ports`,
            `polarisations` and `spacing`; the band, as `carrier` and `subcarrier_spacing` (Hz) and
            `unused_subcarriers`; and for tracks `speed` (km/h), `interval` (s) and `reports`.

    Example:
        >>> neft.evaluate("dft", neft.scenario("multipath", antennas=64), count=10).count
        10
    """
    return load_scenario(source, **changes)


def simulate(source: str | Path = "paper", count: int = 1000, seed: int = 0, **changes: Any) -> Channels:
    """Channels of a scenario, computed as they are read.

    Args:
        source: A preset's name, or a TOML file.
        count: How many channels, or tracks if the users move.
        seed: Row i depends only on the scenario, on this, and on i.
        **changes: As for `scenario`.

    Example:
        >>> neft.simulate("wideband", count=5).shape
        (5, 32, 1, 256)
    """
    return load_scenario(source, **changes).simulate(count, seed)


def read(source: Any, **options: Any) -> Channels:
    """Channels from files or from memory, read as they are needed. `.reading.how` says how they were taken.

    Args:
        source: A path, a list of paths, a pattern such as "run*.mat", an array or `Channels`.
        **options: `variable` names the array in a file, `axes` its order ("sample,subcarrier,tx"), and
            `conjugate` whether its phase rises with distance. `domain="angle-delay"` says that it is already
            transformed, `offset` what was added to each real and imaginary part, and `skip_nan` leaves out
            rows that are not finite. The array and the band are stated as for `scenario`, and the unit of
            positions as `position_unit`. See docs/guides/your-data.md.

    Example:
        >>> neft.read(np.ones((4, 32), complex), array="8x4").layout.grid
        (8, 4)
    """
    if isinstance(source, Channels):
        return restated(source, **options)
    return open_channels(source, **options) if _paths(source) else from_array(source, **options)


def write(path: str | Path, channels: Any, force: bool = False, progress: Progress | None = None) -> None:
    """Write channels with their layout, a block at a time. The file appears whole or not at all.

    Args:
        path: Its suffix picks the format: .npy, .npz, .mat, .v73.mat or .h5.
        channels: `Channels`, or an array as `read` takes it with no options.
        force: Whether to replace a file that is there. One that `channels` is read from never is.
        progress: Called with the channels done, the channels in all, and a remark.
    """
    channels = channels if isinstance(channels, Channels) else from_array(channels)
    write_channels(Path(path), channels, force, counter(progress, len(channels)))


def open_data(data: Any, expect: Layout | None = None, **options: Any) -> Source:
    """What --data takes: a scenario or files. Also a `Scenario`, `Channels` or an array."""
    changes = {key: value for key, value in options.items() if value is not None and value is not False}
    if isinstance(data, Scenario):
        return data.changed(**changes) if changes else data
    paths = _paths(data)
    if not paths:
        return read(data, **options)
    first = Path(paths[0])
    if len(paths) == 1 and (paths[0] in PRESETS or first.suffix.lower() == ".toml"):
        return load_scenario(paths[0], **changes)
    if str(first).replace("-", "_").isidentifier() and not first.exists():
        raise unknown_name("scenario or file", str(first), PRESETS)
    return open_channels(paths, expect=expect, **options)


def counter(progress: Progress | None, total: int) -> Callable[[int], None]:
    """A function to call with each number of channels just done."""
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if progress:
            progress(done, total, "")

    return advance


def _paths(source: Any) -> list[str | Path]:
    given = source if isinstance(source, list | tuple) else [source]
    return list(given) if all(isinstance(each, str | os.PathLike) for each in given) else []
