"""Where a channel's beam focuses, before and after feedback."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from neft.channels.layout import Layout
from neft.evaluation.metrics import decibels, divide
from neft.study.figures.base import COLUMN, PAGE, Plot, plain, plain_log_ticks, styled

DEPTH_DB = 30
ZOOM_DB = 15  # the angles shown cover all that is this close to the true channel's peak
MOST_ANGLES = 400  # fewer than a panel's pixels, so that no narrow beam falls between two of them


@styled()
def focus_plot(channel: np.ndarray, layout: Layout, restored: Mapping[str, np.ndarray] | None = None) -> Plot:
    """One channel [subcarrier, rx, tx] alone, or beside what was restored, by label."""
    others = restored or {}
    titles = ["True" if others else "", *others]
    channels = np.stack([np.reshape(one, layout.shape) for one in (channel, *others.values())])
    in_beams = layout.domain != "antenna"
    powers, across, up, labels = _entries(channels) if in_beams else _beams(channels, layout)

    figure = Figure(figsize=(PAGE if others else COLUMN, 2.5))
    panels = figure.subplots(1, len(titles), sharex=True, sharey=True, squeeze=False)[0]
    for panel, title, levels in zip(panels, titles, decibels(powers), strict=True):
        mesh = panel.pcolormesh(across, up, levels, vmin=-DEPTH_DB, vmax=0, cmap="magma", rasterized=True)
        panel.set(title=plain(title), xlabel=labels[0])
        panel.grid(False)
    panels[0].set_ylabel(labels[1])
    if not in_beams:
        panels[0].set(yscale="log", ylim=(up[0], up[-1]))
        plain_log_ticks(panels[0].yaxis)
    figure.colorbar(mesh, ax=panels, label=labels[2], pad=0.02)
    caption = (
        "The power of each angle and delay, against the channel's strongest."
        if in_beams
        else "Beam focus: the share of the channel's power in a beam focused at each angle and range."
    )
    return Plot("focus", caption, figure)


_Map = tuple[np.ndarray, np.ndarray, np.ndarray, tuple[str, str, str]]  # powers, both axes, three labels


def _entries(channels: np.ndarray) -> _Map:
    powers = (np.abs(channels.astype(complex)) ** 2).sum(axis=2)
    across, up = (np.arange(size + 1) - 0.5 for size in powers.shape[:0:-1])
    return divide(powers, powers[0].max()), across, up, ("Angle bin", "Delay tap", "Power (dB)")


def _beams(channels: np.ndarray, layout: Layout) -> _Map:
    from neft.channels.inspection.focus import angle_range_map

    focus = angle_range_map(channels, layout)
    peaks = focus.power[0].max(axis=0)
    first, last = np.flatnonzero(peaks >= peaks.max() * 10 ** (-ZOOM_DB / 10))[[0, -1]]
    margin = 16 + (last - first) // 10
    first, last = max(first - margin, 0), min(last + margin + 1, len(peaks))
    starts = np.arange(first, last, -(-(last - first) // MOST_ANGLES))
    powers = np.maximum.reduceat(focus.power[..., :last], starts, axis=2)
    angles = np.add.reduceat(focus.angles[:last], starts) / np.diff(starts, append=last)
    labels = "Angle (°)", f"Range ({focus.range_unit})", "Beam gain (dB)"
    return powers, np.degrees(angles), focus.ranges, labels
