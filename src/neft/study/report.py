"""One self-contained HTML page of tables and figures, and the same as files for a paper."""

import base64
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import jinja2

from neft import atomic
from neft.errors import NeftError
from neft.study.figures.base import COLUMN, Plot
from neft.study.tables import Table


def write_report(
    path: Path,
    title: str,
    tables: Sequence[Table],
    plots: Sequence[Plot],
    force: bool = False,
    assets: Path | None = None,
) -> None:
    """Write the page, and into the folder `assets` each figure as PDF and PNG, each table as CSV and LaTeX.

    Nothing is written if any of these files exists, unless `force` is set.
    """
    path = Path(path)
    check_report_path(path, force)
    images = [plot.render("png") for plot in plots]
    files: dict[Path, bytes] = {}
    if assets is not None:
        for stem, plot, image in zip(
            _stems(assets, (plot.name for plot in plots)), plots, images, strict=True
        ):
            files |= {stem.with_suffix(".png"): image, stem.with_suffix(".pdf"): plot.render("pdf")}
        for stem, table in zip(_stems(assets, (table.title for table in tables)), tables, strict=True):
            # Without the byte order mark, Excel misreads everything but ASCII.
            csv = table.to_csv()
            files[stem.with_suffix(".csv")] = csv.encode("ascii" if csv.isascii() else "utf-8-sig")
            files[stem.with_suffix(".tex")] = table.to_latex().encode()
    figures = [
        {
            "caption": plot.caption,
            "wide": plot.figure.get_figwidth() > COLUMN,
            "png": base64.b64encode(image).decode(),
        }
        for plot, image in zip(plots, images, strict=True)
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neft.study", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.get_template("report.html").render(title=title, tables=tables, figures=figures)
    files[path] = page.encode(errors="replace")
    for file in files:
        atomic.refuse_existing(file, force)
    for file, content in files.items():
        atomic.write_bytes(file, content, force)


def check_report_path(path: Path, force: bool) -> None:
    """Raise unless `write_report` would take `path`. Call it before long work, to fail early."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise NeftError(f"A report is a web page; give {path} the ending .html.")
    atomic.refuse_existing(path, force)


def _stems(folder: Path, names: Iterable[str]) -> list[Path]:
    """A safe and distinct file name in `folder`, without its ending, for each of `names`."""
    stems: list[str] = []
    for name in names:
        stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "untitled"
        while stem in stems:
            stem += f"-{len(stems) + 1}"
        stems.append(stem)
    return [Path(folder, stem) for stem in stems]
