"""The commands that run whole studies."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import neft
from neft.cli.options import Force, Json, typed_command
from neft.cli.output import progress_bar, resumable, show, show_json, tell

if TYPE_CHECKING:
    from neft.study.plans.running import Study

Jobs = Annotated[int | None, Option(min=1, help="Runs at a time.  [default: one for each core]")]


def study(
    plan: Annotated[Path, Argument(metavar="PLAN.toml", help="Models, codecs, budgets, seeds and data.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="For the runs and the report.")],
    jobs: Jobs = None,
    json: Json = False,
    force: Annotated[bool, Option("--force", help="Train again what has changed in the plan.")] = False,
) -> None:
    """Train what a plan lacks, score it all, and write one report. Repeat the command to resume."""
    from neft.study.plans.running import run_study

    with _working() as reporting:
        found = run_study(plan, output, jobs=jobs, force=force, **reporting)
    _show(found, json)


def reproduce(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER")] = Path("reproduction"),
    train: Annotated[bool, Option("--train", help="Train everything anew, in place of what ships.")] = False,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only these runs, or priors; takes patterns.")
    ] = None,
    budget: Annotated[float, Option(min=1e-6, help="Multiplies each run's samples, with --train.")] = 1,
    jobs: Jobs = None,
    force: Force = False,
) -> None:
    """Make the paper's tables and figures, with the published figures beside ours."""
    from neft.study.reproduction import running

    with _working() as reporting:
        found = running.reproduce(output, only or ["*"], train, budget, jobs, force, **reporting)
    _show(found)


@contextmanager
def _working() -> Iterator[dict[str, Any]]:
    """A bar for each stage, which is the first word of a remark."""
    bars: dict[str, Any] = {}
    with resumable(), ExitStack() as showing:

        def progress(done: int, total: int, remark: str) -> None:
            stage, _, rest = remark.partition(" ")
            if stage not in bars:
                showing.close()
                bars[stage] = showing.enter_context(progress_bar(stage.capitalize()))
            bars[stage](done, total, rest)

        yield {"progress": progress, "record": {"Command": typed_command()}}


def _show(found: Study, json: bool = False) -> None:
    if json:
        show_json([each.to_json() for each in found.outcomes])
    else:
        show(found.tables)
    if found.failures:
        (name, reason), more = next(iter(found.failures.items())), len(found.failures) - 1
        others = f" {more} more failed too." * bool(more)
        raise neft.NeftError(
            f"{name} failed: {reason.rstrip('.')}.{others} All the rest is in {found.report}."
        )
    if found.report.exists():
        tell(f"Wrote {found.report}.")
