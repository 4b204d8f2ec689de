"""One half of a codec as an ONNX graph."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from neft.errors import NeftError, import_extra

OPSET = 20
SMALLEST_INT8_WEIGHT = 1024  # entries; rounding smaller ones costs accuracy and saves nothing


class _Half(nn.Module):
    def __init__(self, whole: nn.Module, half: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.whole, self.half_of = whole, half

    def forward(self, values: Tensor) -> Tensor:
        return self.half_of(values)


def trace(whole: nn.Module, half: Callable[[Tensor], Tensor], example: Tensor, names: tuple[str, str]) -> Any:
    """The `onnx.ModelProto` of a method of `whole`, with these input and output `names`, for any batch."""
    for module in ("onnx", "onnxscript"):
        import_extra(module)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            program = torch.onnx.export(
                _Half(whole, half).eval(),
                (example,),
                input_names=names[:1],
                output_names=names[1:],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                opset_version=OPSET,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().splitlines()[0]
            raise NeftError(f"PyTorch cannot write this network as ONNX: {reason}") from error
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter notes each node's Python stack, with the paths of the machine that ran it.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    del graph.value_info[:]
    return model


def store_weights_in_int8(model: Any) -> None:
    """Each output's weights become int8 times one scale. A runtime multiplies them out as it loads them."""
    from onnx import TensorProto, helper, numpy_helper

    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    restoring = []
    for node in graph.node:
        if node.op_type not in ("Conv", "Gemm", "MatMul") or node.input[1] not in stored:
            continue
        name = node.input[1]
        weight = numpy_helper.to_array(stored[name])
        if weight.size < SMALLEST_INT8_WEIGHT:
            continue
        by_rows = node.op_type == "Conv" or any(each.name == "transB" and each.i for each in node.attribute)
        inputs = tuple(range(1, weight.ndim)) if by_rows else (weight.ndim - 2,)
        scale = np.maximum(np.abs(weight).max(inputs, keepdims=True), 1e-30) / 127
        graph.initializer.remove(stored.pop(name))
        graph.initializer.append(
            numpy_helper.from_array(np.rint(weight / scale).astype(np.int8), f"{name}.int8")
        )
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        restoring += [
            helper.make_node("Cast", [f"{name}.int8"], [f"{name}.whole"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.whole", f"{name}.scale"], [name]),
        ]
    for node in reversed(restoring):
        graph.node.insert(0, node)
