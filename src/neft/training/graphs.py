"""CUDA graphs. Our networks are so small that a GPU would otherwise spend its time waiting for Python."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

REHEARSALS = 3  # compiling, tuning and making the optimisers' state must be over before the recording

Item = TypeVar("Item")


class Replayed:
    """Calls `work` a few times, then records its kernels, and from then on replays them on each new batch."""

    def __init__(self, work: Callable[[Tensor], None]) -> None:
        self.work, self.calls = work, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, batch: Tensor) -> None:
        self.calls += 1
        if self.calls <= REHEARSALS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.work(batch)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.calls == REHEARSALS + 1:
            self.batch = torch.empty_like(batch)
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.work(self.batch)
        self.batch.copy_(batch)
        self.graph.replay()


def recording() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def side_by_side(items: Sequence[Item]) -> Iterator[Item]:
    """Loop over work that is independent. In a graph, each turn of the loop becomes a parallel branch."""
    if not recording():
        yield from items
        return
    trunk, branches = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in items]
    for item, branch in zip(items, branches, strict=True):
        branch.wait_stream(trunk)
        with torch.cuda.stream(branch):
            yield item
    for branch in branches:
        trunk.wait_stream(branch)
