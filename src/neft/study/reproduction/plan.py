"""The runs that make every shipped model, the paper's baselines, and Table III's ablations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from neft.errors import unknown_name

RATIOS = (16, 32, 64)
TEACHERS = {"compact": "neft", "edge": "hybrid"}
FAVOUR = "--favour-strong 0.75"
FINISH = f"--batch 128 --learning-rate 0.003 {FAVOUR}"
# Where a teacher has a further stage, which its students do not wait for.
TEACHING_STAGES = {
    "hybrid-16": "hybrid-16-start",
    "hybrid-32": "hybrid-32-stage-2",
    "hybrid-64": "hybrid-64-start",
}
ABLATION_SAMPLES = 100_000
HELPED, HARMED = "edge-64", "edge-16"  # by the paper's weights; their ablations look closer
PILOT_SAMPLES = {"csinet": 80_000, "extendnlnet": 40_000, "crnet": 60_000}


@dataclass(frozen=True)
class Run:
    name: str
    architecture: str
    ratio: int | None
    options: str  # the rest that `neft train` needs
    samples: int
    teacher: str | None = None
    init: str | None = None
    aligned: bool = False
    role: Literal["model", "stage", "ablation", "pilot"] = "model"  # only a model's weights ship

    @property
    def needs(self) -> list[str]:
        return [name for name in (self.teacher, self.init) if name]

    @property
    def arguments(self) -> list[str]:
        """The command, run in the folder that holds all the runs."""
        arguments = ["train", self.architecture, *(["--ratio", str(self.ratio)] if self.ratio else [])]
        arguments += ["--aligned"] * self.aligned + [*self.options.split(), "--samples", str(self.samples)]
        for option, name in (("--teacher", self.teacher), ("--init", self.init)):
            arguments += [option, f"./{name}"] if name else []
        return [*arguments, "-o", self.name]


def _model(architecture: str, ratio: int, samples: int, options: str = "") -> Run:
    return Run(f"{architecture}-{ratio}", architecture, ratio, options, samples)


def _teacher(student: str, ratio: int) -> str:
    name = f"{TEACHERS[student]}-{ratio}"
    return TEACHING_STAGES.get(name, name)


def _student(architecture: str, ratio: int, samples: int, options: str) -> Run:
    teacher = _teacher(architecture, ratio)
    return replace(_model(architecture, ratio, samples, options), teacher=teacher, init=teacher)


def _finished(*stages: Run, finish: list[int]) -> Iterable[Run]:
    """The stages, then a finishing one for each count of samples. Each starts from the one before."""
    first = stages[0]
    *early, last = *stages, *(replace(first, options=FINISH, samples=n, teacher=None) for n in finish)
    start = first.init
    for number, stage in enumerate(early, 1):
        name = f"{first.name}-stage-{number}" if number > 1 else f"{first.name}-start"
        yield replace(stage, name=name, init=start, role="stage")
        start = name
    yield replace(last, init=start)


MODELS = [
    _model("neft", 16, 1_000_000),
    _model("neft", 32, 1_500_000),
    *_finished(_model("neft", 64, 2_500_000, "--batch 256"), finish=[400_000]),
    *_finished(_model("hybrid", 16, 1_100_000), finish=[900_000]),
    *_finished(
        _model("hybrid", 32, 650_000),
        _model("hybrid", 32, 500_000, "--learning-rate 0.003"),
        finish=[2_000_000],
    ),
    *_finished(_model("hybrid", 64, 2_000_000, "--batch 256"), finish=[1_500_000]),
    *_finished(_student("compact", 16, 750_000, "--learning-rate 0.004"), finish=[1_200_000]),
    _student("compact", 32, 400_000, "--learning-rate 0.004"),
    *_finished(_student("compact", 64, 1_000_000, f"--learning-rate 0.005 {FAVOUR}"), finish=[1_800_000]),
    *_finished(
        _student("edge", 16, 400_000, "--learning-rate 0.004"),
        _student("edge", 16, 400_000, "--learning-rate 0.003"),
        finish=[400_000, 2_400_000],
    ),
    *_finished(
        _student("edge", 32, 1_200_000, "--batch 256 --learning-rate 0.004"), finish=[400_000, 2_600_000]
    ),
    *_finished(_student("edge", 64, 1_000_000, "--batch 256 --learning-rate 0.004"), finish=[1_800_000]),
    Run("neft-aligned-64", "neft", 64, "--learning-rate 0.003", 150_000, aligned=True),
    Run("edge-aligned-64", "edge", 64, "--learning-rate 0.003", 150_000, aligned=True),
    Run("edge-64bit", "edge", None, "--bits 64 --learning-rate 0.004", 100_000, aligned=True),
]
# Each fills the time that the `neft` of its ratio took on the same core, and is finished if that one is.
# All take the `fast` recipe, which wins each pair of pilots.
BASELINES = [
    _model("csinet", 16, 1_080_000),
    _model("csinet", 32, 1_720_000),
    *_finished(_model("csinet", 64, 2_150_000), finish=[400_000]),
    _model("extendnlnet", 16, 510_000),
    _model("extendnlnet", 32, 755_000),
    *_finished(_model("extendnlnet", 64, 900_000), finish=[170_000]),
    _model("crnet", 16, 680_000, "--no-compile"),  # compiling slows it
]
PILOTS = [
    Run(f"{architecture}-16-pilot-{recipe}", architecture, 16, f"--recipe {recipe}", samples, role="pilot")
    for architecture, samples in PILOT_SAMPLES.items()
    for recipe in ("fast", "adam")
]


def _ablations(student: str, ratio: int) -> Iterable[Run]:
    """All start from nothing, on one budget, so that only the distillation differs."""
    model = replace(_model(student, ratio, ABLATION_SAMPLES), role="ablation")
    kinds = {"full": "", "output-only": "--attention-weight 0 --codeword-weight 0", "no-teacher": ""}
    if model.name in (HELPED, HARMED):
        kinds |= {f"no-{level}": f"--{level}-weight 0" for level in ("attention", "codeword")}
    if model.name == HARMED:
        kinds["light-codeword"] = "--codeword-weight 0.2"
    if model.name == HELPED:
        kinds |= {f"{kind}-seed-{n}": f"--seed {n}" for kind in ("full", "no-teacher") for n in (1, 2)}
    for kind, options in kinds.items():
        teacher = None if "no-teacher" in kind else _teacher(student, ratio)
        yield replace(model, name=f"{model.name}-{kind}", options=f"{FAVOUR} {options}", teacher=teacher)


ABLATIONS = [run for student in TEACHERS for ratio in RATIOS for run in _ablations(student, ratio)]
RUNS = {run.name: run for run in (*MODELS, *BASELINES, *PILOTS, *ABLATIONS)}


def select(patterns: Sequence[str], budget: float = 1) -> list[Run]:
    """The runs whose names match, and those that they learn or start from, at `budget` times the samples."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in RUNS):
            raise unknown_name("run", pattern, RUNS)
    chosen = [run for name, run in RUNS.items() if any(fnmatchcase(name, each) for each in patterns)]
    if missing := {name for run in chosen for name in run.needs} - {run.name for run in chosen}:
        return select([*patterns, *missing], budget)
    return [replace(run, samples=max(1, round(run.samples * budget))) for run in chosen]
