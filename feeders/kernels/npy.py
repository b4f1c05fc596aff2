"""The header of an ordinary `.npy` file, as NumPy writes it. Any other is left to NumPy."""

from typing import Any

import numpy as np

from feeders.kernels import record as r
from feeders.kernels.bytes import COMMA, LF, SPACE, is_digit, u16_at
from feeders.kernels.jit import Array, helper
from feeders.kernels.numbers import get_integer

_MAGIC, _DESCR, _SHAPE, _END = (
    np.frombuffer(text, np.uint8)
    for text in (b"\x93NUMPY\1\0", b"{'descr': '", b"', 'fortran_order': False, 'shape': (", b"), }")
)
_DTYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]
_NAMES = np.array([list(dtype.str.encode()) for dtype in _DTYPES], np.uint8)
_TRAITS = np.array([(ord(dtype.char), dtype.itemsize, dtype.kind == "f") for dtype in _DTYPES])
_START, _LARGEST = 10, (1 << 31) - 1


@helper
def _after(buf: Array, at: Any, text: Array) -> Any:
    """The position after `text`, if it stands at `at`; else -1."""
    if at < 0 or at + len(text) > len(buf):
        return -1
    for i in range(len(text)):
        if buf[at + i] != text[i]:
            return -1
    return at + len(text)


@helper
def is_npy(buf: Array) -> bool:
    return bool(len(buf) >= _START and _after(buf, np.int64(0), _MAGIC) > 0)


@helper
def parse_npy(buf: Array, left: int, record: Any) -> tuple[int, int]:
    """Describe a native, row-major array of one or two axes, as `header.parse` does."""
    data = _START + u16_at(buf, 8)
    if data > len(buf):
        return r.MORE if data <= left else r.NO_RECORD, data
    text, found = buf[_START:data], 0
    at = _after(text, np.int64(0), _DESCR)
    while found < len(_NAMES) and _after(text, at, _NAMES[found]) < 0:
        found += 1
    at = _after(text, at + 3, _SHAPE) if found < len(_NAMES) else -1
    if at < 0 or at == len(text) or not is_digit(text[at]):
        return r.NO_RECORD, 0
    (rows, at), cols = get_integer(text, at), 1
    if at + 2 >= len(text) or text[at] != COMMA:
        return r.NO_RECORD, 0
    matrix = text[at + 1] == SPACE and is_digit(text[at + 2])
    cols, at = get_integer(text, at + 2) if matrix else (cols, at + 1)
    at = _after(text, at, _END)
    while 0 <= at < len(text) and text[at] == SPACE:
        at += 1
    if at != len(text) - 1 or text[at] != LF or not cols or max(rows, cols) > _LARGEST:
        return r.NO_RECORD, 0
    code, each, floating = _TRAITS[found, 0], _TRAITS[found, 1], _TRAITS[found, 2]
    if rows * cols > (left - data) // each:
        return r.NO_RECORD, 0
    record.codec, record.dtype, record.data, record.rows, record.cols = r.RAW, code, data, rows, cols
    record.form = r.TABLE if matrix else r.FLAT
    record.kind = r.MATRIX if matrix else r.VECTOR if floating else r.INT_VECTOR
    return 0, data + rows * cols * each
