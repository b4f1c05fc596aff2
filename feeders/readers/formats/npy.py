"""NumPy's `.npy` files."""

import io
import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.types import Array
from feeders.readers.content import Content, Place, steps


@lru_cache(4096)
def _parse(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    reader = np.lib.format.read_array_header_1_0 if header[6] == 1 else np.lib.format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        return reader(io.BytesIO(header[8:]))


def inspect(place: Place) -> Content | None:
    if not place.head.startswith(b"\x93NUMPY"):
        return None
    if place.head[6:8] not in (b"\1\0", b"\2\0", b"\3\0"):
        raise DataError(f"{place.name} has a damaged .npy header: its version is {tuple(place.head[6:8])}")
    start = 10 if place.head[6:7] == b"\1" else 12
    size = start + min(int.from_bytes(place.head[8:start], "little"), 1 << 16)
    try:
        header = place.head if size <= len(place.head) else place.files.read(place.file, place.offset, size)
        shape, by_column, dtype = _parse(header[:size])
    except Exception as error:  # NumPy evaluates the header as a literal, which fails in many ways.
        raise DataError(f"{place.name} has a damaged .npy header: {error}") from None
    if dtype.hasobject:
        raise DataError(f"{place.name} holds pickled objects, which are never loaded")

    def read(first: int, count: int) -> Array:
        with place.open() as stream:
            return steps(np.load(stream), first, count)

    direct, span = dtype.isnative and not by_column, place.span()
    content = Content(dtype, shape, read, data=place.offset + size if direct else None)
    if size + content.nbytes > span:
        raise DataError(f"{place.name} was cut short: shape {shape} needs more than its {span} bytes")
    return content.checked(place.name, span)
