"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numpy.typing import NDArray

from feeders import limits

type Array = NDArray[Any]

# Numba renews a cached kernel only when its own file changes, though it holds code from the others.
_SOURCES = [*sorted(Path(__file__).parent.glob("*.py")), Path(limits.__file__)]
_STAMP = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES), bool(numba.config.BOUNDSCHECK))


def _compiled[F: Callable[..., Any]](function: F, **options: bool) -> F:
    function.__qualname__ += f"_{_STAMP:08x}"
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles for itself.
        dispatcher.enable_caching()
    return cast(F, dispatcher)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A kernel that lets go of the GIL."""
    return _compiled(function, nogil=True)


def brief[F: Callable[..., Any]](function: F) -> F:
    """A kernel that keeps the GIL, because winning it back from a busy thread takes 5 ms."""
    return _compiled(function)


def helper[F: Callable[..., Any]](function: F) -> F:
    """A function that only kernels call. It counts no references, so it can't make or return arrays."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(F, numba.njit(error_model="numpy", **options)(function))
