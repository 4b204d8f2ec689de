"""A recipe's optimisers, as one."""

import numpy as np
import torch
from torch import nn

from neft.networks.layers import GridLinear
from neft.training.recipes import Recipe
from neft.training.soap import Soap

# A position bias must reach several units to steer attention, while other weights stay near 0.1.
POSITION_PACE = 5


class Optimisers:
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.clip, rate = recipe.clip, recipe.learning_rate
        named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self.weights = list(named.values())
        self.parts: list[torch.optim.Optimizer]
        if recipe.optimiser == "soap":
            axes = {layer.weight: layer.axes for layer in network.modules() if isinstance(layer, GridLinear)}
            tables = [named.pop(name) for name in list(named) if name.endswith("position_bias")]
            matrices = [
                {"params": [each], "axes": axes.get(each)} for each in named.values() if each.ndim > 1
            ]
            vectors = [each for each in named.values() if each.ndim <= 1]
            others: list[dict] = [{"params": vectors}, {"params": tables, "pace": POSITION_PACE}]
            self.parts = [
                Soap(matrices, rate),
                torch.optim.Adam(others, rate, (0.9, 0.99), 1e-12, fused=True),
            ]
        else:
            kind = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
            self.parts = [kind(self.weights, rate, fused=True)]

    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        if self.clip:
            nn.utils.clip_grad_norm_(self.weights, self.clip, foreach=True)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = rate * group.get("pace", 1)
            part.step()
        for weight in self.weights:
            weight.grad = None

    def tensors(self) -> dict[str, np.ndarray]:
        return {
            f"{number}/{weight}/{name}": tensor.cpu().numpy()
            for number, part in enumerate(self.parts)
            for weight, state in part.state_dict()["state"].items()
            for name, tensor in state.items()
        }

    def load_tensors(self, tensors: dict[str, np.ndarray]) -> None:
        saved = [part.state_dict() for part in self.parts]
        for key, tensor in tensors.items():
            number, weight, name = key.split("/")
            saved[int(number)]["state"].setdefault(int(weight), {})[name] = torch.tensor(tensor)
        for part, state in zip(self.parts, saved, strict=True):
            part.load_state_dict(state)
