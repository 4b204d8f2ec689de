"""What each run of the plan scores on the paper's test channels."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from neft import atomic, catalog
from neft.api.data import Progress, counter, scenario
from neft.evaluation import score
from neft.study.reproduction.plan import Run
from neft.training.folder import HISTORY_NAME, read_history

RESULTS_NAME = "results.json"
RECORDED = Path(__file__).with_name(RESULTS_NAME)  # as `neft reproduce --train` wrote it
TEST_CHANNELS = 10_000


@dataclass(frozen=True)
class Result:
    bits: int
    nmse_db: float
    rho: float
    cost: dict[str, int]  # parameters, macs and encoder_macs
    samples: int  # of this run alone
    cpu_seconds: float
    history: list[dict[str, float]]


def source(name: str, folder: Path | None) -> catalog.Entry | None:
    """A run's model, in `folder` or else among those shipped."""
    if folder:
        return catalog.find(folder / name)
    return catalog.built_in(name) if name in catalog.PRETRAINED else None


def gather(runs: Sequence[Run], folder: Path | None, progress: Progress | None = None) -> dict[str, Result]:
    """Runs with weights are scored afresh. The others give what was recorded of them."""
    recorded = {} if folder else json.loads(RECORDED.read_bytes())
    test = scenario("paper").splits().test.sample(TEST_CHANNELS)
    entries = {run.name: source(run.name, folder) for run in runs}
    advance = counter(progress, len(test) * sum(map(bool, entries.values())))
    results = {}
    for name, entry in entries.items():
        if entry and entry.model:
            scores, training = score(entry.build(test.layout), test, progress=advance), entry.model.training
            history = read_history(folder / name / HISTORY_NAME) if folder else recorded[name]["history"]
            facts = {key: training[key] for key in ("cost", "samples", "cpu_seconds")}
            results[name] = Result(scores.bits, scores.nmse_db, scores.rho, history=history, **facts)
        else:
            results[name] = Result(**recorded[name])
    return results


def save(results: dict[str, Result], path: Path, force: bool) -> None:
    """One run to a line."""
    lines = (f"{json.dumps(name)}: {json.dumps(asdict(result))}" for name, result in results.items())
    atomic.write_bytes(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode(), force)
