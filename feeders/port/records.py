"""Fluid's saved variables: one record in a file, or many back to back.

A record, little-endian: u32 0; u64 levels; for each level u64 bytes and u64 offsets; u32 0;
i32 size of the descriptor; the descriptor (protobuf, 1: dtype, 2: dims); the data in C order.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from feeders.core.errors import DataError
from feeders.core.offsets import checked_levels
from feeders.core.types import Array, Ints
from feeders.limits import LOD_LEVELS, RECORD_BYTES
from feeders.port.protobuf import Message

_DTYPES = {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 20: "u1", 21: "i1"}
_DESCRIPTOR_BYTES = 1024  # NumPy's 64 dimensions take 706 at most.


@dataclass(frozen=True)
class Record:
    """One variable, and the offset in its file at which it starts."""

    offset: int
    array: Array
    levels: tuple[Ints, ...]


class _Cursor:
    """Reads that never ask for more than the file still holds."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size = file, size
        self.start = self.end = 0

    def array(self, count: int, dtype: str, what: str) -> Array:
        self.start, wanted = self.end, count * np.dtype(dtype).itemsize
        if wanted > self.size - self.start:
            raise ValueError(f"{what} takes {wanted:,} bytes, but {self.size - self.start:,} are left")
        if wanted > RECORD_BYTES:
            raise ValueError(f"{what} takes {wanted:,} bytes: the limit is {RECORD_BYTES:,}")
        out = np.empty(count, dtype)
        if self.file.readinto(out.view(np.uint8).data) != wanted:  # type: ignore[attr-defined]
            raise ValueError("the file shrank while it was read")
        self.end += wanted
        return out

    def number(self, dtype: str, what: str, most: int) -> int:
        value = int(self.array(1, dtype, what)[0])
        if value > most:
            raise ValueError(f"{what} is {value:,}, but a Fluid variable has at most {most:,} there")
        return value


def _record(cursor: _Cursor) -> Record:
    offset, levels = cursor.end, []
    cursor.number("<u4", "the version", 0)
    for _ in range(cursor.number("<u8", "the number of LoD levels", LOD_LEVELS)):
        count, odd = divmod(cursor.number("<u8", "the size of a LoD level", RECORD_BYTES), 8)
        if odd:
            raise ValueError("the size of a LoD level is not a multiple of 8 bytes")
        levels.append(cursor.array(count, "<i8", "a LoD level"))
    cursor.number("<u4", "the tensor's version", 0)
    size = cursor.number("<u4", "the size of the descriptor", _DESCRIPTOR_BYTES)
    descriptor = Message(cursor.array(size, "u1", "the descriptor").tobytes())
    code, shape = descriptor.integer(1), descriptor.integers(2)
    if code not in _DTYPES:
        raise ValueError(f"the descriptor has the unknown dtype {code}")
    if min(shape, default=0) < 0:
        raise ValueError(f"the descriptor has the negative shape {shape}")
    array = cursor.array(math.prod(shape), _DTYPES[code], f"the data of shape {shape}").reshape(shape)
    return Record(offset, array, checked_levels(levels, shape[0] if shape else 1) if levels else ())


def read_records(path: Path) -> list[Record]:
    """Every record of a file: at least one, and nothing after the last."""
    records: list[Record] = []
    with path.open("rb") as file:
        cursor = _Cursor(file, path.stat().st_size)
        while not records or cursor.end < cursor.size:
            start = cursor.end
            try:
                records.append(_record(cursor))
            except ValueError as error:
                found = "not a whole Fluid variable"
                if records:
                    found = f"the {cursor.size - start:,} bytes left over from offset {start} are {found}"
                raise DataError(f"{path}, offset {cursor.start}: {found}: {error}") from None
    return records
