"""Spherical paths first, as many as pay, and `beamspace` for what is left. See docs/guides/auto.md."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from neft.codecs.beamspace.options import Options as Options

if TYPE_CHECKING:
    from neft.channels.splits import Splits
    from neft.codecs.base import Codec
    from neft.codecs.families import Request
    from neft.modelfile import ModelFile


def build(request: Request) -> Codec:
    # Imported late, since help needs only the options.
    from neft.codecs.auto.codec import AutoCodec
    from neft.codecs.auto.precoders import AutoPrecoders

    return AutoPrecoders(request) if request.target else AutoCodec(request)


def fit(splits: Splits, request: Request, progress: Callable[[int, int], None] | None) -> ModelFile:
    from neft.codecs.auto.fitting import fit_site

    return fit_site(splits, request, progress)
