"""Options that several commands share."""

import functools
import inspect
import shlex
from collections.abc import Callable
from dataclasses import Field, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.main import get_current_context

from neft.channels.files.options import ReadOptions
from neft.channels.simulation.options import ScenarioOptions
from neft.codecs.families import FAMILIES
from neft.errors import NeftError
from neft.options import flag

Command = Callable[..., None]
Force = Annotated[bool, Option("--force", help="Replace what is already there.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of tables.")]
Bits = Annotated[int | None, Option(help="The whole payload of one channel.")]
Rank = Annotated[int | None, Option(help="Feed back this many precoders for each subband, not the channel.")]
Subbands = Annotated[int | None, Option(help="For --rank.  [default: a scenario's own, or each subcarrier]")]
Device = Annotated[str | None, Option(help="Where networks run: cpu, cuda or mps.  [default: cpu]")]
Seed = Annotated[int, Option(help="Seeds what is random.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a self-contained report.")]
DATA_HELP = "A scenario's name, a TOML file, or files of channels."
Data = Annotated[list[str] | None, Option(help=f"{DATA_HELP}  [default: the scenario trained on]")]
CODEC_HELP = (
    f"{', '.join(FAMILIES)}, a pretrained network, a model file, a run's or an export's folder, or "
    "my_module:factory. A codec's options follow it, as in etype2:encoder=usual."
)
ANY_DATA = ReadOptions, ScenarioOptions
CHANNEL_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".csv", ".pt", ".pth", ".nc")


def with_options(keyword: str, *kinds: type) -> Callable[[Command], Command]:
    """Give a command a flag for each field of `kinds`. Those that were given reach it as one dictionary."""
    added = {each.name: each for kind in kinds for each in fields(kind)}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            values = {name: given.pop(name) for name in added}
            command(
                **given, **{keyword: {name: value for name, value in values.items() if value is not None}}
            )

        own = [each for each in inspect.signature(command).parameters.values() if each.name != keyword]
        own += map(_parameter, added.values())
        run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in own}
        return run

    return decorate


def _parameter(field: Field[Any]) -> inspect.Parameter:
    """A flag that is None unless given. What is no plain number is passed on as text, for `options.parse`."""
    kinds = bool, int, float, list[str]
    kind: Any = next((kind for kind in kinds if field.type in (kind, kind | None)), str)
    spelling = [flag(field.name)] if field.type is bool else []  # with no --no- form
    option = Option(*spelling, help=field.metadata["help"], metavar=field.metadata["metavar"])
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def typed_command() -> str:
    return shlex.join(["neft", *get_current_context().obj])


def refuse_repeats(command: Any, arguments: list[str]) -> None:
    """The parser would keep the last of two values, and drop the other without a word."""
    owners = {spelling: each for each in command.params for spelling in (*each.opts, *each.secondary_opts)}
    words = iter(arguments)
    seen: dict[str, str] = {}
    for word in words:
        if word == "--":
            return
        spelling, joined = (word.partition("=")[::2]) if word.startswith("--") else (word[:2], word[2:])
        if not word.startswith("-") or spelling not in owners:
            continue
        option = owners[spelling]
        value = spelling if option.is_flag else joined or next(words, "")
        if not option.multiple and seen.setdefault(option.name, value) != value:
            raise NeftError(
                f"{max(option.opts, key=len)} is given twice, and takes one value here; drop one."
            )


def gather_data_files(arguments: list[str]) -> list[str]:
    """Give each file that follows `--data FILE` a `--data` of its own, as a shell expands a pattern."""
    gathered: list[str] = []
    for argument in arguments:
        if gathered[-2:-1] == ["--data"] and argument.lower().endswith(CHANNEL_SUFFIXES):
            gathered.append("--data")
        gathered.append(argument)
    return gathered
