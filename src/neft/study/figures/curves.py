"""Scores against bits, or against any other quantity, with their intervals."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator

from neft.errors import NeftError
from neft.study.figures.base import COLUMN, PAGE, Plot, add_legend, look, styled

Limits = tuple[float, float] | None
# Errors are squeezed if they lie so many times deeper than the span of the rest, or than the least span.
OUTLYING, LEAST_SPAN_DB = 2, 16
SQUEEZED_SHARE = 0.3  # of the axis
SQUEEZED = (
    " The shaded part of the error's axis is squeezed, so that the best codecs do not flatten the rest."
)
HOLLOW: dict[str, Any] = {"linestyle": "", "markerfacecolor": "white", "zorder": 3}
REFERENCE = {"color": "#808080", "linestyle": ":"}
QUANTISED_AFTER = "quantised after training"


class Point(NamedTuple):
    x: float
    y: float
    low: float | None = None
    high: float | None = None
    filled: bool = True  # not so for a network that was quantised after training


Curves = Mapping[str, Sequence[Point]]


def curves_plot(name: str, caption: str, curves: Curves, xlabel: str, ylabel: str) -> Plot:
    """A curve for each label."""
    return panels_plot(name, caption, {"": curves}, xlabel, ylabel)


@styled()
def panels_plot(
    name: str,
    caption: str,
    panels: Mapping[str, Curves],
    xlabel: str,
    ylabel: str,
    *,
    log_x: bool = True,
    xlim: Limits = None,
    ylim: Limits = None,
    looks: Mapping[str, dict[str, Any]] | None = None,
) -> Plot:
    """Panels by title, side by side, each with the same curves. A y axis in "(dB)" is an error's."""
    figure = Figure(figsize=(COLUMN if len(panels) == 1 else PAGE, 2.5))
    labels = dict.fromkeys(label for curves in panels.values() for label in curves)
    looks = {label: look(number) for number, label in enumerate(labels)} | dict(looks or {})
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (title, curves) in zip(axes, panels.items(), strict=True):
        panel.set(title=title, xlabel=xlabel)
        for label, points in curves.items():
            _draw(panel, sorted(points, key=lambda point: point.x), looks[label])
    every = [points for curves in panels.values() for points in curves.values() if points]
    _mark_x(axes[0], sorted({point.x for points in every for point in points}), log_x, xlim)
    axes[0].set_ylabel(ylabel)
    if ylim:
        axes[0].set_ylim(ylim)
    elif ylabel.endswith("(dB)"):
        caption += squeeze_outliers(axes, ([point.y for point in points] for points in every))
    entries: list[tuple[str, Artist]] = [(label, Line2D([], [], **looks[label])) for label in labels]
    if not all(point.filled for points in every for point in points):
        sample = Line2D([], [], color="#444444", marker="o", **HOLLOW)
        entries.append((QUANTISED_AFTER, sample))
        caption += " Open markers are networks quantised after training, and not trained for that budget."
    add_legend(figure, entries)
    return Plot(name, caption, figure)


def _draw(panel: Axes, points: Sequence[Point], style: dict[str, Any]) -> None:
    filled = [at for at, point in enumerate(points) if point.filled]
    panel.plot([point.x for point in points], [point.y for point in points], markevery=filled, **style)
    if hollow := [point[:2] for point in points if not point.filled]:
        panel.plot(*np.transpose(hollow), **style | HOLLOW)
    if bounded := [(point.x, point.low, point.high) for point in points if point.low is not None]:
        panel.vlines(*np.array(bounded).T, color=style["color"], linewidth=0.8)


def _mark_x(panel: Axes, places: list[float], log_x: bool, limits: Limits) -> None:
    """Ticks stand where there are points, as many as can be read."""
    spread = np.log if log_x else np.array
    if log_x:
        panel.set_xscale("log")
        limits = limits or (places[0] / 1.25, places[-1] * 1.25)
    low, high = sorted(limits or panel.get_xlim())
    gap = (spread(high) - spread(low)) / (9 if len(panel.figure.axes) < 3 else 5)
    ticks: list[float] = []
    for place in [place for place in places if low <= place <= high] or [low, high]:
        if not ticks or spread(place) - spread(ticks[-1]) >= gap:
            ticks.append(place)
    panel.set_xticks(ticks, [f"{tick:,.7g}" for tick in ticks])
    panel.xaxis.set_minor_locator(NullLocator())
    panel.set_xlim(limits or (low, high))


def squeeze_outliers(panels: Sequence[Axes], errors_db: Iterable[Collection[float]], axis: str = "y") -> str:
    """Shorten the part of a shared axis that only far better codecs reach. Gives a sentence if it does."""
    ranges = sorted(((min(errors), max(errors)) for errors in errors_db), reverse=True)
    top, (floor, _) = max(high for _, high in ranges), ranges[0]
    for low, _ in ranges:
        if top - low <= OUTLYING * max(top - floor, LEAST_SPAN_DB):
            floor = low
    if floor == ranges[-1][0]:
        return ""
    margin = 0.1 * max(top - floor, 5)
    knee, top = floor - margin, top + margin
    bottom = ranges[-1][0] - 0.12 * (knee - ranges[-1][0])
    slope = SQUEEZED_SHARE / (1 - SQUEEZED_SHARE) * (top - knee) / (knee - bottom)

    def bend(factor: float) -> Any:
        return lambda values: np.where(values < knee, knee + (values - knee) * factor, values)

    clear = knee - 0.25 * (knee - bottom)  # of the labels just above the knee
    ticks = [tick for tick in MaxNLocator(3).tick_values(bottom, knee) if bottom <= tick < clear]
    ticks += [tick for tick in MaxNLocator(4).tick_values(knee, top) if knee <= tick <= top]
    for panel in panels:
        getattr(panel, f"set_{axis}scale")("function", functions=(bend(slope), bend(1 / slope)))
        getattr(panel, f"{axis}axis").set_major_locator(FixedLocator(ticks))
        (panel.axhspan if axis == "y" else panel.axvspan)(
            bottom, knee, color="#f0f0f0", zorder=0, linewidth=0
        )
        panel.set(**{f"{axis}lim": (bottom, top)})
    return SQUEEZED


def checked_limits(given: Any, option: str, positive: bool = False) -> Limits:
    """Two numbers, or text such as "-30,0"."""
    if given is None:
        return None
    usage = f"{option} takes two different{' positive' * positive} numbers as LOW,HIGH, not {given!r}."
    try:
        low, high = map(float, given.split(",") if isinstance(given, str) else given)
    except (TypeError, ValueError) as error:
        raise NeftError(usage) from error
    if low == high or not np.isfinite([low, high]).all() or (positive and min(low, high) <= 0):
        raise NeftError(usage)
    return low, high
