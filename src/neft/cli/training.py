"""The train command."""

import os
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import neft
from neft.cli.options import ANY_DATA, DATA_HELP, Force, typed_command, with_options
from neft.cli.output import progress_bar, resumable, tell
from neft.codecs.families import FITTED
from neft.networks.architectures import ARCHITECTURES
from neft.training import scores
from neft.training.options import NetworkOptions

ARCHITECTURE_HELP = f"{', '.join([*ARCHITECTURES, *FITTED])} or my_module:factory."


@with_options("data_options", *ANY_DATA)
@with_options("options", NetworkOptions)
def train(
    architecture: Annotated[str, Argument(help=ARCHITECTURE_HELP)],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="The run's folder.")],
    data: Annotated[list[str] | None, Option(help=f"{DATA_HELP}  [default: paper]")] = None,
    force: Force = False,
    *,
    options: dict[str, Any],
    data_options: dict[str, Any],
) -> None:
    """Train a network, or fit a codec to a site. Repeat an unfinished command to resume it."""
    options |= {"force": force, "command": typed_command(), "data_options": data_options}
    with resumable(), progress_bar("Training") as progress, warnings.catch_warnings():
        warnings.filterwarnings("ignore", scores.NO_GAIN)  # it is said below
        warnings.showwarning = lambda message, *_, **__: tell(str(message))
        codec = neft.train(architecture, output, data or "paper", progress=progress, **options)
    if os.environ.get("RANK", "0") == "0":
        print(_outcome(output, codec.model.training if codec.model else {}))


def _outcome(output: Path, training: dict[str, Any]) -> str:
    sentences = [f"Wrote the model to {output}."]
    if figures := scores.describe(training):
        sentences.append(f"Validation {figures}.")
    if training.get("gained") is False:
        sentences.append(scores.NO_GAIN)
    return " ".join(sentences)
