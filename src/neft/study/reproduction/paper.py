"""The paper's Tables II and III and Figures 6 to 9, from our results, with its own figures beside them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from neft.api.data import scenario
from neft.codecs.learned import LearnedCodec
from neft.study.figures import Plot, Tradeoff, attention_plot, loss_plot, tradeoff_plot
from neft.study.reproduction.plan import RUNS, TEACHERS, Run
from neft.study.reproduction.published import PUBLISHED
from neft.study.reproduction.results import Result, source
from neft.study.tables import Cell, Table

ATTENTION_CHANNELS = 200
SCORE_COLUMNS = ["Model", "NMSE, dB", "Published, dB", "Gain, dB", "ρ", "Published ρ"]
COST_COLUMNS = [
    "Model",
    "Parameters",
    "Published",
    "MACs, M",
    "Published, M",
    "Encoder MACs, M",
    "Published, M",
]


def tables(runs: Sequence[Run], results: dict[str, Result]) -> list[Table]:
    """A run that has no result keeps its row, with the published figures alone."""
    names = [run.name for run in runs]
    models = [name for name in names if RUNS[name].role != "ablation"]
    published = [name for name in models if name in PUBLISHED]
    students = [name for name in published if RUNS[name].architecture in TEACHERS]
    ablations = [name for name in names if name not in models]
    method = "NMSE is equation 18 on the 10,000 complex test channels, after real payloads."
    missing = " A dash in our columns marks a run that has not been made; `neft reproduce --train` makes it."
    method += missing * (not results.keys() >= set(names))

    def scores(title: str, chosen: Iterable[str], note: str = method) -> Table:
        return Table(title, SCORE_COLUMNS, [_score_row(name, results.get(name)) for name in chosen], note)

    every = [
        scores("Table II: NEFT and the baselines", (name for name in published if name not in students)),
        scores("Table III: students", students),
        scores(
            "Table III: ablations",
            ablations,
            f"{method} All share one budget, smaller than that of the shipped models and the paper's, so "
            "compare them with each other.",
        ),
        Table(
            "Tables II and III: cost",
            COST_COLUMNS,
            [_cost_row(name, results[name]) for name in published if name in results],
            "MACs are multiply-accumulates for one channel. The paper calls them FLOPs, and adds its norms.",
        ),
        Table(
            "Training",
            ["Model", "Bits", "NMSE, dB", "Samples", "With its start's", "Core-minutes", "Start", "Teacher"],
            [_training_row(RUNS[name], results) for name in models if name in results],
            "A model with a start began from that model's weights. The paper trains on 20,000,000 samples.",
        ),
    ]
    return [table for table in every if table.rows]


def _score_row(name: str, result: Result | None) -> list[Cell]:
    paper = PUBLISHED.get(name.removesuffix("-full"))
    theirs, their_rho = (paper.nmse_db, paper.rho and f"{paper.rho:.4f}") if paper else (None, None)
    if not result:
        return [name, None, theirs, None, None, their_rho]
    return [name, result.nmse_db, theirs, theirs and theirs - result.nmse_db, f"{result.rho:.5f}", their_rho]


def _cost_row(name: str, result: Result) -> list[Cell]:
    paper, cost = PUBLISHED[name], result.cost
    operations = cost["macs"] / 1e6, paper.mega_flops, cost["encoder_macs"] / 1e6, paper.encoder_mega_flops
    return [name, cost["parameters"], paper.parameters, *operations]


def _training_row(run: Run, results: dict[str, Result]) -> list[Cell]:
    result = results[run.name]
    samples = result.samples, _samples_behind(run, results)
    return [
        run.name,
        result.bits,
        result.nmse_db,
        *samples,
        round(result.cpu_seconds / 60),
        run.init,
        run.teacher,
    ]


def _samples_behind(run: Run, results: dict[str, Result]) -> int:
    return results[run.name].samples + (_samples_behind(RUNS[run.init], results) if run.init else 0)


def plots(results: dict[str, Result], folder: Path | None) -> list[Plot]:
    """`folder` holds the runs, unless they are the shipped models."""
    figures = []
    names = [name for name in results if name in PUBLISHED and RUNS[name].role == "model"]
    transformers = [name for name in names if RUNS[name].architecture in ("neft", "compact")]
    if transformers and (entry := source(transformers[0], folder)):
        channels = scenario("paper").splits().test.sample(ATTENTION_CHANNELS)
        codec = entry.build(channels.layout)
        assert isinstance(codec, LearnedCodec)
        figures.append(attention_plot(codec.attention_maps(channels)))
    if students := [name for name in results if RUNS[name].teacher]:
        related = [name for name in results if name.startswith(students[0])]
        shown = [name for name in related if RUNS[name].role == "ablation"] or related  # on one budget
        figures.append(loss_plot({name: results[name].history for name in shown}))
    points = []
    for name in names:
        model, ratio = RUNS[name].architecture, RUNS[name].ratio
        assert ratio
        result, paper = results[name], PUBLISHED[name]
        points.append(
            Tradeoff(model, ratio, result.cost["macs"], result.cost["encoder_macs"], result.nmse_db)
        )
        if paper.mega_flops:
            costs = 1e6 * paper.mega_flops, 1e6 * (paper.encoder_mega_flops or float("nan"))
            points.append(Tradeoff(model, ratio, *costs, paper.nmse_db, published=True))
    return figures + [tradeoff_plot(points, encoder) for encoder in (False, True) if points]
