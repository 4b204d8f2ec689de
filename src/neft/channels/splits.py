"""Training, validation and test rows. No training seed changes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neft.channels.base import Channels
from neft.errors import NeftError, unknown_name

SPLITS = ("random", "contiguous")
FEWEST_ROWS = 10


@dataclass(frozen=True)
class Splits:
    train: Channels
    validation: Channels
    test: Channels
    record: dict[str, Any]  # kept in the model file: "name", "fingerprint", and for files "rows" and "split"


def split_rows(count: int, split: str) -> list[np.ndarray]:
    """Ascending training, validation and test rows: 80%, 10% and 10% of `count`."""
    if split not in SPLITS:
        raise unknown_name("split", split, SPLITS)
    if count < FEWEST_ROWS:
        raise NeftError(f"Training needs at least {FEWEST_ROWS} channels, to hold some out; got {count}.")
    # Stored models rely on this order, and NumPy has frozen only its legacy generator.
    order = np.random.RandomState(0).permutation(count) if split == "random" else np.arange(count)
    held_out = count // 10
    return [np.sort(rows) for rows in np.split(order, [count - 2 * held_out, count - held_out])]


def split_channels(channels: Channels, split: str) -> Splits:
    train, validation, test = map(channels.take, split_rows(len(channels), split))
    record = {"name": channels.name, "fingerprint": channels.fingerprint, "rows": len(channels)}
    return Splits(train, validation, test, record | {"split": split})
