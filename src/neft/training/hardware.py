"""The device, the other processes under `torchrun`, and what the machine can speed up."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import torch
import torch.distributed as dist
from torch import Tensor, nn

from neft.errors import NeftError


@dataclass(frozen=True)
class Team:
    """This process's place among those that train one model. Alone, it is rank 0 of 1."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        """Over the processes, which must all call it."""
        if self.size > 1:
            values = values / self.size
            dist.all_reduce(values)
        return values

    def wait(self) -> None:
        self.mean(torch.zeros(1, device=self.device)).item()


@contextmanager
def joining_team(device_name: str | None) -> Iterator[Team]:
    device, size = choose_device(device_name), int(os.environ.get("WORLD_SIZE", 1))
    if size == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    ours = not dist.is_initialized()
    if ours:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, dist.get_rank(), size)
    finally:
        if ours:
            dist.destroy_process_group()


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise NeftError(f"PyTorch cannot use the device {name!r} here; try --device cpu.") from error


def has_bf16(device: torch.device) -> bool:
    """In hardware. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def can_compile(device: torch.device) -> bool:
    return device.type != "mps" and shutil.which(os.environ.get("CXX", "g++")) is not None


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Make a CPU give the same weights every time, and leave the caller's random numbers alone."""
    was = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    filled = torch.utils.deterministic.fill_uninitialized_memory  # type: ignore[attr-defined]
    torch.use_deterministic_algorithms(was[0] or device.type == "cpu", warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # Sharp attention makes denormals, which are slow. The switch misses threads that already run.
    torch.set_flush_denormal(torch.get_num_threads() == 1)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.utils.deterministic.fill_uninitialized_memory = filled  # type: ignore[attr-defined]
        torch.use_deterministic_algorithms(was[0], warn_only=was[1])


def memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


class _SumOverTeam(torch.autograd.Function):
    @staticmethod
    def forward(_: object, values: Tensor) -> Tensor:
        values = values.clone()
        dist.all_reduce(values)
        return values

    @staticmethod
    def backward(_: object, gradient: Tensor) -> Tensor:
        return _SumOverTeam.apply(gradient)


class _TeamBatchNorm(nn.BatchNorm2d):
    """Statistics of the whole batch. PyTorch's SyncBatchNorm does not run on a CPU."""

    def forward(self, image: Tensor) -> Tensor:
        if not self.training:
            return super().forward(image)
        image, count = image.float(), image[:, 0].numel() * dist.get_world_size()
        mean = _SumOverTeam.apply(image.sum((0, 2, 3))) / count
        centred = image - mean[:, None, None]
        variance = _SumOverTeam.apply(centred.square().sum((0, 2, 3))) / count
        assert self.running_mean is not None
        assert self.running_var is not None
        self.running_mean.lerp_(mean.detach(), self.momentum or 0.1)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum or 0.1)
        gain = self.weight * (variance + self.eps).rsqrt()
        return centred * gain[:, None, None] + self.bias[:, None, None]


def share_batch_norms(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.BatchNorm2d and layer.affine and layer.track_running_stats:
            layer.__class__ = _TeamBatchNorm
