"""The loss: reconstruction, and with a teacher the three alignments of equations 12 to 15."""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from neft.errors import NeftError
from neft.networks.autoencoder import Autoencoder
from neft.networks.layers import attention_layers
from neft.training.recipes import Distillation


class Objective(nn.Module):
    """Takes the front end's output and each channel's weight. Gives the loss, and its `terms` in order."""

    def __init__(self, student: Autoencoder, teacher: Autoencoder | None, weights: Distillation) -> None:
        super().__init__()
        self.student, self.teacher = student, teacher
        self.terms = {"reconstruction": 1.0}
        self.layer_pairs = []
        if teacher:
            teacher.eval().requires_grad_(False)
            self.terms["output"] = weights.output
            ours, theirs = attention_layers(student), attention_layers(teacher)
            self.layer_pairs = [(ours[name], theirs[name]) for name in _shared_maps(student, teacher)]
            for pair in self.layer_pairs:
                pair[0].keep_map = pair[1].keep_map = True
            if self.layer_pairs:
                self.terms["attention"] = weights.attention
            if teacher.blueprint.codeword == student.blueprint.codeword:
                self.terms["codeword"] = weights.codeword

    def forward(self, planes: Tensor, scale: Tensor, side: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        codeword = self.student.compress(planes)
        restored = self.student.expand(self.student.quantiser(codeword, scale, side)[0])
        # Twice the mean over real and imaginary parts is the NMSE of a channel of unit power.
        values = [2 * _weighted_error(restored, planes, weight)]
        if self.teacher:
            with torch.no_grad():
                taught_codeword = self.teacher.compress(planes)
                taught = self.teacher.expand(taught_codeword)
            values.append(2 * _weighted_error(restored, taught, weight))
            if self.layer_pairs:
                maps = [(ours.take_map(), theirs.take_map()) for ours, theirs in self.layer_pairs]
                values.append(torch.stack([mse_loss(*pair) for pair in maps]).mean())
            if "codeword" in self.terms:
                values.append(_weighted_error(codeword, taught_codeword, weight))
        terms = [factor * value for factor, value in zip(self.terms.values(), values, strict=True) if factor]
        return torch.stack(terms).sum(), torch.stack(values).detach()


def _weighted_error(ours: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    return ((ours - target).square().flatten(1).mean(1) * weight).mean()


def _shared_maps(student: Autoencoder, teacher: Autoencoder) -> list[str]:
    """The attention layers that both have, with maps of one shape."""
    channel = torch.ones(1, *student.blueprint.layout.shape, dtype=torch.complex64)
    ours, theirs = (network.eval().attention_maps(channel) for network in (student, teacher))
    return [name for name in ours if name in theirs and ours[name].shape == theirs[name].shape]


def check_teacher(student: Autoencoder, teacher: Autoencoder, name: str, weights: Distillation) -> None:
    ours, theirs = student.blueprint, teacher.blueprint
    if (ours.layout.shape, ours.image) != (theirs.layout.shape, theirs.image) and ours.taps == theirs.taps:
        cure = f"it takes channels of {theirs.layout}, not these of {ours.layout}; train one on this data"
    elif (ours.aligned, ours.taps) != (theirs.aligned, theirs.taps):
        cure = "both must have the same --aligned and --taps"
    elif weights.codeword and ours.numbers != theirs.numbers:
        cure = (
            f"it sends {theirs.numbers} numbers, not {ours.numbers}; match --ratio or set --codeword-weight 0"
        )
    elif weights.attention and not _shared_maps(student, teacher):
        cure = "the two share no attention maps; set --attention-weight 0"
    else:
        return
    raise NeftError(f"The teacher {name} does not fit: {cure}.")
