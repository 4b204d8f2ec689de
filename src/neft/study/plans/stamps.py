"""What a run was trained from, so that a study never shows an old model under a changed plan."""

import ast
import copy
import hashlib
import importlib.util
import json
from pathlib import Path
from typing import Any

from neft import catalog, plugins
from neft.channels.files.text import read_text
from neft.modelfile import canonical
from neft.study.plans.grounds import Ground, training_options
from neft.study.plans.plan import SOURCES, DataSet, Plan, Run

STAMP_NAME = "study.json"  # in a run's folder
_IN_ITS_OWN_PART = (*SOURCES, "device")  # where a run is trained changes no more than its rounding

Stamp = dict[str, str]  # a digest for each thing that may change, under its name for people


def stamps(plan: Plan, grounds: dict[DataSet, Ground]) -> dict[str, Stamp]:
    found: dict[str, Stamp] = {}
    for name, run in plan.runs.items():
        source: Any = grounds[run.data].source
        options = {key: value for key, value in run.options.items() if key not in _IN_ITS_OWN_PART}
        named = (run.architecture, run.options.get("loss"), run.options.get("optimiser"))
        parts = {
            "budget or option": [run.architecture, options],
            "data set": [source.fingerprint, source.layout.to_json()],
            "version of its code": [
                own_code(each) for each in named if each and plugins.is_plugin(str(each))
            ],
            "teacher or start": {role: _source(plan, run, role, found) for role in SOURCES},
        }
        found[name] = {part: hashlib.sha256(canonical(value)).hexdigest() for part, value in parts.items()}
    return found


def read_stamp(run_folder: Path) -> Stamp | None:
    try:
        return dict(json.loads((run_folder / STAMP_NAME).read_bytes()))
    except OSError, TypeError, ValueError:
        return None


def _source(plan: Plan, run: Run, role: str, earlier: dict[str, Stamp]) -> Any:
    if role in run.needs:
        return earlier[run.needs[role]]
    model = catalog.find(training_options(plan, run)[role]).model if role in run.options else None
    return model and model.weights_hash


def own_code(name: str) -> list[str]:
    """The top-level statements of its module that `module:name` leads to, without comments or layout.

    So a second network can be added to the module, and the first is not trained again.
    """
    module, _, wanted = name.partition(":")
    try:
        spec = importlib.util.find_spec(module)
        if not (spec and spec.origin) or "site-packages" in spec.origin:  # a library's is known by its name
            return []
        body = ast.parse(read_text(Path(spec.origin))).body
    except Exception:  # the run itself reports what is wrong with its module
        return []
    statements = [each for statement in body for each in _one_name_an_import(statement)]
    reached, waiting = set(), {wanted}
    while waiting:
        sought = waiting.pop()
        for at, statement in enumerate(statements):
            if at not in reached and sought in _names_defined(statement):
                reached.add(at)
                waiting |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    return [ast.unparse(statements[at]) for at in sorted(reached)]


def _one_name_an_import(statement: ast.stmt) -> list[ast.stmt]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [copy.replace(statement, names=[alias]) for alias in statement.names]
    return [statement]


def _names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = list(ast.walk(statement))
    imported = {node.asname or node.name.partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    return imported | {
        node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
