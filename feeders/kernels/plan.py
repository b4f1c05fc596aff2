"""Ordering items and dividing them into batches.

`room[i]` is the most items that a batch holding item `i` may have. Random numbers are a hash of a key
and a counter (SplitMix64), so that an order is the same on every machine and with every NumPy.
"""

from typing import Any

import numpy as np

from feeders.kernels.jit import Array, helper, kernel

_JITTER = 0.02


@helper
def _uniform(key: int, counter: int) -> Any:
    x = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ x >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53


@kernel
def permutation(count: int, key: int) -> Array:
    order = np.empty(count, np.int64)
    for i in range(count):
        other = int(_uniform(key, i) * (i + 1))
        order[i] = order[other]
        order[other] = i
    return order


@kernel
def jittered(lengths: Array, room: Array, key: int) -> Array:
    """Sort keys for `lengths`, which fall: each is moved by a share of itself, or by up to a third of a
    batch where lengths are sparse. The low 32 bits hold the position."""
    codes, last = np.empty(len(lengths), np.int64), len(lengths) - 1
    for i in range(len(lengths)):
        reach = min(room[i], len(lengths)) // 3 + 1
        spread = 2 * min(lengths[max(i - reach, 0)] - lengths[i], lengths[i] - lengths[min(i + reach, last)])
        size = lengths[i] + 1.0
        moved = size + (_uniform(key, i) - 0.5) * min(max(_JITTER * size, spread), size)
        codes[i] = np.int64(0x7FFFFFFF - np.float32(moved).view(np.int32)) << 32 | i
    return codes


@helper
def _reach(room: Array, start: int, step: int) -> int:
    """The most items from `start` on, forwards or backwards, that make one batch."""
    count, most = 0, len(room)
    while 0 <= start + count * step < len(room):
        most = min(most, room[start + count * step])
        if count >= most:
            break
        count += 1
    return count


@kernel
def pack(room: Array) -> Array:
    """The offsets of the fewest batches."""
    offsets, count = np.empty(len(room) + 1, np.int64), 0
    offsets[0] = 0
    while offsets[count] < len(room):
        offsets[count + 1] = offsets[count] + _reach(room, offsets[count], 1)
        count += 1
    return offsets[: count + 1].copy()


@kernel
def divide(room: Array, parts: int) -> Array:
    """The offsets of exactly `parts` batches, about equally full. `pack` must give no more than that."""
    total, left = len(room), 0.0
    earliest = np.full(parts + 1, total)  # where the last k batches can start, at the earliest
    for k in range(parts):
        earliest[k + 1] = earliest[k] - _reach(room, earliest[k] - 1, -1)
    for i in range(total):
        left += 1 / room[i]
    offsets = np.zeros(parts + 1, np.int64)
    for part in range(parts):
        start, later = offsets[part], parts - part - 1
        low, high = max(start + 1, earliest[later]), min(start + _reach(room, start, 1), total - later)
        stop, taken = start, 0.0
        while stop < low or (stop < high and taken + 0.5 / room[stop] < left / (later + 1)):
            taken, stop = taken + 1 / room[stop], stop + 1
        offsets[part + 1], left = stop, left - taken
    return offsets
