"""One binary matrix or vector, read without setting up a table, which would take ten times as long."""

import os

import numpy as np

from feeders import kernels
from feeders.core.types import Array, PathLike
from feeders.kernels import record as r
from feeders.readers import decode
from feeders.readers.records import CODE, CODEC, COUNT, FORM, KIND, WIDTH, ZERO

_NO_KEY = np.zeros(1, np.uint8), np.arange(2)


def binary_object(path: PathLike) -> Array | None:
    """The array at `PATH` or `PATH:OFFSET`. None for all else, faults too: a table will say what is wrong."""
    name, offset = os.fsdecode(path), ""
    if isinstance(path, str):
        if name.rstrip().endswith(("|", "]")) or name == "-":
            return None
        file, _, digits = name.rpartition(":")
        if digits.isdigit() and digits.isascii() and len(digits) < 19 and not os.path.exists(name):
            name, offset = file, digits
    if not os.path.isfile(name):  # Opening a FIFO would disturb its writer.
        return None
    try:
        fd = os.open(name, os.O_RDONLY)
    except OSError:
        return None
    try:
        return _read(np.array([[fd, 0, -1]]), int(offset or 0))
    finally:
        os.close(fd)


def _read(handles: Array, offset: int) -> Array | None:
    records = np.zeros(1, r.RECORD)
    records["offset"] = offset
    kernels.index.probe(handles, records, r.ANY, *_NO_KEY, ZERO)
    record = records.item(0)
    if not r.RAW <= record[CODEC] <= r.CM3 or record[KIND] not in (r.MATRIX, r.VECTOR):
        return None
    if record[CODE] not in (r.FLOAT32, r.FLOAT64) or record[FORM] == r.SCALAR:
        return None
    values = np.empty((record[COUNT], record[WIDTH])[: 1 + record[FORM]], chr(record[CODE]))
    fault = decode.kernel_for(record[CODEC])(handles, records, values.ravel(), ZERO, ZERO)[1]
    return None if fault else values
