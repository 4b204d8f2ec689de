"""Our SOAP, PyTorch's Adam and the user's own optimiser, behind one interface."""

import json
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from neft import plugins
from neft.errors import NeftError
from neft.networks.layers import GridLinear
from neft.training import soap
from neft.training.recipes import OTHER_RATE, Recipe

# A position bias must reach several units to steer attention, while other weights stay near 0.1.
POSITION_PACE = 5
# Once it shuts a key out, its gradient vanishes but Adam's steps do not. Decay lets the key back in.
POSITION_DECAY = 0.2
OUTPUT_PACE = 0.5  # the last layer's noise goes straight into the error
VECTOR_PACE = 0.4  # biases and gains have no basis in which their stiff directions could be slowed
MATRIX_DECAY = 0.02  # noise would otherwise grow matrices until their terms largely cancel


class Optimiser(Protocol):
    def step(self, share: float) -> None:
        """Apply the gradients, at this share of the peak rate."""

    def tensors(self) -> dict[str, np.ndarray]: ...

    def load_tensors(self, tensors: dict[str, np.ndarray]) -> None: ...


def make_optimiser(network: nn.Module, recipe: Recipe) -> Optimiser:
    return (_Soap if recipe.optimiser == "soap" else _Torch)(network, recipe)


def seen_by_soap(network: nn.Module) -> list[soap.Weight]:
    grids = {layer.weight: layer.axes for layer in network.modules() if isinstance(layer, GridLinear)}
    matrices = [weight for weight in network.parameters() if weight.ndim > 1]

    def seen(name: str, weight: Tensor) -> soap.Weight:
        if name.endswith("position_bias"):
            return soap.Weight(weight, (weight.numel(),), POSITION_PACE, POSITION_DECAY)
        if weight.ndim < 2:
            return soap.Weight(weight, (weight.numel(),), VECTOR_PACE)
        shape = grids.get(weight, (len(weight), weight[0].numel()))
        return soap.Weight(weight, shape, OUTPUT_PACE if weight is matrices[-1] else 1, MATRIX_DECAY)

    return [seen(name, weight) for name, weight in network.named_parameters() if weight.requires_grad]


class _Soap:
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.soap, self.peak = soap.Soap(seen_by_soap(network)), recipe.learning_rate

    def step(self, share: float) -> None:
        self.soap.step(share * self.peak)

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.soap.state.items()}

    def load_tensors(self, tensors: dict[str, np.ndarray]) -> None:
        for name, tensor in self.soap.state.items():
            tensor.copy_(torch.tensor(tensors[name]))


class _Torch:
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        if plugins.is_plugin(recipe.optimiser):
            self.optimiser = _own_optimiser(recipe, self.weights, network)
        else:
            kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
            self.optimiser = kind(self.weights, recipe.learning_rate, fused=True)
        self.peaks = [float(group["lr"]) for group in self.optimiser.param_groups]

    def step(self, share: float) -> None:
        for group, peak in zip(self.optimiser.param_groups, self.peaks, strict=True):
            group["lr"] = share * peak
        if self.recipe.clip:
            nn.utils.clip_grad_norm_(self.weights, self.recipe.clip)
        self.optimiser.step()

    def tensors(self) -> dict[str, np.ndarray]:
        """An optimiser's state may nest anything. Its tensors are kept as such, and the rest as JSON."""
        tensors: dict[str, np.ndarray] = {}

        def outline(value: Any) -> Any:
            if isinstance(value, Tensor):
                tensors[str(len(tensors))] = value.detach().cpu().numpy()
                return {"tensor": str(len(tensors) - 1)}
            if isinstance(value, dict):
                return {"dict": [outline(item) for item in value.items()]}
            if isinstance(value, list | tuple):
                return {"list" if isinstance(value, list) else "tuple": [outline(each) for each in value]}
            return value.item() if isinstance(value, np.generic) else value

        try:
            text = json.dumps(outline(self.optimiser.state_dict()))
        except TypeError as error:
            raise NeftError(
                f"The state of {self.recipe.optimiser} cannot go into a checkpoint ({error}); keep only "
                "tensors, numbers, text, lists and dictionaries in it."
            ) from error
        return tensors | {"outline": np.frombuffer(text.encode(), np.uint8)}

    def load_tensors(self, tensors: dict[str, np.ndarray]) -> None:
        builders: dict[str, Any] = {"dict": dict, "list": list, "tuple": tuple}
        builders["tensor"] = lambda name: torch.tensor(tensors[name])

        def build(entry: dict[str, Any]) -> Any:
            [(kind, content)] = entry.items()
            return builders[kind](content)

        self.optimiser.load_state_dict(json.loads(tensors["outline"].tobytes(), object_hook=build))


def _own_optimiser(recipe: Recipe, weights: list[nn.Parameter], network: nn.Module) -> torch.optim.Optimizer:
    name, make = recipe.optimiser, plugins.find(recipe.optimiser)
    takes = plugins.signature_of(make).parameters
    offered = {"lr": recipe.learning_rate, "network": network}
    if "lr" not in takes and recipe.learning_rate != OTHER_RATE:
        raise NeftError(f"{name} has no argument lr, so --learning-rate would have no effect; drop it.")
    try:
        optimiser = make(weights, **{key: value for key, value in offered.items() if key in takes})
    except (TypeError, ValueError) as error:
        raise NeftError(f"{name} cannot make an optimiser of the network's parameters: {error}") from error
    if not isinstance(optimiser, torch.optim.Optimizer):
        raise NeftError(f"{name} must return a torch.optim.Optimizer, not {type(optimiser).__name__}.")
    return optimiser
