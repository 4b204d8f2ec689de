"""The runs that make every shipped model, the paper's baselines, and Table III's ablations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from neft.errors import unknown_name

RATIOS = (16, 32, 64)
TEACHERS = {"compact": "neft", "edge": "hybrid"}
ABLATION_SAMPLES = 200_000
ABLATIONS = {"full": "", "output-only": "--attention-weight 0 --codeword-weight 0", "no-teacher": ""}
NOISE_SEEDS, NOISE_MODEL = (1, 2), "edge-64"


@dataclass(frozen=True)
class Run:
    name: str
    options: str  # for `neft train`, after the architecture
    samples: int
    teacher: str | None = None
    init: str | None = None

    @property
    def architecture(self) -> str:
        return self.name.partition("-")[0]

    @property
    def ablation(self) -> bool:
        return any(kind in self.name for kind in ABLATIONS)

    @property
    def needs(self) -> list[str]:
        return [name for name in (self.teacher, self.init) if name]

    @property
    def arguments(self) -> list[str]:
        """The command, run in the folder that holds all the runs."""
        arguments = ["train", self.architecture, *self.options.split(), "--samples", str(self.samples)]
        for option, name in (("--teacher", self.teacher), ("--init", self.init)):
            arguments += [option, f"./{name}"] if name else []
        return [*arguments, "-o", self.name]


def _student(member: str, ratio: int, samples: int, rate: float) -> Run:
    teacher = f"{TEACHERS[member]}-{ratio}"
    return Run(f"{member}-{ratio}", f"--ratio {ratio} --learning-rate {rate}", samples, teacher, init=teacher)


def _continued(first: Run, samples: int) -> list[Run]:
    """A model in two stages. Only the second ships."""
    start, ratio = f"{first.name}-start", first.name.rpartition("-")[2]
    second = replace(first, options=f"--ratio {ratio} --learning-rate 0.003", samples=samples, init=start)
    return [replace(first, name=start), second]


MODELS = [
    Run("neft-16", "--ratio 16", 1_000_000),
    Run("neft-32", "--ratio 32", 1_500_000),
    *_continued(Run("neft-64", "--ratio 64", 450_000), 750_000),
    Run("hybrid-16", "--ratio 16", 1_100_000),
    *_continued(Run("hybrid-32", "--ratio 32", 650_000), 500_000),
    *_continued(Run("hybrid-64", "--ratio 64", 600_000), 600_000),
    _student("compact", 16, 750_000, 0.004),
    _student("compact", 32, 400_000, 0.004),
    *_continued(_student("compact", 64, 250_000, 0.004), 250_000),
    *_continued(_student("edge", 16, 400_000, 0.004), 400_000),
    _student("edge", 32, 400_000, 0.005),
    _student("edge", 64, 300_000, 0.005),
    Run("neft-aligned-64", "--ratio 64 --aligned --learning-rate 0.003", 150_000),
    Run("edge-aligned-64", "--ratio 64 --aligned --learning-rate 0.003", 150_000),
    Run("edge-64bit", "--aligned --bits 64 --learning-rate 0.004", 100_000),
]


def _baselines() -> Iterable[Run]:
    """Each gets as many samples as the `neft` of its ratio."""
    for architecture, ratios in (("csinet", RATIOS), ("extendnlnet", RATIOS), ("crnet", (16,))):
        for ratio in ratios:
            samples = sum(run.samples for run in MODELS if run.name.startswith(f"neft-{ratio}"))
            yield Run(f"{architecture}-{ratio}", f"--ratio {ratio}", samples)


def _ablations() -> Iterable[Run]:
    """All start from nothing, on one budget, so that only the distillation differs."""
    for student, teacher in TEACHERS.items():
        for ratio in RATIOS:
            for kind, weights in ABLATIONS.items():
                guide = None if kind == "no-teacher" else f"{teacher}-{ratio}"
                run = Run(f"{student}-{ratio}-{kind}", f"--ratio {ratio} {weights}", ABLATION_SAMPLES, guide)
                yield run
                if f"{student}-{ratio}" == NOISE_MODEL and kind != "output-only":
                    for seed in NOISE_SEEDS:
                        yield replace(
                            run, name=f"{run.name}-seed-{seed}", options=f"{run.options} --seed {seed}"
                        )


RUNS = {run.name: run for run in (*MODELS, *_baselines(), *_ablations())}


def select(patterns: Sequence[str], budget: float = 1) -> list[Run]:
    """The runs whose names match, and those that they learn or start from, at `budget` times the samples."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in RUNS):
            raise unknown_name("run", pattern, RUNS)
    chosen = [run for name, run in RUNS.items() if any(fnmatchcase(name, each) for each in patterns)]
    if missing := {name for run in chosen for name in run.needs} - {run.name for run in chosen}:
        return select([*patterns, *missing], budget)
    return [replace(run, samples=max(1, round(run.samples * budget))) for run in chosen]
