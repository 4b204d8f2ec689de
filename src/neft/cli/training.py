"""The train command."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import neft
from neft.cli.options import DATA_HELP, FILE, GEOMETRY, SCENARIO, Force, Seed, with_data_options
from neft.cli.output import progress_bar, tell

ARCHITECTURE_HELP = (
    "neft, compact, hybrid, edge, csinet, extendnlnet, crnet, swincfnet, geometric, pca or my_module:factory."
)


@with_data_options(FILE | SCENARIO | GEOMETRY)
def train(
    context: Context,
    architecture: Annotated[str, Argument(help=ARCHITECTURE_HELP)],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="The run's folder.")],
    data: Annotated[list[str] | None, Option(help=f"{DATA_HELP}  [default: paper]")] = None,
    ratio: Annotated[float | None, Option(help="Real numbers in, over numbers sent.  [default: 16]")] = None,
    aligned: Annotated[bool, Option("--aligned", help="Take out the strongest beam first.")] = False,
    bits: Annotated[int | None, Option(help="Train through a quantiser, for this whole payload.")] = None,
    taps: Annotated[int | None, Option(help="Keep only this many delay taps of the subcarriers.")] = None,
    recipe: Annotated[str, Option(metavar="fast|paper|adam", help="Optimiser and schedule.")] = "fast",
    samples: Annotated[int | None, Option(help="Channels to show the network, repeats included.")] = None,
    batch: Annotated[int | None, Option(help="Channels a step, over all processes.")] = None,
    learning_rate: Annotated[float | None, Option(help="The peak, in place of the recipe's.")] = None,
    favour_strong: Annotated[float | None, Option(help="Draw channels by power to this exponent.")] = None,
    seed: Seed = 0,
    teacher: Annotated[str | None, Option(metavar="MODEL", help="Distil from this model.")] = None,
    output_weight: Annotated[float | None, Option(help="Of matching the teacher's output.")] = None,
    attention_weight: Annotated[float | None, Option(help="Of matching its attention maps.")] = None,
    codeword_weight: Annotated[float | None, Option(help="Of matching its codewords.")] = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Start from this model's weights.")] = None,
    split: Annotated[str | None, Option(metavar="random|contiguous", help="How to hold out rows.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Draw every sample anew from the scenario.")] = False,
    device: Annotated[str | None, Option(help="cpu, cuda or mps.  [default: the best there is]")] = None,
    compile: Annotated[bool | None, Option(help="Compile the network.  [default: for long runs]")] = None,
    bf16: Annotated[bool | None, Option(help="Multiply in bf16.  [default: where it pays]")] = None,
    force: Force = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Train a network, or fit geometric or pca. Repeat an unfinished command to resume it."""
    # Every other option has the same name in Python.
    options = {name: context.params[name] for name in context.params.keys() - _NOT_PASSED_ON}
    try:
        with progress_bar("Training") as progress:
            options |= {"command": shlex.join(["neft", *context.obj]), "data_options": data_options}
            codec = neft.train(architecture, output, data or "paper", progress=progress, **options)
    except KeyboardInterrupt:
        tell("Stopped. Repeat the command to resume.")
        raise
    if os.environ.get("RANK", "0") == "0":
        score = codec.model.training.get("validation_nmse_db") if codec.model else None
        print(f"Wrote the model to {output}." + (f" Validation NMSE: {score:.2f} dB." if score else ""))


_NOT_PASSED_ON = {"architecture", "output", "data", *FILE, *SCENARIO, *GEOMETRY}
