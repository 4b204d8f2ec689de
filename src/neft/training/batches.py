"""Training batches. Each depends only on the seed and its step, so a run resumes exactly."""

import math

import numpy as np
import torch
from torch import Tensor

from neft.channels.base import BLOCK_ENTRIES, Channels
from neft.codecs.base import rms
from neft.training.hardware import Team
from neft.training.recipes import Recipe

RESIDENT_ENTRIES = 2**27  # a set of up to 1 GB stays in memory
POOL_ENTRIES = 2**26  # a larger one passes through pools of half that
POOL_BLOCKS = 256  # each pool mixes this many runs of rows from all over the set


class Batches:
    """Every epoch shuffles runs of rows into pools, and the rows within each pool.

    A recipe that favours strong channels draws from each pool at random instead.
    """

    def __init__(self, channels: Channels, recipe: Recipe, seed: int, team: Team) -> None:
        self.channels, self.recipe, self.seed, self.team = channels, recipe, seed, team
        self.resident = len(channels) * channels.layout.entries <= RESIDENT_ENTRIES
        self.pool_size = len(channels) if self.resident else max(1, POOL_ENTRIES // channels.layout.entries)
        self.start = self.end = 0  # the positions in the whole run that the loaded pool serves
        self.values: Tensor | None = None

    def __getitem__(self, step: int) -> Tensor:
        """This process's share of a step's channels, complex [share, subcarrier, rx, tx]."""
        size, share = self.recipe.batch, slice(self.team.rank, None, self.team.size)
        positions = np.arange(step * size, (step + 1) * size)[share]
        parts = []
        while len(positions):
            if not self.start <= positions[0] < self.end:
                self._load_pool(int(positions[0]))
            assert self.values is not None
            here, positions = np.split(positions, [np.searchsorted(positions, self.end)])
            parts.append(self.values[torch.from_numpy(self.slots[here - self.start])])
        batch = torch.cat(parts)
        if self.recipe.random_phase:
            turns = np.random.default_rng([self.seed, 0, step]).random((size, 1, 1, 1))[share]
            batch *= torch.from_numpy(np.exp(2j * np.pi * turns).astype(np.complex64)).to(batch.device)
        return batch

    def _load_pool(self, position: int) -> None:
        count = len(self.channels)
        epoch, offset = divmod(position, count)
        first = offset - offset % self.pool_size
        rows = self._epoch_rows(epoch, first, min(first + self.pool_size, count))
        random = np.random.default_rng([self.seed, 1, epoch, first])
        random.shuffle(rows)
        self.start, self.end = epoch * count + first, epoch * count + first + len(rows)
        if self.resident:
            held = np.arange(count)
        else:  # each process reads only the rows that it may train on
            ours = rows[(self.team.rank - self.start) % self.team.size :: self.team.size]
            held = np.sort(rows if self.recipe.favour_strong else ours)
            self.values = None
        self.slots = np.searchsorted(held, rows)
        if self.values is None:
            self.values, self.odds = self._read(held)
        if self.odds.any():
            self.slots = random.choice(len(held), len(rows), p=self.odds / self.odds.sum())

    def _epoch_rows(self, epoch: int, first: int, last: int) -> np.ndarray:
        """Places `first` to `last` of the epoch's order: whole runs shuffled, then the rows left over."""
        run = math.ceil(self.pool_size / POOL_BLOCKS)
        runs = len(self.channels) // run
        order = np.append(np.random.default_rng([self.seed, 2, epoch]).permutation(runs), runs)
        places = np.arange(first, last)
        return order[places // run] * run + places % run

    def _read(self, rows: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The channels, and each one's odds of being drawn: all zero unless the recipe favours some."""
        layout = self.channels.layout
        values, odds = np.empty((len(rows), *layout.shape), np.complex64), np.zeros(len(rows))
        size = max(1, BLOCK_ENTRIES // layout.entries)
        for start in range(0, len(rows), size):
            values[start : start + size] = self.channels.read(rows[start : start + size])
            if favour := self.recipe.favour_strong:
                odds[start : start + size] = rms(values[start : start + size]) ** (2 * favour)
        return torch.from_numpy(values).to(self.team.device), odds
