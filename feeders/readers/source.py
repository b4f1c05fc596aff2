"""`Source`: what a format provides so that `Table` and `Loader` can use it. Items go by row number."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.keys import Keys
from feeders.core.types import Array, Ints
from feeders.readers import collate


class Source(ABC):
    """A format needs only `name`, `keys` and `item`. The other methods are there to be made faster."""

    name: str
    keys: Keys
    kind: str | None = None

    @abstractmethod
    def item(self, row: int) -> Any:
        """One value."""

    def items(self) -> Iterator[Any]:
        """Every value, in order."""
        return map(self.item, range(len(self.keys)))

    def shape(self, row: int) -> tuple[int, ...]:
        return collate.shape_of(self.item(row))

    def rate(self, row: int) -> int | None:
        return getattr(self.item(row), "rate", None) if self.kind == "audio" else None

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        """The size of each of these items along an axis."""
        lengths = np.empty(len(rows), np.int64)
        for i, row in enumerate(rows.tolist()):
            shape = self.shape(row)
            if not -len(shape) <= axis < len(shape):
                raise self.error(row, f"shape {shape} has no axis {axis}. Wrap the field in feeders.dense")
            lengths[i] = shape[axis]
        return lengths

    @cached_property
    def lengths(self) -> Ints:
        lengths = self.measure(np.arange(len(self.keys)))
        lengths.flags.writeable = False
        return lengths

    def prepare(self) -> None:  # noqa: B027
        """Do once what every `gather` would otherwise do again."""

    def gather(self, rows: Ints) -> Any:
        """These items as a field of a batch, which may be read only on first use."""
        return collate.join([self.item(row) for row in rows.tolist()], self.namer(rows))

    def stack(self, rows: Ints) -> Array:
        """These items as a dense field."""
        return collate.stack([self.item(row) for row in rows.tolist()], self.namer(rows))

    def words(self, rows: Ints) -> tuple[Array, Ints]:
        """Text items as UTF-8 with white space between words, and the offsets of the items in it."""
        lines = []
        for row in rows.tolist():
            if not isinstance(item := self.item(row), str | tuple | list) or not all(
                isinstance(w, str) for w in item
            ):
                raise self.error(row, "the value is not text. Open the table with kind='token'")
            lines.append((item if isinstance(item, str) else " ".join(item)).encode())
        return np.frombuffer(bytearray().join(lines), np.uint8), np.cumsum([0, *map(len, lines)])

    def namer(self, rows: Ints) -> collate.Namer:
        return lambda i: self.keys[rows[i]]

    def where(self, row: int) -> str:
        return f"{self.name}, key {self.keys[row]!r}"

    def error(self, row: int, message: str) -> DataError:
        return DataError(f"{self.where(row)}: {message}")
