"""Lists of lines: keys, scp entries and tokens."""

import numpy as np

from feeders.kernels import libc
from feeders.kernels import record as r
from feeders.kernels.bytes import (
    CLOSE,
    COLON,
    COMMA,
    CR,
    LF,
    OPEN,
    SLASH,
    SPACE,
    ZERO,
    find_below,
    is_bom,
    is_digit,
    is_space,
    is_word,
    wide,
)
from feeders.kernels.jit import Array, brief, helper, kernel
from feeders.kernels.numbers import get_float, get_integer
from feeders.limits import KEY_BYTES, LINE_BYTES

BAD_RANGE = -2


@helper
def _control(line: Array) -> int:
    """The fault of a line that holds a control code, or 0."""
    at = find_below(line, wide(0), wide(SPACE))
    while at < len(line):
        if line[at] == CR or not is_space(line[at]):
            return r.LONE_CR if line[at] == CR else r.BAD_BYTE
        at = find_below(line, at + 1, wide(SPACE))
    return 0


@kernel
def split(buf: Array, number: int, spans: Array, keyed: bool) -> tuple[int, int, int]:
    """For each line that is not blank: its number, and the start and stop of its key and of the rest.

    Gives the count of those, the number of the last line looked at, and that line's fault or 0.
    """
    at = count = 0
    while at < len(buf):
        stop = find_below(buf, at, wide(SPACE))
        clean = stop == len(buf) or buf[stop] == LF
        if not clean:
            found = wide(libc.memchr(buf[stop:].ctypes.data, LF, len(buf) - stop))
            stop = found - wide(buf.ctypes.data) if found else len(buf)
        number, start, at = number + 1, at, stop + 1
        if stop - start > LINE_BYTES:
            return count, number, r.LONG_LINE
        while start < stop and (is_space(buf[start]) or is_bom(buf, start)):
            start += 1 if is_space(buf[start]) else 3
        while start < stop and is_space(buf[stop - 1]):
            stop -= 1
        fault = 0 if clean else _control(buf[start:stop])
        if fault:
            return count, number, fault
        middle = min(find_below(buf, start, wide(SPACE + 1)), stop)
        if keyed and middle - start > KEY_BYTES:
            return count, number, r.LONG_KEY
        rest = middle
        while rest < stop and is_space(buf[rest]):
            rest += 1
        if start < stop:
            spans[0, count], spans[1, count], spans[2, count] = number, start, middle
            spans[3, count], spans[4, count] = rest, stop
            count += 1
    return count, number, 0


@helper
def _bounds(part: Array, at: int) -> tuple[int, int, int]:
    """`3:5` or `:` as its first and last (-1 and -1 for all), and the position after it."""
    if at < len(part) and part[at] == COLON:
        return -1, -1, at + 1
    first, colon = get_integer(part, at)
    if colon > at and colon < len(part) and part[colon] == COLON:
        last, end = get_integer(part, colon + 1)
        if end > colon + 1 and 0 <= first <= last:
            return first, last, end
    return BAD_RANGE, BAD_RANGE, len(part)


@kernel
def locate(buf: Array, starts: Array, stops: Array, offsets: Array, ranges: Array) -> bool:
    """Take `[rows,cols]` and `:offset` (else -1) off the ends of entries. Gives whether any has a range;
    only then is `ranges` filled."""
    ranged = False
    for i in range(len(starts)):
        start, stop, offsets[i] = starts[i], stops[i], -1
        if stop > start and buf[stop - 1] == CLOSE:
            at = stop - 1
            while at > start and buf[at] != OPEN:
                at -= 1
            if not ranged:
                ranges[:] = -1
            part, ranged = buf[at + 1 : stop - 1], True
            ranges[i, 0], ranges[i, 1], end = _bounds(part, wide(0))
            if end < len(part) and part[end] == COMMA:
                ranges[i, 2], ranges[i, 3], end = _bounds(part, end + 1)
            if end < len(part) or at == start or ranges[i, 2] == BAD_RANGE:
                ranges[i, 0] = BAD_RANGE
            stop = at if at > start else stop
        at, value, unit = stop, 0, 1
        while at > start and is_digit(buf[np.uint64(at - 1)]):
            at, value, unit = at - 1, value + unit * (wide(buf[np.uint64(at - 1)]) - ZERO), unit * 10
        if start + 1 < at < stop and buf[at - 1] == COLON:
            offsets[i], stop = value if stop - at <= 18 else get_integer(buf[:stop], at)[0], at - 1
        stops[i] = stop
    return ranged


@brief
def columns(buf: Array, starts: Array, stops: Array, firsts: Array, numbers: Array) -> tuple[Array, int]:
    """Lines of one word, whose end goes in `firsts`, and then numbers. Gives how many each has, and the
    first line with something else or too many, or -1."""
    counts = np.zeros(len(starts), np.int64)
    for i in range(len(starts)):
        line, at = buf[starts[i] : stops[i]], 0
        while at < len(line) and is_word(line[at]):
            at += 1
        firsts[i] = starts[i] + at
        while at < len(line):
            if is_space(line[at]):
                at += 1
                continue
            value, end = get_float(line, at, False)
            if end == at or counts[i] == numbers.shape[1] or (end < len(line) and is_word(line[end])):
                return counts, i
            numbers[i, counts[i]], at = value, end
            counts[i] += 1
    return counts, -1


@kernel
def prefixed(prefix: Array, buf: Array, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
    """The paths, with `prefix` before those that are relative."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for i in range(len(starts)):
        offsets[i + 1] = offsets[i] + stops[i] - starts[i] + len(prefix) * (buf[starts[i]] != SLASH)
    out = np.empty(offsets[-1], np.uint8)
    for i in range(len(starts)):
        libc.copy(prefix, out[offsets[i] : offsets[i + 1]])
        libc.copy(buf[starts[i] : stops[i]], out[offsets[i + 1] - stops[i] + starts[i] :])
    return out, offsets[:-1], offsets[1:]


@brief
def renumber(files: Array, numbers: Array, offsets: Array, archives: Array) -> None:
    """Give each entry's file its new number, and mark the files that any entry has an offset into."""
    for i in range(len(files)):
        files[i] = numbers[files[i]]
        archives[files[i]] |= offsets[i] > 0


@brief
def first_words(buf: Array, lines: Array) -> tuple[Array, Array]:
    """The start and stop of each line's first word."""
    starts, stops = lines[:-1].copy(), lines[1:].copy()
    for i in range(len(starts)):
        while starts[i] < stops[i] and not is_word(buf[starts[i]]):
            starts[i] += 1
        end = starts[i]
        while end < stops[i] and is_word(buf[end]):
            end += 1
        stops[i] = end
    return starts, stops
