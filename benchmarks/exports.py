"""Every shipped model on ONNX Runtime beside eager PyTorch, on one core.

python benchmarks/exports.py [NAME...]
"""

import sys
import tempfile

import numpy as np

import neft
from neft.catalog import PRETRAINED
from neft.study.bench import SLOT_MICROSECONDS, durations, one_core
from neft.study.tables import Table

ROUNDS = 10  # the two runtimes take turns, so that both meet the same state of the machine


def row(name, int8, channels):
    with tempfile.TemporaryDirectory() as folder:
        in_torch, exported = neft.load(name), neft.export(name, folder, int8=int8)
    rounds = [
        [np.median(durations(codec.encode, channels[:, None], 0.1)) for codec in (in_torch, exported)]
        for _ in range(ROUNDS)
    ]
    eager, onnx = (1e6 * np.median(rounds, axis=0)).tolist()
    size, cost = len(exported.graphs["encoder.onnx"]), exported.manifest["check"]["cost_db"]
    label = f"{name}, int8" if int8 else name
    return [
        label,
        round(eager),
        round(onnx),
        eager / onnx,
        onnx / SLOT_MICROSECONDS,
        round(size / 1000),
        cost,
    ]


def main(names):
    channels = np.asarray(neft.simulate("paper", count=64, seed=1))
    rows = [row(name, False, channels) for name in names]
    rows += [row("edge-16", True, channels)] * ("edge-16" in names)
    columns = ["Encoder", "PyTorch, µs", "ONNX, µs", "Ratio", "Slots", "Size, kB", "Cost, dB"]
    print(Table("", columns, rows).to_markdown())


if __name__ == "__main__":
    with one_core():
        main(sys.argv[1:] or list(PRETRAINED))
