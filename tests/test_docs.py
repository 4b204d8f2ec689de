"""The pages' examples run, their links lead somewhere, and help can be had on the whole API."""

import importlib
import inspect
import pkgutil
import pydoc
import re
from pathlib import Path

import pytest

import neft

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def has_examples(page):
    """Those on deployment run in test_export.py, which goes on to test the export that they make."""
    return page.stem != "deployment" and re.search(r"^```(python|sh)$", page.read_text("utf-8"), re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page", [*filter(has_examples, PAGES)], ids=lambda page: f"{page.parent.name}-{page.stem}"
)
def test_examples_run(page, run_page, runs_in_process, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}-{page.stem}")
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def public_callables():
    """Every public function and class below the command line, and the methods of those classes."""
    for found in pkgutil.walk_packages(neft.__path__, "neft."):
        if found.name.startswith(("neft.cli", "neft.__main__")):
            continue
        for name, value in vars(importlib.import_module(found.name)).items():
            if name.startswith("_") or getattr(value, "__module__", None) != found.name:
                continue
            if inspect.isfunction(value):
                yield value
            elif inspect.isclass(value):
                for member, method in inspect.getmembers(value, inspect.isfunction):
                    if not member.startswith("_") or member.endswith("__"):
                        yield method


def test_every_signature_can_be_read():
    """An annotation is evaluated when it is read, so one that names a type-checking import would raise."""
    signatures = {each: inspect.signature(each) for each in public_callables()}
    assert "Splits" in str(signatures[neft.Channels.splits])
    for name in neft.__all__:
        value = getattr(neft, name)
        assert value in signatures or inspect.isclass(value)
        assert inspect.getdoc(value).splitlines()[0] in pydoc.render_doc(value, renderer=pydoc.plaintext)
