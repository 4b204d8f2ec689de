"""An exported pair of ONNX graphs as a codec. It needs no torch."""

import hashlib
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from neft.channels.layout import Layout
from neft.channels.precoders import Precoders
from neft.codecs.base import in_batches
from neft.codecs.network import NetworkCodec, PrecoderNetwork
from neft.errors import NeftError, import_extra
from neft.modelfile import canonical

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
ENCODER_NAME, DECODER_NAME = "encoder.onnx", "decoder.onnx"


def open_export(folder: Path) -> OnnxCodec:
    """The codec in a folder that `neft export` wrote."""
    manifest = _read_manifest(folder / MANIFEST_NAME)
    return (OnnxPrecoderCodec if manifest["settings"].get("target") else OnnxCodec)(folder, manifest)


class OnnxCodec(NetworkCodec):
    """An export, run by ONNX Runtime on the CPU. Either file may be missing: the other half still works.

    Attributes:
        folder: Where it was read from.
        manifest: What manifest.json holds.
        graphs: The bytes of the ONNX files that are there, by their names.
    """

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder, self.manifest = folder, manifest
        target = self.manifest["settings"].get("target")
        super().__init__(Layout.from_json(self.manifest["layout"]), target and Precoders(**target))
        self.name, self.bits = self.manifest["name"], self.manifest["bits"]
        self.magnitudes, self.quantisation = tuple(self.manifest["magnitudes"]), self.manifest["quantisation"]
        self.payload_type = np.dtype(self.manifest["payload_type"])
        self.graphs: dict[str, bytes] = {}
        for name in (ENCODER_NAME, DECODER_NAME):
            if (folder / name).is_file():
                self.graphs[name] = (folder / name).read_bytes()
                if sha256(self.graphs[name]) != self.manifest["files"][name]:
                    raise NeftError(
                        f"{folder / name} is damaged, or comes from another model or export than "
                        f"{MANIFEST_NAME}; copy the folder whole, or export it again."
                    )
        self.decodes = DECODER_NAME in self.graphs

    @property
    def weights_hash(self) -> str:
        """That of the model it was exported from, as their payloads mean the same."""
        return self.manifest["weights_hash"]

    @property
    def training_data(self) -> dict[str, Any] | None:
        return self.manifest["training_data"]

    def send(self, pairs: np.ndarray) -> np.ndarray:
        def run(batch: np.ndarray) -> np.ndarray:
            return self._encoder.run(["payloads"], {"channels": batch})[0]

        return in_batches(run, pairs, self.restored_layout)

    def receive(self, numbers: np.ndarray) -> np.ndarray:
        def run(batch: np.ndarray) -> np.ndarray:
            return self._decoder.run(["channels"], {"payloads": batch})[0]

        return in_batches(run, numbers, self.restored_layout)

    def __getstate__(self) -> dict[str, Any]:
        """Sessions cannot be pickled, and open again from `graphs`."""
        return {name: value for name, value in vars(self).items() if name not in ("_encoder", "_decoder")}

    @cached_property
    def _encoder(self) -> Any:
        return self._session(ENCODER_NAME)

    @cached_property
    def _decoder(self) -> Any:
        return self._session(DECODER_NAME)

    def _session(self, name: str) -> Any:
        if name not in self.graphs:
            raise NeftError(f"{self.folder} has no {name}; copy it there from the same export.")
        return open_session(self.graphs[name])


class OnnxPrecoderCodec(PrecoderNetwork, OnnxCodec):
    pass


def open_session(graph: bytes) -> Any:
    runtime = import_extra("onnxruntime")
    options = runtime.SessionOptions()
    # Left to itself, the runtime would ignore both this variable and the process's share of the cores.
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "0").split(",")[0] or 0)
    return runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def manifest_bytes(fields: dict[str, Any]) -> bytes:
    fields = {"format_version": FORMAT_VERSION, **fields}
    return json.dumps(fields | {"checksum": sha256(canonical(fields))}, indent=1).encode() + b"\n"


def _read_manifest(path: Path) -> dict[str, Any]:
    damaged = NeftError(f"{path} is missing or damaged; copy the folder whole, or export it again.")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise NeftError(f"{path} was written by a newer neft; upgrade neft to open it.")
        if fields.pop("checksum") != sha256(canonical(fields)):
            raise damaged
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged from error
    return fields
