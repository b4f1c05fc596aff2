"""`Content`: an item that a library reads, where no kernel knows its format."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from feeders.core.errors import DataError
from feeders.core.types import Array
from feeders.limits import RECORD_BYTES
from feeders.readers.files import Files

NUMBERS = "?bBhHiIlLqQefdFD"
_INFLATION, _SMALL = 10_000, 64 << 20


class Place(NamedTuple):
    """Where an item lies: `size` bytes (0: all) from `offset`, starting with `head`."""

    files: Files
    file: int
    offset: int
    size: int
    head: bytes
    dtype: np.dtype[Any] | None  # the one that the table was asked for

    @property
    def name(self) -> str:
        return self.files.names[self.file]

    def open(self) -> IO[bytes]:
        return self.files.open(self.file, self.offset, self.size)

    def path_or_stream(self) -> str | IO[bytes]:
        return (not self.offset and not self.size and self.files.path(self.file)) or self.open()

    def span(self) -> int:
        return self.size or self.files.size(self.file) - self.offset


@dataclass(slots=True)
class Content:
    """`read(first, count)` gives some steps. If the values lie plainly at `data`, kernels read them."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read: Callable[[int, int], Array]
    rate: int = 0
    data: int | None = None

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def checked(self, name: str, stored: int) -> "Content":
        """Itself, unless it is not numbers, or is more than a file of `stored` bytes could hold."""
        if self.dtype.char not in NUMBERS:
            raise DataError(f"{name} holds {self.dtype}, not numbers")
        claim = math.prod(size or 1 for size in self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or claim > max(_SMALL, _INFLATION * stored):
            raise DataError(f"{name} claims shape {self.shape}, which its {stored} bytes can't hold")
        if (claim > RECORD_BYTES and not self.rate) or math.prod(self.shape[1:]) >= 1 << 31:
            raise DataError(f"{name} has shape {self.shape}, over the limit of {RECORD_BYTES >> 30} GiB")
        return self


def steps(array: Array, first: int, count: int) -> Array:
    return array[first : first + count] if array.ndim else array
