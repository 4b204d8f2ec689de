"""Our trainer beside the paper's recipe in eager float32, for NEFT at ratio 16 on one core.

python benchmarks/training.py [SAMPLES [SEED]]   of the whole fast run that follows the rates.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import torch

import neft
from neft.study.bench import one_core
from neft.study.reproduction.published import PUBLISHED
from neft.study.tables import Table
from neft.training.folder import HISTORY_NAME, read_history
from neft.training.hardware import has_bf16

PAPER_SAMPLES = 20_000_000
TIMED_SAMPLES = 6000


def samples_per_second(**options):
    """Once it is under way: start-up, compiling and validation are left out."""
    marks = []

    def progress(done, total, remark):
        if done:
            marks.append((done, time.process_time()))
        if marks and done - marks[0][0] >= TIMED_SAMPLES:
            raise KeyboardInterrupt

    with tempfile.TemporaryDirectory() as folder:
        try:
            neft.train("neft", folder, ratio=16, device="cpu", progress=progress, **options)
        except KeyboardInterrupt:
            (first, start), (last, end) = marks[0], marks[-1]
    return (last - first) / (end - start)


def main(samples=1_000_000, seed=1):
    rates = {
        "paper recipe, eager float32": samples_per_second(recipe="paper", compile=False, bf16=False),
        "paper recipe, tuned path": samples_per_second(recipe="paper"),
        "fast recipe, tuned path": samples_per_second(),
    }
    eager = rates["paper recipe, eager float32"]
    rows = [[name, round(rate), rate / eager] for name, rate in rates.items()]
    print(Table("", ["Run", "Samples a second", "Ratio"], rows).to_markdown())

    start, seconds_at = time.process_time(), {}

    def progress(done, total, remark):
        seconds_at[done] = time.process_time() - start

    with tempfile.TemporaryDirectory() as folder:
        codec = neft.train(
            "neft", folder, ratio=16, samples=samples, seed=seed, device="cpu", progress=progress
        )
        history = read_history(Path(folder, HISTORY_NAME))
    print(f"bf16 in hardware: {has_bf16(torch.device('cpu'))}")
    print(f"Test NMSE: {neft.evaluate(codec).nmse_db:.2f} dB after {max(seconds_at.values()):.0f} s")
    target, paper_seconds = PUBLISHED["neft-16"].nmse_db, PAPER_SAMPLES / eager
    if passed := [row["samples"] for row in history if row["validation_nmse_db"] <= target]:
        seconds = seconds_at[passed[0]]
        print(
            f"Validation passed {target} dB at {passed[0]:,.0f} samples and {seconds:.0f} s: "
            f"1/{paper_seconds / seconds:.0f} of the {paper_seconds:,.0f} s for the paper's samples."
        )
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    with one_core():
        main(*map(int, sys.argv[1:]))
