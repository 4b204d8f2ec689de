"""One table in each of its forms. Users' text stays text in all of them."""

from __future__ import annotations

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

from neft.evaluation.comparison import spreadsheet_text
from neft.study.tables.cells import Cell, Column, Interval, Spread, figure, one_line

if TYPE_CHECKING:
    import rich.console

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"ρ": r"$\rho$", "γ": r"$\gamma$", "λ": r"$\lambda$", "µ": r"$\mu$", "–": "--", "−": "$-$"}
    | {"×": r"$\times$", "±": r"$\pm$", "²": "$^2$", "`": "'"}
)
COLUMN_CHARACTERS = 62  # as many as fit one of a journal's two columns
_SHRINK_TO_FIT = r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi"
# pdfLaTeX stops at a character that it does not know.
_BEYOND_LATEX = re.compile(r"[^\x20-\x7eÀ-ÏÑ-Ýß-ïñ-ýÿ°…]")


@dataclass(frozen=True)
class Table:
    """Print one with Rich.

    Attributes:
        columns: A `Column`, or a bare heading, for each cell of a row.
        keys: The first so many columns name a row, and are repeated if the table must be split.
        groups: One entry for each row. A figure is best among the rows whose entries are equal. A frozenset
            puts a row in several groups.
    """

    title: str
    columns: Sequence[str | Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    keys: int = 1
    groups: Sequence[Hashable] = ()

    @cached_property
    def _typed(self) -> list[Column]:
        return [Column(column) if isinstance(column, str) else column for column in self.columns]

    @cached_property
    def headings(self) -> list[str]:
        return [one_line(column.heading) for column in self._typed]

    @cached_property
    def cells(self) -> list[list[str]]:
        return [
            [column.show(cell) for column, cell in zip(self._typed, row, strict=True)] for row in self.rows
        ]

    @cached_property
    def numeric(self) -> list[bool]:
        """Whether each column holds figures, which are aligned right and never broken."""
        return [any(figure(row[at]) is not None for row in self.rows) for at in range(len(self.columns))]

    @cached_property
    def best(self) -> set[tuple[int, int]]:
        """The row and column of each figure that beats its rivals, or shows the same digits as the winner."""
        rivals: dict[tuple[Hashable, int], dict[int, float]] = defaultdict(dict)
        for number, row in enumerate(self.rows):
            entry = self.groups[number] if self.groups else None
            for group, at in product(entry if isinstance(entry, frozenset) else [entry], range(len(row))):
                if self._typed[at].best and (value := figure(row[at])) is not None:
                    rivals[group, at][number] = value
        found = set()
        for (_, at), values in rivals.items():
            column = self._typed[at]
            winner = column.show((min if column.best == "low" else max)(values.values()))
            found |= {(row, at) for row in values if len(values) > 1 and column.show(values[row]) == winner}
        return found

    def __rich_console__(
        self, console: rich.console.Console, options: rich.console.ConsoleOptions
    ) -> Iterator[rich.console.RenderableType]:
        from rich.text import Text

        from neft.study.tables.terminal import to_rich

        yield Text(one_line(self.title), style="bold")
        yield from to_rich(self, options.max_width)
        if self.note:
            yield Text(one_line(self.note), style="dim")
        yield Text()

    def to_csv(self) -> str:
        """Headings and rows alone, in full precision. An interval or a spread has columns of its own."""
        columns: list[list[Any]] = []
        for at, heading in enumerate(self.headings):
            cells = [row[at] for row in self.rows]
            columns.append([heading, *(cell if isinstance(cell, str) else figure(cell) for cell in cells)])
            for kind in Interval, Spread:
                for part in kind._fields[1:] * any(isinstance(cell, kind) for cell in cells):
                    columns.append([f"{heading}, {part}", *(getattr(cell, part, None) for cell in cells)])
        file = io.StringIO()
        csv.writer(file).writerows(
            [spreadsheet_text(one_line(cell)) if isinstance(cell, str) else cell for cell in row]
            for row in zip(*columns, strict=True)
        )
        return file.getvalue()

    def to_latex(self, label: str | None = None) -> str:
        """A floating table, labelled `tab:` and `label` or its title. It needs the package booktabs.

        A wide one spans both columns, and with the package graphicx it shrinks if it must.
        """

        def minus(number: str) -> str:
            return re.sub(r"(?<!e)-", "$-$", _latex(number))

        head, *body = (" & ".join(row) + r" \\" for row in self._marked(_latex, minus, r"\textbf{{{}}}"))
        alignment = "".join("r" if numeric else "l" for numeric in self.numeric)
        width = sum(max(map(len, column)) + 2 for column in zip(self.headings, *self.cells, strict=True))
        kind = "table*" if width > COLUMN_CHARACTERS else "table"
        lines = [rf"\begin{{{kind}}}", rf"\caption{{{_latex(self.title)}}}"]
        lines += [
            rf"\label{{tab:{slug(label or self.title)}}}",
            r"\smallskip\small\setlength{\tabcolsep}{4pt}",
        ]
        lines += [rf"\sbox0{{\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
        lines += [r"\bottomrule", r"\end{tabular}}", _SHRINK_TO_FIT, r"\centerline{\usebox0}"]
        lines += [rf"\smallskip{{\footnotesize {_latex(self.note)}\par}}"] * bool(self.note)
        return "\n".join([*lines, rf"\end{{{kind}}}", ""])

    def to_markdown(self) -> str:
        head, *body = (f"| {' | '.join(row)} |" for row in self._marked(_markdown, str, "**{}**"))
        rule = "|" + "|".join("---:" if numeric else "---" for numeric in self.numeric) + "|"
        title = f"**{_markdown(self.title)}**" if self.title else ""
        return "\n\n".join(filter(None, [title, "\n".join([head, rule, *body]), _markdown(self.note)])) + "\n"

    def _marked(self, text: Callable[[str], str], number: Callable[[str], str], bold: str) -> list[list[str]]:
        """The headings and then the rows, in a markup language."""
        lines = [list(map(text, self.headings))]
        for row, shown in enumerate(self.cells):
            line = [
                (text if figure(self.rows[row][at]) is None else number)(each)
                for at, each in enumerate(shown)
            ]
            lines.append(
                [bold.format(each) if (row, at) in self.best else each for at, each in enumerate(line)]
            )
        return lines


def slug(name: str) -> str:
    """A name that is safe for a file, and for a LaTeX label."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "untitled"


def _latex(text: str) -> str:
    return _BEYOND_LATEX.sub(lambda found: f"(U+{ord(found[0]):04X})", one_line(text).translate(_LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", one_line(text))
