"""Decoding Kaldi's compressed matrices, bit for bit.

Their values start with float32 minimum and range, and int32 rows and columns. CM2 and CM3 go on with
uint16 or uint8 codes by row. CM has four uint16 percentiles a column, then uint8 codes by column.
"""

from typing import Any

import numpy as np

from feeders.kernels import record as r
from feeders.kernels.bytes import f32_at, u16_at
from feeders.kernels.files import fetch, slot
from feeders.kernels.jit import Array, helper, inlined, kernel

HEAD = 16
_SKIP = 4096  # Reading this many unwanted bytes costs more than another call.
_GROUP, _TABLE = 8, 264  # columns decoded together, and the floats from one's table to the next
_STEPS = np.arange(1, 129, dtype=np.float32)


@helper
def percentile(least: Any, span: Any, code: int) -> Any:
    return least + span * np.float32(1.52590218966964e-05) * np.float32(code)


@inlined
def _segment(low: Any, high: Any, width: int, table: Array) -> None:
    """The values of the `width` codes after `low`'s, and one spare if `width` is odd.

    Kaldi scales and adds in doubles. Floats give the same bits if the scale is a power of two and no
    product leaves their normal range.
    """
    rise, count = high - low, width + width % 2
    if count == width and (rise == 0 or 1e-30 < abs(rise) < 1e30):
        step = rise * np.float32(1 / width)
        for i in range(count):
            table[i] = low + step * _STEPS[i]
    else:
        for i in range(count):
            table[i] = np.float64(low) + np.float64(rise * _STEPS[i]) * (1 / width)


@helper
def _tabulate(raw: Array, col: int, table: Array) -> None:
    """The value of each code in a column."""
    least, span, at = f32_at(raw, 0), f32_at(raw, 4), HEAD + 8 * col
    p0, p25 = percentile(least, span, u16_at(raw, at)), percentile(least, span, u16_at(raw, at + 2))
    p75, p100 = percentile(least, span, u16_at(raw, at + 4)), percentile(least, span, u16_at(raw, at + 6))
    table[0] = p0 + (p25 - p0) * np.float32(0)
    _segment(p0, p25, 64, table[1:])
    _segment(p25, p75, 128, table[65:])
    _segment(p75, p100, 63, table[193:])


@inlined
def _look_up(codes: Array, stride: int, tables: Array, count: int, record: Any, out: Array) -> None:
    """Transpose `count` columns. Unsigned indices spare the test for negative ones."""
    index: Any = np.uint64
    width = index(record.width)
    for row in range(index(record.count)):
        for k in range(count):
            out[row * width + index(k)] = tables[index(k * _TABLE) + codes[index(k * stride) + row]]


@helper
def _fill_cm(handles: Array, record: Any, raw: Array, tables: Array, out: Array) -> int:
    head, sparse = HEAD + 8 * record.cols, record.rows - record.count > _SKIP
    fault = fetch(handles, record, 0, raw[: head if sparse else record.size])
    stride, start = record.rows, head + record.col * record.rows + record.first
    if sparse:
        for col in range(record.width):
            column = raw[head + col * record.count :][: record.count]
            fault = fault or fetch(handles, record, start + col * stride, column)
        stride, start = record.count, head
    left = 0
    while left < record.width:
        count = _GROUP if left + _GROUP <= record.width else 1
        for k in range(count):
            _tabulate(raw, record.col + left + k, tables[k * _TABLE :])
        if count == _GROUP:  # With a constant count, the inner loop is unrolled.
            _look_up(raw[start + left * stride :], stride, tables, _GROUP, record, out[left:])
        else:
            _look_up(raw[start + left * stride :], stride, tables, 1, record, out[left:])
        left += count
    return fault


@helper
def _linear(codes: Array, least: Any, step: Any, out: Array) -> None:
    for i in range(len(out)):
        out[i] = least + np.float32(codes[i]) * step


@helper
def _fill_by_row(handles: Array, record: Any, raw: Array, out: Array) -> int:
    each = 2 if record.codec == r.CM2 else 1
    size, skip = record.count * record.cols * each, record.first * record.cols * each
    fault = fetch(handles, record, 0, raw[: HEAD if skip else HEAD + size])
    if skip:
        fault = fault or fetch(handles, record, HEAD + skip, raw[HEAD : HEAD + size])
    least, step = f32_at(raw, 0), np.float32(np.float64(f32_at(raw, 4)) * (1 / (65535 if each == 2 else 255)))
    runs, run = (1, len(out)) if record.width == record.cols else (record.count, np.int64(record.width))
    for i in range(runs):
        codes = raw[HEAD + (i * record.cols + record.col) * each :][: run * each]
        if each == 2:
            _linear(codes.view(np.uint16), least, step, out[i * run : (i + 1) * run])
        else:
            _linear(codes, least, step, out[i * run : (i + 1) * run])
    return fault


@kernel
def fill(handles: Array, records: Array, out: Array, starts: Array, stops: Array) -> tuple[int, int]:
    size = 0
    for record in records:
        size = max(size, HEAD + record.cols * (8 + 2 * min(record.rows, record.count + _SKIP)))
    raw = np.empty(size, np.uint8)
    tables = np.empty((_GROUP + 1) * _TABLE, np.float32)[7:]  # Code 1 starts an aligned vector.
    for i in range(len(records)):
        record = records[i]
        start, stop = slot(out, record, starts[i], stops[i])
        target = out[start:stop]
        if not len(target):
            continue
        if record.codec == r.CM:
            fault = _fill_cm(handles, record, raw, tables, target)
        else:
            fault = _fill_by_row(handles, record, raw, target)
        if fault:
            return i, fault
    return 0, 0
