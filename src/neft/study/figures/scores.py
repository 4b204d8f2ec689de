"""The figures of a comparison of codecs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from neft.evaluation import Comparison, LinkScore, Scores
from neft.evaluation.results import counted, layer_name
from neft.study.figures.base import Plot, look, styled
from neft.study.figures.channels import Chosen, distribution_plot, places_plot, restored_focus_plot
from neft.study.figures.curves import QUANTISED_AFTER, REFERENCE, Limits, Point, checked_limits, panels_plot
from neft.study.tables.scores import budget, series

NAMES = ("rate-distortion", "sgcs", "sum-rate", "error", "focus")  # every figure's starts with one of these
PERFECT = "perfect feedback"
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (1, 1)))


@styled()
def comparison_plots(comparison: Comparison, xlim: Any = None, ylim: Any = None) -> list[Plot]:
    """The figures of a report: scores against bits, delay and noise, and then how they vary over channels.

    Args:
        comparison: What `neft.compare` gave.
        xlim: The (low, high) bits that the figures against bits show.
        ylim: The (low, high) of the headline score, NMSE in dB or the precoders' SGCS, in its figures.
    """
    xlim, ylim = checked_axes(xlim, ylim)
    scored = comparison.scored
    if not scored:
        return []
    first = scored[0]
    # Whatever a figure does not vary stays at its first value.
    same_noise = [row for row in scored if row.noise_snr == first.noise_snr]
    same_delay = [row for row in scored if row.delay == first.delay]
    plain: dict[str, Any] = series([row for row in same_noise if row.delay == first.delay])
    looks = {label: look(number) for number, label in enumerate(plain)}
    by_bits = _Sweep(plain, looks, lambda row: row.bits, "bits", "Bits for each report", {"xlim": xlim})
    plots = [by_bits.headline(ylim), *by_bits.sum_rates()]
    if len(same_delay) < len(scored):
        by_delay = _Sweep.of_budgets(same_noise, looks, lambda row: row.delay, "delay", "Delay (reports)")
        plots += [by_delay.headline(ylim), *by_delay.sum_rates()]
    if len({row.noise_snr for row in scored} - {None}) > 1:
        noisy = [row for row in same_delay if row.noise_snr is not None]
        label = "SNR before the encoder (dB)"
        plots.append(
            _Sweep.of_budgets(noisy, looks, lambda row: row.noise_snr, "noise", label).headline(ylim)
        )
    return plots + _over_channels(plain, looks)


def checked_axes(xlim: Any, ylim: Any) -> tuple[Limits, Limits]:
    return checked_limits(xlim, "--xlim", positive=True), checked_limits(ylim, "--ylim")


@dataclass(frozen=True)
class _Sweep:
    """Curves along one quantity."""

    curves: dict[str, list[Scores]]
    looks: dict[str, dict[str, Any]]
    place: Callable[[Scores], Any]
    quantity: str
    xlabel: str
    axes: dict[str, Any]

    @classmethod
    def of_budgets(
        cls,
        rows: list[Scores],
        looks: dict[str, Any],
        place: Callable[[Scores], Any],
        quantity: str,
        xlabel: str,
    ) -> _Sweep:
        """A curve for each codec and budget: the codec's colour, and the budget's dashes."""
        budgets = sorted(set(map(budget, rows)), reverse=True)
        curves: dict[str, list[Scores]] = {}
        own = {}
        for row in rows:
            label = _with_bits(row.codec, row)
            curves.setdefault(label, []).append(row)
            dashes = _DASHES[budgets.index(budget(row)) % len(_DASHES)]
            own[label] = looks.get(row.codec, look(len(looks) + len(curves))) | {"linestyle": dashes}
        return cls(curves, own, place, quantity, xlabel, {"log_x": False})

    @property
    def first(self) -> Scores:
        return next(iter(self.curves.values()))[0]

    def headline(self, ylim: Any) -> Plot:
        if not self.first.rank:
            name = "rate-distortion" if self.quantity == "bits" else f"error-against-{self.quantity}"
            errors = self._points(lambda row: (row.nmse_db, *row.intervals.get("nmse_db", ())))
            return self._plot(name, "Error", {"": errors}, "NMSE (dB)", ylim=ylim)
        panels = {
            f"Layer {at + 1}" * (self.first.rank > 1): self._points(partial(_layer, at))
            for at in range(self.first.rank)
        }
        return self._plot(f"sgcs-against-{self.quantity}", "Each layer's SGCS", panels, "SGCS", ylim=ylim)

    def sum_rates(self) -> list[Plot]:
        """A figure for each SNR and number of users."""
        return [self._sum_rate(at, link) for at, link in enumerate(self.first.link)]

    def _sum_rate(self, at: int, link: LinkScore) -> Plot:
        curves = self._points(
            lambda row: (row.link[at].sum_rate, *row.link[at].intervals.get("sum_rate", ()))
        )
        perfect = {
            self.place(row): row.link[at].perfect_sum_rate for rows in self.curves.values() for row in rows
        }
        curves[PERFECT] = [Point(*each) for each in perfect.items()]
        what = f"Sum rate of {counted(link.users, 'user')} at {link.snr_db:g} dB"
        name = f"sum-rate-against-{self.quantity}" + f"-{at + 1}" * (len(self.first.link) > 1)
        return self._plot(name, what, {"": curves}, "Sum rate (bit/s/Hz)")

    def _points(self, value: Callable[[Scores], tuple[Any, ...]]) -> dict[str, list[Point]]:
        return {
            label: [
                Point(self.place(row), *value(row))._replace(filled=row.quantisation != QUANTISED_AFTER)
                for row in rows
            ]
            for label, rows in self.curves.items()
        }

    def _plot(self, name: str, what: str, panels: dict[str, Any], ylabel: str, **axes: Any) -> Plot:
        caption = f"{what} against {self.quantity}{_held(self.first, self.quantity)}"
        caption += f"{', with 95% intervals' * bool(self.first.intervals)}. Data: {self.first.data}."
        looks = self.looks | {PERFECT: REFERENCE}
        return panels_plot(name, caption, panels, self.xlabel, ylabel, looks=looks, **self.axes, **axes)


def _layer(at: int, row: Scores) -> tuple[float, ...]:
    assert row.layer_sgcs
    return row.layer_sgcs[at], *row.intervals.get(layer_name(at), ())


def _held(row: Scores, varied: str = "") -> str:
    """The noise and the delay that a figure holds fixed."""
    noise = "" if row.noise_snr is None or varied == "noise" else f", with noise at {row.noise_snr:g} dB"
    return noise + f", {counted(row.delay, 'report')} late" * (row.delay > 0 and varied != "delay")


def _with_bits(label: str, row: Scores) -> str:
    return f"{label}, {row.bits:,} bits"


def _over_channels(curves: dict[str, list[Scores]], looks: dict[str, dict[str, Any]]) -> list[Plot]:
    """These take each codec once, at the largest budget that most codecs share."""
    shared = Counter(budget(row) for rows in curves.values() for row in rows)
    chosen: list[Chosen] = []
    for label, rows in curves.items():
        row = max(rows, key=lambda row: (shared[budget(row)], row.bits))
        chosen.append(Chosen(_with_bits(label, row), row, looks[label]))
    first = chosen[0].scores
    plots = [distribution_plot(chosen)]
    if all(each.scores.per_channel.users is not None for each in chosen):
        plots.append(places_plot(chosen))
    example = first.examples[0]
    if not first.rank and (example.array_known or example.layout.domain != "antenna"):
        plots.append(restored_focus_plot(chosen))
    held = _held(first) and f" Scored{_held(first).removeprefix(',')}."
    return [replace(plot, caption=plot.caption + held) for plot in plots]
