"""A study's outcomes as tables and figures, with means and spreads over seeds."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from neft.evaluation import Scores
from neft.study.figures import Plot, Point, curves_plot
from neft.study.figures.curves import QUANTISED_AFTER
from neft.study.plans.reading import DEFAULT_GROUP
from neft.study.plans.scoring import Outcome
from neft.study.tables import Cell, Column, Spread, Table
from neft.study.tables.scores import UNMET

HEADLINE, DETAILS, COST, FAILURES = TITLES = "Scores", "Every score", "Cost", "Failures"
FIGURE_NAME = "study"
SPREAD = "A ± follows a mean over seeds, and is their standard deviation."

Figures = dict[Column, Callable[[Scores], float | None]]


class _Line(NamedTuple):
    """The seeds of one label at one budget."""

    label: str
    budget: int | None
    outcomes: list[Outcome]

    @property
    def scores(self) -> list[Scores]:
        return [each.scores for each in self.outcomes if each.scores]

    def cell(self, value: Callable[[Scores], float | None]) -> Cell:
        if not self.scores:
            return "failed" if any(each.failure for each in self.outcomes) else UNMET
        return over_seeds(map(value, self.scores))


def over_seeds(values: Iterable[float | None]) -> float | Spread | None:
    known = [value for value in values if value is not None]
    return Spread(fmean(known), stdev(known)) if len(known) > 1 else next(iter(known), None)


def tables(outcomes: Sequence[Outcome], notes: dict[str, str], details: bool = True) -> list[Table]:
    """For each data set and group the headline scores and the cost, and with `details` all the scores."""
    found = []
    for (data, group), own in _grouped(outcomes, lambda each: (each.data, each.group)).items():
        where = f" on {data}" + f": {group}" * (group != DEFAULT_GROUP)
        lines, figures = _lines(own), _figures([each.scores for each in own if each.scores])
        readings = dict.fromkeys(f"Reading: {each.scores.reading}." for each in own if each.scores)
        note = " ".join([notes[data], *readings, *[SPREAD] * any(len(line.scores) > 1 for line in lines)])
        by_budget = len({line.budget for line in lines}) > 1 and all(line.budget for line in lines)
        if by_budget:
            found.append(_by_budget(HEADLINE + where, lines, figures, note))
        if details or not by_budget:
            found.append(_every_score((DETAILS if by_budget else HEADLINE) + where, lines, figures, note))
        found.append(_cost(COST + where, own))
    return [table for table in found if table.rows] + failure_tables(outcomes)


def failures(outcomes: Sequence[Outcome]) -> dict[str, str]:
    return {each.run or f"{each.label} on {each.data}": each.failure for each in outcomes if each.failure}


def failure_tables(outcomes: Sequence[Outcome]) -> list[Table]:
    rows = list(failures(outcomes).items())
    return [Table(FAILURES, ["Run", "Reason"], rows, "A run's folder holds its log.txt.")] if rows else []


def plots(outcomes: Sequence[Outcome]) -> list[Plot]:
    """The headline score against the bits that were sent, for each data set and group."""
    found = []
    for (data, _), own in _grouped(outcomes, lambda each: (each.data, each.group)).items():
        if not (lines := [line for line in _lines(own) if line.scores]):
            continue
        column, value = next(iter(_figures(lines[0].scores).items()))
        by_label = _grouped(lines, lambda line: line.label)
        curves = {label: [_point(line, value) for line in same] for label, same in by_label.items()}
        caption = f"{column.heading} on {data}. A bar spans one standard deviation over seeds, each way."
        ylabel = column.heading.replace(", dB", " (dB)")
        found.append(curves_plot(f"{FIGURE_NAME}-{data}", caption, curves, "Bits for each channel", ylabel))
    return found


def _point(line: _Line, value: Callable[[Scores], float | None]) -> Point:
    first, cell = line.scores[0], over_seeds(map(value, line.scores))
    filled = first.quantisation != QUANTISED_AFTER
    if isinstance(cell, Spread):
        return Point(first.bits, cell.value, cell.value - cell.deviation, cell.value + cell.deviation, filled)
    return Point(first.bits, cell or 0, filled=filled)


def _grouped[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _lines(outcomes: Sequence[Outcome]) -> list[_Line]:
    """Where noise levels or delays differ, each is a label of its own."""
    scored = [each.scores for each in outcomes if each.scores]
    forms = {"noise_snr": "; noise at {:g} dB", "delay": "; delay {}"}
    varied = [name for name in forms if len({getattr(each, name) for each in scored}) > 1]

    def stress(scores: Scores) -> str:
        return "".join(forms[name].format(getattr(scores, name)) for name in varied)

    by_label: dict[str, list[Outcome]] = {}
    every_stress = list(dict.fromkeys(map(stress, scored))) or [""]
    for outcome in outcomes:
        for stated in [stress(outcome.scores)] if outcome.scores else every_stress:
            by_label.setdefault(outcome.label + stated, []).append(outcome)
    return [
        _Line(name, budget, same)
        for name, own in by_label.items()
        for budget, same in _grouped(own, lambda each: each.budget).items()
    ]


def _figures(scored: Sequence[Scores]) -> Figures:
    """The headline score comes first."""
    figures: Figures = {Column("NMSE, dB", best="low"): lambda row: row.nmse_db}
    figures[Column("Mean ratio, dB", best="low")] = lambda row: row.mean_nmse_db
    figures[Column("SGCS", ".4f", "high")] = lambda row: row.sgcs
    if scored and (rank := scored[0].rank):
        mean = {
            Column("SGCS" + ", mean of layers" * (rank > 1), ".4f", "high"): lambda row: fmean(row.layer_sgcs)
        }
        layers = {Column(f"Layer {at + 1}", ".4f", "high"): _layer(at) for at in range(rank) if rank > 1}
        figures = mean | layers
    for at, link in enumerate(scored[0].link if scored else ()):
        heading = f"Sum rate of {link.users} at {link.snr_db:g} dB"
        figures[Column(heading, best="high")] = _sum_rate(at)
    return figures


def _layer(at: int) -> Callable[[Scores], float | None]:
    return lambda row: row.layer_sgcs[at] if row.layer_sgcs else None


def _sum_rate(at: int) -> Callable[[Scores], float]:
    return lambda row: row.link[at].sum_rate


def _stress(line: _Line) -> Hashable:
    return next(((each.noise_snr, each.delay) for each in line.scores), None)


def _by_budget(title: str, lines: list[_Line], figures: Figures, note: str) -> Table:
    column, value = next(iter(figures.items()))
    budgets = sorted({line.budget or 0 for line in lines})
    rows, groups = [], []
    for label, own in _grouped(lines, lambda line: line.label).items():
        cells = {line.budget: line.cell(value) for line in own}
        after = any(each.quantisation == QUANTISED_AFTER for line in own for each in line.scores)
        rows.append([label + f" ({QUANTISED_AFTER})" * after, *map(cells.get, budgets)])
        groups.append(next(filter(None, map(_stress, own)), None))
    columns = [Column(f"{bits:,} bits", column.format, column.best) for bits in budgets]
    return Table(title, ["Model", *columns], rows, f"{column.heading}. {note}", groups=groups)


def _every_score(title: str, lines: list[_Line], figures: Figures, note: str) -> Table:
    rows = []
    for line in lines:
        first, count = next(iter(line.scores), None), len(line.outcomes)
        seeds = count if len(line.scores) in (0, count) else f"{len(line.scores)} of {count}"
        label = line.label + f" ({QUANTISED_AFTER})" * bool(first and first.quantisation == QUANTISED_AFTER)
        cells = [line.cell(value) for value in figures.values()]
        rows.append(
            [label, first.bits if first else line.budget, seeds if line.outcomes[0].run else None, *cells]
        )
    groups = [(line.budget or row[1], _stress(line)) for line, row in zip(lines, rows, strict=True)]
    return Table(title, ["Model", "Bits", "Seeds", *figures], rows, note, 2, groups)


def _cost(title: str, outcomes: Sequence[Outcome]) -> Table:
    """Apart from the scores, as times differ from one sitting to the next."""
    rows: list[list[Cell]] = []
    networks = [each for each in outcomes if "cost" in each.training]
    for label, own in _grouped(networks, lambda each: each.label).items():
        for_bits = len({each.run for each in own}) > len({each.seed for each in own})  # a run for each budget
        by_budget = _grouped(own, lambda each: each.budget) if for_bits else {None: own}
        for budget, same in by_budget.items():
            records = list({each.run: each.training for each in same}.values())
            cost, samples = records[0]["cost"], records[0].get("samples")
            times = [over_seeds(each.get(key) for each in records) for key in ("seconds", "cpu_seconds")]
            operations = cost["macs"] / 1e6, cost["encoder_macs"] / 1e6
            rows.append([label, budget, cost["parameters"], *operations, samples, *times])
    headings = ["Model", "Bits", "Parameters", "MACs, M", "Encoder MACs, M", "Samples"]
    columns: list[str | Column] = [*headings, Column("Training, s", ",.0f"), Column("CPU, s", ",.0f")]
    devices = dict.fromkeys(each.training["device"] for each in networks if "device" in each.training)
    note = "MACs are multiply-accumulates for one channel." + f" Trained on {', '.join(devices)}." * bool(
        devices
    )
    return Table(title, columns, rows, note, 2)
