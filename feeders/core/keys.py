"""A numbered set of strings, held as bytes in three arrays rather than as Python objects."""

from collections.abc import Iterable, Iterator

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.types import Array, Ints

_BLOCK, _MOST_EXPECTED = 1 << 14, 1 << 23


def to_bytes(text: str) -> bytes:
    """Keys are UTF-8; other bytes survive as surrogates, as in file names."""
    return text.encode("utf-8", "surrogateescape")


def to_text(raw: Array) -> str:
    return str(raw.data, "utf-8", "surrogateescape")


def packed(strings: Iterable[str]) -> tuple[Array, Ints, Ints]:
    """Strings as a buffer, with the start and stop of each."""
    strings = list(strings)
    buf = np.frombuffer(bytearray(to_bytes("\0".join([*strings, ""]))), np.uint8)
    stops = np.flatnonzero(buf == 0)
    if len(stops) != len(strings):
        raise DataError(f"{next(s for s in strings if '\0' in s)!r} holds a NUL character")
    return buf, np.concatenate([[0], stops + 1])[:-1], stops


class Keys:
    """Strings numbered in the order of adding. `blob` holds them, each followed by a NUL."""

    __slots__ = ("blob", "count", "offsets", "slots")

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self.blob, self.offsets, self.slots = (
            np.empty(0, np.uint8),
            np.zeros(1, np.int64),
            np.zeros(8, np.int64),
        )
        self.count = 0
        if strings := list(strings):
            self.add(*packed(strings))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        for start in range(0, self.count, _BLOCK):
            stop = min(start + _BLOCK, self.count)
            yield from to_text(self.blob[self.offsets[start] : self.offsets[stop] - 1]).split("\0")

    def __getitem__(self, number: int) -> str:
        return to_text(self.blob[self.offsets[number] : self.offsets[number + 1] - 1])

    def text(self) -> memoryview:
        return self.blob[: self.offsets[self.count]].data

    def same(self, other: "Keys") -> bool:
        """Whether both hold the same strings in the same order."""
        return self is other or (self.count == other.count and np.array_equal(self.text(), other.text()))

    def names(self, numbers: Ints) -> list[str]:
        return to_text(kernels.keys.join(self.blob, self.offsets, numbers)).split("\0")[:-1]

    def spans(self, numbers: Ints | slice = slice(None)) -> tuple[Array, Ints, Ints]:
        """These strings as `add` and `find_all` take them."""
        offsets = self.offsets[: self.count + 1]
        return self.blob, offsets[:-1][numbers], offsets[1:][numbers] - 1

    def _reserve(self, count: int, size: int) -> None:
        self.blob, self.offsets = _with_room(self.blob, size), _with_room(self.offsets, count + 1)
        if 4 * count > 3 * len(self.slots):
            old, self.slots = self.slots, np.zeros(1 << (count * 4 // 3).bit_length(), np.int64)
            if self.count:
                kernels.keys.rehash(old, self.slots)

    def expect(self, times: float) -> None:
        """Make room for so many times the present strings, which saves growing by steps."""
        times = min(times, _MOST_EXPECTED / max(self.count, self.offsets[self.count] / 64, 1))
        self._reserve(int(self.count * times), int(self.offsets[self.count] * times))

    def add(self, buf: Array, starts: Ints, stops: Ints) -> Ints:
        """Add the new ones among these spans of `buf`, and give the number of each."""
        size = self.offsets.item(self.count) + kernels.keys.total(starts, stops) + len(starts)
        self._reserve(self.count + len(starts), size)
        self.count, numbers = kernels.keys.add_all(
            self.blob, self.offsets, self.slots, self.count, buf, starts, stops
        )
        return numbers

    def add_new(self, buf: Array, starts: Ints, stops: Ints) -> tuple[int, int] | None:
        """Add strings that should all be new. Gives the position of the first that isn't, and its number."""
        before = self.count
        numbers = self.add(buf, starts, stops)
        if self.count == before + len(starts):
            return None
        at = int((numbers != np.arange(before, before + len(starts))).argmax())
        return at, int(numbers[at])

    def find(self, key: object) -> int:
        """The number of a string, or -1."""
        if not isinstance(key, str):
            return -1
        return kernels.keys.find(self.blob, self.offsets, self.slots, to_bytes(key))  # type: ignore[no-any-return]

    def find_all(self, buf: Array, starts: Ints, stops: Ints) -> Ints:
        return kernels.keys.find_all(self.blob, self.offsets, self.slots, buf, starts, stops)

    def select(self, numbers: Ints) -> "Keys":
        chosen = Keys()
        chosen.add(*self.spans(numbers))
        return chosen


def _with_room(array: Array, size: int) -> Array:
    if size > 2 * len(array):  # `resize` would touch every new page.
        array, old = np.zeros(size, array.dtype), array
        array[: len(old)] = old
    elif size > len(array):
        array = np.require(array, requirements="O")
        array.resize(max(size, len(array) * 5 // 4), refcheck=False)  # In place: no second copy at the peak.
    return array
