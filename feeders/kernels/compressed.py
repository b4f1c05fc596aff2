"""Decoding Kaldi's compressed matrices, bit for bit.

Their values start with float32 minimum and range, and int32 rows and columns. CM2 and CM3 go on with
uint16 or uint8 codes by row. CM has four uint16 percentiles a column, then uint8 codes by column.
"""

from typing import Any

import numpy as np

from feeders.kernels import record as r
from feeders.kernels.bytes import f32_at, u16_at
from feeders.kernels.files import fetch, slot
from feeders.kernels.jit import Array, helper, kernel
from feeders.kernels.tile import SIDE, decode_tile

HEAD = 16
_SKIP = 4096  # Reading this many unwanted bytes costs more than another call.


@helper
def percentile(least: Any, span: Any, code: int) -> Any:
    return least + span * np.float32(1.52590218966964e-05) * np.float32(code)


@helper
def _by_column(
    codes: Array, stride: int, points: Array, rows: int, cols: int, out: Array, tile: Array
) -> None:
    """The last tile of a row or column overlaps the one before. Small matrices go through `tile`."""
    small = rows < SIDE or cols < SIDE
    for top in range(0, rows, SIDE):
        top = max(0, min(top, rows - SIDE))
        for left in range(0, cols, SIDE):
            left = max(0, min(left, cols - SIDE))
            source, target = codes[left * stride + top :], tile if small else out[top * cols + left :]
            pitch = SIDE if small else cols
            _ = (
                source[(SIDE - 1) * (stride + 1)],
                target[(SIDE - 1) * (pitch + 1)],
                points[3, left + SIDE - 1],
            )
            lanes = points[0, left:].ctypes.data
            decode_tile(source.ctypes.data, stride, lanes, points.strides[0], target.ctypes.data, 4 * pitch)
            for row in range(min(rows, SIDE) if small else 0):
                line, decoded = out[(top + row) * cols + left :], tile[row * SIDE :]
                for col in range(min(cols, SIDE)):
                    line[col] = decoded[col]


@helper
def _fill_cm(handles: Array, record: Any, raw: Array, points: Array, tile: Array, out: Array) -> int:
    head, sparse = HEAD + 8 * record.cols, record.rows - record.count > _SKIP
    fault = fetch(handles, record, 0, raw[: head if sparse else record.size])
    stride, start = record.rows, head + record.col * record.rows + record.first
    if sparse:
        for col in range(record.width):
            column = raw[head + col * record.count :][: record.count]
            fault = fault or fetch(handles, record, start + col * stride, column)
        stride, start = record.count, head
    least, span = f32_at(raw, 0), f32_at(raw, 4)
    for col in range(record.width):
        for k in range(4):
            points[k, col] = percentile(least, span, u16_at(raw, HEAD + 8 * (record.col + col) + 2 * k))
    _by_column(raw[start:], stride, points, record.count, record.width, out, tile)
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
    size = cols = 0
    for record in records:
        kept = min(record.rows, record.count + _SKIP)  # A tile may look up to SIDE columns past the end.
        size = max(size, HEAD + 8 * record.cols + kept * (2 * record.cols + SIDE) + SIDE)
        cols = max(cols, record.cols)
    raw, tile = np.empty(size, np.uint8), np.empty(SIDE * SIDE, np.float32)
    points = np.zeros((4, cols + SIDE), np.float32)
    for i in range(len(records)):
        record = records[i]
        start, stop = slot(out, record, starts[i], stops[i])
        target = out[start:stop]
        if not len(target):
            continue
        if record.codec == r.CM:
            fault = _fill_cm(handles, record, raw, points, tile, target)
        else:
            fault = _fill_by_row(handles, record, raw, target)
        if fault:
            return i, fault
    return 0, 0
