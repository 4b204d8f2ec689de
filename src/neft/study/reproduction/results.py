"""What each run of the plan scores, afresh or as it was recorded."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from neft import atomic, catalog
from neft.api.data import Progress
from neft.study.plans.grounds import open_grounds
from neft.study.plans.plan import Plan
from neft.study.plans.running import RESULTS_NAME
from neft.study.plans.scoring import Outcome, score_plan
from neft.training.folder import HISTORY_NAME, read_history

RECORDED = Path(__file__).with_name(RESULTS_NAME)  # as `neft reproduce --train` wrote it


@dataclass(frozen=True)
class Result:
    bits: int
    nmse_db: float
    rho: float
    cost: dict[str, int]  # parameters, macs and encoder_macs
    samples: int  # of this run alone
    cpu_seconds: float
    history: list[dict[str, float]] = field(default_factory=list)
    unit_range_nmse_db: float | None = None


def source(name: str, folder: Path | None) -> catalog.Source | None:
    """A run's model, in `folder` or else among those shipped."""
    return folder / name if folder else catalog.PRETRAINED.get(name)


def score(
    plan: Plan, folder: Path | None, failures: dict[str, str], progress: Progress | None = None
) -> tuple[list[Outcome], dict[str, str]]:
    """As a study does, for the runs that have weights."""
    models = {name: model for name in plan.runs if (model := source(name, folder))}
    if not models:
        return [], {}
    return score_plan(plan, open_grounds(plan), models, failures, progress)


def gather(plan: Plan, outcomes: list[Outcome], folder: Path | None) -> dict[str, Result]:
    """Of the runs that restore channels. Without `folder`, those not scored give what was recorded."""
    recorded = {} if folder else json.loads(RECORDED.read_bytes())
    results = {name: Result(**recorded[name]) for name in plan.runs if name in recorded}
    for outcome in outcomes:
        name, scores = outcome.run, outcome.scores
        if name and scores and scores.nmse_db is not None and scores.rho is not None:
            facts = {key: outcome.training[key] for key in ("cost", "samples", "cpu_seconds")}
            history = (
                read_history(folder / name / HISTORY_NAME)
                if folder
                else recorded.get(name, {}).get("history", [])
            )
            facts |= {"history": history, "unit_range_nmse_db": scores.unit_range_nmse_db}
            results[name] = Result(scores.bits, scores.nmse_db, scores.rho, **facts)
    return {name: results[name] for name in plan.runs if name in results}


def save(results: dict[str, Result], path: Path, force: bool) -> None:
    """One run to a line."""
    lines = (f"{json.dumps(name)}: {json.dumps(asdict(result))}" for name, result in results.items())
    atomic.write_bytes(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode(), force)
