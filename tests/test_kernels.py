"""A kernel's cache lasts exactly as long as all that goes into it."""

import importlib
import sys

import numpy as np
import pytest
from numba.core import event

from neft import kernels
from neft.cores import in_threads
from neft.kernels import times

CALLEE = """
from typing import NamedTuple
import numpy as np
from neft.kernels import kernel

class Pair(NamedTuple):
    first: int
    second: int

OFFSET = 100
TABLE = np.array([10, 20])

@kernel
def look_up(index):
    return TABLE[index] * 1

def unrelated():
    return 5
"""
CALLER = """
import callee
from callee import Pair, look_up
from neft.kernels import kernel

@kernel
def total(pair: Pair):
    return defined_later(pair.first) + callee.OFFSET

@kernel
def defined_later(index):
    return look_up(index)
"""


def test_a_cache_is_used_until_anything_that_went_into_it_changes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)

    def run(old, new):
        """The result, and whether it took compiling."""
        (tmp_path / "callee.py").write_text(CALLEE.replace(old, new))
        importlib.invalidate_caches()
        caller = importlib.import_module("caller")
        with event.install_recorder("numba:compile") as recorder:
            result = caller.total(caller.Pair(0, 1))
        del sys.modules["caller"], sys.modules["callee"]
        return result, bool(recorder.buffer)

    assert run("", "") == (110, True)
    assert run("return 5", "return 6") == (110, False)
    assert run("* 1", "* 2") == (120, True)
    assert run("[10, 20]", "[11, 20]") == (111, True)
    assert run("= 100", "= 200") == (210, True)
    assert run("first: int\n    second: int", "second: int\n    first: int") == (120, True)


def test_compiling_is_announced_once_on_standard_error(capsys):
    first, second = kernels.kernel(lambda: 1), kernels.kernel(lambda: 2)
    listener = type(kernels.LISTENER)()
    for each in (first, second):
        each.py_func.__code__ = each.py_func.__code__.replace(co_filename="<nowhere to cache>")
    with event.install_listener("numba:compile", listener):
        first()
        said = capsys.readouterr()
        assert second() == 2
    assert kernels.NOTICE in said.err
    assert (said.out, *capsys.readouterr()) == ("", "", "")


def test_threads_cover_every_row_once(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    done = []
    in_threads(lambda rows: done.extend(range(rows.start, rows.stop)), 101, 10**5)
    assert sorted(done) == list(range(101))


@pytest.mark.parametrize("left", [np.complex64(1.5 - 2j), np.float32(3), 0.1 + 0.7j])
def test_times_is_the_product_in_the_precision_of_its_factors(left):
    right, product = np.complex64(0.25 + 3j), kernels.kernel(_product)
    assert product(left, right) == (pytest.approx(left * right), type(left) is not complex)


def _product(left, right):
    return times(left, right), isinstance(times(left, right).real, np.float32)
