"""Writing Kaldi's objects: compressed matrices bit for bit, integers, posteriors, and floats as text."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from feeders.kernels import record as r
from feeders.kernels.bytes import CLOSE, LF, OPEN, SPACE, f32_at, i32_at
from feeders.kernels.compressed import HEAD, percentile
from feeders.kernels.jit import Array, brief, helper, kernel
from feeders.kernels.numbers import put_integer
from feeders.kernels.printing import put_float

_LANES, _BLOCK = 32, 16


@helper
def _ordered(bits: Any) -> Any:
    """Float32 bits as an int32 that sorts like the float, NaNs outermost. It is its own inverse."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@helper
def _extremes(values: Array) -> tuple[Any, Any]:
    bits, low, high = values.view(np.int32), np.int32(2**31 - 1), np.int32(-(2**31))
    for i in range(len(bits)):
        low, high = min(low, _ordered(bits[i])), max(high, _ordered(bits[i]))
    least = np.int32(_ordered(low)).view(np.float32)
    for value in values if least == 0 else values[:0]:
        if value == 0:  # Kaldi keeps the sign of the first zero.
            least = value
            break
    return least, np.int32(_ordered(high)).view(np.float32)


@helper
def _quantise(values: Array, least: Any, span: Any, steps: int, codes: Array) -> None:
    for i in range(len(values)):
        share = min(max((values[i] - least) / span, np.float32(0)), np.float32(1))
        codes[i] = np.int32(np.float64(share * np.float32(steps)) + 0.499)


@intrinsic  # type: ignore[untyped-decorator]
def _count_below(_: Any, address: Any, limit: Any) -> Any:
    """How many of the `_LANES` uint16 at an address are below a limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, first = (
            ir.VectorType(ir.IntType(16), _LANES),
            ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None),
        )
        codes = builder.load(builder.inttoptr(args[0], kind.as_pointer()), typ=kind, align=2)
        one = builder.insert_element(kind(None), builder.trunc(args[1], kind.element), ir.IntType(32)(0))
        below = builder.icmp_unsigned("<", codes, builder.shuffle_vector(one, one, first))
        return builder.zext(builder.ctpop(builder.bitcast(below, ir.IntType(_LANES))), ir.IntType(64))

    return types.int64(types.int64, types.int64), emit


@helper
def _select(codes: Array, rank: int, other: int) -> tuple[int, int]:
    """The codes that sorting would put at two ranks, bit by bit: counting is vectorised, sorting is not."""
    first, second, start = 0, 0, np.int64(codes.ctypes.data)
    for bit in range(15, -1, -1):
        below_first = below_second = 0
        for address in range(start, start + codes.nbytes, 2 * _LANES):
            below_first += _count_below(address, first | 1 << bit)
            below_second += _count_below(address, second | 1 << bit)
        first, second = first | (below_first <= rank) << bit, second | (below_second <= other) << bit
    return first, second


@helper
def _column(values: Array, least: Any, span: Any, codes: Array, marks: Array, out: Array) -> None:
    """`codes` is room for whole vectors, with 65535 past the last row."""
    rows, before, low, high = len(values), -1, np.uint16(65535), np.uint16(0)
    _quantise(values, least, span, 65535, codes)
    for i in range(rows):
        low, high = min(low, codes[i]), max(high, codes[i])
    lower, upper = _select(codes, 1 if rows < 5 else rows // 4, 2 if rows < 5 else 3 * (rows // 4))
    for k, code in enumerate((np.int64(low), np.int64(lower), np.int64(upper), np.int64(high))):
        marks[k] = before = min(max(int(code) * (k < rows), before + 1), 65532 + k)
    p0, p25 = percentile(least, span, marks[0]), percentile(least, span, marks[1])
    p75, p100 = percentile(least, span, marks[2]), percentile(least, span, marks[3])
    for i in range(rows):
        x = values[i]
        lo = p0 if x < p25 else p25 if x < p75 else p75
        hi = p25 if x < p25 else p75 if x < p75 else p100
        start = np.float32(0 if x < p25 else 64 if x < p75 else 192)
        width = np.float32(64 if x < p25 else 128 if x < p75 else 63)
        place = np.float64((x - lo) / (hi - lo) * width) + 0.5
        place = place if 0 < place < 2.0**31 else np.float64(0)  # Kaldi's cast makes NaN negative.
        out[i] = np.int32(min(place, np.float64(width))) + np.int32(start)


@kernel
def spread(matrix: Array) -> tuple[Any, Any, bool]:
    """The minimum and range that Kaldi gives a matrix, and whether its values are all finite."""
    low, high = _extremes(matrix.reshape(-1))
    top = np.float32(low + (1.0 + abs(np.float64(low)))) if high == low else high
    return low, top - low, bool(np.isfinite(low) and np.isfinite(high))


@helper
def _by_column(
    values: Array, rows: int, least: Any, span: Any, turned: Array, codes: Array, out: Array
) -> None:
    cols = len(values) // rows
    marks, body = out[: 8 * cols].view(np.uint16), out[8 * cols :]
    codes[rows:] = 65535
    for col in range(cols):
        if col % _BLOCK == 0:
            lanes = min(_BLOCK, cols - col)
            for row in range(rows):
                line = values[row * cols + col :]
                for lane in range(lanes):
                    turned[np.uint64(lane * rows + row)] = line[lane]
        column = turned[col % _BLOCK * rows :][:rows]
        _column(column, least, span, codes, marks[4 * col :], body[col * rows :])


@kernel
def compress(values: Array, places: Array, out: Array) -> None:
    """Compress back-to-back matrices. Each has a codec and a place in `out`, just after its header."""
    done = 0
    for codec, at in places:
        least, span = f32_at(out, at - HEAD), f32_at(out, at - 12)
        rows, cols = i32_at(out, at - 8), i32_at(out, at - 4)
        matrix, done = values[done : done + rows * cols], done + rows * cols
        if codec == r.CM2:
            _quantise(matrix, least, span, 65535, out[at : at + 2 * len(matrix)].view(np.uint16))
        elif codec == r.CM3:
            _quantise(matrix, least, span, 255, out[at:])
        else:
            turned, codes = (
                np.empty(min(cols, _BLOCK) * rows, np.float32),
                np.empty(rows + -rows % _LANES, np.uint16),
            )
            _by_column(matrix, rows, least, span, turned, codes, out[at:])


@helper
def _put_tagged(out: Array, at: int, value: Any) -> int:
    """Kaldi's binary numbers are their size, 4, and then their bytes."""
    cell = out[at : at + 5]
    cell[0] = 4
    for i in range(4):
        cell[1 + i] = np.int64(value) >> 8 * i & 255
    return at + 5


@helper
def _put_word(out: Array, at: int, letter: int) -> int:
    out[at], out[at + 1] = letter, SPACE
    return at + 2


@helper
def _put_int(out: Array, at: int, value: Any, text: bool) -> int:
    if not text:
        return _put_tagged(out, at, value)
    at = put_integer(out, at, np.int64(value), 1)  # type: ignore[arg-type]
    out[at] = SPACE
    return at + 1


@brief
def ints(values: Array, text: bool, out: Array) -> int:
    """Write an int vector, in up to 12 bytes a value and 5 more. Gives its size, or -1 past int32."""
    at = 0 if text else _put_tagged(out, 0, len(values))
    for value in values:
        if value != np.int32(value):
            return -1
        at = _put_int(out, at, value, text)
    if text:
        out[at] = LF
    return at + text


@kernel
def pairs(offsets: Array, ids: Array, weights: Array, text: bool) -> Array:
    """A posterior."""
    out, bits = np.empty(5 * len(offsets) + 29 * len(ids), np.uint8), weights.view(np.int32)
    at = 0 if text else _put_tagged(out, 0, len(offsets) - 1)
    for frame in range(len(offsets) - 1):
        at = _put_word(out, at, OPEN) if text else _put_tagged(out, at, offsets[frame + 1] - offsets[frame])
        for i in range(offsets[frame], offsets[frame + 1]):
            at = _put_int(out, at, ids[i], text)
            if text:
                at = put_float(out, at, weights[i], True) + 1
                out[at - 1] = SPACE
            else:
                at = _put_tagged(out, at, bits[i])
        at = _put_word(out, at, CLOSE) if text else at
    out[at] = LF
    return out[: at + text]


@kernel
def print_rows(matrix: Array, indented: bool) -> Array:
    """Each float with a space after it, and each row on a line of its own if `indented`."""
    out, at = np.empty((16 if matrix.itemsize == 4 else 25) * matrix.size + 3 * len(matrix) + 16, np.uint8), 0
    for row in matrix:
        if indented:
            out[at], out[at + 1], out[at + 2] = LF, SPACE, SPACE
            at += 3
        for value in row:
            at = put_float(out, at, value, matrix.itemsize == 4) + 1
            out[at - 1] = SPACE
    return out[:at]


@kernel
def pcm(samples: Array, out: Array) -> bool:
    """Round floats to 16 bits. False unless all lie in [-1, 1]."""
    inside = True
    for i in range(len(samples)):
        inside &= abs(samples[i]) <= 1
        out[i] = np.int32(
            max(min(np.rint(samples[i] * np.float32(32768)), np.float32(32767)), np.float32(-32768))
        )
    return inside
