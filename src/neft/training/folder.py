"""A run's folder: a checkpoint while it lasts, a history, and in the end the model."""

import csv
import io
from pathlib import Path
from typing import Any

from neft import atomic
from neft.errors import NeftError
from neft.modelfile import CHECKPOINT_NAME, FILE_NAME, ModelFile

HISTORY_NAME = "history.csv"


class RunFolder:
    def __init__(self, path: Path, force: bool) -> None:
        self.path, self.force = path, force
        self.model, self.checkpoint = path / FILE_NAME, path / CHECKPOINT_NAME

    def refuse_finished(self) -> None:
        if self.path.is_file():
            raise NeftError(f"{self.path} is a file, and a run needs a folder; choose another name.")
        if not self.checkpoint.exists():
            atomic.refuse_existing(self.model, self.force)
            atomic.refuse_existing(self.path / HISTORY_NAME, self.force)

    def unfinished(self, options: dict[str, Any]) -> ModelFile | None:
        """The checkpoint to resume from, if this folder holds one that was made with `options`."""
        self.refuse_finished()
        if not self.checkpoint.exists():
            return None
        try:
            checkpoint = ModelFile.read(self.checkpoint)
            differences = [key for key, value in options.items() if checkpoint.settings.get(key) != value]
            if differences:
                raise NeftError(
                    f"{self.path} holds an unfinished run with other {', '.join(differences)}; repeat its "
                    "command to resume it, or pass --force to start again."
                )
        except NeftError:
            if self.force:
                return None
            raise
        return checkpoint

    def save(self, checkpoint: ModelFile, history: list[dict[str, float]]) -> None:
        for scratch in self.path.glob(f".{CHECKPOINT_NAME}.*.part"):  # left by a killed run
            scratch.unlink(missing_ok=True)
        checkpoint.write(self.checkpoint, force=True)
        text = io.StringIO()
        writer = csv.DictWriter(text, list(history[-1]))
        writer.writeheader()
        writer.writerows(history)
        atomic.write_bytes(self.path / HISTORY_NAME, text.getvalue().encode(), force=True)

    def finish(self, model: ModelFile) -> None:
        model.write(self.model, force=True)
        self.checkpoint.unlink(missing_ok=True)


def read_history(path: Path) -> list[dict[str, float]]:
    with path.open(newline="", encoding="utf-8") as file:
        return [{key: float(value) for key, value in row.items() if value} for row in csv.DictReader(file)]
