"""The runs that make every shipped model, and Table III's ablations."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from neft.errors import unknown_name

RATIOS = (16, 32, 64)
TEACHERS = {"compact": "neft", "edge": "hybrid"}
ABLATION_SAMPLES = 200_000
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
    def needs(self) -> list[str]:
        return [name for name in (self.teacher, self.init) if name]

    @property
    def arguments(self) -> list[str]:
        """The command, run in the folder that holds all the runs."""
        arguments = ["train", self.architecture, *self.options.split(), "--samples", str(self.samples)]
        for option, name in (("--teacher", self.teacher), ("--init", self.init)):
            arguments += [option, f"./{name}"] if name else []
        return [*arguments, "-o", self.name]


MODELS = [
    Run("neft-16", "--ratio 16", 1_000_000),
]
