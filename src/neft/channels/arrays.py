"""The --array option: a count, a grid or antenna positions, made into a layout."""

import re
from typing import Any

from neft.channels.layout import Layout
from neft.errors import NeftError


def make_layout(
    tx: int | None,
    rx: int = 1,
    subcarriers: int = 1,
    *,
    array: Any = None,
    carrier: float | None = None,
    subcarrier_spacing: float | None = None,
) -> Layout:
    """`array` is a count (1024) or a grid ("128x8")."""
    sizes = re.fullmatch(r"(\d+)(?:x(\d+))?", str(tx if array is None else array))
    if not sizes:
        raise NeftError(f"--array takes a count such as 1024 or a grid such as 128x8, not {array!r}.")
    columns, rows = int(sizes[1]), int(sizes[2] or 1)
    grid = (columns, rows) if rows > 1 else None
    return Layout(tx or columns * rows, rx, subcarriers, grid, None, carrier, subcarrier_spacing)
