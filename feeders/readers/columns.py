"""Text files of columns, and the sources that hold a column in memory."""

import csv
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.keys import Keys, packed, to_bytes, to_text
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints, PathLike
from feeders.readers.lines import blocks
from feeders.readers.source import Source
from feeders.readers.streams import open_input

_QUOTE = ord('"')
_UNIT = "\x1f"  # No line holds it, as control codes are refused.


@dataclass(frozen=True)
class Cells:
    """One cell of each line, as spans of `buf`. `title` says what they are, in messages."""

    name: str
    buf: Array
    numbers: Ints
    starts: Ints
    stops: Ints
    title: str = "the line"

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def spans(self) -> tuple[Array, Ints, Ints]:
        return self.buf, self.starts, self.stops

    def text(self, i: int) -> str:
        return to_text(self.buf[self.starts[i] : self.stops[i]])

    def error(self, i: int, message: str) -> DataError:
        return DataError(f"{self.name}, line {self.numbers[i]}: {message}")

    def refuse(self, bad: int | Array, wanted: str) -> None:
        """Raise for the first bad cell, given as a mask or as a position that is -1 if there is none."""
        if isinstance(bad, np.ndarray):
            bad = int(bad.argmax()) if bad.any() else -1
        if bad >= 0:
            raise self.error(bad, f"{self.title} must be {wanted}, not {self.text(bad)[:80]!r}")

    def select(self, rows: Array | slice) -> "Cells":
        return replace(self, numbers=self.numbers[rows], starts=self.starts[rows], stops=self.stops[rows])

    def _columns(self, cells: Ints, titles: list[str]) -> list["Cells"]:
        return [
            replace(self, starts=cells[0, i], stops=cells[1, i], title=title)
            for i, title in enumerate(titles)
        ]

    def _refuse_quoting(self, separator: str) -> None:
        """Lists such as LJSpeech's have literal quotes, so only what a CSV writer alone makes is refused."""
        gap = re.escape(separator)
        edge, doubled = rf"(?:^|{gap}|$)", r'"[^"]*+(?:""[^"]*+)++"'
        signs = re.compile(rf'{edge}{doubled}{edge}|^"[^"]*+"(?:{gap}"[^"]*+")++$')
        before, through = np.searchsorted(np.flatnonzero(self.buf == _QUOTE), [self.starts, self.stops])
        for i in np.flatnonzero(through - before >= 4).tolist():
            if signs.search(self.text(i)):
                raise self.error(i, "this looks quoted as CSV. Pass quoted=True, or False to keep the quotes")

    def _unquoted(self, separator: str) -> "Cells":
        """The lines without CSV's quoting, and with `_UNIT` for their separators."""
        lines, size = [], len(self.buf)
        for i in range(len(self)):
            start, stop = self.starts[i], self.stops[i]
            while start and self.buf[start - 1] == ord(separator):  # Tabs were trimmed off.
                start -= 1
            while stop < size and self.buf[stop] == ord(separator):
                stop += 1
            try:
                [cells] = csv.reader([to_text(self.buf[start:stop])], delimiter=separator, strict=True)
            except csv.Error as error:
                raise self.error(i, f"the quoting is not CSV's on one line: {error}") from None
            lines.append(_UNIT.join(cells))
        buf, starts, stops = packed(lines)
        return replace(self, buf=buf, starts=starts, stops=stops)

    def separated(self, separator: str, titles: list[str], quoted: bool | None) -> list["Cells"]:
        """One column for each title. A line of nothing but separators counts as blank."""
        if quoted is None:
            self._refuse_quoting(separator)
        lines, mark = (self._unquoted(separator), _UNIT) if quoted else (self, separator)
        cells = np.zeros((2, len(titles), len(self)), np.int64)
        counts = kernels.columns.separated(*lines.spans, np.array(list(to_bytes(mark)), np.uint8), cells)
        if len(odd := np.flatnonzero((counts != len(titles)) & (counts > 0))):
            found = counts[odd[0]]
            hint = ". If cells are quoted as in CSV, pass quoted=True" * (
                not quoted and '"' in self.text(odd[0])
            )
            cause = "an extra" if found > len(titles) else "a missing"
            sizes = f"{found} column{'s' * int(found > 1)}, not {len(titles)}"
            raise self.error(
                odd[0], f"{cause} separator {separator!r} gives {sizes}: {self.text(odd[0])[:80]!r}{hint}"
            )
        return [column.select(counts > 0) for column in lines._columns(cells, titles)]

    def spaced(self, titles: list[str], wide: int) -> list["Cells"]:
        """One column for each title, split at white space, of which column `wide` may hold some."""
        cells = np.zeros((2, len(titles), len(self)), np.int64)
        kernels.columns.spaced(*self.spans, wide, cells)
        return self._columns(cells, titles)

    def sequences(self) -> Ragged:
        values, offsets, bad = kernels.columns.integers(*self.spans)
        self.refuse(bad, "whole numbers with commas or spaces between them")
        return Ragged._of(values.copy(), (offsets,))

    def integers(self) -> Ints:
        values, offsets, bad = kernels.columns.integers(*self.spans)
        self.refuse(bad if bad >= 0 else np.diff(offsets) != 1, "a whole number of up to 18 digits")
        return np.array(values)

    def floats(self) -> Array:
        values, bad = kernels.columns.floats(*self.spans)
        self.refuse(bad, "a number that fits float32, with a point before any decimals")
        return np.asarray(values)

    def strings(self) -> tuple[Array, Ints]:
        """The cells as `Strings` takes them."""
        blob, offsets = kernels.columns.terminated(*self.spans)
        if (bad := first_not_utf8(blob, offsets)) >= 0:
            raise self.error(bad, f"{self.title} is not UTF-8. Save the file as UTF-8")
        return blob, offsets

    def unique(self) -> Keys:
        """The cells as keys. A repeat is an error."""
        keys = Keys()
        if repeat := keys.add_new(*self.spans):
            first = self.numbers[repeat[1]]
            raise self.error(repeat[0], f"duplicate {self.text(repeat[0])!r}, first seen on line {first}")
        return keys

    def numbered(self) -> Keys:
        """The cells as keys. A repeat gets `#` and its line number."""
        keys = Keys()
        firsts = np.maximum.accumulate(np.concatenate([[-1], keys.add(*self.spans)]))
        if len(keys) == len(self):
            return keys
        names = to_text(kernels.columns.terminated(*self.spans)[0]).split("\0")[:-1]
        for i in np.flatnonzero(np.diff(firsts) == 0).tolist():
            names[i] += f"#{self.numbers[i]}"
        buf, starts, stops = packed(names)
        return replace(self, buf=buf, starts=starts, stops=stops).unique()


def read_lines(path: PathLike) -> Cells:
    """Each line that is not blank, as one cell."""
    with open_input(os.fsdecode(path), literal=True) as source:
        parts = [(lines.buf, lines.numbers, lines.starts, lines.stops) for lines in blocks(source, False)]
    bufs, numbers, starts, stops = zip(*parts, strict=True)
    shifts = np.repeat(np.cumsum([0, *map(len, bufs[:-1])]), list(map(len, numbers)))
    spans = np.concatenate(starts) + shifts, np.concatenate(stops) + shifts
    return Cells(source.name, np.concatenate(bufs), np.concatenate(numbers), *spans)


def first_not_utf8(buf: Array, offsets: Ints) -> int:
    """The first of these back-to-back strings that is not UTF-8, or -1."""
    try:
        str(buf.data, "utf-8")
    except UnicodeDecodeError as error:
        return int(np.searchsorted(offsets, error.start, "right")) - 1
    return -1


class Strings(Source):
    """Whole strings. `blob` holds them as UTF-8, each followed by a NUL."""

    def __init__(self, name: str, keys: Keys, blob: Array, offsets: Ints) -> None:
        self.name, self.keys, self._blob, self._offsets = name, keys, blob, offsets

    def item(self, row: int) -> str:
        return to_text(self._blob[self._offsets[row] : self._offsets[row + 1] - 1])

    def items(self) -> Iterator[str]:
        return iter(to_text(self._blob).split("\0")[:-1])

    @cached_property
    def _characters(self) -> Ints:
        continued = np.searchsorted(np.flatnonzero(self._blob & 0xC0 == 0x80), self._offsets)
        return np.diff(self._offsets - continued) - 1

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        return super().measure(rows, axis) if axis else self._characters[rows]

    def gather(self, rows: Ints) -> Array:
        joined = kernels.keys.join(self._blob, self._offsets, rows)
        return np.array(to_text(joined).split("\0")[:-1], object)

    stack = gather

    def words(self, rows: Ints) -> tuple[Array, Ints]:
        sizes = self._offsets[rows + 1] - self._offsets[rows]
        return kernels.keys.join(self._blob, self._offsets, rows), np.concatenate([[0], np.cumsum(sizes)])


class Numbers(Source):
    """One number an item."""

    def __init__(self, name: str, keys: Keys, values: Array) -> None:
        self.name, self.keys, self._values = name, keys, values

    def item(self, row: int) -> Any:
        return self._values[row]

    def stack(self, rows: Ints) -> Array:
        return self._values[rows]
