"""Scenarios: named presets, and TOML files that users write."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neft.channels.arrays import positions_files, resolve_array, with_options
from neft.channels.base import Channels, Reading
from neft.channels.files.text import read_text
from neft.channels.layout import Layout
from neft.channels.options import LayoutOptions
from neft.channels.simulation.options import ScenarioOptions
from neft.channels.splits import Splits
from neft.errors import NeftError, unknown_name
from neft.options import flag, names, parse, stated

if TYPE_CHECKING:
    from neft.channels.simulation.definition import Definition
    from neft.channels.simulation.drawn import DrawnChannels

TRAINING, HELD_OUT = 100_000, 10_000
CLUSTERED_HELD_OUT = 1_024  # each of these channels is far larger, and far slower to code
FEWEST_HELD_OUT_TRACKS = 20
MAX_COUNT = 10**12
KEYS = {  # the options that stand for a file's keys; the others go into the layout
    "user_antennas": ("users", "antennas"),
    **{key: ("band", key) for key in ("subcarriers", "carrier", "subcarrier_spacing")},
    **{key: ("motion", key) for key in ("speed", "interval", "reports")},
}
_ARRAYS = {"antennas", "array", "ports"}
_IN_THE_LAYOUT = {
    "array": {"antennas", "ports", "polarisations", "spacing", "position_unit"},
    "band": {"unused_subcarriers"},
}
_TEXTS = {
    path.stem: path.read_text("utf-8") for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))
}
PRESETS = {name: text.partition("\n")[0].removeprefix("# ") for name, text in _TEXTS.items()}


@dataclass(frozen=True)
class Scenario:
    name: str
    layout: Layout
    definition: Definition
    changes: dict[str, Any]  # the options that were given beside the preset or file
    _path: Path = field(repr=False, compare=False)
    _tables: dict[str, Any] = field(repr=False, compare=False)
    files: tuple[Path, ...] = field(repr=False, compare=False)  # that it was read from

    @property
    def reports(self) -> int | None:
        """In each track; None if the users do not move."""
        return self.definition.motion.reports if self.definition.motion else None

    @property
    def fingerprint(self) -> str:
        """A hash of what is simulated. Defaults are left out, so that a new key keeps old hashes."""
        keys = self.definition.model_dump(exclude_defaults=True, exclude=_IN_THE_LAYOUT)
        keys = {table: fields for table, fields in keys.items() if fields or table == "motion"}
        return _digest([keys, self.layout.to_json()])

    def simulate(self, count: int, seed: int = 0) -> Channels:
        """`count` channels or tracks, computed when read. Each depends only on the seed and its number."""
        if not isinstance(seed, Integral):
            raise NeftError(f"The seed must be a whole number, not {seed!r}.")
        return self._draw(f"seed {int(seed)}", count)

    @property
    def reading(self) -> Reading:
        how, motion = "simulated", self.definition.motion
        keys = [name for name in self.changes if name in KEYS and KEYS[name][0] != "motion"]
        if keys:
            how += " with " + ", ".join(f"{flag(name)} {self.changes[name]:g}" for name in keys)
        if motion:
            pace = f"{motion.interval * 1e3:g} ms apart at {motion.speed:g} km/h"
            how += f", in tracks of {motion.reports:,} reports {pace}"
        return Reading(how, array_known=True, subbands=self.definition.band.subbands)

    def held_out(self, records: Mapping[str, dict[str, Any]]) -> tuple[Channels, str]:
        test, noun = self.splits().test, "tracks" if self.reports else "channels"
        return test, f"the {test.tracks:,} test {noun} of the scenario {self.name}"

    def changed(self, **options: Any) -> Scenario:
        """This scenario with further `ScenarioOptions`, which replace those that it was given before."""
        options = {name: value for name, value in options.items() if value is not None}
        replaced = {*_ARRAYS, "position_unit"} if _ARRAYS & options.keys() else set()
        kept = {name: value for name, value in self.changes.items() if name not in replaced}
        return _scenario(self._path, self._tables, kept | options)

    def stored(self) -> Channels:
        raise NeftError(f"{self.name} is a scenario; draw channels from it first, with `neft simulate`.")

    def splits(self, train_count: int | None = None, split: str | None = None) -> Splits:
        """Training, validation and test channels, from three streams that no seed reaches."""
        if split:
            raise NeftError(f"--split is for files, and {self.name} is a scenario; drop it.")
        train_count = TRAINING if train_count is None else train_count
        count = CLUSTERED_HELD_OUT if self.definition.tr38901 else HELD_OUT
        if self.reports:  # about as many channels as without a time axis
            count = max(count // self.reports, FEWEST_HELD_OUT_TRACKS)
            train_count = train_count // self.reports or min(train_count, 1)
        held_out = self._draw("validation", count), self._draw("test", count)
        return Splits(self._draw("train", train_count), *held_out, self._record())

    def _record(self) -> dict[str, Any]:
        """All that `recorded_scenario` needs, with no path to a file."""
        record: dict[str, Any] = {"name": self.name, "fingerprint": self.fingerprint, "changes": self.changes}
        tables = self._tables
        if self.layout.positions:
            record["changes"] = {name: self.changes[name] for name in self.changes if name not in _ARRAYS} | {
                "array": _as_json(self.layout.positions),
                "position_unit": "m",
                "polarisations": self.layout.polarisations,
            }
            array = {key: value for key, value in tables.get("array", {}).items() if key != "antennas"}
            tables = tables | {"array": array}
        return record if self.name in PRESETS else record | {"tables": tables}

    def _draw(self, stream: str, count: int) -> Channels:
        if not isinstance(count, Integral) or not 1 <= count <= MAX_COUNT:
            raise NeftError(
                f"The number of channels must be a whole number from 1 to {MAX_COUNT:,}, not {count}."
            )
        channels = _simulator(self.definition)(self.name, self.layout, self.definition, stream, int(count))
        channels.reading, channels.files = self.reading, self.files
        channels.fingerprint = _digest([self.fingerprint, stream, int(count)])
        return channels


def _simulator(definition: Definition) -> type[DrawnChannels]:
    if definition.tr38901:
        from neft.channels.simulation.clustered import ClusteredChannels

        return ClusteredChannels
    from neft.channels.simulation.simulator import SimulatedChannels

    return SimulatedChannels


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def preset_text(name: str) -> str:
    """A preset's commented TOML, to copy and edit."""
    if name not in _TEXTS:
        raise unknown_name("scenario", name, PRESETS)
    return _TEXTS[name]


def load_scenario(source: str | Path, **options: Any) -> Scenario:
    """A preset by name, or a .toml file, changed by any of the `ScenarioOptions`."""
    from neft.channels.simulation.definition import parse_tables

    path = Path(source).expanduser()
    text = read_text(path) if path.suffix.lower() == ".toml" else preset_text(str(source))
    return _scenario(path, parse_tables(text, path.name), options)


def recorded_scenario(record: Mapping[str, Any], **options: Any) -> Scenario | None:
    """The scenario behind a `Splits.record`, changed by `options`. None if the record does not hold one."""
    name, changes = str(record.get("name")), record.get("changes", {})
    if "tables" in record:
        return _scenario(Path(name), record["tables"], changes).changed(**options)
    return (
        load_scenario(name, **changes).changed(**options) if name in PRESETS and "changes" in record else None
    )


def _scenario(path: Path, tables: dict[str, Any], given: Mapping[str, Any]) -> Scenario:
    from neft.channels.simulation.definition import check_definition

    options = parse(ScenarioOptions, given, f"the scenario {path.name}")
    if isinstance(options.antennas, str) and options.antennas.isdecimal():
        options = replace(options, antennas=int(options.antennas))
    changes = {name: _as_json(value) for name, value in stated(options).items()}
    definition = check_definition(
        tables, path.name, {KEYS[name]: changes[name] for name in KEYS if name in changes}
    )
    band = definition.band
    if band.subcarriers > 1 and not band.subcarrier_spacing:
        raise NeftError(
            "Several subcarriers need their spacing: set subcarrier_spacing or --subcarrier-spacing."
        )
    frequencies: dict[str, Any] = {"carrier": band.carrier, "subcarrier_spacing": band.subcarrier_spacing}
    one_antenna = Layout(1, definition.users.antennas, band.subcarriers, **frequencies)
    placing = _layout_options(definition, options, path.parent)
    layout = with_options(one_antenna, placing, resize=True)
    files = (*[path] * (path.name not in PRESETS), *positions_files(placing))
    return Scenario(path.name, layout, definition, changes, path, tables, files)


def _as_json(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else np.asarray(value).tolist()


def _layout_options(definition: Definition, options: ScenarioOptions, folder: Path) -> LayoutOptions:
    """The file's array and unused subcarriers, as `options` change them."""
    own, array = definition.array, options.antennas if options.array is None else options.array
    if options.antennas is not None and options.array is not None:
        wanted, placed = resolve_array(options.antennas)[0], resolve_array(options.array)[0]
        if wanted != placed:
            raise NeftError(f"--array has {placed} antennas but --antennas is {wanted}; give one of them.")
    merged: dict[str, Any] = {"polarisations": own.polarisations, "spacing": own.spacing}
    if array is not None:  # a panel's spacing and polarisations say nothing of the array that replaces it
        merged = {"array": array} if own.ports or resolve_array(array)[2] else merged | {"array": array}
    elif options.ports is not None:
        merged["polarisations"] = None
    elif own.ports:
        merged["array" if options.polarisations == 1 else "ports"] = own.ports
    else:
        beside = folder / str(own.antennas)
        merged["array"] = beside if isinstance(own.antennas, str) and beside.is_file() else own.antennas
        merged["position_unit"] = own.position_unit
    merged["unused_subcarriers"] = definition.band.unused_subcarriers
    given = {name: value for name, value in stated(options).items() if name in names(LayoutOptions)}
    return LayoutOptions(**merged | given)
