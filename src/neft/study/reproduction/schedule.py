"""Training many runs side by side, each as soon as the models it needs are there."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from neft.api.data import Progress
from neft.errors import NeftError
from neft.modelfile import CHECKPOINT_NAME, FILE_NAME, ModelFile
from neft.study.reproduction.plan import Run
from neft.training.folder import HISTORY_NAME, read_history

JOB_BYTES = 3e9


def train_all(
    runs: Sequence[Run], folder: Path, jobs: int | None = None, progress: Progress | None = None
) -> None:
    """Each run is a `neft train` command in `folder`, so one that was cut off resumes by itself."""
    waiting = [run for run in runs if not _finished(run, folder)]
    cores = psutil.cpu_count(logical=False) or 1
    jobs = jobs or max(1, min(cores, int(psutil.virtual_memory().available / JOB_BYTES)))
    environment = {"OMP_NUM_THREADS": str(max(1, cores // jobs)), **os.environ}
    running: dict[Run, subprocess.Popen[bytes]] = {}
    folder.mkdir(parents=True, exist_ok=True)
    try:
        while waiting or running:
            unfinished = {run.name for run in (*waiting, *running)}
            for run in [run for run in waiting if unfinished.isdisjoint(run.needs)][: jobs - len(running)]:
                waiting.remove(run)
                with (folder / f"{run.name}.log").open("wb") as log:
                    command = [sys.executable, "-m", "neft", *run.arguments]
                    running[run] = subprocess.Popen(
                        command, cwd=folder, env=environment, stdout=log, stderr=log
                    )
            time.sleep(0.2)
            for run in [run for run, process in running.items() if process.poll() is not None]:
                if running.pop(run).returncode:
                    last = (
                        (folder / f"{run.name}.log").read_text(errors="replace").strip().rpartition("\n")[2]
                    )
                    raise NeftError(f"The run {run.name} stopped; see {folder / run.name}.log. {last}")
            if progress:
                total = sum(run.samples for run in runs)
                left = sum(run.samples - _samples_done(folder / run.name) for run in (*waiting, *running))
                progress(total - left, total, ", ".join(run.name for run in running))
    finally:
        for process in running.values():
            process.kill()
            process.wait()


def _finished(run: Run, folder: Path) -> bool:
    path = folder / run.name / FILE_NAME
    if not path.exists() or path.with_name(CHECKPOINT_NAME).exists():
        return False
    if ModelFile.read(path).training["command"].split()[1:] != run.arguments:
        raise NeftError(
            f"{path.parent} was trained with another budget or plan; choose another folder with -o."
        )
    return True


def _samples_done(run_folder: Path) -> int:
    path = run_folder / HISTORY_NAME
    return int(read_history(path)[-1]["samples"]) if path.exists() else 0
