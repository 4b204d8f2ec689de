"""Users' own code, named as `my_module:factory`."""

import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neft.errors import NeftError

_named_by_user: dict[str, Callable[..., Any] | None] = {}


def is_plugin(name: str) -> bool:
    return re.fullmatch(r"[\w.]{2,}:\w+", name) is not None  # one letter is a Windows drive


def trust(factory: str | Callable[..., Any]) -> str:
    """Note that the user, and not a file, named this factory. Returns its name."""
    if isinstance(factory, str):
        _named_by_user.setdefault(factory, None)
        return factory
    name = f"{getattr(factory, '__module__', '')}:{getattr(factory, '__name__', '')}"
    if not is_plugin(name):
        raise NeftError(
            "Pass a named function or class that builds the network from height, width and numbers."
        )
    _named_by_user[name] = factory
    return name


def call(name: str, **arguments: Any) -> Any:
    """Call a factory that the user has named or allowed. A model file alone cannot make code run."""
    factory = _named_by_user.get(name) or _import(name)
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise NeftError(f"{name} must take the arguments {', '.join(arguments)}: {error}.") from error
    return factory(**arguments)


def _import(name: str) -> Callable[..., Any]:
    module_name, _, attribute = name.partition(":")
    if name not in _named_by_user and module_name not in os.environ.get("NEFT_TRUST", "").split(","):
        raise NeftError(f"This model runs the code {name}; if you trust it, set NEFT_TRUST={module_name}.")
    if str(Path.cwd()) not in sys.path:  # a console script, unlike `python`, does not look here
        sys.path.append(str(Path.cwd()))
    try:
        return getattr(importlib.import_module(module_name), attribute)
    except (ImportError, AttributeError) as error:
        raise NeftError(f"Cannot load {name}: {error}.") from error
