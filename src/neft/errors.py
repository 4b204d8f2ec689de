"""The errors that a user can cause, and so can cure."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class NeftError(Exception):
    """A user's mistake. The message is one line that names the cause and the cure."""


class BudgetError(NeftError):
    """A codec cannot work in so few bits."""

    def __init__(self, codec: str, bits: int, smallest: int) -> None:
        super().__init__(f"{codec} cannot work in {bits} bits; the smallest budget that works is {smallest}.")
        self.smallest = smallest


def unknown_name(what: str, name: str, known: Iterable[str]) -> NeftError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    known = list(known)
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    cure = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {', '.join(known)}."
    return NeftError(f"Unknown {what} {name!r}. {cure}")


def import_extra(module: str) -> ModuleType:
    """A module of the extra `onnx`, or the error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        cure = 'run `pip install ".[onnx]"` in neft\'s folder, or `pip install onnx onnxscript onnxruntime`'
        raise NeftError(f"ONNX needs {module}, which is not installed; {cure}.") from error
