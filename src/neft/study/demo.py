"""What `neft demo` shows: the paper's task, then the same in few bits, then a ray-traced street."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from neft.api.comparing import compare
from neft.api.data import Progress
from neft.channels import samples
from neft.evaluation import Comparison
from neft.study.reproduction.published import PUBLISHED
from neft.study.tables import Cell, Table

if TYPE_CHECKING:
    from neft.study.figures import Plot

CHANNELS = 1000


@dataclass(frozen=True)
class Demo:
    paper: Comparison
    canyon: Comparison

    @property
    def tables(self) -> list[Table]:
        rows: list[list[Cell]] = [
            [
                row.codec,
                row.bits,
                row.nmse_db,
                PUBLISHED[row.codec].nmse_db if row.codec in PUBLISHED else None,
            ]
            for row in self.paper.scored
        ]
        paper = Table(
            "The paper's task: 1,024 antennas and one line-of-sight path",
            ["Codec", "Bits", "NMSE, dB, measured now", "NMSE, dB, in the paper"],
            rows,
            f"{CHANNELS:,} test channels were encoded to bytes and decoded again. Lower is better; a channel "
            "as complex64 takes 65,536 bits.",
        )
        rows = [[row.codec, row.bits, row.mean_nmse_db] for row in self.canyon.scored]
        canyon = Table(
            "A ray-traced street canyon: many paths, most seen by only part of the array",
            ["Codec", "Bits", "NMSE, dB, mean of ratios"],
            rows,
            f"{self.canyon.scored[0].count} channels, traced with Sionna RT. No codec here is trained.",
        )
        return [paper, canyon]

    def plots(self) -> list["Plot"]:
        from neft.study.figures import comparison_plots

        return comparison_plots(self.canyon) + comparison_plots(self.paper)


def run(progress: Progress | None = None) -> Demo:
    networks = compare(["neft-16", "edge-64bit"], "paper", count=CHANNELS, progress=progress)
    geometric = compare(["geometric"], "paper", 64, count=CHANNELS, progress=progress)
    canyon = compare(["geometric", "polar", "dft"], samples.canyon(), [128, 256, 512], progress=progress)
    return Demo(Comparison([*networks, *geometric], networks.note), canyon)
