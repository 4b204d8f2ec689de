"""One distinct label for each codec of a comparison."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from neft.errors import NeftError


def distinct(names: Sequence[str], sources: Sequence[object]) -> list[str]:
    """Models that share a name gain the folders that tell them apart. Whatever is still alike is numbered."""
    labels = list(names)
    for name in [name for name, count in Counter(names).items() if count > 1]:
        folders = {at: _folders(sources[at], name) for at in range(len(names)) if names[at] == name}
        depth = 1
        while len({parts[-depth:] for parts in folders.values()}) < len(set(folders.values())):
            depth += 1
        if len(set(folders.values())) > 1:
            for at, parts in folders.items():
                labels[at] = "/".join([*parts[-depth:], name])
    unique: list[str] = []
    for label in labels:
        repeats = (f"{label} ({number})" for number in range(2, len(labels) + 2))
        unique.append(
            next(each for each in repeats if each not in labels + unique) if label in unique else label
        )
    return unique


def checked(labels: Sequence[str], codecs: int) -> list[str]:
    if len(labels) != codecs:
        raise NeftError(f"Give one --label for each codec, in their order: {codecs}, not {len(labels)}.")
    if len(set(labels)) < len(labels) or not all(
        isinstance(label, str) and label.strip() for label in labels
    ):
        raise NeftError("Each --label must be text, and differ from the others.")
    return list(labels)


def _folders(source: object, name: str) -> tuple[str, ...]:
    """Those above the model called `name`, if it is on disk."""
    if not isinstance(source, str | os.PathLike) or not (path := Path(source).expanduser()).exists():
        return ()
    path = path.resolve()
    own = path.parent if path.is_file() and path.stem != name else path
    return own.parent.parts[1:]
