"""What --data names: a scenario or a set of channels, behind one interface."""

from collections.abc import Mapping
from typing import Any, Protocol

from neft.channels.base import Channels, Reading
from neft.channels.layout import Layout
from neft.channels.splits import Splits


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def reading(self) -> Reading: ...

    def splits(self, train_count: int | None = None, split: str | None = None) -> Splits:
        """Training, validation and test channels. At most `train_count` of them are for training."""

    def held_out(self, records: Mapping[str, dict[str, Any]]) -> tuple[Channels, str]:
        """The channels that no model was trained on, and a phrase for them, such as "the 60 test rows of x".

        `records` holds each model's `Splits.record`, by the model's name.
        """

    def stored(self) -> Channels:
        """The very channels that the user gave. A scenario has none, and refuses."""
