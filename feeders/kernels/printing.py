"""Floats as C's `%g` prints them, with the few more digits that it may take to lose nothing."""

import math
from typing import Any

import numpy as np

from feeders.kernels.bytes import DOT, MINUS, PLUS, ZERO
from feeders.kernels.jit import Array, helper
from feeders.kernels.numbers import put_integer

_ONE = 345  # where 10**0 stands in the tables
_INF, _NAN, _E = np.frombuffer(b"inf", np.uint8), np.frombuffer(b"nan", np.uint8), ord("e")
# Just under half the gap to the next float, so that reading a float32 by way of a double is exact too.
_HALF = 0.499999


def _split(n: int) -> tuple[float, float, float]:
    """10**n as (high + low) * 2**shift, to 106 bits."""
    shift = math.floor(n * math.log2(10)) - 120
    whole = (10 ** max(n, 0) << max(-shift, 0)) // (10 ** max(-n, 0) << max(shift, 0))
    return float(whole), float(whole - int(float(whole))), shift


_SPLIT = np.array([_split(n) for n in range(-_ONE, _ONE)])
_POWERS = np.array([float(f"1e{n}") for n in range(-_ONE, _ONE)])


@helper
def _nine_digits(single: Any) -> tuple[int, int]:
    """They end in zeros if seven or eight are enough. Also gives the power of ten of the first."""
    value, bits = np.float64(single), np.int64(np.float32(single).view(np.int32))
    magnitude = ((np.float64(value).view(np.int64) >> 52) - 1023) * 1233 >> 12  # about log10(2)
    magnitude += value >= _POWERS[_ONE + magnitude + 1]
    scale = _POWERS[_ONE + 8 - magnitude]
    exact, room = value * scale, (value - np.int32(bits - 1).view(np.float32)) * scale * _HALF
    seven, eight = np.rint(exact * 0.01) * 100, np.rint(exact * 0.1) * 10
    nearest = seven if abs(seven - exact) < room else eight if abs(eight - exact) < room else np.rint(exact)
    return (10**8, int(magnitude) + 1) if nearest >= 1e9 else (int(nearest), int(magnitude))


@helper
def _halves(value: float) -> tuple[float, float]:
    """Dekker's split into two of 26 bits, whose products are exact."""
    spread = value * (2.0**27 + 1)
    upper = spread - (spread - value)
    return upper, value - upper


@helper
def _times_ten(mantissa: float, exponent: int, power: int) -> tuple[int, float]:
    """`mantissa * 2**exponent * 10**power`, of 17 or 18 digits, as a whole number and a fraction."""
    high, low, shift = _SPLIT[_ONE + power, 0], _SPLIT[_ONE + power, 1], int(_SPLIT[_ONE + power, 2])
    (a, b), (c, d), product = _halves(mantissa), _halves(high), mantissa * high
    scale = float(np.int64(1023 + exponent + shift << 52).view(np.float64))
    rest = (a * c - product + a * d + b * c + b * d + mantissa * low) * scale
    return int(product * scale) + math.floor(rest), rest - math.floor(rest)


@helper
def _seventeen_digits(value: Any) -> tuple[int, int]:
    """The same for a double: zeros at the end if fifteen or sixteen are enough."""
    mantissa, exponent = math.frexp(value)
    magnitude = math.floor((exponent - 1) * math.log10(2))
    whole, part = _times_ten(mantissa, exponent, 16 - magnitude)
    if whole >= 10**17:
        whole, part, magnitude = whole // 10, (whole % 10 + part) / 10, magnitude + 1
    below = np.int64(np.float64(value).view(np.int64) - 1).view(np.float64)
    room = (value - below) / value * whole * _HALF
    fifteen, sixteen = (whole + 50) // 100 * 100, (whole + 5) // 10 * 10
    nearest = sixteen if abs(sixteen - whole - part) < room else whole + (part >= 0.5)
    nearest = fifteen if abs(fifteen - whole - part) < room else nearest
    return (10**16, magnitude + 1) if nearest >= 10**17 else (nearest, magnitude)


@helper
def _put_digits(out: Array, at: int, digits: Any, count: int, magnitude: int) -> int:
    power = 0 if -4 <= magnitude < 7 else magnitude
    whole = magnitude - power + 1  # digits before the point
    for i in range(6):
        out[np.uint64(at + i)] = ZERO
    point, first, rest = at + max(whole, 1), at + 2 - min(whole, 1), np.uint64(digits)
    for i in range(count - 1, -1, -1):
        out[np.uint64(first + i - (i < whole))] = np.uint64(ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    out[point], at = DOT, first + count
    while out[at - 1] == ZERO:
        at -= 1
    at -= at == point + 1
    if power:
        out[at], out[at + 1] = _E, MINUS if power < 0 else PLUS
        at = put_integer(out, at + 2, abs(power), 2)
    return at


@helper
def put_float(out: Array, at: int, value: Any, single: bool) -> int:
    """Write at most 15 bytes for a float32 or 24 for a double, and give the position after them."""
    out[at] = MINUS
    at += bool(np.signbit(value) & (value == value))
    if not np.isfinite(value):
        for i in range(3):
            out[at + i] = _INF[i] if value == value else _NAN[i]
        return at + 3
    if value == 0:
        out[at] = ZERO
        return at + 1
    if single:
        digits, magnitude = _nine_digits(abs(value))
        return _put_digits(out, at, digits, 9, magnitude)
    digits, magnitude = _seventeen_digits(np.float64(abs(value)))
    return _put_digits(out, at, digits, 17, magnitude)
