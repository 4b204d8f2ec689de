"""The paper's Tables II and III and Figures 6 to 9, from our results, with its own figures beside them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from neft.api.data import scenario
from neft.codecs.learned import LearnedCodec
from neft.study.figures import Plot, Tradeoff, attention_plot, loss_plot, tradeoff_plot
from neft.study.reproduction.plan import RUNS, TEACHERS, Run
from neft.study.reproduction.published import PUBLISHED, Published
from neft.study.reproduction.results import Result, source
from neft.study.tables import Cell, Table

ATTENTION_CHANNELS = 200
METHOD = "NMSE is equation 18 on the 10,000 complex test channels, after real payloads."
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
    models = [run.name for run in runs if run.role == "model" and not run.aligned]
    students = [name for name in models if RUNS[name].architecture in TEACHERS]

    def scores(title: str, names: list[str], columns: int) -> Table:
        rows = [_score_row(name, results[name])[:columns] for name in names]
        return Table(title, SCORE_COLUMNS[:columns], rows, METHOD)

    every = [
        scores("Table II: NEFT and the baselines", [name for name in models if name not in students], 6),
        scores("Table III: students", students, 5),  # the paper gives no ρ for these
        Table(
            "Table III: ablations",
            ["Run", "NMSE, dB", "Teacher's worth, dB", "Published, dB", "Published worth, dB"],
            [_ablation_row(run, results) for run in runs if run.role == "ablation"],
            f"{METHOD} A teacher's worth is the gain over the run without one at seed 0. Our ablations "
            "share one budget, far below the shipped models' and the paper's, so compare like with like.",
        ),
        Table(
            "Tables II and III: cost",
            COST_COLUMNS,
            [_cost_row(name, results[name]) for name in models if name in PUBLISHED],
            "MACs are multiply-accumulates for one channel. The paper calls them FLOPs, and adds its norms.",
        ),
        Table(
            "Training",
            ["Model", "Bits", "NMSE, dB", "Samples", "With its start's", "Core-minutes", "Start", "Teacher"],
            [_training_row(run, results) for run in runs if run.role != "ablation"],
            "A model with a start began from that model's weights. The paper trains on 20,000,000 samples.",
        ),
    ]
    return [table for table in every if table.rows]


def _score_row(name: str, result: Result) -> list[Cell]:
    paper = PUBLISHED.get(name)
    theirs, their_rho = (paper.nmse_db, paper.rho and f"{paper.rho:.4f}") if paper else (None, None)
    return [name, result.nmse_db, theirs, theirs and theirs - result.nmse_db, f"{result.rho:.5f}", their_rho]


def _ablation_row(run: Run, results: dict[str, Result]) -> list[Cell]:
    alone = f"{run.architecture}-{run.ratio}-no-teacher"

    def figure_and_worth(scored: Mapping[str, Result | Published], name: str) -> list[Cell]:
        figure = scored[name].nmse_db if name in scored else None
        return [
            figure,
            scored[alone].nmse_db - figure if figure and run.teacher and alone in scored else None,
        ]

    published = figure_and_worth(PUBLISHED, run.name.removesuffix("-full"))
    return [run.name, *figure_and_worth(results, run.name), *published]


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
        first = RUNS[students[0]]
        related = [name for name in results if name.startswith(f"{first.architecture}-{first.ratio}")]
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
