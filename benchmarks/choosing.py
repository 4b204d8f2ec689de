"""Every kind of codec at equal bits on five kinds of channel, each fitted or trained for the case.

python benchmarks/choosing.py RUNS_FOLDER CANYON.npy CANYON_WIDEBAND.npy   It resumes from RUNS_FOLDER.
"""

import sys
from pathlib import Path

import neft
from neft.modelfile import FILE_NAME
from neft.study.tables import Table

SCORED_CHANNELS = 500
SAMPLES = 100_000  # for a network on a scenario; on a file it gets the default, 200 passes
FITTED = {"geometric, fitted": "geometric", "pca": "pca", "edge, aligned": "edge", "neft, aligned": "neft"}


def column(folder, data, bits):
    codecs = {name: name for name in ("geometric", "polar", "dft")}
    for label, architecture in FITTED.items():
        codecs[label] = folder / architecture
        options = {}
        if architecture in ("edge", "neft"):
            options = {"aligned": True, "bits": bits, "samples": SAMPLES if isinstance(data, str) else None}
        if not (codecs[label] / FILE_NAME).exists():
            neft.train(architecture, codecs[label], data, **options)
    comparison = neft.compare(list(codecs.values()), data, bits, count=SCORED_CHANNELS)
    print(comparison.note, file=sys.stderr)
    return {label: row.mean_nmse_db for label, row in zip(codecs, comparison, strict=True)}


def main(runs, canyon, wideband):
    cases = {
        "Line of sight": ("paper", 64),
        "Imperfect array": ("imperfect", 64),
        "Multipath": ("multipath", 256),
        "Canyon": (neft.read(canyon), 256),
        "Wideband canyon": (neft.read(wideband, carrier=28e9, subcarrier_spacing=6.25e6), 512),
    }
    columns = {
        f"{name}, {bits} bits": column(Path(runs, name.lower().replace(" ", "-")), data, bits)
        for name, (data, bits) in cases.items()
    }
    rows = [[label, *(each[label] for each in columns.values())] for label in next(iter(columns.values()))]
    print(Table("", ["Codec", *columns], rows).to_markdown())


if __name__ == "__main__":
    main(*sys.argv[1:])
