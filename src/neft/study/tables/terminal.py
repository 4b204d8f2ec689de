"""A table in a terminal of any width."""

from __future__ import annotations

from typing import TYPE_CHECKING

import rich.box
import rich.table
from rich.cells import cell_len
from rich.text import Text

from neft.study.tables.cells import figure

if TYPE_CHECKING:
    from neft.study.tables.table import Table

GAP = 2


def to_rich(table: Table, width: int) -> list[rich.table.Table]:
    """As few Rich tables as show every figure whole in `width` columns. Only text is wrapped."""
    least, most, shown = [], [], table.cells
    for at, heading in enumerate(table.headings):
        texts = [heading, *(row[at] for row in shown)]
        words = [min(cell_len(word), width // 4) for text in texts for word in text.split()]
        figures = [
            text for text, row in zip(texts[1:], table.rows, strict=True) if figure(row[at]) is not None
        ]
        least.append(max([1, *words, *map(cell_len, figures)]))
        most.append(max(map(cell_len, texts)))
    keys = list(range(min(table.keys, len(least))))
    parts: list[list[int]] = [[]]
    for at in range(len(keys), len(least)):
        if parts[-1] and sum(least[column] + GAP for column in (*keys, *parts[-1], at)) - GAP > width:
            parts.append([])
        parts[-1].append(at)
    return [_part(table, {at: least[at] for at in (*keys, *part)}, most, width) for part in parts]


def _part(table: Table, least: dict[int, int], most: list[int], width: int) -> rich.table.Table:
    numeric, widths = table.numeric, dict(least)
    spare = width + GAP - sum(size + GAP for size in widths.values())
    # Spare room unwraps text first, and then the shortest headings. Text gives way if there is none.
    for at in sorted(least, key=lambda at: (numeric[at], most[at] - least[at])):
        wanted = most[at] - least[at]
        change = wanted * (wanted <= spare) if numeric[at] else max(min(spare, wanted), 1 - least[at])
        widths[at], spare = widths[at] + change, spare - change
    part = rich.table.Table(box=rich.box.SIMPLE_HEAD, padding=(0, 1, 0, 0), pad_edge=False, show_edge=False)
    for at, size in widths.items():
        heading = Text(table.headings[at])
        part.add_column(heading, justify="right" if numeric[at] else "left", width=size, overflow="fold")
    for number, row in enumerate(table.cells):
        part.add_row(*(Text(row[at], style="bold" * ((number, at) in table.best)) for at in widths))
    return part
