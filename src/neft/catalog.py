"""From a name or a path to a codec."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from neft import plugins
from neft.channels.layout import Layout
from neft.codecs.base import MAX_BITS, Codec
from neft.codecs.onnx import MANIFEST_NAME, OnnxCodec
from neft.codecs.stream import Stream
from neft.errors import BudgetError, NeftError, unknown_name
from neft.modelfile import CHECKPOINT_NAME, FILE_NAME, ModelFile

PRETRAINED = {
    path.stem: path for path in sorted(Path(__file__).with_name("pretrained").glob("*.safetensors"))
}
UNTRAINED = ("geometric", "polar", "dft")
DEFAULT_BITS = 256  # for codecs that have no budget of their own

Source = str | os.PathLike[str] | Codec


@dataclass(frozen=True)
class Entry:
    """A codec that has been found, before its budget is known."""

    name: str
    make: Callable[[Layout, int | None], Codec]
    layout: Layout | None = None  # None if it adapts to the data
    model: ModelFile | None = None
    training_data: dict[str, Any] | None = None

    def build(self, layout: Layout, bits: int | None = None) -> Codec:
        """`layout` is used only if the codec has none of its own."""
        if bits is not None and (not hasattr(bits, "__index__") or not 0 <= bits <= MAX_BITS):
            raise NeftError(f"--bits takes a whole number from 1 to {MAX_BITS:,}, not {bits}.")
        return self.make(self.layout or layout, None if bits is None else int(bits))


def find(source: Source) -> Entry:
    """A built-in name, a model file, a run's or an export's folder, `my_module:factory`, or a codec."""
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
    if os.path.exists(path):  # noqa: PTH110 - unlike Path's, it takes a name that is too long
        return _on_disk(path)
    if plugins.is_plugin(str(source)):
        return Entry(str(source), partial(_plugin, str(source)))
    if source == "pca":
        raise NeftError("pca must be fitted first: run `neft train pca -o FOLDER`, then name that folder.")
    if path.name != source or path.suffix:
        raise NeftError(f"There is no model file or folder {source}.")
    raise unknown_name("codec", str(source), [*PRETRAINED, *UNTRAINED])


def for_stream(stream: Stream, model: Source | None) -> Codec:
    """A header may name only what is built in: no stream can make us open a path or import a module."""
    if model is not None:
        return find(model).build(stream.layout, stream.bits)
    if stream.weights_hash is None and stream.codec in UNTRAINED:
        return built_in(stream.codec).build(stream.layout, stream.bits)
    for name in sorted(PRETRAINED, key=lambda name: name != stream.codec):
        entry = built_in(name)
        if entry.model and entry.model.weights_hash == stream.weights_hash:
            return entry.build(stream.layout, stream.bits)
    raise NeftError(
        f"{stream.path} was made by {stream.codec!r}, whose weights or code are not built in; "
        "name that model with --model."
    )


def built_in(name: str) -> Entry:
    if name in PRETRAINED:
        return fitted(name, ModelFile.read(PRETRAINED[name]))
    return Entry(name, partial(_classical, name, name, None))


def _on_disk(path: Path) -> Entry:
    if (path / MANIFEST_NAME).exists() or (path.is_dir() and any(path.glob("*.onnx"))):
        return _ready(OnnxCodec(path))
    if path.suffix == ".onnx" or path.name == MANIFEST_NAME:
        raise NeftError(f"{path} is part of an export; name its folder, {path.parent}.")
    file = path / FILE_NAME if path.is_dir() else path
    if file.name == CHECKPOINT_NAME or (not file.exists() and (path / CHECKPOINT_NAME).exists()):
        raise NeftError(f"The run in {file.parent} is unfinished; repeat its train command to resume it.")
    if not file.exists():
        raise NeftError(
            f"{path} holds no {FILE_NAME}; name a folder that `neft train` or `neft export` wrote."
        )
    return fitted(file.resolve().parent.name if file.name == FILE_NAME else file.stem, ModelFile.read(file))


def fitted(name: str, model: ModelFile) -> Entry:
    if model.kind not in ("learned", "geometric", "pca"):
        raise NeftError(f"{name} holds a {model.kind!r}, which this neft cannot use as a codec.")
    make = (
        partial(_learned, name, model)
        if model.kind == "learned"
        else partial(_classical, model.kind, name, model)
    )
    return Entry(name, make, Layout.from_json(model.layout), model, model.training.get("data"))


def _ready(codec: Codec) -> Entry:
    def at_budget(layout: Layout, bits: int | None) -> Codec:
        if bits is not None and bits < codec.bits:
            raise BudgetError(codec.name, bits, codec.bits)
        return codec

    return Entry(codec.name, at_budget, codec.layout, codec.model, codec.training_data)


def _learned(name: str, model: ModelFile, layout: Layout, bits: int | None) -> Codec:
    from neft.codecs.learned import LearnedCodec

    return LearnedCodec.from_model(model, name, bits)


def _classical(kind: str, name: str, model: ModelFile | None, layout: Layout, bits: int | None) -> Codec:
    codec: Codec
    bits = DEFAULT_BITS if bits is None else bits
    if kind == "geometric":
        from neft.codecs.geometric import GeometricCodec

        codec = GeometricCodec(layout, bits, model)
    else:
        from neft.codecs.classical import DftCodec, PcaCodec, PolarCodec

        codec = PcaCodec(model, bits) if model else {"dft": DftCodec, "polar": PolarCodec}[kind](layout, bits)
    codec.name = name
    return codec


def _plugin(name: str, layout: Layout, bits: int | None) -> Codec:
    plugins.trust(name)
    codec = plugins.call(name, layout=layout, bits=bits)
    if not isinstance(codec, Codec):
        raise NeftError(f"{name} must return a neft.Codec, not {type(codec).__name__}.")
    return _ready(codec).build(layout, bits)
