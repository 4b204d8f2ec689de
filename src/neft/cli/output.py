"""Results go to standard output, and progress to standard error."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

LOG_SECONDS = 10
PIPED_WIDTH = 120


def show(tables: Iterable[Any]) -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else PIPED_WIDTH)
    for table in tables:
        console.print(table)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def tell(remark: str) -> None:
    print(remark, file=sys.stderr)


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        tell("Stopped. Repeat the command to resume.")
        raise


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal. In a log, a line every few seconds."""
    if not sys.stderr.isatty():
        yield _Log(label)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn()
    remark = bars.TextColumn("left  {task.description}", markup=False)
    with bars.Progress(label, *columns, remark, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def advance(done: int, total: int, remark: str) -> None:
            if bar.tasks[0].total is None:  # what was done before a resume says nothing of the speed
                bar.reset(task, total=total, completed=done)
            bar.update(task, completed=done, total=total, description=remark)

        yield advance


class _Log:
    """Time left goes by the speed since the last line, so that a slow start does not count."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.last: tuple[float, int] | None = None

    def __call__(self, done: int, total: int, remark: str) -> None:
        now = time.monotonic()
        then, had = self.last = self.last or (now, done)
        if now - then >= LOG_SECONDS and done > had:
            minutes, seconds = divmod(round((now - then) * (total - done) / (done - had)), 60)
            tell(f"{self.label}: {done:,} of {total:,}, {minutes}:{seconds:02} left  {remark}".rstrip())
            self.last = now, done
