"""Decimal numbers, read with correct rounding, whatever the locale."""

from typing import Any

import numpy as np

from feeders.kernels import libc
from feeders.kernels.bytes import DOT, MINUS, PLUS, ZERO, is_digit, stack_bytes
from feeders.kernels.jit import Array, helper

_TENS = np.array([float(10**n) for n in range(64)])
_INFINITY, _NAN = np.frombuffer(b"infinity", np.uint8), np.frombuffer(b"nan", np.uint8)
_E, _LOWER = ord("e"), 32


@helper
def put_integer(out: Array, at: int, value: int, least: int) -> int:
    """Write at least `least` digits, and give the position after them."""
    if value < 0:
        out[at], at, value = MINUS, at + 1, -value
    digits, rest = 1, value // 10
    while rest or digits < least:
        digits, rest = digits + 1, rest // 10
    for place in range(at + digits - 1, at - 1, -1):
        out[place], value = ZERO + value % 10, value // 10
    return at + digits


@helper
def _scaled(digits: int, exponent: int, single: bool) -> Any:
    """`digits * 10**exponent`, rounded once, to float32 if `single`."""
    if digits < 1 << 53 and -22 <= exponent <= 22:  # Both are exact doubles.
        value = digits * _TENS[exponent] if exponent >= 0 else digits / _TENS[-exponent]
        if not single:
            return value
        if np.float64(value).view(np.int64) & 0x1FFFFFFF != 0x10000000:  # not midway between two floats
            return np.float64(np.float32(value))
    text = stack_bytes()
    at = put_integer(text, 0, digits, 1)
    text[at] = _E
    text[put_integer(text, at + 1, exponent, 1)] = 0
    return np.float64(libc.strtof(text.ctypes.data, 0)) if single else libc.strtod(text.ctypes.data, 0)


@helper
def _spelled(buf: Array, at: int, word: Array) -> int:
    """How many letters of `word` stand at `at`, in any case."""
    count = 0
    while count < len(word) and at + count < len(buf) and buf[at + count] | _LOWER == word[count]:
        count += 1
    return count


@helper
def get_integer(buf: Array, at: int) -> tuple[int, int]:
    """A whole number, held within 2**62, and the position after it: `at` itself if there is none."""
    signed = at < len(buf) and (buf[at] == MINUS or buf[at] == PLUS)
    value, end = 0, at + signed
    while end < len(buf) and is_digit(buf[end]):
        value, end = min(value, 1 << 58) * 10 + np.int64(buf[end]) - ZERO, end + 1  # type: ignore[assignment]
    if end == at + signed:
        return 0, at
    return -value if buf[at] == MINUS else value, end


@helper
def get_float(buf: Array, at: int, single: bool) -> tuple[float, int]:
    """A number of up to 18 significant digits, and the position after it: `at` itself if there is none."""
    sign = -1.0 if buf[at] == MINUS else 1.0
    start = end = at + (buf[at] == MINUS or buf[at] == PLUS)
    digits, exponent, dotted = 0, 0, False
    while end < len(buf):
        if is_digit(buf[end]):
            if digits < 10**17:
                digits, exponent = digits * 10 + np.int64(buf[end]) - ZERO, exponent - dotted  # type: ignore[assignment]
            else:
                exponent += not dotted
        elif buf[end] == DOT and not dotted:
            dotted = True
        else:
            break
        end += 1
    if end == start + dotted:
        letters = _spelled(buf, start, _INFINITY)
        if letters == 3 or letters == 8:
            return sign * np.inf, start + letters
        return np.nan, start + 3 if _spelled(buf, start, _NAN) == 3 else at
    if end < len(buf) and buf[end] | _LOWER == _E:
        power, after = get_integer(buf, end + 1)
        if after > end + 1:
            exponent, end = exponent + power, after
    return sign * _scaled(digits, exponent, single), end
