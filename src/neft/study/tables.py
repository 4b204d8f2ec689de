"""One table, for a terminal, a spreadsheet, a paper or a page. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

from neft.evaluation import Comparison, Scores, Unmet
from neft.evaluation.comparison import spreadsheet_text

if TYPE_CHECKING:
    import rich.console
    import rich.table

Cell = str | int | float | None
MISSING, UNMET = "–", "not met"
NMSES = {"nmse_db": "NMSE", "mean_nmse_db": "mean of ratios"}

_NUMBER = r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"
_FIGURE = re.compile(rf"[±\[]?{_NUMBER}(?:, {_NUMBER}\]| ?[%×xkMG]| (?:dB|[mµ]?s|[kMG]B))?|{UNMET}")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"ρ": r"$\rho$", "γ": r"$\gamma$", "λ": r"$\lambda$", "µ": r"$\mu$", "–": "--", "−": "$-$"}
    | {"×": r"$\times$", "±": r"$\pm$"}
)


@dataclass(frozen=True)
class Table:
    """A cell is text, a whole number, a float (shown to two places) or None. Text may spell a number.

    Print one with Rich. The first `keys` columns name a row, and are repeated if the table must be split.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    keys: int = 1

    @property
    def cells(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        """Whether each column holds figures, which are aligned right and never broken."""
        cells = self.cells
        return [any(_FIGURE.fullmatch(row[at]) for row in cells) for at in range(len(self.columns))]

    def __rich_console__(
        self, console: "rich.console.Console", options: "rich.console.ConsoleOptions"
    ) -> Iterator["rich.console.RenderableType"]:
        from rich.text import Text

        yield Text(_text(self.title), style="bold")
        yield from self.to_rich(options.max_width)
        if self.note:
            yield Text(_text(self.note), style="dim")
        yield Text()

    def to_rich(self, width: int = 80) -> list["rich.table.Table"]:
        """As few Rich tables as show every figure whole in `width` columns. Only text is wrapped."""
        from rich.cells import cell_len

        least, most = [], []
        for at, heading in enumerate(map(_text, self.columns)):
            cells = [row[at] for row in self.cells]
            words = [min(cell_len(word), width // 4) for text in (heading, *cells) for word in text.split()]
            least.append(max([1, *words, *map(cell_len, filter(_FIGURE.fullmatch, cells))]))
            most.append(max(map(cell_len, (heading, *cells))))
        keys = list(range(min(self.keys, len(least))))
        parts: list[list[int]] = [[]]
        for at in range(len(keys), len(least)):
            if parts[-1] and sum(least[column] + 2 for column in (*keys, *parts[-1], at)) - 2 > width:
                parts.append([])
            parts[-1].append(at)
        return [self._rich_part([*keys, *part], least, most, width) for part in parts]

    def _rich_part(
        self, shown: list[int], least: list[int], most: list[int], width: int
    ) -> "rich.table.Table":
        import rich.box
        import rich.table
        from rich.text import Text

        numeric, widths = self.numeric, {at: least[at] for at in shown}
        spare = width + 2 - sum(size + 2 for size in widths.values())
        # Spare room unwraps text first, and then the shortest headings. Text gives way if there is none.
        for at in sorted(shown, key=lambda at: (numeric[at], most[at] - least[at])):
            wanted = most[at] - least[at]
            change = wanted * (wanted <= spare) if numeric[at] else max(min(spare, wanted), 1 - least[at])
            widths[at], spare = widths[at] + change, spare - change
        table = rich.table.Table(
            box=rich.box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False
        )
        for at in shown:
            heading = Text(_text(self.columns[at]))
            table.add_column(
                heading, justify="right" if numeric[at] else "left", width=widths[at], overflow="fold"
            )
        for row in self.cells:
            table.add_row(*(Text(row[at]) for at in shown))
        return table

    def to_csv(self) -> str:
        """Headings and rows alone, with numbers as a spreadsheet reads them."""

        def field(text: str) -> str:
            if re.fullmatch(_NUMBER, text):
                return text.replace(",", "")
            return "" if text == MISSING else spreadsheet_text(text)

        file = io.StringIO()
        csv.writer(file).writerows(map(field, row) for row in (map(_text, self.columns), *self.cells))
        return file.getvalue()

    def to_latex(self) -> str:
        """A floating table that needs the booktabs package."""

        def line(cells: Sequence[str]) -> str:
            return " & ".join(map(_latex, cells)) + r" \\"

        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        head = [r"\begin{table}", r"\centering\small", rf"\caption{{{_latex(self.title)}}}"]
        grid = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(self.columns), r"\midrule"]
        grid += [*map(line, self.cells), r"\bottomrule", r"\end{tabular}"]
        note = [rf"\par\smallskip{{\footnotesize {_latex(self.note)}}}"] * bool(self.note)
        return "\n".join([*head, *grid, *note, r"\end{table}", ""])

    def to_markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return "| " + " | ".join(map(_markdown, cells)) + " |"

        rule = "|" + "|".join("---:" if numeric else "---" for numeric in self.numeric) + "|"
        grid = "\n".join([line(self.columns), rule, *map(line, self.cells)])
        title = f"**{_markdown(self.title)}**" if self.title else ""
        return "\n\n".join(filter(None, [title, grid, _markdown(self.note)])) + "\n"


def _text(cell: Cell) -> str:
    """One line, free of the control characters that a terminal would act on."""
    if cell is None:
        return MISSING
    if isinstance(cell, str):
        return "".join(character if character.isprintable() else " " for character in cell)
    return f"{cell:,}" if isinstance(cell, Integral) else f"{cell:z.2f}"


def _latex(text: str) -> str:
    escaped = _text(text).translate(_LATEX)
    return re.sub(r"(?<!e)-(?=\d)", "$-$", escaped) if _FIGURE.fullmatch(text) else escaped


def _markdown(text: str) -> str:
    return text if _FIGURE.fullmatch(text) else re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", _text(text))


def comparison_tables(comparison: Comparison) -> list[Table]:
    """What `neft evaluate` prints: errors and similarity, then rate–distortion and link where they apply."""
    tables = [_errors(comparison)]
    if comparison.scored:
        tables.append(_similarity(comparison.scored))
    if several_budgets(comparison):
        tables += [_rate_distortion(comparison, score) for score in NMSES]
    if any(scores.link for scores in comparison.scored):
        tables.append(_link(comparison.scored))
    return tables


def several_budgets(comparison: Comparison) -> bool:
    return any(len(rows) > 1 for rows in series(comparison).values())


def series(comparison: Comparison) -> dict[str, list[Scores | Unmet]]:
    """Each codec's rows by rising budget. Codecs that share a name are told apart by a number."""
    groups: dict[str, list[Scores | Unmet]] = {}
    for row in sorted(comparison, key=lambda row: [other.codec for other in comparison].index(row.codec)):
        label, repeat = row.codec, 1
        while any(other.bits == row.bits for other in groups.get(label, [])):
            repeat += 1
            label = f"{row.codec} ({repeat})"
        groups.setdefault(label, []).append(row)
    return {label: sorted(rows, key=lambda row: row.bits) for label, rows in groups.items()}


def _errors(comparison: Comparison) -> Table:
    def figures(row: Scores | Unmet) -> list[Cell]:
        if isinstance(row, Unmet):
            return [UNMET, *[None] * 4]
        interval = "[{:z.2f}, {:z.2f}]".format(*row.intervals["nmse_db"]) if row.intervals else None
        return [row.nmse_db, interval, row.mean_nmse_db, row.median_db, row.p95_db]

    notes = [
        comparison.note,
        "NMSE is total error over total power. The mean, median and 95th percentile are",
    ]
    notes.append("of each channel's own ratio.")
    for row in comparison.scored:
        if row.zero_channels:
            verb = "channel is" if row.zero_channels == 1 else "channels are"
            notes.append(f"{row.zero_channels:,} {verb} all zero, of {row.count:,}, and left out of those.")
        if row.noise_snr is not None:
            notes.append(
                f"Encoders saw noise at an SNR of {row.noise_snr:g} dB; scores are against clean channels."
            )
        if row.bit_error_rate:
            notes.append(f"Payload bits were flipped with probability {row.bit_error_rate:g}.")
    notes += [row.reason for row in comparison if isinstance(row, Unmet)]
    columns = ["Codec", "Bits", "NMSE", "95% interval", "Mean ratio", "Median", "95th pct."]
    rows = [[row.codec, row.bits, *figures(row)] for row in comparison]
    return Table("Error in dB", columns, rows, " ".join(filter(None, dict.fromkeys(notes))), keys=2)


def _similarity(scored: list[Scores]) -> Table:
    rows: list[list[Cell]] = [
        [row.codec, row.bits, f"{row.rho:.6f}", f"{row.sgcs:.6f}", row.trained_on, row.quantisation or None]
        for row in scored
    ]
    columns = ["Codec", "Bits", "rho", "SGCS", "Trained on", "Quantisation"]
    return Table("Similarity and training", columns, rows, keys=2)


def _rate_distortion(comparison: Comparison, score: str) -> Table:
    budgets = sorted({row.bits for row in comparison})
    rows: list[list[Cell]] = []
    for label, own in series(comparison).items():
        cells: dict[int, Cell] = {
            row.bits: UNMET if isinstance(row, Unmet) else getattr(row, score) for row in own
        }
        rows.append([label, *map(cells.get, budgets)])
    return Table(
        f"Rate–distortion: {NMSES[score]} in dB", ["Codec", *(f"{bits:,} bits" for bits in budgets)], rows
    )


def _link(scored: list[Scores]) -> Table:
    rows: list[list[Cell]] = []
    for row in scored:
        for link in row.link:
            rates = link.beamforming_rate, link.perfect_beamforming_rate, link.sum_rate, link.perfect_sum_rate
            rows.append([row.codec, row.bits, f"{link.snr_db:g}", f"{link.beamforming_gain_db:z.3f}", *rates])
    users = next(link.users for row in scored for link in row.link)
    columns = ["Codec", "Bits", "SNR, dB", "Beam gain, dB", "Beam rate", "Perfect beam rate"]
    note = (
        "Rates are in bit/s/Hz. A beam serves one user, and its gain is against one from perfect CSI. "
        f"The sum rate is of {users} served at once by zero forcing."
    )
    return Table("Link", [*columns, "Sum rate", "Perfect sum rate"], rows, note, keys=3)
