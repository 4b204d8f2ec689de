"""The `neft` command: options in, one library call, tables and progress out."""

import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

import neft
from neft.cli import channels, codecs, studies, training
from neft.cli.options import gather_data_files

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
COMMANDS: dict[str, Callable[..., None]] = {
    "demo": studies.demo,
    "list": codecs.list_models,
    "simulate": channels.simulate,
    "inspect": channels.inspect,
    "train": training.train,
    "evaluate": studies.evaluate,
    "encode": codecs.encode,
    "decode": codecs.decode,
    "export": codecs.export,
    "bench": studies.bench,
    "reproduce": studies.reproduce,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def _start(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Near-field CSI feedback: train, compare and deploy codecs, in real bits. Start with `neft demo`."""
    if version or not context.invoked_subcommand:
        print(f"neft {neft.__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: list[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        status = app(gather_data_files(arguments), "neft", standalone_mode=False, obj=arguments)
    except (neft.NeftError, typer.TyperException) as error:
        message = str(error) if isinstance(error, neft.NeftError) else error.format_message()
        print(
            "neft:", "".join(letter if letter.isprintable() else " " for letter in message), file=sys.stderr
        )
        status = 2
    sys.exit(status or 0)
