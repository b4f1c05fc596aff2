"""Sources over other sources, or over what is already in memory."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feeders.core.errors import DataError, blame, some
from feeders.core.keys import Keys
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints
from feeders.readers import collate
from feeders.readers.source import Source


class View(Source):
    """Another source's items, unchanged until a subclass says otherwise; `rows` picks and repeats them."""

    def __init__(self, inner: Source, keys: Keys | None = None, rows: Ints | None = None) -> None:
        self.inner, self.name, self.kind, self._rows = inner, inner.name, inner.kind, rows
        self.keys = inner.keys if keys is None else keys

    def _at(self, rows: Any) -> Any:
        return rows if self._rows is None else self._rows[rows]

    def item(self, row: int) -> Any:
        return self.inner.item(self._at(row))

    def items(self) -> Iterator[Any]:
        return self.inner.items() if self._rows is None else super().items()

    def shape(self, row: int) -> tuple[int, ...]:
        return self.inner.shape(self._at(row))

    def rate(self, row: int) -> int | None:
        return self.inner.rate(self._at(row))

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        return self.inner.measure(self._at(rows), axis)

    def prepare(self) -> None:
        self.inner.prepare()

    def gather(self, rows: Ints) -> Any:
        return self.inner.gather(self._at(rows))

    def stack(self, rows: Ints) -> Array:
        return self.inner.stack(self._at(rows))

    def words(self, rows: Ints) -> tuple[Array, Ints]:
        return self.inner.words(self._at(rows))

    def where(self, row: int) -> str:
        return self.inner.where(self._at(row))


def rows_of(keys: Keys, source: Source, purpose: str) -> Ints:
    """The row of each key in `source`. Missing keys are an error."""
    rows = source.keys.find_all(*keys.spans())
    if len(lost := np.flatnonzero(rows < 0)):
        raise DataError(f"{source.name} has no {purpose} for {some(keys.names(lost[:5]), len(lost))}")
    return rows


class Dense(View):
    """Items of one shape, which a batch holds as one array."""

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        return np.ones(len(rows), np.int64)

    def gather(self, rows: Ints) -> Array:
        return self.inner.stack(rows)


class Along(View):
    """Items that are ragged on another axis than their first."""

    def __init__(self, inner: Source, axis: int) -> None:
        super().__init__(inner)
        self._axis = axis

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        return self.inner.measure(rows, axis or self._axis)

    def gather(self, rows: Ints) -> Any:
        return collate.join([self.item(row) for row in rows.tolist()], self.namer(rows), self._axis)


class Measured(View):
    """A source whose lengths come from a list, which saves a pass over its files. Each read checks them."""

    def __init__(self, inner: Source, lengths: Source) -> None:
        super().__init__(inner)
        rows = rows_of(inner.keys, lengths, "length")
        listed = lengths.gather(rows)
        if len(odd := np.flatnonzero(listed.lengths != 1)) or len(odd := np.flatnonzero(listed.values < 0)):
            raise lengths.error(rows[odd[0]], "a length is one whole number, 0 or more")
        self._listed, self._list = listed.values.astype(np.int64), lengths.name

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        return self.inner.measure(rows, axis) if axis else self._listed[rows]

    def prepare(self) -> None:
        pass

    def gather(self, rows: Ints) -> Any:
        field = self.inner.gather(rows)
        found = (field if isinstance(field, Ragged) else field[0]).lengths
        if found.tobytes() != self._listed[rows].tobytes():
            at = (found != self._listed[rows]).argmax()
            listed = f"{self._list} says {self._listed[rows[at]]}"
            raise self.error(
                rows[at], f"the length is {found[at]}, but {listed}. Write that list again, or remove it"
            )
        return field


class InMapping(Source):
    """The values of any mapping with string keys."""

    def __init__(self, mapping: Mapping[str, Any], name: str) -> None:
        if odd := [key for key in mapping if not isinstance(key, str)][:1]:
            raise TypeError(f"the keys of {name} must be strings, not {type(odd[0]).__name__}")
        self.name, self.keys, self._mapping = name, Keys(mapping), mapping

    def item(self, row: int) -> Any:
        try:
            return self._mapping[self.keys[row]]
        except Exception as error:
            blame(error, f"while reading {self.where(row)}")
            raise


class InRagged(Source):
    """Integer sequences in memory."""

    kind = "int-vector"

    def __init__(self, name: str, keys: Keys, values: Ragged) -> None:
        self.name, self.keys, self._values, self._lengths = name, keys, values, values.lengths

    def item(self, row: int) -> Any:
        return self._values[row].copy()

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        return super().measure(rows, axis) if axis else self._lengths[rows]

    def gather(self, rows: Ints) -> Ragged:
        return self._values._select(self._values.offsets[rows], self._lengths[rows])
