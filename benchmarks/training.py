"""The `fast` recipe beside the paper's in eager float32, for NEFT at ratio 16 on one core.

python benchmarks/training.py                    the rates, and a run that is sized to the paper's NMSE
python benchmarks/training.py rates              only the rates
python benchmarks/training.py SAMPLES [SEED...]  whole runs with default settings
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from statistics import median

import psutil
import torch

import neft
from neft.study.bench import one_core
from neft.study.reproduction.published import PUBLISHED

PAPER_SAMPLES = 20_000_000
SIZED_SAMPLES, SIZED_SEED = 330_000, 1
TIMED_SAMPLES, TURNS = 7680, 3
EARLY_SAMPLES = 50_000  # until the first checkpoint; SOAP follows its bases more closely that long
EAGER = {"recipe": "paper", "compile": False}
RATES = {"paper, eager float32": EAGER, "fast": {}}
if torch.cpu.get_capabilities().get("avx512_bf16"):
    RATES["fast --bf16"] = {"bf16": True}


def samples_per_second(folder, samples=TIMED_SAMPLES, **options):
    """Begin or resume a run. Start-up and compiling are left out, and no validation falls in a turn."""
    marks = []

    def progress(done, total, remark):
        marks.append((done, time.process_time()))
        if len(marks) > 1 and done - marks[1][0] >= samples:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        neft.train("neft", folder, samples=1_000_000, device="cpu", progress=progress, **options)
    (first, start), (last, end) = marks[1], marks[-1]
    return (last - first) / (end - start)


def whole_run(samples, seed):
    """The test NMSE in dB, and the command's CPU seconds, with compiling from an empty cache."""
    command = f"train neft --ratio 16 --samples {samples} --seed {seed} --device cpu -o run"
    with tempfile.TemporaryDirectory() as folder:
        cold = {
            "TORCHINDUCTOR_CACHE_DIR": f"{folder}/cache",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TMPDIR": folder,
        }
        before = children_seconds()
        subprocess.run(
            [sys.executable, "-m", "neft", *command.split()], cwd=folder, env=os.environ | cold, check=True
        )
        seconds = children_seconds() - before
        nmse_db = neft.evaluate(f"{folder}/run", count=10_000).nmse_db
    print(f"{samples:,} samples, seed {seed}: {nmse_db:.2f} dB in {seconds:,.0f} s")
    return nmse_db, seconds


def children_seconds():
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def rates():
    """Taken in turns, so that a change in the machine's load meets all alike. Returns the eager rate."""
    with tempfile.TemporaryDirectory() as root:
        folders = [f"{root}/{options.get('recipe', 'fast')}" for options in RATES.values()]
        early = samples_per_second(f"{root}/fast", EARLY_SAMPLES)
        turns = [
            [samples_per_second(at, **options) for at, options in zip(folders, RATES.values(), strict=True)]
            for _ in range(TURNS)
        ]
    medians = [median(each) for each in zip(*turns, strict=True)]
    for name, rate in zip([*RATES, "fast, at first"], [*medians, early], strict=True):
        print(f"{name:22}{rate:7,.0f} samples a second {rate / medians[0]:6.2f}x")
    return medians[0]


def main(*arguments):
    if arguments and arguments[0] != "rates":
        for seed in arguments[1:] or [0]:
            whole_run(int(arguments[0]), int(seed))
        return
    paper_seconds = PAPER_SAMPLES / rates()
    if not arguments:
        nmse_db, seconds = whole_run(SIZED_SAMPLES, SIZED_SEED)
        target = PUBLISHED["neft-16"].nmse_db
        print(
            f"That {'reaches' if nmse_db <= target else 'misses'} the paper's {target} dB, in "
            f"1/{paper_seconds / seconds:.0f} of the {paper_seconds:,.0f} s that its samples take."
        )


if __name__ == "__main__":
    with one_core():
        main(*sys.argv[1:])
