"""How kernels are compiled and cached."""

import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching, runtime, sigutils
from numpy.typing import NDArray

type Array = NDArray[Any]


@cache
def _stamp(module: str) -> int:
    """A hash of a module and all that it imports. Numba's cache looks at a kernel's own file alone."""
    source = Path(str(sys.modules[module].__file__)).read_text()
    stamp = zlib.crc32(source.encode(), bool(numba.config.BOUNDSCHECK))
    for package, names in re.findall(r"^from (feeders\S*) import (.*)", source, re.MULTILINE):
        for used in [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]:
            if used in sys.modules and not hasattr(sys.modules[used], "__path__"):
                stamp = zlib.crc32(_stamp(used).to_bytes(4), stamp)
    return stamp


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all that a compilation needs, which takes half a second."""
        runtime.rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            found = self._load_overload(signature, context)
            # Ranks that compile at the same time can leave one signature's code under another's name.
            if found and tuple(found.signature.args) == tuple(sigutils.normalize_signature(signature)[0]):
                return found
        return None


def _compiled[F: Callable[..., Any]](function: F, **options: bool) -> F:
    function.__qualname__ += f"_{_stamp(function.__module__):08x}"
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that lets go of the GIL."""
    return _compiled(function, nogil=True)


def brief[F: Callable[..., Any]](function: F) -> F:
    """A kernel that keeps the GIL, because winning it back from a busy thread takes 5 ms."""
    return _compiled(function)


def helper[F: Callable[..., Any]](function: F, **more: Any) -> F:
    """A function that only kernels call. It counts no references, so it can't make or return arrays."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(error_model="numpy", **options, **more)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A helper that is compiled into each caller, with the constants that it is given."""
    return helper(function, inline="always")
