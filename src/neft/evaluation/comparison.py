"""Several codecs' scores on the same channels."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neft import atomic
from neft.errors import NeftError
from neft.evaluation.results import Scores, Unmet

PER_CHANNEL_SCORES = ("nmse_db", "rho", "sgcs")


@dataclass(frozen=True)
class Comparison(Sequence[Scores | Unmet]):
    """A sequence of its rows. `note` says which rows of what data were scored."""

    rows: list[Scores | Unmet]
    note: str

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        return "\n".join([self.note, *map(str, self.rows)])

    @property
    def scored(self) -> list[Scores]:
        return [row for row in self.rows if isinstance(row, Scores)]

    def to_json(self) -> list[dict[str, Any]]:
        return [row.to_json() for row in self.rows]

    def save_per_channel(self, path: Path | str, force: bool = False) -> None:
        """Save each channel's scores: a line for each codec and channel as .csv, matrices as .npz."""
        path = Path(path)
        check_per_channel_path(path, force)
        if not self.scored:
            raise NeftError(f"No codec met its budget, so there is nothing to save in {path}; raise --bits.")
        first = self.scored[0].per_channel
        if not all(np.array_equal(scores.per_channel.row, first.row) for scores in self.scored):
            raise NeftError("These scores come from different channels; save each set on its own.")
        shared: dict[str, Any] = {"row": first.row}
        if first.users is not None:
            shared |= {"angle_rad": first.users[:, 0], "range_m": first.users[:, 1]}
        with atomic.writing(path, force) as scratch:
            (self._write_csv if path.suffix.lower() == ".csv" else self._write_npz)(scratch, shared)

    def _write_csv(self, path: Path, shared: dict[str, Any]) -> None:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["codec", "bits", *shared, *PER_CHANNEL_SCORES])
            for scores in self.scored:
                label = (spreadsheet_text(scores.codec), scores.bits)
                own = [getattr(scores.per_channel, name) for name in PER_CHANNEL_SCORES]
                columns = [column.tolist() for column in (*shared.values(), *own)]
                writer.writerows(label + line for line in zip(*columns, strict=True))

    def _write_npz(self, path: Path, shared: dict[str, Any]) -> None:
        labels = {name: [getattr(row, name) for row in self.scored] for name in ("codec", "bits")}
        own = {name: [getattr(row.per_channel, name) for row in self.scored] for name in PER_CHANNEL_SCORES}
        arrays: dict[str, Any] = {**shared, **labels, **own}
        with path.open("wb") as file:
            np.savez(file, **arrays)


def check_per_channel_path(path: Path, force: bool) -> None:
    """Raise unless `save_per_channel` would take `path`. Call it before long work, to fail early."""
    if path.suffix.lower() not in (".csv", ".npz"):
        raise NeftError(f"Each channel's scores are saved as .csv or .npz; rename {path}.")
    atomic.refuse_existing(path, force)


def spreadsheet_text(text: str) -> str:
    """`text` for a CSV cell, marked so that a spreadsheet does not run it as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
