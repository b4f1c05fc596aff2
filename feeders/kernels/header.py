"""Describing one Kaldi object from its first bytes.

Each function gives 0 and the object's end, or a fault and its position. `left` counts the bytes from
the start of `buf` to the end of the input.
"""

from typing import Any

import numpy as np

from feeders.kernels import libc, text
from feeders.kernels import record as r
from feeders.kernels.bytes import (
    CLOSE,
    DOT,
    LF,
    MINUS,
    OPEN,
    SPACE,
    f32_at,
    i32_at,
    is_digit,
    is_space,
    skip_blanks,
    stack_bytes,
    u64_at,
    wide,
)
from feeders.kernels.jit import Array, helper
from feeders.kernels.npy import is_npy, parse_npy
from feeders.kernels.wave import RIFF, RIFX, parse_wave, unsigned
from feeders.limits import LINE_BYTES, RECORD_BYTES

_B, _C, _D, _F, _M, _V, _TWO, _THREE = b"BCDFMV23"
_NNET3 = np.frombuffer(b"<Nnet3Eg", np.uint64)[0]
_SPHERE = np.frombuffer(b"NIST_1A\n", np.uint64)[0]  # Audio that starts with a line of text.
_NPY, _FRAMED_NPY, _FRAMED_AUDIO = (
    np.frombuffer(mark, np.uint8) for mark in (b"\x93NUMPY", b"NPY", b"AUDIO")
)


@helper
def walk_pairs(buf: Array, frames: int, counts: Array, ids: Array, weights: Array) -> tuple[int, int, int]:
    """A binary posterior's frames; also gives the entries of them all."""
    at = entries = 0
    for frame in range(frames):
        if at + 5 > len(buf):
            return r.MORE, at + 5, 0
        count = i32_at(buf, at + 1)
        if buf[at] != 4 or count < 0:
            return r.BAD_PAIRS, at, 0
        if at + 5 + 10 * count > len(buf):
            return r.MORE, at + 5 + 10 * count, 0
        if frame < len(counts):
            counts[frame] = count
        for cell in range(at + 5, at + 5 + 10 * count, 10):
            if buf[cell] != 4 or buf[cell + 5] != 4:
                return r.BAD_PAIRS, cell, 0
            if entries < len(ids):
                ids[entries], weights[entries] = i32_at(buf, cell + 1), f32_at(buf, cell + 6)
            entries += 1
        at += 5 + 10 * count
    return 0, at, entries


@helper
def _integers(buf: Array, left: int, kind: int, record: Any, none: Array) -> tuple[int, int]:
    """An int vector or a posterior. They start alike, but no byte 4 follows a whole int vector."""
    count = i32_at(buf, 3)
    record.data, record.rows, record.dtype, end = 7, count, r.INT32, 7 + 5 * count
    if count < 0:
        return r.BAD_SIZE, 3
    if end > left or end > RECORD_BYTES:
        return r.CUT if end > left else r.TOO_BIG, end
    if kind != r.POSTERIOR:
        if len(buf) <= end and len(buf) < left:
            return r.MORE, end + 1
        if end == left or buf[end] != 4:
            blank = kind == r.ANY
            for at in range(8, end if blank else 8, 5):
                blank &= i32_at(buf, at) == 0
            record.codec, record.kind = r.INTS, r.INT_VECTOR | r.GUESSED * blank
            return 0, end
    fault, end, entries = walk_pairs(
        buf[7:], count, none.view(np.int64), none.view(np.int32), none.view(np.float32)
    )
    record.codec, record.kind, record.cols = r.PAIRS, r.POSTERIOR, entries
    return r.CUT if fault == r.MORE and 7 + end > left else fault, 7 + end


@helper
def _floats(buf: Array, left: int, record: Any) -> tuple[int, int]:
    """FM, DM, FV, DV, CM, CM2 or CM3."""
    matrix, short = buf[3] == _M, r.CUT if len(buf) == left else r.MORE
    record.kind, record.form = (r.MATRIX, r.TABLE) if matrix else (r.VECTOR, r.FLAT)
    record.dtype = r.FLOAT64 if buf[2] == _D else r.FLOAT32
    if (buf[2] == _F or buf[2] == _D) and (matrix or buf[3] == _V) and buf[4] == SPACE:
        data, each, extra, codec = 15 if matrix else 10, 8 if buf[2] == _D else 4, 0, r.RAW
        if len(buf) < data:
            return short, data
        if buf[5] != 4 or buf[data - 5] != 4:
            return r.BAD_SIZE, 5
        rows, cols = i32_at(buf, 6), i32_at(buf, 11) if matrix else 1
    elif buf[2] == _C and matrix and (buf[4] == SPACE or (_TWO <= buf[4] <= _THREE and buf[5] == SPACE)):
        codec = r.CM if buf[4] == SPACE else r.CM2 if buf[4] == _TWO else r.CM3
        data, each = 21 if codec == r.CM else 22, 2 if codec == r.CM2 else 1
        if len(buf) < data:
            return short, data
        rows, cols = i32_at(buf, data - 8), i32_at(buf, data - 4)
        # An empty CM comes with four bytes too many. The minimum and range are read with the values.
        data, extra = data - 16, 16 + (max(8 * cols, 4) if codec == r.CM else 0)
    else:
        return r.NO_RECORD, 0
    record.rows, record.cols = rows, cols
    if rows < 0 or cols < 0 or (rows and not cols):
        return r.BAD_SIZE, 5
    record.codec, record.data, record.cols = codec, data, cols if rows or not matrix else 0
    return 0, data + extra + min(rows * cols, r.ENDLESS >> 4) * each


@helper
def _guess(buf: Array, final: bool) -> int:
    """The kind of a text object, or 0 if that needs more bytes."""
    at = skip_blanks(buf, 0)
    if at + 1 < len(buf) and buf[at] == OPEN and (is_space(buf[at + 1]) or buf[at + 1] == CLOSE):
        while at < len(buf) and buf[at] != CLOSE and buf[at] != LF:
            at += 1
        if at < len(buf) and buf[at] == LF:
            return r.MATRIX
        at = skip_blanks(buf, min(at + 1, len(buf)))
        if at < len(buf):
            return r.POSTERIOR if buf[at] == OPEN else r.VECTOR | r.GUESSED
        return r.VECTOR | r.GUESSED if final else 0
    return r.INT_VECTOR | r.GUESSED


@helper
def _text(buf: Array, final: bool, kind: int, record: Any, none: Array) -> tuple[int, int]:
    record.kind = _guess(buf, final) if kind == r.ANY else kind
    taken, record.data = record.kind & ~r.GUESSED, 0
    if not taken:
        return r.MORE, 0
    start = skip_blanks(buf, 0)
    bare = taken == r.VECTOR and start < len(buf) and (is_digit(buf[start]) or buf[start] in (MINUS, DOT))
    if (taken == r.MATRIX or taken == r.VECTOR) and not bare:
        fault, end, rows, cols = text.walk_floats(buf, final, record, False, none.view(np.float64))
        record.codec, record.dtype, record.rows, record.cols = r.TEXT_FLOATS, r.FLOAT32, rows, cols
        if taken == r.MATRIX or (rows > 1 and not fault):
            record.kind, record.form = r.MATRIX, r.TABLE
        elif not fault:
            record.rows, record.cols = cols, 1
        return fault, end
    fault, end = text.line_end(buf, final)
    if fault:
        return fault, end
    line, record.dtype = buf[:end], r.INT32
    if taken == r.POSTERIOR:
        fault, end, record.rows, record.cols = text.walk_pairs(
            line, none.view(np.int64), none.view(np.int32), none.view(np.float32)
        )
        record.codec = r.TEXT_PAIRS
        return fault, end
    if taken == r.INT_VECTOR:
        fault, end, record.rows = text.walk_ints(line, wide(0), none.view(np.int32))
        record.codec = r.TEXT_INTS
        if not fault or kind != r.ANY:
            return fault, end
    if bare or (kind == r.ANY and libc.memchr(line.ctypes.data, DOT, len(line))):
        fault, end, record.rows = text.walk_bare(line, wide(0), False, none.view(np.float64))
        record.codec, record.dtype = r.BARE_FLOATS, r.FLOAT32
        record.kind = r.VECTOR | r.GUESSED * (kind == r.ANY)
        if not fault or bare:
            return fault, end
    record.codec, record.kind, record.rows = r.WORDS, r.TOKEN, text.count_words(line)
    return 0, len(line)


@helper
def _may_start(buf: Array, mark: Array) -> bool:
    """Whether they agree as far as both go."""
    same = True
    for i in range(min(len(buf), len(mark))):
        same &= buf[i] == mark[i]
    return same


@helper
def _frame(buf: Array) -> int:
    """kaldiio puts `NPY` or `AUDIO`, a count of bytes, and a size in that many, before a whole file.

    Gives where that count stands, or 0.
    """
    at = 3 if _may_start(buf, _FRAMED_NPY) else 5 if _may_start(buf, _FRAMED_AUDIO) else 0
    return at if 0 < at < len(buf) and 1 <= buf[at] <= 7 else 0


@helper
def _framed(buf: Array, left: int, at: int, record: Any) -> tuple[int, int]:
    start = at + 1 + wide(buf[at])
    if len(buf) < start + 12:
        return r.CUT if len(buf) == left else r.MORE, start + 12
    size = unsigned(buf, at + 1, wide(buf[at]), False)
    if start + size > left or size > RECORD_BYTES:
        return r.CUT if start + size > left else r.TOO_BIG, start
    inner = buf[start : start + size]
    if is_npy(inner):
        fault, end = parse_npy(inner, size, record)
    elif size >= 4 and i32_at(inner, 0) == RIFF:
        fault, end = parse_wave(inner, size, record)
    else:
        return r.NO_RECORD, 0
    if fault:
        return fault, start + end
    record.data += start
    return r.NO_RECORD if end != size or record.codec == r.FOREIGN else 0, start + end


@helper
def _ends_in_long_line(buf: Array) -> bool:
    size = LINE_BYTES + 2
    return len(buf) >= size and not libc.memchr(buf[len(buf) - size :].ctypes.data, LF, size)


@helper
def parse(buf: Array, left: int, kind: int, record: Any) -> tuple[int, int]:
    """Describe any object. `record.data` counts from the start of `buf`."""
    final, none = len(buf) == left, stack_bytes()[:0]
    record.cols, record.form, record.rate, record.size, record.kind = 1, r.FLAT, 0, -1, r.ANY
    binary = len(buf) > 0 and buf[0] == 0
    if len(buf) < 7 and (binary or (not final and kind == r.AUDIO)):
        return r.CUT if final else r.MORE, 7
    if binary and buf[1] != _B:
        return r.NO_RECORD, 0
    unsure = len(buf) < 10 and not final
    if unsure and (_may_start(buf, _NPY) or _may_start(buf, _FRAMED_NPY) or _may_start(buf, _FRAMED_AUDIO)):
        return r.MORE, 10
    riff = len(buf) >= 4 and (i32_at(buf, 0) == RIFF or i32_at(buf, 0) == RIFX)
    if binary:
        fault, end = _integers(buf, left, kind, record, none) if buf[2] == 4 else _floats(buf, left, record)
    elif riff and (kind != r.TOKEN or text.line_end(buf[:64], False)[0] == r.BAD_BYTE):
        fault, end = parse_wave(buf, left, record)
    elif is_npy(buf):
        fault, end = parse_npy(buf, left, record)
    elif _frame(buf):
        fault, end = _framed(buf, left, _frame(buf), record)
    elif kind == r.AUDIO or (kind == r.ANY and len(buf) >= 8 and u64_at(buf, 0) == _SPHERE):
        return r.CUT if len(buf) < 4 else r.NO_RECORD, 0
    elif kind != r.TOKEN and len(buf) >= 8 and u64_at(buf, 0) == _NNET3:
        return r.NO_RECORD, 0
    else:
        fault, end = _text(buf, final, kind, record, none)
        if fault == r.MORE and _ends_in_long_line(buf):
            return r.LONG_LINE, len(buf) - 1
    if fault == r.MORE and max(end, len(buf)) > RECORD_BYTES:
        return r.TOO_BIG, end
    if fault:
        return fault, end
    if kind != r.ANY and record.kind != kind:
        return r.WRONG_KIND, 0
    if record.size < 0:
        record.size = end - record.data
    record.first, record.count, record.col, record.width = 0, record.rows, 0, record.cols
    if record.data + record.size > left:
        return r.CUT, end
    return r.TOO_BIG if record.size > RECORD_BYTES and not riff else 0, end
