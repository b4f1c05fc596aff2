"""Narrowing records to the steps and columns that are wanted. A window that doesn't fit is OUTSIDE."""

from typing import Any

from feeders.kernels import record as r
from feeders.kernels.jit import Array, brief, helper

_ROW_SLACK, _OVERSHOOT = 3, 0.5  # Kaldi's allowances, in rows and in seconds


@helper
def _columns(record: Any, first: int, last: int) -> bool:
    if first < 0:
        return True
    if last >= record.width or not (record.form == r.TABLE or record.rate):
        return False
    record.col, record.width = record.col + first, last - first + 1
    record.form = r.FLAT if record.rate and first == last else record.form
    return True


@brief
def narrow(records: Array, ranges: Array) -> int:
    """Apply `[first row, last row, first column, last column]`, where -1 is all. Gives the misfits' count."""
    misfits = 0
    for i in range(len(records)):
        record, (first, last, left, right) = records[i], ranges[i]
        if record.codec > r.FOREIGN or max(first, left) < 0:
            continue
        fits = first <= record.rows and last < record.rows + _ROW_SLACK and record.form != r.SCALAR
        if not (
            fits and record.kind != r.POSTERIOR and record.kind != r.TOKEN and _columns(record, left, right)
        ):
            record.codec, misfits = r.OUTSIDE, misfits + 1
        elif first >= 0:
            record.first, record.count = first, min(last + 1, record.rows) - first
    return misfits


@brief
def cut(records: Array, segments: Array) -> int:
    """Apply `[start, end, channel]` to recordings, with Kaldi's rounding. Gives the misfits' count."""
    misfits = 0
    for i in range(len(records)):
        record, (start, end, channel) = records[i], segments[i]
        if record.codec > r.FOREIGN:
            continue
        seconds = record.count / record.rate if record.rate else 0.0
        if start >= seconds or end > seconds + _OVERSHOOT or not _columns(record, int(channel), int(channel)):
            record.codec, misfits = r.OUTSIDE, misfits + 1
        else:
            first = int(start * record.rate + 0.5)
            stop = record.count if end < 0 else min(int(end * record.rate + 0.5), record.count)
            record.first, record.count = record.first + first, stop - first
    return misfits
