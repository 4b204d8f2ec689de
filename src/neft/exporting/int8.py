"""An encoder's weights in 8 bits. A runtime multiplies them out as it loads them."""

import copy
from typing import Any

import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from neft.codecs.onnx import open_session

SMALLEST_WEIGHT = 2048  # entries; rounding smaller ones costs the most accuracy and saves little
GROUP = 1024  # inputs that make up for each other's rounding; the time grows with its square
DAMPING = 1e-3  # of the inputs' mean power, for directions that the sample did not reach


def store_weights_in_int8(model: Any, pairs: np.ndarray) -> None:
    """Each output's weights become int8 times one scale, rounded to suit the sample `pairs` of inputs."""
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    restoring: list[Any] = []
    for node in graph.node:
        if node.op_type not in ("Conv", "Gemm", "MatMul") or node.input[1] not in stored:
            continue
        name, weight = node.input[1], numpy_helper.to_array(stored[node.input[1]])
        settings = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        plain = weight.ndim == (4 if node.op_type == "Conv" else 2) and settings.get("group", 1) == 1
        if weight.size < SMALLEST_WEIGHT or not plain or settings.get("transA"):
            continue
        inputs = _values_of(node.input[0], model, restoring, pairs)
        if node.op_type == "Conv":
            codes, scale = _round(
                weight.reshape(len(weight), -1), _patches(inputs, weight.shape[2:], settings)
            )
            codes, scale = codes.reshape(weight.shape), scale[..., None, None]
        elif settings.get("transB"):
            codes, scale = _round(weight, inputs)
        else:
            codes, scale = (each.T for each in _round(weight.T, inputs.reshape(-1, len(weight))))
        graph.initializer.remove(stored.pop(name))
        graph.initializer.append(numpy_helper.from_array(codes, f"{name}.int8"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        restoring += [
            helper.make_node("Cast", [f"{name}.int8"], [f"{name}.whole"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.whole", f"{name}.scale"], [name]),
        ]
    _prepend(restoring, graph)


def _prepend(nodes: list[Any], graph: Any) -> None:
    for node in reversed(nodes):
        graph.node.insert(0, node)


def _values_of(name: str, model: Any, restoring: list[Any], pairs: np.ndarray) -> np.ndarray:
    """A tensor inside the graph, with the layers before it already rounded."""
    probe = copy.deepcopy(model)
    _prepend(restoring, probe.graph)
    probe.graph.output.append(helper.make_empty_tensor_value_info(name))
    return open_session(probe.SerializeToString()).run([name], {"channels": pairs})[0]


def _patches(images: np.ndarray, kernel: tuple[int, ...], settings: dict[str, Any]) -> np.ndarray:
    """What a convolution multiplies its weights by, [places, inputs]."""
    geometry = settings.get("dilations", 1), settings.get("pads", [0, 0])[:2], settings.get("strides", 1)
    return torch.nn.functional.unfold(torch.tensor(images), kernel, *geometry).mT.flatten(0, 1).numpy()


def _round(weight: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Codes [outputs, n] and scales [outputs, 1], for `inputs` [samples, n].

    Columns are rounded in turn, and those still unrounded make up for the error (Frantar et al., GPTQ).
    The strongest inputs go first, while most are left to make up for them.
    """
    scale = np.maximum(np.abs(weight).max(1, keepdims=True), 1e-30) / 127
    codes = (weight / scale).astype(np.float64)
    for start in range(0, weight.shape[1], GROUP):
        order = start + np.argsort(-np.linalg.norm(inputs[:, start : start + GROUP], axis=0))
        group, seen = codes[:, order], inputs[:, order].astype(np.float64)
        scatter = seen.T @ seen
        scatter += (DAMPING * scatter.diagonal().mean() + 1e-30) * np.eye(len(scatter))
        remedy = np.linalg.cholesky(np.linalg.inv(scatter), upper=True)
        for at in range(len(scatter)):
            error = group[:, at] - np.rint(group[:, at]).clip(-127, 127)
            group[:, at:] -= np.outer(error, remedy[at, at:] / remedy[at, at])
        codes[:, order] = group
    return np.rint(codes).astype(np.int8), scale
