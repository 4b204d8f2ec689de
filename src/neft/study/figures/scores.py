"""The figures of a comparison of codecs."""

from collections import Counter
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from neft.evaluation import Comparison, Scores
from neft.evaluation.metrics import decibels
from neft.study.figures.base import COLUMN, PAGE, Plot, add_legend, look, styled
from neft.study.figures.focus import focus_plot
from neft.study.tables import series

MOST_BINS, FEWEST_IN_BIN = 16, 10
MOST_RESTORED = 3


@styled()
def comparison_plots(comparison: Comparison) -> list[Plot]:
    """Rate–distortion, the error distribution, error over angle and range where known, and beam focus."""
    scored = {
        label: met
        for label, rows in series(comparison).items()
        if (met := [row for row in rows if isinstance(row, Scores)])
    }
    if not scored:
        return []
    # The other figures take each codec once, at the largest budget that most codecs share.
    shared = Counter(row.bits for row in comparison.scored)
    chosen = {}
    for label, rows in scored.items():
        row = max(rows, key=lambda row: (shared[row.bits], row.bits))
        chosen[f"{label}, {row.bits:,} bits"] = row
    plots = [_rate_distortion(scored), _distribution(chosen)]
    if all(row.per_channel.users is not None for row in chosen.values()):
        plots.append(_over_places(chosen))
    return [*plots, _focus(chosen)]


def _rate_distortion(scored: dict[str, list[Scores]]) -> Plot:
    figure = Figure(figsize=(COLUMN, 2.5))
    panel, entries = figure.subplots(), []
    for number, (label, rows) in enumerate(scored.items()):
        bits, style = [row.bits for row in rows], look(number)
        entries.append((label, panel.plot(bits, [row.nmse_db for row in rows], **style)[0]))
        intervals = np.array([row.intervals.get("nmse_db", [row.nmse_db] * 2) for row in rows])
        panel.vlines(bits, *intervals.T, color=style["color"], linewidth=0.8)
    budgets = sorted({row.bits for rows in scored.values() for row in rows})
    panel.set(xscale="log", xlabel="Bits for each channel", ylabel="NMSE (dB)")
    panel.set_xlim(budgets[0] / 1.25, budgets[-1] * 1.25)
    ticks = budgets[:1]
    for budget in budgets[1:]:  # only as many as can be read
        if budget / ticks[-1] >= (budgets[-1] / budgets[0]) ** (1 / 8):
            ticks.append(budget)
    panel.set_xticks(ticks, [f"{bits:,}" for bits in ticks])
    panel.xaxis.set_minor_locator(NullLocator())
    add_legend(figure, entries)
    data = next(iter(scored.values()))[0].data
    return Plot("rate-distortion", f"Error against feedback on {data}, with 95% intervals.", figure)


def _distribution(chosen: dict[str, Scores]) -> Plot:
    figure = Figure(figsize=(COLUMN, 2.5))
    panel, entries = figure.subplots(), []
    for number, (label, row) in enumerate(chosen.items()):
        errors = np.sort(row.per_channel.nmse_db)
        ranks = np.unique(np.linspace(0, len(errors) - 1, 1000).astype(int))
        steps = errors[[0, *ranks]], np.append(0, ranks + 1) / len(errors)
        entries.append((label, panel.step(*steps, where="post", **look(number, marked=False))[0]))
    panel.set(xlabel="A channel's NMSE (dB)", ylabel="Share of channels", ylim=(0, 1.02))
    add_legend(figure, entries)
    return Plot("error-distribution", "The share of channels whose error is at most each level.", figure)


def _over_places(chosen: dict[str, Scores]) -> Plot:
    figure = Figure(figsize=(PAGE, 2.3))
    panels, entries = figure.subplots(1, 2, sharey=True), []
    for number, (label, row) in enumerate(chosen.items()):
        angles, ranges = np.transpose(np.asarray(row.per_channel.users))
        ratios = 10 ** (row.per_channel.nmse_db / 10)
        count = min(MOST_BINS, max(1, len(ratios) // FEWEST_IN_BIN))
        for panel, places in zip(panels, (np.degrees(angles), ranges), strict=True):
            bins = np.array_split(np.argsort(places), count)
            errors = decibels(np.array([ratios[members].mean() for members in bins]))
            (line,) = panel.plot([places[members].mean() for members in bins], errors, **look(number))
        entries.append((label, line))
    panels[0].set(xlabel="User's angle from broadside (°)", ylabel="Mean of ratios (dB)")
    panels[1].set(xlabel="User's range (m)")
    add_legend(figure, entries)
    caption = "Error over angle and range. Each point is the mean over an equal share of the channels."
    return Plot("error-over-angle-and-range", caption, figure)


def _focus(chosen: dict[str, Scores]) -> Plot:
    best = sorted(chosen, key=lambda label: chosen[label].nmse_db)[:MOST_RESTORED]
    first = chosen[best[0]].examples[0]
    examples = {label: chosen[label].examples[0] for label in best}
    restored = {
        label: one.restored for label, one in examples.items() if np.array_equal(one.true, first.true)
    }
    plot = focus_plot(first.true, first.layout, restored)
    return replace(
        plot, caption=f"{plot.caption} Row {first.row} of {chosen[best[0]].data}, true and restored."
    )
