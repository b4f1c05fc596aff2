"""Memory for batches."""

import math
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feeders.core.types import Array

_SMALL = 1 << 17  # Below this, the C library reuses memory well.
_SPARE = 16 << 20  # Room for a larger batch to come. Pages that are never touched cost nothing.
_WASTE = 32  # A block serves arrays down to this share of its size.


class _Current(threading.local):
    pool: "Pool | None" = None


_current = _Current()


class Pool:
    """Reuses the blocks of arrays that are gone, as fresh pages cost more than the read that fills them.

    A block comes back only when its last view, and any tensor over one, has been freed.
    """

    def __init__(self) -> None:
        self._free: deque[Array] = deque(maxlen=32)
        self._lent: dict[int, tuple[weakref.ref[Array], Array]] = {}

    def run[R](self, function: Callable[..., R], *arguments: Any) -> R:
        """Call a function, with its `allocate` served from here."""
        before, _current.pool = _current.pool, self
        try:
            return function(*arguments)
        finally:
            _current.pool = before

    def close(self) -> None:
        self._lent.clear()
        self._free.clear()

    def _give_back(self, gone: "weakref.ref[Array]") -> None:
        if lent := self._lent.pop(id(gone), None):
            self._free.append(lent[1])

    def _block(self, size: int) -> Array:
        with suppress(IndexError):  # Another thread took the last.
            for _ in range(len(self._free)):
                block = self._free.pop()
                if size <= len(block) <= _WASTE * size:
                    return block
                if not len(block) < size <= _WASTE * len(block):  # Else the new block replaces it.
                    self._free.appendleft(block)
        block = np.empty(size + min(3 * size, _SPARE), np.uint8)
        return block[-block.ctypes.data % 64 :]  # on a cache line

    def take(self, size: int) -> Array:
        block = self._block(size)
        # Through a memoryview, or views would refer to the block itself and not to this owner.
        owner = np.frombuffer(block.data, np.uint8, size)
        watch = weakref.ref(owner, self._give_back)
        self._lent[id(watch)] = watch, block
        return owner


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that nothing else refers to."""
    if (pool := _current.pool) and not (kind := np.dtype(dtype)).hasobject:  # noqa: SIM102
        if (size := int(math.prod(shape)) * kind.itemsize) >= _SMALL:
            return pool.take(size).view(kind).reshape(shape)
    return np.empty(shape, dtype)


def as_bytes(array: Array) -> Array:
    """The memory of a C-contiguous array, as kernels take it."""
    return array.reshape(-1).view(np.uint8)
