"""Writing Kaldi's objects: compressed matrices bit for bit, and floats as text."""

from typing import Any

import numpy as np

from feeders.kernels import record as r
from feeders.kernels.bytes import LF, SPACE
from feeders.kernels.compressed import HEAD, percentile
from feeders.kernels.jit import Array, helper, kernel
from feeders.kernels.numbers import put_single

_LANES, _BLOCK = 128, 16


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


@helper
def _select(codes: Array, rank: int) -> Any:
    """The code that sorting would put at `rank`, found bit by bit: counting is vectorised, sorting is not."""
    found = 0
    for bit in range(15, -1, -1):
        trial, below = np.uint16(found | 1 << bit), 0
        for start in range(0, len(codes), 1 << 15):
            part, count = codes[start : start + (1 << 15)], np.uint16(0)
            for i in range(len(part)):
                count = np.uint16(count + np.uint16(part[i] < trial))
            below += count
        found = found | 1 << bit if below <= rank else found
    return found


@helper
def _column(values: Array, least: Any, span: Any, codes: Array, marks: Array, out: Array) -> None:
    rows, before, low, high = len(values), -1, np.uint16(65535), np.uint16(0)
    _quantise(values, least, span, 65535, codes)
    for i in range(rows):
        low, high = min(low, codes[i]), max(high, codes[i])
    for k in range(4):
        rank = k if rows < 5 else rows - 1 if k == 3 else (0, 1, 3)[k] * (rows // 4)
        code = np.int64(low) if k == 0 else np.int64(high) if rank == rows - 1 else 0
        code = _select(codes, rank) if 0 < rank < rows - 1 else code
        marks[k] = before = min(max(code, before + 1), 65532 + k)
    p0, p25 = percentile(least, span, marks[0]), percentile(least, span, marks[1])
    p75, p100 = percentile(least, span, marks[2]), percentile(least, span, marks[3])
    for i in range(rows):
        x = values[i]
        lo = p0 if x < p25 else p25 if x < p75 else p75
        hi = p25 if x < p25 else p75 if x < p75 else p100
        start = np.float32(0 if x < p25 else 64 if x < p75 else 192)
        width = np.float32(64 if x < p25 else 128 if x < p75 else 63)
        place = np.float64((x - lo) / (hi - lo) * width) + 0.5
        place = place if 0 < place < 2.0**31 else 0.0  # Kaldi's cast makes inf and NaN negative.
        out[i] = np.int32(min(place, np.float64(width))) + np.int32(start)


@kernel
def compress(matrix: Array, codec: int, least: Any, span: Any, out: Array) -> bool:
    """Fill `out` with header and codes. A `span` of 0 takes the data's. False if that is not finite."""
    rows, cols = matrix.shape
    values, least, span = matrix.reshape(-1), np.float32(least), np.float32(span)
    low, high = _extremes(values)
    if span == 0:
        least, span = low, (np.float32(low + (1.0 + abs(np.float64(low)))) if high == low else high) - low
    if not (np.isfinite(low) and np.isfinite(high) and np.isfinite(span)):
        return False
    floats, ints = out[:8].view(np.float32), out[8:HEAD].view(np.int32)
    floats[0], floats[1], ints[0], ints[1] = least, span, rows, cols
    if codec == r.CM2:
        _quantise(values, least, span, 65535, out[HEAD:].view(np.uint16))
    elif codec == r.CM3:
        _quantise(values, least, span, 255, out[HEAD:])
    else:
        marks, body = out[HEAD : HEAD + 8 * cols].view(np.uint16), out[HEAD + 8 * cols :]
        turned = np.empty((min(cols, _BLOCK), rows), np.float32)
        codes = np.full(rows + -rows % _LANES, 65535, np.uint16)
        for col in range(cols):
            if col % _BLOCK == 0:
                for row in range(rows):
                    line = matrix[row, col : col + _BLOCK]
                    for lane in range(len(line)):
                        turned[lane, row] = line[lane]
            _column(turned[col % _BLOCK], least, span, codes, marks[4 * col :], body[col * rows :])
    return True


@kernel
def print_rows(matrix: Array, indented: bool) -> Array:
    """Each float32 with a space after it, and each row on a line of its own if `indented`."""
    out, at = np.empty(17 * matrix.size + 3 * len(matrix) + 16, np.uint8), 0
    for row in matrix:
        if indented:
            out[at], out[at + 1], out[at + 2] = LF, SPACE, SPACE
            at += 3
        for value in row:
            at = put_single(out, at, value) + 1
            out[at - 1] = SPACE
    return out[:at]
