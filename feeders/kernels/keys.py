"""A hash table of byte strings. A slot holds a string's hash above its number plus one, or 0."""

from typing import Any

import numpy as np

from feeders.kernels.bytes import as_word, digest, prefetch, u64_at
from feeders.kernels.jit import Array, brief, helper, kernel
from feeders.kernels.libc import copy

_NUMBER = (1 << 31) - 1


@helper
def _same(a: Array, b: Array) -> bool:
    if len(a) != len(b):
        return False
    if len(a) < 8:
        return bool(as_word(a) == as_word(b))
    for at in range(len(a) - 8, 0, -8):  # Neighbouring keys differ at their ends.
        if u64_at(a, at) != u64_at(b, at):
            return False
    return bool(u64_at(a, 0) == u64_at(b, 0))


@helper
def _slot(blob: Array, offsets: Array, slots: Array, name: Array, code: int) -> int:
    """The slot that holds `name`, or the free one where it belongs."""
    at = code & len(slots) - 1
    while slots[at]:
        number = slots[at] & _NUMBER
        if slots[at] >> 31 == code and _same(blob[offsets[number - 1] : offsets[number] - 1], name):
            break
        at = at + 1 & len(slots) - 1
    return at


@helper
def number_of(blob: Array, offsets: Array, slots: Array, name: Array) -> Any:
    return (slots[_slot(blob, offsets, slots, name, digest(name))] & _NUMBER) - 1


@brief
def find(blob: Array, offsets: Array, slots: Array, name: bytes) -> Any:
    """The number of one string, or -1."""
    return number_of(blob, offsets, slots, np.frombuffer(name, np.uint8))


@brief
def find_all(blob: Array, offsets: Array, slots: Array, buf: Array, starts: Array, stops: Array) -> Array:
    numbers = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        numbers[i] = number_of(blob, offsets, slots, buf[starts[i] : stops[i]])
    return numbers


@brief
def total(starts: Array, stops: Array) -> int:
    size = 0
    for i in range(len(starts)):
        size += stops[i] - starts[i]
    return size


@kernel
def add_all(
    blob: Array, offsets: Array, slots: Array, count: int, buf: Array, starts: Array, stops: Array
) -> tuple[int, Array]:
    """Add the strings that are new, each with a NUL after it. Gives the count, and each one's number."""
    numbers = np.empty(len(starts), np.int64)
    for i in range(len(starts)):  # Hashing first lets the next loop fetch its slots ahead.
        name = buf[starts[i] : stops[i]]
        numbers[i] = -1 if i and _same(name, buf[starts[i - 1] : stops[i - 1]]) else digest(name)
    for i in range(len(starts)):
        if numbers[i] < 0:
            numbers[i] = numbers[i - 1]
            continue
        prefetch(slots.ctypes.data + 8 * (numbers[min(i + 16, len(starts) - 1)] & len(slots) - 1))
        name = buf[starts[i] : stops[i]]
        at = _slot(blob, offsets, slots, name, numbers[i])
        if not slots[at]:
            end = offsets[count] + len(name)
            copy(name, blob[offsets[count] : end])
            count += 1
            blob[end], offsets[count], slots[at] = 0, end + 1, numbers[i] << 31 | count
        numbers[i] = (slots[at] & _NUMBER) - 1
    return count, numbers


@kernel
def rehash(old: Array, slots: Array) -> None:
    for entry in old:
        if entry:
            at = entry >> 31 & len(slots) - 1
            while slots[at]:
                at = at + 1 & len(slots) - 1
            slots[at] = entry


@brief
def join(blob: Array, offsets: Array, numbers: Array) -> Array:
    """These strings, each with its NUL."""
    size = 0
    for number in numbers:
        size += offsets[number + 1] - offsets[number]
    joined, at = np.empty(size, np.uint8), 0
    for number in numbers:
        copy(blob[offsets[number] : offsets[number + 1]], joined[at:])
        at += offsets[number + 1] - offsets[number]
    return joined
