"""Figures about the networks themselves: the paper's Figures 6 to 9."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from neft.study.figures.base import COLUMN, PAGE, Plot, add_legend, look, plain, plain_log_ticks, styled

LOSS_TERMS = ("reconstruction", "output", "attention", "codeword")
MAPS_IN_ROW = 4


@styled()
def attention_plot(maps: Mapping[str, np.ndarray]) -> Plot:
    """Figure 6, from attention weights [channel, head, query, key] by stage, such as "encoder 1"."""
    columns = min(len(maps), MAPS_IN_ROW)
    rows = -(-len(maps) // columns)
    width = PAGE if columns > 1 else COLUMN
    figure = Figure(figsize=(width, rows * (0.45 + 0.7 * width / columns)))
    for number, (label, weights) in enumerate(maps.items(), 1):
        panel = figure.add_subplot(rows, columns, number)
        image = panel.imshow(np.mean(weights, axis=(0, 1)), vmin=0, cmap="viridis", interpolation="nearest")
        panel.set(title=plain(label[:1].upper() + label[1:]), xlabel="Key patch")
        panel.set_ylabel("Query patch" if (number - 1) % columns == 0 else "")
        panel.grid(False)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(4, integer=True))
        bar = panel.inset_axes((1.04, 0, 0.05, 1))
        figure.colorbar(image, cax=bar, ticks=MaxNLocator(4)).ax.tick_params(labelsize=6, length=2, pad=1)
    caption = (
        "Attention weights, averaged over channels and heads. Bright diagonals mean that a patch attends to "
        "its neighbours; an even map or bright columns, that attention is global."
    )
    return Plot("attention", caption, figure)


@styled()
def loss_plot(histories: Mapping[str, Sequence[Mapping[str, Any]]]) -> Plot:
    """Figure 7: the loss terms of the first student (or else the first run), and each run's validation NMSE.

    A history's rows hold "samples", "validation_nmse_db", and any of `LOSS_TERMS`.
    """

    def curve(label: str, key: str) -> np.ndarray:
        points = [(row["samples"], row[key]) for row in histories[label] if row.get(key) is not None]
        return np.reshape(points, (-1, 2)).T

    figure = Figure(figsize=(PAGE, 2.5))
    terms, validation = figure.subplots(1, 2)
    student = max(histories, key=lambda label: sum(curve(label, term)[1].any() for term in LOSS_TERMS))
    for number, term in enumerate(LOSS_TERMS):
        if curve(student, term)[1].any():
            terms.plot(*curve(student, term), label=term, **look(number, marked=False))
    terms.set(title=f"(a) Loss terms of {plain(student)}", ylabel="Training loss", yscale="log")
    terms.legend()
    lines = [
        validation.plot(*curve(label, "validation_nmse_db"), **look(number, marked=False))[0]
        for number, label in enumerate(histories)
    ]
    validation.set(title="(b) Validation", ylabel="NMSE (dB)")
    validation.legend(lines, map(plain, histories))
    for panel in (terms, validation):
        panel.set(xlabel="Training samples", xlim=(0, None))
        panel.xaxis.set_major_formatter(EngFormatter())
        panel.xaxis.set_major_locator(MaxNLocator(5))
    return Plot("losses", f"Training: (a) each loss term of {student}, and (b) validation error.", figure)


@dataclass(frozen=True)
class Tradeoff:
    """One network at one ratio, as we measured it or as it was published."""

    model: str  # its architecture: points of one model are joined
    ratio: float
    macs: float
    encoder_macs: float
    nmse_db: float
    published: bool = False


@styled()
def tradeoff_plot(points: Sequence[Tradeoff], encoder: bool = False) -> Plot:
    """Figure 8, or for the `encoder` alone Figure 9: NMSE against multiply-accumulates."""
    figure = Figure(figsize=(COLUMN, 3.0))
    panel = figure.subplots()
    kinds: dict[bool, dict[str, Any]] = {False: {}, True: {"linestyle": ":", "markerfacecolor": "white"}}
    entries: list[tuple[str, Artist]] = []
    for number, model in enumerate(dict.fromkeys(point.model for point in points)):
        for published, kind in kinds.items():
            own = [point for point in points if (point.model, point.published) == (model, published)]
            own.sort(key=lambda point: point.ratio)
            costs = [(point.encoder_macs if encoder else point.macs) / 1e6 for point in own]
            panel.plot(costs, [point.nmse_db for point in own], markersize=4.5, **look(number), **kind)
        entries.append((model, Line2D([], [], linestyle="", **look(number))))
    for published in sorted({point.published for point in points}):
        sample = Line2D([], [], color="#444444", marker="o", **kinds[published])
        entries.append(("published" if published else "measured", sample))
    part = "the encoder" if encoder else "both halves"
    panel.set(xscale="log", xlabel=f"Multiply-accumulates of {part} (millions)", ylabel="NMSE (dB)")
    plain_log_ticks(panel.xaxis)
    add_legend(figure, entries)
    ratios = ", ".join(f"{ratio:g}" for ratio in sorted({point.ratio for point in points}))
    caption = f"Error against the operations of {part}; lower left is better. Lines join the ratios {ratios}."
    if any(point.published for point in points):
        caption += " Open markers are published figures, and filled ones are our measurements."
    return Plot("encoder-tradeoff" if encoder else "tradeoff", caption, figure)
