"""The evaluate command."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import neft
from neft.cli.options import (
    ANY_DATA,
    CODEC_HELP,
    Data,
    Device,
    Force,
    Json,
    Rank,
    Report,
    Seed,
    Subbands,
    typed_command,
    with_options,
)
from neft.cli.output import progress_bar, show, show_json, tell

if TYPE_CHECKING:
    from neft.evaluation import Comparison

Codecs = Annotated[list[str], Argument(metavar="CODEC...", help=CODEC_HELP)]
Labels = Annotated[list[str] | None, Option(metavar="TEXT", help="Name the codecs: once for each, in order.")]


def _repeats(metavar: str, help: str) -> Any:
    return Option(metavar=metavar, help=f"{help} Repeat it for several.")


@with_options("data_options", *ANY_DATA)
def evaluate(
    codecs: Codecs,
    data: Data = None,
    bits: Annotated[list[int] | None, _repeats("N", "The budget for one channel's whole payload.")] = None,
    rank: Rank = None,
    subbands: Subbands = None,
    label: Labels = None,
    count: Annotated[
        int | None, Option("--count", "-n", help="Score at most this many channels, or tracks.")
    ] = None,
    all_rows: Annotated[bool, Option("--all-rows", help="Score a file's training rows too.")] = False,
    link_snr: Annotated[list[float] | None, _repeats("DB", "Add link scores at this SNR.")] = None,
    users: Annotated[
        list[int] | None, _repeats("N", "Served at once for the sum rate; 4 by default.")
    ] = None,
    noise_snr: Annotated[list[float] | None, _repeats("DB", "Add noise before the encoder.")] = None,
    bit_error_rate: Annotated[float, Option(metavar="P", help="Flip payload bits.")] = 0,
    loss_rate: Annotated[float, Option(metavar="P", help="Drop whole reports.")] = 0,
    delay: Annotated[list[int] | None, _repeats("N", "Use feedback N reports after it was taken.")] = None,
    skip_reports: Annotated[
        int, Option(metavar="N", help="Leave each track's first N reports unscored.")
    ] = 0,
    last_report: Annotated[
        bool, Option("--last-report", help="Score only each track's last report.")
    ] = False,
    seed: Seed = 0,
    device: Device = None,
    details: Annotated[bool, Option("--details", help="Print every table, not only the headline.")] = False,
    json: Json = False,
    report: Report = None,
    assets: Annotated[Path | None, Option(metavar="FOLDER", help="Also save the report's parts.")] = None,
    xlim: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The bits that the report's figures show.")
    ] = None,
    ylim: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The NMSE in dB, or SGCS, that they show.")
    ] = None,
    save_scores: Annotated[
        Path | None, Option(metavar="FILE", help="Each channel's, as .csv or .npz.")
    ] = None,
    force: Force = False,
    *,
    data_options: dict[str, Any],
) -> None:
    """Score codecs side by side, through real payloads."""
    from neft.api.contest import Contest
    from neft.study.tables import comparison_tables

    for name, value in {"--assets": assets, "--xlim": xlim, "--ylim": ylim}.items():
        if value is not None and not report:
            raise neft.NeftError(f"{name} is for a report's figures; pass --report too.")
    if details and json:
        raise neft.NeftError("--json holds every score already; drop --details.")
    outputs = _Outputs(report, assets, xlim, ylim, save_scores, force)
    outputs.check()
    contest = Contest.of(
        codecs,
        data or None,
        bits,
        labels=label or None,
        rank=rank,
        subbands=subbands,
        count=count,
        all_rows=all_rows,
        device=device,
        data_options=data_options,
    )
    outputs.check(contest.inputs)
    with progress_bar("Scoring") as progress:
        comparison = contest.run(
            progress,
            link_snrs=link_snr,
            users=users,
            noise_snr=noise_snr,
            bit_error_rate=bit_error_rate,
            loss_rate=loss_rate,
            delay=delay,
            skip_reports=skip_reports,
            last_report=last_report,
            seed=seed,
        )
    if not comparison.scored and not json:
        raise neft.NeftError(" ".join(map(str, comparison)))
    # Files come first, as printing ends the process if a reader such as `head` has closed the pipe.
    outputs.write(comparison)
    if json:
        tell(comparison.note)
        show_json(comparison.to_json())
    else:
        show(comparison_tables(comparison, details))


@dataclass(frozen=True)
class _Outputs:
    report: Path | None
    assets: Path | None
    xlim: str | None
    ylim: str | None
    scores: Path | None
    force: bool

    def check(self, inputs: tuple[Path, ...] = ()) -> None:
        if self.scores:
            from neft.evaluation.comparison import check_per_channel_path

            check_per_channel_path(self.scores, self.force, inputs)
        if self.report:
            from neft.study.figures.scores import NAMES, checked_axes
            from neft.study.report import check_report_path
            from neft.study.tables.scores import TITLES

            check_report_path(self.report, self.force, self.assets, inputs, [*TITLES, *NAMES])
            checked_axes(self.xlim, self.ylim)

    def write(self, comparison: Comparison) -> None:
        if self.scores:
            comparison.save_per_channel(self.scores, self.force)
        if self.report:
            from neft.study.figures import comparison_plots
            from neft.study.tables import comparison_tables

            parts = comparison_tables(comparison), comparison_plots(comparison, self.xlim, self.ylim)
            kept = [*comparison.inputs, *([self.scores.expanduser()] if self.scores else [])]
            save_report(
                self.report, "Codecs compared", *parts, self.force, self.assets, comparison.record, kept
            )


def check_report(path: Path | None, force: bool) -> None:
    if path:
        from neft.study.report import check_report_path

        check_report_path(path, force)


def save_report(
    path: Path,
    title: str,
    tables: Any,
    plots: Any,
    force: bool,
    assets: Path | None = None,
    record: Mapping[str, str] | None = None,
    inputs: Iterable[Path] = (),
) -> None:
    """`write_report`, with the command as it was typed."""
    from neft.study.report import write_report

    record = {"Command": typed_command(), **(record or {})}
    write_report(path, title, tables, plots, force, assets, record, inputs)
    tell(f"Wrote {path}.")
