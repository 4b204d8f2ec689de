"""A transform codec with a learnt prior, for channels and for precoders."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from neft.codecs.beamspace.options import Options as Options

if TYPE_CHECKING:
    from neft.channels.splits import Splits
    from neft.codecs.base import Codec
    from neft.codecs.families import Request
    from neft.modelfile import ModelFile


def build(request: Request) -> Codec:
    return _for_target(request).build(request)


def fit(splits: Splits, request: Request, progress: Callable[[int, int], None] | None) -> ModelFile:
    return _for_target(request).fit(splits, request, progress)


def _for_target(request: Request) -> Any:
    """Imported late, since help needs only the options."""
    return import_module(f"{__name__}.{'precoders' if request.target else 'codec'}")
