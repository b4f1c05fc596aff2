"""Kaldi's text objects. Each walk serves twice: to measure an object, and, given room, to decode it.

A walk gives 0 and the object's end, or a fault and its position. `final` says that nothing follows `buf`.
"""

from typing import Any

import numpy as np

from feeders.kernels import record as r
from feeders.kernels.bytes import CLOSE, CR, LF, OPEN, SEMICOLON, is_digit, is_space, is_word, skip_blanks
from feeders.kernels.jit import Array, helper
from feeders.kernels.numbers import get_float, get_integer
from feeders.limits import LINE_BYTES


@helper
def _fault(buf: Array, at: int, final: bool, fault: int) -> tuple[int, int]:
    """`fault`, unless the word at `at` runs to the end, where it may only have been cut."""
    end = at
    while end < len(buf) and end < at + 64 and is_word(buf[end]):
        end += 1
    if end < len(buf):
        return fault, at
    return r.CUT if final else r.MORE, len(buf)


@helper
def walk_floats(buf: Array, final: bool, record: Any, single: bool, out: Array) -> tuple[int, int, int, int]:
    """`[ 1 2 LF 3 4 ]`; also gives the rows and columns. `out` takes the record's window."""
    at = line = rows = cols = col = filled = 0
    while at < len(buf) and is_space(buf[at]):
        at += 1
    if at < len(buf) and buf[at] != OPEN:
        return r.NO_RECORD, at, 0, 0
    at += 1
    while at < len(buf):
        byte = buf[at]
        if at - line > LINE_BYTES:
            return r.LONG_LINE, line, 0, 0
        if byte == LF or byte == SEMICOLON or byte == CLOSE:  # noqa: SIM109
            if col and rows and col != cols:
                return r.UNEVEN, at, col, cols
            if col:
                rows, cols, col = rows + 1, col, 0
            if byte == CLOSE:
                return 0, at + 1, rows, cols
            line = at if byte == LF else line
        elif not is_space(byte):
            value, end = get_float(buf, at, single)
            if end == len(buf):
                break
            if end == at or not (is_space(buf[end]) or buf[end] == CLOSE or buf[end] == SEMICOLON):
                fault, at = _fault(buf, at, final, r.BAD_NUMBER)
                return fault, at, 0, 0
            if np.isinf(value) and is_digit(buf[end - 1]):
                return r.OVERFLOW, at, 0, 0
            step, lane = (col, 0) if record.form == r.FLAT else (rows, col)
            if filled < len(out) and step >= record.first and 0 <= lane - record.col < record.width:
                out[filled], filled = value, filled + 1
            at, col = end - 1, col + 1
        at += 1
    return r.CUT if final else r.MORE, len(buf), 0, 0


@helper
def line_end(buf: Array, final: bool) -> tuple[int, int]:
    """Past the LF of a line of text. The last line may have none."""
    at = 0
    while at < len(buf) and buf[at] != LF and at <= LINE_BYTES:
        if buf[at] == CR:
            after = skip_blanks(buf, at)
            if after < len(buf) and buf[after] != LF:
                return r.LONE_CR, at
            at = after
        elif is_word(buf[at]) or is_space(buf[at]):
            at += 1
        else:
            return r.BAD_BYTE, at
    if at > LINE_BYTES:
        return r.LONG_LINE, 0
    if at < len(buf):
        return 0, at + 1
    return 0 if final else r.MORE, at


@helper
def count_words(line: Array) -> int:
    count, inside = 0, False
    for byte in line:
        count, inside = count + (is_word(byte) and not inside), is_word(byte)
    return count


@helper
def _int32(line: Array, at: int) -> tuple[int, int]:
    value, end = get_integer(line, at)
    fits = -(1 << 31) <= value < 1 << 31 and (end == len(line) or is_space(line[end]))
    return value, end if fits else at


@helper
def walk_ints(line: Array, first: int, out: Array) -> tuple[int, int, int]:
    """`1 2 LF`, or kaldiio's `[ 1 2 ] LF`; also gives the count. `out` takes the values from `first` on."""
    at, stop, count = skip_blanks(line, 0), len(line), 0
    while stop > at and is_space(line[stop - 1]):
        stop -= 1
    if stop - at > 1 and line[at] == OPEN and line[stop - 1] == CLOSE and is_space(line[stop - 2]):
        at, stop = skip_blanks(line, at + 1), stop - 1
    while at < stop:
        value, end = _int32(line, at)
        if end == at:
            return r.BAD_INTEGER, at, 0
        if 0 <= count - first < len(out):
            out[count - first] = value
        at, count = skip_blanks(line, end), count + 1
    return 0, len(line), count


@helper
def walk_bare(line: Array, first: int, single: bool, out: Array) -> tuple[int, int, int]:
    """`1.5 2 LF`, as in utt2dur; also gives the count. `out` takes the values from `first` on."""
    at, count = skip_blanks(line, 0), 0
    while at < len(line) and line[at] != LF:
        value, end = get_float(line, at, single)
        if end == at or (end < len(line) and not is_space(line[end])):
            return r.BAD_NUMBER, at, 0
        if np.isinf(value) and is_digit(line[end - 1]):
            return r.OVERFLOW, at, 0
        if 0 <= count - first < len(out):
            out[count - first] = value
        at, count = skip_blanks(line, end), count + 1
    return 0, len(line), count


@helper
def walk_pairs(line: Array, counts: Array, ids: Array, weights: Array) -> tuple[int, int, int, int]:
    """`[ 1 0.5 2 0.5 ] [ ] LF`; also gives the frames and the entries of them all."""
    at, frames, entries = skip_blanks(line, 0), 0, 0
    while at < len(line) and line[at] != LF:
        if line[at] != OPEN:
            return r.BAD_PAIRS, at, 0, 0
        at, before = skip_blanks(line, at + 1), entries
        while at == len(line) or line[at] != CLOSE:
            number, middle = _int32(line, at)
            start = skip_blanks(line, middle)
            if middle == at or start == len(line):
                return r.BAD_PAIRS, at, 0, 0
            weight, end = get_float(line, start, True)
            if end == start or end == len(line) or not (is_space(line[end]) or line[end] == CLOSE):
                return r.BAD_PAIRS, start, 0, 0
            if entries < len(ids):
                ids[entries], weights[entries] = number, weight
            at, entries = skip_blanks(line, end), entries + 1
        if frames < len(counts):
            counts[frames] = entries - before
        at, frames = skip_blanks(line, at + 1), frames + 1
    return 0, len(line), frames, entries
