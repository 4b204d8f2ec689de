"""From a name or a path to a codec."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from neft import plugins
from neft.channels.layout import Layout
from neft.channels.precoders import Precoders
from neft.codecs.base import MAX_BITS, Codec
from neft.codecs.families import FAMILIES, FITTED, Request
from neft.codecs.onnx import MANIFEST_NAME, open_export
from neft.codecs.precoding import RowsOfChannel
from neft.codecs.stream import Stream
from neft.errors import BudgetError, NeftError, unknown_name
from neft.modelfile import CHECKPOINT_NAME, FILE_NAME, ModelFile
from neft.options import NoOptions, parse

PRETRAINED = {
    path.stem: path for path in sorted(Path(__file__).with_name("pretrained").glob("*.safetensors"))
}
UNTRAINED = [name for name, family in FAMILIES.items() if family.fitting != "needed"]

Source = str | os.PathLike[str] | Codec


@dataclass(frozen=True)
class Entry:
    """A codec that has been found, before its budget is known."""

    name: str  # as the user wrote it, options included
    make: Callable[[Request], Codec]
    layout: Layout | None = None  # None if it adapts to the data
    model: ModelFile | None = None
    training_data: dict[str, Any] | None = None
    targets: str = "channel"  # as in `Family`
    target: Precoders | None = None  # the only one that it serves
    family: str | None = None  # if it is built from `FAMILIES`
    options: Any = None  # an `option_type`, or None for its defaults
    files: tuple[Path, ...] = ()  # that it was read from

    @property
    def option_type(self) -> type:
        return FAMILIES[self.family].options if self.family else NoOptions

    def build(self, layout: Layout, bits: int | None = None, target: Precoders | None = None) -> Codec:
        """The codec for channels of `layout`, as far as it has no layout of its own."""
        check_bits(bits)
        target = target or choose_target([self], layout)
        if self.target and target != self.target:
            raise NeftError(
                f"{self.name} was made for {self.target}, not {target}; see --rank and --subbands."
            )
        own = self.layout or layout
        if self.target:  # it sees only rows, so any user and any band will do
            band = {name: getattr(layout, name) for name in ("subcarrier_spacing", "unused_subcarriers")}
            own = replace(own, rx=layout.rx, subcarriers=layout.subcarriers, **band)
        served = None if self.targets == "channel" else target
        options = self.options or self.option_type()
        codec = self.make(Request(own, None if bits is None else int(bits), served, options, self.model))
        return RowsOfChannel(codec, target) if target and not codec.target else codec


def check_bits(bits: int | None) -> None:
    if bits is not None and (not isinstance(bits, Integral) or not 0 <= bits <= MAX_BITS):
        raise NeftError(f"--bits takes a whole number from 1 to {MAX_BITS:,}, not {bits}.")


def choose_target(
    entries: Sequence[Entry],
    layout: Layout,
    rank: int | None = None,
    subbands: int | None = None,
    usual_subbands: int | None = None,
) -> Precoders | None:
    """What all `entries` are to restore: the channel, unless a rank is stated or one of them needs it."""
    own = next((entry.target for entry in entries if entry.target), None)
    if rank is None and not own and not any(entry.targets == "precoders" for entry in entries):
        if subbands is not None:
            raise NeftError("--subbands is for precoder feedback; give --rank too.")
        return None
    if rank is None:
        rank = own.rank if own else 1
    if subbands is None:
        subbands = own.subbands if own else min(usual_subbands or layout.subcarriers, layout.subcarriers)
    return Precoders.checked(layout, rank, subbands)


def find(source: Source, options: Mapping[str, Any] | None = None) -> Entry:
    """A built-in name, a model file, a run's or an export's folder, `my_module:factory`, or a codec.

    A family's `options` may also follow the name or the path, as in `etype2:encoder=usual,combination=4`.
    """
    bare, given = split_options(source) if isinstance(source, str) else (source, {})
    for name in given.keys() & (options or {}).keys():
        raise NeftError(f"The option {name} is given twice; give it once.")
    entry = _find(bare)
    written = ",".join(f"{name}={value}" for name, value in given.items())
    name = f"{entry.name}:{written}" if written else entry.name
    return replace(
        entry, name=name, options=parse(entry.option_type, {**given, **(options or {})}, entry.name)
    )


def split_options(source: str) -> tuple[str, dict[str, str]]:
    """`name:key=value,key=value` as the name and the options."""
    written = re.fullmatch(r"(.{2,}):([\w-]+=[^,=/\\]*(?:,[\w-]+=[^,=/\\]*)*)", source)
    if not written or Path(source).exists():
        return source, {}
    pairs = [pair.split("=") for pair in written[2].split(",")]
    options = {name.replace("-", "_"): value for name, value in pairs}
    if len(options) < len(pairs):
        raise NeftError(f"An option is given twice in {source}; give it once, or name the codec twice.")
    return written[1], options


def _find(source: Source) -> Entry:
    if isinstance(source, Codec):
        return _ready(source)
    if not isinstance(source, str | os.PathLike):
        raise NeftError(f"A codec is a name, a path or a neft.Codec, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if source in PRETRAINED or source in UNTRAINED:
        if (path / FILE_NAME).exists() or (path / MANIFEST_NAME).exists():
            raise NeftError(
                f"{path} is both a built-in codec and a folder here; write ./{path}, or rename it."
            )
        return built_in(str(source))
    if path.exists():
        return _on_disk(path)
    if plugins.is_plugin(str(source)):
        return Entry(str(source), partial(_plugin, str(source)))
    if source in FITTED:
        raise NeftError(
            f"{source} must be fitted first: run `neft train {source} -o FOLDER`, then name that folder."
        )
    if path.name != source or path.suffix:
        raise NeftError(f"There is no model file or folder {source}.")
    raise unknown_name("codec", str(source), [*UNTRAINED, *PRETRAINED])


def for_stream(stream: Stream, model: Source | None) -> Entry:
    """A header may name only what is built in: no stream can make us open a path or import a module."""
    entry = _built_in_for(stream) if model is None else _find(model)
    if not entry.family:
        return entry
    settings = {**getattr(FAMILIES[entry.family].module, "UNSTATED", {}), **stream.settings}
    return replace(entry, options=parse(entry.option_type, settings, entry.name))


def _built_in_for(stream: Stream) -> Entry:
    if stream.codec in UNTRAINED:
        return built_in(stream.codec)
    for name in sorted(PRETRAINED, key=lambda name: name != stream.codec):
        entry = built_in(name)
        if entry.model and entry.model.weights_hash == stream.weights_hash:
            return entry
    raise NeftError(
        f"{stream.path} was made by {stream.codec!r}, whose weights or code are not built in; "
        "name that model with --model."
    )


def built_in(name: str) -> Entry:
    if name in PRETRAINED:
        return fitted(name, ModelFile.read(PRETRAINED[name]))
    return Entry(name, partial(_of_family, name, name), targets=FAMILIES[name].targets, family=name)


def _on_disk(path: Path) -> Entry:
    exported = (path / MANIFEST_NAME).exists() or (path.is_dir() and any(path.glob("*.onnx")))
    # A run's own model comes first: an export beside it may be of weights that have since been replaced.
    if exported and not (path / FILE_NAME).exists() and not (path / CHECKPOINT_NAME).exists():
        return _ready(open_export(path))
    if path.name == MANIFEST_NAME:
        return _ready(open_export(path.parent))
    if path.suffix == ".onnx":
        raise NeftError(f"{path} is part of an export; name its folder, {path.parent}.")
    file = path / FILE_NAME if path.is_dir() else path
    if file.name == CHECKPOINT_NAME or (path / CHECKPOINT_NAME).exists():
        raise NeftError(f"The run in {file.parent} is unfinished; repeat its train command to resume it.")
    if not file.exists():
        raise NeftError(
            f"{path} holds no {FILE_NAME}; name a folder that `neft train` or `neft export` wrote."
        )
    name = file.resolve().parent.name if file.name == FILE_NAME else file.stem
    return replace(fitted(name, ModelFile.read(file)), files=(file,))


def fitted(name: str, model: ModelFile) -> Entry:
    """A model for precoders holds their rank and subbands as `settings["target"]`."""
    if model.kind not in ("learned", *FITTED):
        raise NeftError(f"{name} holds a {model.kind!r}, which this neft cannot use as a codec.")
    make = partial(_learned, name) if model.kind == "learned" else partial(_of_family, model.kind, name)
    try:
        layout, target = Layout.from_json(model.layout), model.settings.get("target")
        target = target and Precoders(**target)
    except (AttributeError, TypeError, ValueError) as error:
        raise NeftError(f"{name} does not follow the model format; train it again.") from error
    targets = "precoders" if target else "channel"
    family = None if model.kind == "learned" else model.kind
    return Entry(name, make, layout, model, model.training.get("data"), targets, target, family)


def _ready(codec: Codec) -> Entry:
    def at_budget(request: Request) -> Codec:
        if request.bits is not None and request.bits < codec.bits:
            raise BudgetError(codec.name, request.bits, codec.bits)
        return codec.for_layout(request.layout)

    targets = "precoders" if codec.target else "channel"
    return Entry(codec.name, at_budget, codec.layout, codec.model, codec.training_data, targets, codec.target)


def _learned(name: str, request: Request) -> Codec:
    from neft.codecs.learned import build

    return build(request, name)


def _of_family(family: str, name: str, request: Request) -> Codec:
    codec = FAMILIES[family].module.build(request)
    codec.name = name
    return codec


def _plugin(name: str, request: Request) -> Codec:
    plugins.trust(name)
    codec = plugins.call(name, layout=request.layout, bits=request.bits)
    if not isinstance(codec, Codec):
        raise NeftError(f"{name} must return a neft.Codec, not {type(codec).__name__}.")
    return _ready(codec).make(request)
