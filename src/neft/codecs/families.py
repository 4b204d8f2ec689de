"""The one table of codec families. Help, suggestions, loading, fitting and the contract test loop over it.

A family's module is imported only when it is used, and holds:

    build(request: Request) -> Codec
    fit(splits: Splits, request: Request, progress) -> ModelFile    if it can be fitted; `kind` is its name
    Options                                                         if it has any: see `neft.options`
    UNSTATED                                                        if an old stream implies other options
"""

import importlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from neft.options import NoOptions, option

if TYPE_CHECKING:
    from neft.channels.layout import Layout
    from neft.channels.precoders import Precoders
    from neft.modelfile import ModelFile

DEFAULT_BITS = 256


@dataclass(frozen=True)
class FitOptions:
    """What `neft train` takes for every family and network."""

    samples: int | None = option(None, "Channels to learn from; for a network, repeats included.")
    split: str | None = option(None, "How to hold out a file's rows.", "grouped|random|contiguous")
    bits: int | None = option(None, "Train a network through a quantiser, for this whole payload.")
    rank: int | None = option(None, "Learn this many precoders for each subband, and not the channel.")
    subbands: int | None = option(None, "For --rank.  [default: a scenario's own, or each subcarrier]")


@dataclass(frozen=True)
class Request:
    """What a codec is to be built or fitted for."""

    # Quoted, since help may not import them. A future import would also quote the options' types.
    layout: "Layout"  # noqa: UP037
    bits: int | None = None
    target: "Precoders | None" = None  # noqa: UP037  # None for the channel itself
    options: Any = field(default_factory=NoOptions)  # the family's `Options`
    model: "ModelFile | None" = None  # noqa: UP037  # from the family's `fit`

    @property
    def budget(self) -> int:
        return DEFAULT_BITS if self.bits is None else self.bits


@dataclass(frozen=True)
class Family:
    home: str  # its module, under neft.codecs
    summary: str
    targets: Literal["channel", "precoders", "both"] = "channel"
    fitting: Literal["none", "optional", "needed"] = "none"

    @property
    def module(self) -> Any:
        return importlib.import_module(f"neft.codecs.{self.home}")

    @property
    def options(self) -> type:
        return getattr(self.module, "Options", NoOptions)


FAMILIES = {
    "auto": Family("auto", "Spherical paths, then beamspace for the rest", "both", "optional"),
    "tracking": Family("tracking", "auto with memory, for moving users", "both"),
    "beamspace": Family("beamspace", "A transform codec with a learnt prior", "both", "optional"),
    "geometric": Family("geometric", "A few spherical waves", fitting="optional"),
    "etype2": Family("standard.etype2", "The standard's enhanced Type II codebook", "precoders"),
    "type1": Family("standard.type1", "The standard's Type I single-panel codebook", "precoders"),
    "polar": Family("classical.polar", "Matching pursuit over angle and range"),
    "dft": Family("classical.dft", "The strongest beams and delays"),
    "pca": Family("classical.pca", "A site's principal components", fitting="needed"),
}
FITTED = [name for name, family in FAMILIES.items() if family.fitting != "none"]
