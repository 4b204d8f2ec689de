"""The one way to compile with Numba.

Numba's own cache watches only the file that holds a kernel. So a kernel's cache is named here after all
that goes into its machine code: the kernels that it calls, and the constants and named tuples that they use.
"""

import gc
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from enum import EnumType
from functools import cache, partial, wraps
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import njit, types
from numba.core import cgutils, event
from numba.extending import intrinsic, overload

NOTICE = "Compiling for this machine, which takes up to a minute, once."
# No reassociation: it could fold away the removal of whole cycles.
FAST_MATH = frozenset({"contract", "nsz", "arcp"})


def kernel(function: Any = None, *, reorder_sums: bool = False, inline: bool = False) -> Any:
    """Compile a function, for Python and other kernels to call. Use as `@kernel` or `@kernel(...)`.

    It is compiled when Python first calls it, with all that it calls, and kept on disk if there is anywhere
    to write. It releases the GIL, checks no bounds, and divides by zero as NumPy does. It cannot recurse.
    `py_func` is the plain function.

    Args:
        reorder_sums: Let sums of floats be taken in any order, so that they vectorise.
        inline: Paste it into its callers. Numba optimises each kernel together with all below it, so this
            saves compiling time for one that calls much and is called from few places. Only kernels call it.
    """
    if function is None:
        return partial(kernel, reorder_sums=reorder_sums, inline=inline)
    options: Any = {"error_model": "numpy", "fastmath": {*FAST_MATH, *["reassoc"] * reorder_sums}}
    if inline:
        return njit(inline="always", **options)(function)

    @cache
    def compiled() -> Callable[..., Any]:
        # Not sooner: what the function calls may be defined below it.
        digest = hashlib.sha256(b"\0".join(_ingredients(call, set()))).hexdigest()[:12]
        function.__qualname__ = f"{call.__qualname__}_{digest}"
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            return njit(nogil=True, **options)(function)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return compiled()(*arguments, **named)

    # Unlike a jitted function, an overload is not compiled anew for each constant that it is called with,
    # and has no wrapper for Python.
    overload(call, jit_options=options, strict=False)(lambda *arguments, **named: function)
    vars(call).update(py_func=function, options=options)
    _FUNCTIONS.add(function)
    return call


def _uncounted(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        array = cgutils.create_struct_proxy(kind)(context, builder, value=value)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    for at in range(len(kind) if isinstance(kind, types.BaseTuple) else 0):
        member = _uncounted(context, builder, kind[at], builder.extract_value(value, at))
        value = builder.insert_value(value, member, at)
    return value


def _borrow(typing_context: Any, kind: Any) -> Any:
    return kind(kind), lambda context, builder, _, arguments: _uncounted(context, builder, kind, arguments[0])


# In a kernel, `borrowed(value)` is an array that Python passed in, or nested tuples of them, with no count of
# references. Python holds them until the call ends, and counting takes two atomic steps in every inner call.
borrowed: Any = (lambda value: value) if os.environ.get("NUMBA_DISABLE_JIT") == "1" else intrinsic(_borrow)


def _ingredients(value: Any, seen: set[Any]) -> Iterator[bytes]:
    """All that Numba freezes into machine code when a kernel uses `value`."""
    if hasattr(value, "py_func"):
        yield value.__qualname__.encode()
        if value not in seen:
            seen.add(value)
            for part in _parts(value.py_func, vars(value).get("options", {})):
                yield from _ingredients(part, seen)
    elif value is borrowed:
        yield from _ingredients((_uncounted.__code__, _borrow.__code__), seen)
    elif isinstance(value, CodeType):
        yield value.co_code
        yield from _ingredients((value.co_consts, value.co_names), seen)
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, tuple | list):
        yield repr(getattr(value, "_fields", len(value))).encode()
        for each in value:
            yield from _ingredients(each, seen)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value))).encode()
    elif isinstance(value, type) and issubclass(value, tuple):
        yield from _ingredients(list(getattr(value, "__annotations__", {}).items()), seen)
    elif isinstance(value, EnumType):
        yield repr(value.__members__).encode()
    elif callable(value) or isinstance(value, ModuleType):  # its repr would hold an address or a path
        yield getattr(value, "__name__", "").encode()
    else:
        yield repr(value).encode()


def _parts(function: FunctionType, options: dict[str, Any]) -> Iterator[Any]:
    yield function.__code__, function.__defaults__, list(function.__annotations__.values())
    yield [cell.cell_contents for cell in function.__closure__ or ()], list(options.items())
    names = sorted(_names(function.__code__))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    yield used
    for module in used:
        if isinstance(module, ModuleType):
            yield [vars(module)[name] for name in names if name in vars(module)]


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


class _Compiling(event.Listener):
    """Says once that kernels are being compiled. Numba sends no event for one that it finds in its cache."""

    def __init__(self) -> None:
        self._announced, self._paused_for = False, None

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if dispatcher.py_func in _FUNCTIONS:
            if not self._announced:
                print(NOTICE, file=sys.stderr, flush=True)
            self._announced = True
            if gc.isenabled():  # compiling makes millions of objects, and frees few
                gc.disable()
                self._paused_for = dispatcher

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self._paused_for:
            gc.enable()
            self._paused_for = None


_FUNCTIONS: set[Callable[..., Any]] = set()
LISTENER = _Compiling()
event.register("numba:compile", LISTENER)


@kernel
def times(left: complex, right: complex) -> complex:
    """The product, for inner loops. Either may be real.

    From Python 3.14, Numba's complex `*` calls out to recover infinities, so its loop cannot vectorise.
    """
    return complex(
        left.real * right.real - left.imag * right.imag, left.real * right.imag + left.imag * right.real
    )


@kernel
def power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag
