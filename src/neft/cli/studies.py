"""The commands that measure codecs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import neft
from neft import atomic
from neft.cli.codecs import CODEC_HELP
from neft.cli.options import (
    FILE,
    GEOMETRY,
    SCENARIO,
    Bits,
    Data,
    Force,
    Json,
    Report,
    Seed,
    with_data_options,
)
from neft.cli.output import progress_bar, show, show_json, tell

Codecs = Annotated[list[str], Argument(metavar="CODEC...", help=CODEC_HELP)]


def demo(report: Report = None, force: Force = False) -> None:
    """Compress and restore channels with a pretrained NEFT and the geometric codec."""
    from neft.study import demo as study

    _check_report(report, force)
    with progress_bar("Scoring") as progress:
        shown = study.run(progress)
    if report:
        _write_report(report, "neft demo", shown.tables, shown.plots(), force)
    show(shown.tables)
    if not report:
        tell("For figures, run `neft demo --report demo.html`. `neft --help` lists the other commands.")


@with_data_options(FILE | SCENARIO | GEOMETRY)
def evaluate(
    codecs: Codecs,
    data: Data = None,
    bits: Annotated[list[int] | None, Option(help="A whole payload. Repeat it for several budgets.")] = None,
    count: Annotated[int | None, Option("--count", "-n", help="Score at most this many channels.")] = None,
    all_rows: Annotated[bool, Option("--all-rows", help="Score a file's training rows too.")] = False,
    link_snr: Annotated[list[float] | None, Option(metavar="DB", help="Add link scores at this SNR.")] = None,
    users: Annotated[int, Option(help="Served at once, for the sum rate.")] = 4,
    noise_snr: Annotated[float | None, Option(metavar="DB", help="Add noise before the encoder.")] = None,
    bit_error_rate: Annotated[float, Option(metavar="P", help="Flip payload bits.")] = 0,
    seed: Seed = 0,
    json: Json = False,
    report: Report = None,
    assets: Annotated[Path | None, Option(metavar="FOLDER", help="Also save the report's parts.")] = None,
    save_scores: Annotated[
        Path | None, Option(metavar="FILE", help="Each channel's, as .csv or .npz.")
    ] = None,
    force: Force = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Score codecs side by side, through real payloads."""
    from neft.evaluation.comparison import check_per_channel_path
    from neft.study.tables import comparison_tables

    _check_report(report, force)
    if assets and not report:
        raise neft.NeftError("--assets saves the figures and tables of a report; pass --report too.")
    if save_scores:
        check_per_channel_path(save_scores, force)
    options: dict[str, Any] = {
        "count": count,
        "all_rows": all_rows,
        "data_options": data_options,
        "seed": seed,
    }
    options |= {"link_snrs": link_snr or (), "users": users, "noise_snr": noise_snr}
    with progress_bar("Scoring") as progress:
        comparison = neft.compare(
            codecs, data or None, bits or (), bit_error_rate=bit_error_rate, progress=progress, **options
        )
    tables = comparison_tables(comparison)
    # Files come first, as printing ends the process if a reader such as `head` has closed the pipe.
    if save_scores:
        comparison.save_per_channel(save_scores, force)
    if report:
        from neft.study.figures import comparison_plots

        _write_report(report, "Codecs compared", tables, comparison_plots(comparison), force, assets)
    if json:
        tell(comparison.note)
        show_json(comparison.to_json())
    else:
        show(tables)


@with_data_options(FILE | SCENARIO | GEOMETRY)
def bench(
    codecs: Codecs,
    data: Data = None,
    bits: Bits = None,
    onnx: Annotated[bool, Option(help="Also export each network, and time it on ONNX Runtime.")] = True,
    seconds: Annotated[float, Option(min=0.01, max=600, help="To spend on each figure.")] = 0.5,
    json: Json = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Time each half of each codec, on one core."""
    from dataclasses import asdict

    from neft.study import bench as study

    with progress_bar("Timing") as progress:
        timings = study.run(codecs, data or None, bits, onnx, seconds, data_options, progress)
    if json:
        show_json([asdict(timing) for timing in timings])
    else:
        show([study.table(timings)])


def reproduce(
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER")] = Path("reproduction"),
    train: Annotated[bool, Option("--train", help="Train everything anew, in place of what ships.")] = False,
    only: Annotated[list[str] | None, Option(metavar="NAME", help="Only these runs; takes patterns.")] = None,
    budget: Annotated[float, Option(min=1e-6, help="Multiplies each run's samples, with --train.")] = 1,
    jobs: Annotated[int | None, Option(min=1, help="Runs at a time.  [default: one for each core]")] = None,
    force: Force = False,
) -> None:
    """Make the paper's tables and figures, with the published figures beside ours."""
    from neft.study.reproduction import paper, plan, results, schedule

    report, runs = output / "report.html", plan.select(only or ["*"], budget)
    folder = output / "runs" if train else None
    if folder:  # its report is made again from the runs in the folder, so nothing is lost by replacing it
        force = force or folder.is_dir()
    elif budget != 1:
        raise neft.NeftError("--budget is for training; pass --train too.")
    _check_report(report, force)
    atomic.refuse_existing(output / results.RESULTS_NAME, force)
    if folder:
        with progress_bar("Training") as progress:
            schedule.train_all(runs, folder, jobs, progress)
    with progress_bar("Scoring") as progress:
        scored = results.gather(runs, folder, progress)
    tables = paper.tables(runs, scored)
    _write_report(report, "The NEFT paper, reproduced", tables, paper.plots(scored, folder), force, output)
    results.save(scored, output / results.RESULTS_NAME, force)
    show(tables)


def _check_report(path: Path | None, force: bool) -> None:
    if path:
        from neft.study.report import check_report_path

        check_report_path(path, force)


def _write_report(
    path: Path, title: str, tables: Any, plots: Any, force: bool, assets: Path | None = None
) -> None:
    from neft.study.report import write_report

    write_report(path, title, tables, plots, force, assets)
    tell(f"Wrote {path}.")
