"""The object header of a plain HDF5 dataset, which h5py takes 50 microseconds to open.

Whatever is not a contiguous array of little-endian numbers on one or two axes is left to h5py. The
layouts are those of the HDF5 File Format Specification, with addresses and lengths of 8 bytes.
"""

from typing import Any

import numpy as np

from feeders.kernels import files
from feeders.kernels import record as r
from feeders.kernels.bytes import digest, i32_at, tag, u16_at, u64_at, wide
from feeders.kernels.jit import Array, helper, kernel
from feeders.limits import RECORD_BYTES

_VERSION_2, _WINDOW = tag(b"OHDR"), 256
_SPACE, _TYPE, _LAYOUT, _SHARED = 1, 3, 8, 2


def _type_message(code: str) -> list[int]:
    """The first 20 bytes of a datatype message after its version, then their count, code and size."""
    dtype = np.dtype(code)
    size, bits = dtype.itemsize, 8 * dtype.itemsize
    message = [0, 8 * (dtype.kind == "i"), 0, 0, size, 0, 0, 0, 0, 0, bits, 0]
    if dtype.kind == "f":
        info = np.finfo(dtype)
        message[:3] = 1, 0x20, bits - 1
        message += [info.nmant, info.nexp, 0, info.nmant, *(info.maxexp - 1).to_bytes(4, "little")]
    return [*message, *[0] * (20 - len(message)), len(message), ord(code), size]


_TYPES = np.array([_type_message(code) for code in "fdilhbBHILe"])


@helper
def _type_of(message: Array) -> int:
    for number in range(len(_TYPES)):
        known = _TYPES[number]
        same = len(message) >= known[20] and message[0] & 15 == known[0]
        for i in range(1, known[20] if same else 0):
            same &= message[i] == known[i]
        if same:
            return number
    return -1


@helper
def _parse(buf: Array, record: Any) -> bool:
    """Fill in a record from the messages in `buf`, if they are those of a plain dataset."""
    if buf[0] == 1:
        at, stop, head = 16, 16 + i32_at(buf, 8), 8
    elif i32_at(buf, 0) == _VERSION_2 and buf[5] & 3 < 2:
        at, head = 6 + (16 if buf[5] & 32 else 0) + (4 if buf[5] & 16 else 0), 6 if buf[5] & 4 else 4
        length = u16_at(buf, at) if buf[5] & 1 else wide(buf[at])
        at += 2 if buf[5] & 1 else 1
        stop = at + length
    else:
        return False
    rank = rows = cols = data = size = number = -1
    while at + head <= min(stop, len(buf)):
        name, skip = (u16_at(buf, at), 2) if head == 8 else (wide(buf[at]), 1)
        message = buf[at + head : at + head + u16_at(buf, at + skip)]
        if len(message) >= 12 and not buf[at + skip + 2] & _SHARED:
            if name == _SPACE and 1 <= message[0] <= 2 and 1 <= message[1] <= 2:
                first = 8 if message[0] == 1 else 4
                if len(message) >= first + 8 * message[1]:
                    rank, rows = wide(message[1]), wide(u64_at(message, first))
                    cols = wide(u64_at(message, first + 8)) if rank == 2 else 1
            elif name == _TYPE:
                number = _type_of(message)
            elif name == _LAYOUT and len(message) >= 18 and 3 <= message[0] <= 4 and message[1] == 1:
                data, size = wide(u64_at(message, 2)), wide(u64_at(message, 10))
        at += head + u16_at(buf, at + skip)
    if min(rank, number, rows - 1, cols - 1, data - r.LEAD) < 0 or max(rows, cols) >= 1 << 31:
        return False
    each = _TYPES[number, 22]
    if not 0 < size <= RECORD_BYTES or size % each or size // each != rows * cols:
        return False
    record.data, record.size, record.dtype, record.lead = data, size, _TYPES[number, 21], r.LEAD
    record.rows, record.count, record.cols, record.width = rows, rows, cols, cols
    record.form = r.TABLE if rank == 2 else r.FLAT
    record.kind = r.MATRIX if rank == 2 else r.VECTOR if _TYPES[number, 0] else r.INT_VECTOR
    return True


@kernel
def describe(handles: Array, records: Array, headers: Array, kind: int) -> None:
    """Make RAW each record whose header, at that address of its file (0: unknown), is a plain dataset's."""
    room = np.empty(_WINDOW, np.uint8)
    for i in range(len(records)):
        record, handle = records[i], handles[records[i].file]
        fd = files.attach(handle) if headers[i] > 0 else r.BY_NAME
        got = files.read(handle, fd, headers[i], room) if fd != r.BY_NAME else 0
        if got >= 32 and _parse(room[:got], record) and record.data <= handle[2] - record.size:
            wanted = kind == r.ANY or kind == record.kind
            if wanted and files.read(handle, fd, record.data - r.LEAD, room[: r.LEAD]) == r.LEAD:
                record.codec, record.offset, record.check = r.RAW, record.data, digest(room[: r.LEAD])
        files.detach(handle, fd)
