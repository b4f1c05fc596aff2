"""Lines of columns. A cell is a span of `buf`: `cells[0, column, line]` to `cells[1, column, line]`."""

import numpy as np

from feeders.kernels.bytes import COMMA, LF, is_space
from feeders.kernels.jit import Array, helper, kernel
from feeders.kernels.libc import copy
from feeders.kernels.numbers import get_float, get_integer

_DIGITS = 18  # the most that `get_integer` holds exactly


@helper
def _trimmed(buf: Array, start: int, stop: int) -> tuple[int, int]:
    while start < stop and is_space(buf[start]):
        start += 1
    while start < stop and is_space(buf[stop - 1]):
        stop -= 1
    return start, stop


@helper
def _stands_at(buf: Array, at: int, stop: int, mark: Array) -> bool:
    matched = 0
    while matched < len(mark) and at + matched < stop and buf[at + matched] == mark[matched]:
        matched += 1
    return matched == len(mark)


@kernel
def separated(buf: Array, starts: Array, stops: Array, mark: Array, cells: Array) -> Array:
    """Split lines at `mark`. Gives the number of cells in each, or 0 if all of them are empty."""
    counts = np.zeros(len(starts), np.int64)
    for i in range(len(starts)):
        at, stop, filled = starts[i], stops[i], False
        if is_space(mark[0]):  # The lines come trimmed, but a tab at either end stands by an empty cell.
            while at and buf[at - 1] != LF and is_space(buf[at - 1]):
                at -= 1
            while stop < len(buf) and buf[stop] != LF:
                stop += 1
        while at <= stop:
            end = at
            while end < stop and not (buf[end] == mark[0] and _stands_at(buf, end, stop, mark)):
                end += 1
            first, last = _trimmed(buf, at, end)
            if counts[i] < cells.shape[1]:
                cells[0, counts[i], i], cells[1, counts[i], i] = first, last
            at, filled = end + len(mark), filled or first < last
            counts[i] += 1
        counts[i] *= filled
    return counts


@kernel
def spaced(buf: Array, starts: Array, stops: Array, wide: int, cells: Array) -> None:
    """Split lines at white space, of which column `wide` alone may hold some. Missing cells are empty."""
    for i in range(len(starts)):
        start, stop = starts[i], stops[i]
        for column in range(wide):
            end = start
            while end < stop and not is_space(buf[end]):
                end += 1
            cells[0, column, i], cells[1, column, i] = start, end
            start, stop = _trimmed(buf, end, stop)
        for column in range(cells.shape[1] - 1, wide, -1):
            at = stop
            while at > start and not is_space(buf[at - 1]):
                at -= 1
            at = at if at > start else stop
            cells[0, column, i], cells[1, column, i] = at, stop
            start, stop = _trimmed(buf, start, at)
        cells[0, wide, i], cells[1, wide, i] = start, stop


@kernel
def integers(buf: Array, starts: Array, stops: Array) -> tuple[Array, Array, int]:
    """Whole numbers with a comma or white space between them, their offsets, and the first bad cell or -1."""
    values = np.empty(((stops - starts).sum() + len(starts)) // 2, np.int64)
    offsets, count = np.zeros(len(starts) + 1, np.int64), 0
    for i in range(len(starts)):
        cell, at = buf[starts[i] : stops[i]], 0
        while at < len(cell):
            value, end = get_integer(cell, at)
            if end == at or abs(value) >= 10**_DIGITS:
                return values, offsets, i
            values[count], count = value, count + 1
            at = _trimmed(cell, end, len(cell))[0]
            if at + 1 < len(cell) and cell[at] == COMMA:
                at = _trimmed(cell, at + 1, len(cell))[0]
            elif at == end < len(cell):
                return values, offsets, i
        offsets[i + 1] = count
    return values[:count], offsets, -1


@kernel
def floats(buf: Array, starts: Array, stops: Array) -> tuple[Array, int]:
    """One float32 a cell, and the first cell that holds anything else or a number too large, or -1."""
    values = np.empty(len(starts), np.float32)
    for i in range(len(starts)):
        if starts[i] == stops[i]:
            return values, i
        values[i], end = get_float(buf[: stops[i]], starts[i], True)
        if end < stops[i] or not np.isfinite(values[i]):
            return values, i
    return values, -1


@kernel
def terminated(buf: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """The cells back to back, each with a NUL after it, and their offsets."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    offsets[1:] = np.cumsum(stops - starts + 1)
    blob = np.zeros(offsets[-1], np.uint8)
    for i in range(len(starts)):
        copy(buf[starts[i] : stops[i]], blob[offsets[i] :])
    return blob, offsets
