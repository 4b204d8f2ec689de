"""One run of a study, in a process of its own: python -m neft.study.plans.worker < order.json"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

import neft


def main() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_the_study, daemon=True).start()
    carry_out(order)


def carry_out(order: dict[str, Any]) -> None:
    sys.path += [path for path in order.pop("path") if path not in sys.path]
    failure = Path(order.pop("failure"))
    try:
        neft.train(**order)
    except Exception as error:
        reason = str(error) if isinstance(error, neft.NeftError) else f"{type(error).__name__}: {error}"
        failure.write_text(reason, "utf-8")
        raise


def _end_with_the_study() -> None:
    """However the study ends, its end of the pipe closes. A run left going would keep its folder locked."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
