"""What `neft demo` shows: the paper's task, a ray-traced street, and the standard's precoder feedback."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from neft.api.comparing import compare
from neft.api.data import Progress
from neft.channels import samples
from neft.evaluation import Comparison
from neft.study.reproduction.published import PUBLISHED
from neft.study.tables import Column, Table

if TYPE_CHECKING:
    from neft.study.figures import Plot

CHANNELS = 1000


@dataclass(frozen=True)
class Demo:
    paper: Comparison
    canyon: Comparison
    uma: Comparison

    @property
    def tables(self) -> list[Table]:
        published = {name: figures.nmse_db for name, figures in PUBLISHED.items()}
        paper = Table(
            "The paper's task: 1,024 antennas and one line-of-sight path",
            ["Codec", "Bits", "NMSE, dB, measured now", "NMSE, dB, in the paper"],
            [[row.codec, row.bits, row.nmse_db, published.get(row.codec)] for row in self.paper.scored],
            f"{CHANNELS:,} test channels were encoded to bytes and decoded again. Lower is better; a channel "
            "as complex64 takes 65,536 bits. We infer that the paper scores in a more lenient measure.",
        )
        canyon = Table(
            "A ray-traced street canyon: many paths, most seen by only part of the array",
            ["Codec", "Bits", "NMSE, dB, mean of ratios"],
            [[row.codec, row.bits, row.mean_nmse_db] for row in self.canyon.scored],
            f"{self.canyon.scored[0].count} channels, traced with Sionna RT. No codec was fitted to them.",
        )
        uma = Table(
            "Precoders for 32 ports and 13 subbands on TR 38.901 urban macro, beside the standard's codebook",
            ["Codec", "Bits", Column("SGCS", ".3f")],
            [[row.codec, row.bits, row.sgcs] for row in self.uma.scored],
            f"{self.uma.scored[0].count} users, made with Sionna PHY. Higher is better, up to 1.",
        )
        return [paper, canyon, uma]

    def plots(self) -> list[Plot]:
        from neft.study.figures import comparison_plots

        return [plot for each in (self.canyon, self.uma, self.paper) for plot in comparison_plots(each)]


def run(progress: Progress | None = None) -> Demo:
    networks = compare(["neft-16", "edge-64bit"], "paper", count=CHANNELS, progress=progress)
    auto = compare(["auto"], "paper", 64, count=CHANNELS, progress=progress)
    canyon = compare(["auto", "polar", "dft"], samples.canyon(), [128, 256, 512], progress=progress)
    uma = compare(["auto", "etype2"], samples.uma(), [64, 114, 172], rank=1, progress=progress)
    return Demo(Comparison([*networks, *auto], networks.note), canyon, uma)
