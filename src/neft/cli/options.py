"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Force = Annotated[bool, Option("--force", help="Replace what is already there.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Bits = Annotated[int | None, Option(help="The whole payload of one channel.")]
Seed = Annotated[int, Option(help="Seeds what is random.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a self-contained report.")]
DATA_HELP = "A scenario's name, a TOML file, or files of channels."
Data = Annotated[list[str] | None, Option(help=f"{DATA_HELP}  [default: the scenario trained on]")]

FILE = {
    "variable": Annotated[str | None, Option(metavar="NAME", help="Which array of a file to read.")],
    "axes": Annotated[str | None, Option(metavar="tx,sample", help="The order of a file's axes.")],
    "conjugate": Annotated[bool, Option("--conjugate", help="The file's phase rises with distance.")],
}
GEOMETRY = {
    "array": Annotated[str | None, Option(metavar="1024|128x8|FILE", help="A line, a grid or positions.")],
    "carrier": Annotated[float | None, Option(metavar="HZ", help="At the middle of the band.")],
    "subcarrier_spacing": Annotated[float | None, Option(metavar="HZ", help="Between neighbours.")],
}
SCENARIO = {
    "antennas": Annotated[int | None, Option(help="Change a scenario's base-station antennas.")],
    "user_antennas": Annotated[int | None, Option(help="Change a scenario's receive antennas.")],
    "subcarriers": Annotated[int | None, Option(help="Change a scenario's subcarriers.")],
}
CHANNEL_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")


def with_data_options(options: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add `options` to a command, which gets those that were given as the dictionary `data_options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            values = {name: given.pop(name) for name in options}
            stated = {
                name: value for name, value in values.items() if value is not None and value is not False
            }
            command(**given, data_options=stated)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "data_options"]
        for name, kind in options.items():
            default = False if kind.__origin__ is bool else None
            own.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            )
        run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own}
        return run

    return decorate


def gather_data_files(arguments: list[str]) -> list[str]:
    """Give each file that follows `--data FILE` a `--data` of its own, as a shell expands a pattern."""
    gathered: list[str] = []
    for argument in arguments:
        if gathered[-2:-1] == ["--data"] and argument.lower().endswith(CHANNEL_SUFFIXES):
            gathered.append("--data")
        gathered.append(argument)
    return gathered
