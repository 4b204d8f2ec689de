"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of each weight's recent gradients."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

LONGEST_AXIS = 512  # longer ones keep their own basis, as turning them would cost more than the step
REFRESH_STEPS = 20
NEWEST_SHARE = 0.15  # of the newest gradient beside the long momentum, which alone would overshoot
DAMPING = 0.1  # keeps directions that get next to no gradient from taking the whole step


class Soap(torch.optim.Optimizer):
    """A group may set `axes`, the shape in which its weights are seen. By default they are matrices."""

    def __init__(
        self, weights: Iterable[Any], lr: float, momentum: float = 0.97, memory: float = 0.99
    ) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "memory": memory, "axes": None})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    gradient = weight.grad.reshape(group["axes"] or (len(weight), -1))
                    update, size = _update(self.state[weight], gradient, group["momentum"], group["memory"])
                    weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * size)


def _update(
    state: dict[str, Tensor], gradient: Tensor, momentum: float, memory: float
) -> tuple[Tensor, float]:
    """The direction, and its correction for the squares' average having started at zero."""
    axes = [axis for axis, size in enumerate(gradient.shape) if 1 < size <= LONGEST_AXIS]
    if not state:
        state |= {"step": torch.tensor(0.0), "mean": 0 * gradient, "square": 0 * gradient}
        for axis in axes:
            state[f"basis{axis}"] = torch.eye(gradient.shape[axis], device=gradient.device)
            state[f"scatter{axis}"] = 0 * state[f"basis{axis}"]
    step = int(state["step"].add_(1))
    turned = _turn(gradient, state, axes)
    state["mean"].lerp_(turned, 1 - momentum)
    state["square"].mul_(memory).addcmul_(turned, turned, value=1 - memory)
    mean = (state["mean"] / (1 - momentum**step)).lerp_(turned, NEWEST_SHARE)
    spread = state["square"].sqrt().add_(1e-15)
    # Adam moves every direction alike, and the stiff ones then make most of the noise in the loss.
    pace = (spread / spread.mean()).add_(DAMPING).rsqrt_()
    pace /= torch.linalg.vector_norm(pace) / math.sqrt(pace.numel())
    update = _turn(mean.div_(spread).mul_(pace), state, axes, back=True)
    for axis in axes:
        rows = gradient.movedim(axis, 0).flatten(1)
        state[f"scatter{axis}"].addmm_(rows, rows.mT, beta=memory, alpha=1 - memory)
    if step < 10 or step % REFRESH_STEPS == 0:
        _refresh_bases(state, axes)
    return update, math.sqrt(1 - memory**step)


def _turn(values: Tensor, state: dict[str, Tensor], axes: list[int], back: bool = False) -> Tensor:
    shape = values.shape
    for axis in axes:
        basis = state[f"basis{axis}"].mT if back else state[f"basis{axis}"]
        if axis == len(shape) - 1:
            values = values.reshape(-1, shape[axis]) @ basis
        else:
            values = basis.mT @ values.reshape(math.prod(shape[:axis]), shape[axis], -1).squeeze(0)
    return values.reshape(shape)


def _refresh_bases(state: dict[str, Tensor], axes: list[int]) -> None:
    """One step of orthogonal iteration, which follows the eigenvectors as they drift."""
    mean = _turn(state["mean"], state, axes, back=True)
    for axis in axes:
        basis = state[f"basis{axis}"]
        image = state[f"scatter{axis}"] @ basis
        order = (basis * image).sum(0).argsort(descending=True, stable=True)
        state["square"] = state["square"].index_select(axis, order)
        image = image[:, order] / image.abs().max().clamp_min(1e-30)
        basis.copy_(_orthonormal(image))
    state["mean"] = _turn(mean, state, axes)


def _orthonormal(columns: Tensor) -> Tensor:
    """On the CPU, as MPS has no QR, and on one thread, as the result depends on how threads share it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return torch.linalg.qr(columns.cpu())[0]
    finally:
        torch.set_num_threads(threads)
