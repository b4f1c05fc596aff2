"""The inflated rows of an 8-bit PNG, as grey values."""

from typing import Any

import numpy as np

from feeders.kernels.jit import Array, helper, kernel

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


@helper
def _paeth(left: Any, up: Any, corner: Any) -> Any:
    """Whichever of the three is nearest to `left + up - corner`, found without a branch."""
    low, high, edge = min(left, up), max(left, up), 3 * corner - up - left
    inner = low if high <= edge else corner
    return high if edge <= low else inner


@helper
def _unfilter(kind: int, raw: Array, above: Array, row: Array, step: int) -> None:
    """Each byte was stored less a guess from the bytes to its left and above."""
    if kind in (_NONE, _UP):
        for at in range(len(row)):
            row[at] = raw[at] + above[at] * np.uint8(kind == _UP)
        return
    for channel in range(step):
        left, corner = np.int64(0), np.int64(0)
        for pixel in range(len(row) // step):
            i = np.uint64(pixel * step + channel)
            up = np.int64(above[i])
            guess = (
                left if kind == _SUB else (left + up) >> 1 if kind == _AVERAGE else _paeth(left, up, corner)
            )
            left, corner = (guess + np.int64(raw[i])) & 255, up
            row[i] = left


@kernel
def grey(inflated: bytes, channels: int, out: Array) -> bool:
    """Fill `out`, `[height, width]`, from rows of a filter byte and `width * channels` values.

    Colour is weighed as by Pillow, and alpha is dropped. False if a filter is not known.
    """
    raw, size = np.frombuffer(inflated, np.uint8), out.shape[1] * channels
    rows = np.zeros((2, size), np.uint8)
    for y in range(len(out)):
        at, row, target = y * (size + 1), rows[y & 1], out[y]
        if raw[at] > _PAETH:
            return False
        _unfilter(raw[at], raw[at + 1 : at + 1 + size], rows[1 - (y & 1)], row, channels)
        if channels == 1:
            for x in range(len(target)):
                target[x] = row[x]
            continue
        for x in range(len(target)):
            i = np.uint64(x * channels)
            if channels == 2:
                target[x] = row[i]
            else:
                red, green, blue = row[i], row[i + np.uint64(1)], row[i + np.uint64(2)]
                target[x] = (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16
    return True
