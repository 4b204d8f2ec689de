"""SOAP (Vyas et al., 2024): Adam, run in the eigenbasis of each weight's recent gradients.

All weights share flat buffers, so that Adam's arithmetic is a few large operations.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.97, 0.99
NEWEST_SHARE = 0.1  # of the newest gradient beside the long momentum, which alone would overshoot
DAMPING = 0.15  # keeps directions that get next to no gradient from taking the whole step
LONGEST_AXIS = 512  # longer ones keep their own basis, as turning them would cost more than the step
# Up to each step, how often the scatters observe and the bases refresh. Later gradients drift more slowly.
INTERVALS = {9: (1, 1), 750: (2, 20), math.inf: (8, 60)}
WEAKEST_SHARE = 1e-3  # of the mean eigenvalue; whitening treats weaker directions as this strong
RESOLUTION = 1e-6  # eigenvalues below this share of their sum are lost in float32's rounding


class Weight(NamedTuple):
    tensor: Tensor
    shape: tuple[int, ...]  # in which it is seen. With two axes or more, each gets a basis.
    pace: float = 1  # its rate, as a multiple of the optimiser's
    decay: float = 0  # the share of itself that it loses in a step, over the optimiser's rate


class Soap:
    def __init__(self, weights: Sequence[Weight]) -> None:
        self.weights = [weight.tensor for weight in weights]
        self.decays = [weight.decay for weight in weights]
        self.sizes = [weight.numel() for weight in self.weights]
        flat = self.weights[0].new_zeros(4, sum(self.sizes))
        self.gradient, self.mean, self.square, self.pace = flat  # all in the bases
        self.steps = torch.tensor(0)
        self.blocks = [_Block(*each) for each in zip(weights, flat.split(self.sizes, 1), strict=True)]

    @property
    def state(self) -> dict[str, Tensor]:
        """The very tensors, so that copying into them restores a run."""
        state = {name: getattr(self, name) for name in ("mean", "square", "pace", "steps")}
        for number, block in enumerate(self.blocks):
            state |= {f"{number}/basis{axis}": basis for axis, basis in block.bases.items()}
            state |= {f"{number}/scatter{axis}": scatter for axis, scatter in block.scatters.items()}
        return state

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move each weight against its gradient, and let the bases follow."""
        steps = int(self.steps.add_(1))
        self._move(rate, steps)
        observe_steps, refresh_steps = next(each for last, each in INTERVALS.items() if steps <= last)
        for block in self.blocks:
            if steps % observe_steps == 0:
                block.observe(kept=MEMORY**observe_steps)
            if steps % refresh_steps == 0:
                block.refresh()

    def _move(self, rate: float, steps: int) -> None:
        gradients = (torch.zeros_like(each) if each.grad is None else each.grad for each in self.weights)
        turned = [
            _turn(each, block.shape, block.bases) for each, block in zip(gradients, self.blocks, strict=True)
        ]
        gradient = torch.cat([each.flatten() for each in turned], out=self.gradient)
        # At unit length, one hard batch cannot swamp the averages, and they need not trail a falling loss.
        gradient *= 1 / torch.linalg.vector_norm(gradient).clamp_min(1e-30)
        self.mean.lerp_(gradient, 1 - MOMENTUM)
        self.square.mul_(MEMORY).addcmul_(gradient, gradient, value=1 - MEMORY)
        # Both averages started at zero.
        size = rate * math.sqrt(1 - MEMORY**steps)
        move = self.mean * (size * (1 - NEWEST_SHARE) / (1 - MOMENTUM**steps))
        move.add_(gradient, alpha=size * NEWEST_SHARE).div_(self.square.sqrt().add_(1e-15)).mul_(self.pace)
        moves = [
            _turn(each, block.shape, block.bases, back=True).view_as(weight)
            for each, block, weight in zip(move.split(self.sizes), self.blocks, self.weights, strict=True)
        ]
        torch._foreach_mul_(self.weights, [1 - rate * decay for decay in self.decays])
        torch._foreach_sub_(self.weights, moves)


class _Block:
    """One weight's share of the flat buffers, and a basis and a scatter for each of its axes."""

    def __init__(self, weight: Weight, flat: Tensor) -> None:
        self.shape, self.own_pace = weight.shape, weight.pace
        self.gradient, self.mean, self.square, self.pace = (each.view(self.shape) for each in flat)
        self.pace.fill_(weight.pace)
        sizes = enumerate(self.shape if len(self.shape) > 1 else ())
        self.bases = {axis: torch.eye(size).to(flat) for axis, size in sizes if 1 < size <= LONGEST_AXIS}
        self.scatters = {axis: torch.zeros_like(basis) for axis, basis in self.bases.items()}  # in the bases

    def observe(self, kept: float) -> None:
        """Each axis sees the gradient whitened along the others, or their strongest parts would rule it."""
        whiteners = {axis: self._whitener(axis) for axis in self.scatters}
        for axis, scatter in self.scatters.items():
            others = [whitener for other, whitener in whiteners.items() if other != axis]
            white = self.gradient * math.prod(others) if others else self.gradient
            rows = white.movedim(axis, 0).flatten(1)
            scatter.addmm_(rows, rows.mT, beta=kept, alpha=1 - kept)

    def _whitener(self, axis: int) -> Tensor:
        powers = self.scatters[axis].diagonal() + 1e-30
        along = [-1 if each == axis else 1 for each in range(len(self.shape))]
        return (powers / powers.mean() + WEAKEST_SHARE).rsqrt().view(along)

    def refresh(self) -> None:
        """One step of orthogonal iteration, which follows the eigenvectors as they drift."""
        if not self.bases:
            return
        turns = {}
        for axis, basis in self.bases.items():
            scatter = self.scatters[axis]
            order = scatter.diagonal().argsort(descending=True, stable=True)
            image = torch.addmm(basis, basis, scatter / scatter.trace().clamp_min(1e-30), beta=RESOLUTION)
            fresh = _orthonormal(image.index_select(1, order))
            turns[axis] = turn = basis.mT @ fresh
            basis.copy_(fresh)
            torch.mm(turn.mT @ scatter, turn, out=scatter)
            self.square.copy_(self.square.index_select(axis, order))
        self.mean.copy_(_turn(self.mean, self.shape, turns))
        # Adam moves every direction alike, and the stiff ones then make most of the noise in the loss.
        spread = self.square.sqrt().add_(1e-15)
        pace = (spread / spread.mean()).add_(DAMPING).rsqrt_()
        torch.mul(pace, self.own_pace * pace.square().mean().rsqrt(), out=self.pace)


def _turn(values: Tensor, shape: tuple[int, ...], bases: dict[int, Tensor], back: bool = False) -> Tensor:
    for axis, basis in bases.items():
        basis = basis.mT if back else basis
        if axis == len(shape) - 1:
            values = values.reshape(-1, shape[axis]) @ basis
        else:
            values = basis.mT @ values.reshape(math.prod(shape[:axis]), shape[axis], -1).squeeze(0)
    return values.reshape(shape)


def _orthonormal(columns: Tensor) -> Tensor:
    """The Q of a QR decomposition."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the result depends on how threads share it
    try:
        return torch.linalg.qr(columns.cpu()).Q.to(columns.device)  # MPS has no QR
    finally:
        torch.set_num_threads(threads)
