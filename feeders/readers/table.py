"""`Table`: a read-only mapping from keys to values, over any source."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from typing import Any, Self

import numpy as np

from feeders import kernels
from feeders.core.errors import some
from feeders.core.keys import packed, to_text
from feeders.core.ragged import Ragged
from feeders.core.types import Ints, PathLike
from feeders.readers.source import Source
from feeders.readers.sources import open_source, request
from feeders.readers.views import Along, Dense, InMapping, View


class Table(Mapping[str, Any]):
    """Items by key, in file order, read when asked for. `feeders.open` makes one.

    It can be pickled, and shared by threads and forked processes.
    """

    __module__ = "feeders"

    def __init__(self, source: Source) -> None:
        self._source: Source | None = source

    @property
    def _open(self) -> Source:
        if self._source is None:
            raise ValueError("the table is closed")
        return self._source

    def _row(self, key: str) -> int:
        if (row := self._open.keys.find(key)) < 0:
            raise KeyError(key)
        return row

    def __getitem__(self, key: str) -> Any:
        source = self._source or self._open
        if (row := source.keys.find(key)) < 0:
            raise KeyError(key)
        return source.item(row)

    def __contains__(self, key: object) -> bool:
        return self._open.keys.find(key) >= 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._open.keys)

    def __len__(self) -> int:
        return len(self._open.keys)

    def items(self) -> ItemsView[str, Any]:
        """Keys and values in order, read in blocks."""
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        """Values in order, read in blocks."""
        return _Values(self)

    @property
    def kind(self) -> str | None:
        """`matrix`, `vector`, `int-vector`, `posterior`, `audio` or `token`; None if nothing tells."""
        return self._open.kind

    @property
    def lengths(self) -> Ints:
        """The length of every item, in key order, found without decoding any."""
        return self._open.lengths

    def shape(self, key: str) -> tuple[int, ...]:
        """The shape of an item, found without decoding it."""
        return self._open.shape(self._row(key))

    def rate(self, key: str) -> int | None:
        """The sample rate of an item, found without decoding it; None unless it is audio."""
        return self._open.rate(self._row(key))

    def take(self, keys: Iterable[str]) -> Any:
        """These items as one `Ragged`, already read. Posteriors give a `Posterior` of two levels."""
        if isinstance(keys, str):
            raise TypeError(f"take needs a list of keys, such as [{keys!r}]")
        source, keys = self._open, list(keys)
        rows = source.keys.find_all(*packed(keys))
        if len(keys) and rows.min() < 0:
            raise KeyError(keys[rows.argmin()])
        field = source.gather(rows)
        return field._load() if isinstance(field, Ragged) else field

    def via(self, mapping: PathLike | Mapping[str, Any]) -> "Table":
        """A table with the keys of `mapping`, whose (first) word for each is a key of this one.

        `mapping` is a specifier, such as `ark:utt2spk`, or any mapping.
        """
        source = self._open
        links = source_of(mapping) if isinstance(mapping, Mapping) else open_source(request(mapping, "token"))
        buf, offsets = links.words(np.arange(len(links.keys)))
        starts, stops = kernels.lines.first_words(buf, offsets)
        rows = source.keys.find_all(buf, starts, stops)
        if len(lost := np.flatnonzero(rows < 0)):
            target = to_text(buf[starts[lost[0]] : stops[lost[0]]])
            others = f" (nor those of {some(links.keys.names(lost[1:6]), len(lost) - 1)})" * (len(lost) > 1)
            raise links.error(lost[0], f"{source.name} does not hold its target {target!r}{others}")
        return Table(View(source, links.keys, rows))

    def close(self) -> None:
        """Let go of the files. They close once no loader or derived table needs them."""
        self._source = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"<Table {self._source.name!r}, {len(self):,} items>" if self._source else "<Table, closed>"


class _Items(ItemsView[str, Any]):
    _mapping: Table

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return zip(self._mapping, self._mapping._open.items(), strict=True)


class _Values(ValuesView[Any]):
    _mapping: Table

    def __iter__(self) -> Iterator[Any]:
        return self._mapping._open.items()


def source_of(table: Mapping[str, Any], name: str = "the mapping") -> Source:
    """The source behind a table, or one over any other mapping."""
    if not isinstance(table, Mapping):
        raise TypeError(
            f"{name} must be a table from feeders.open, or a mapping by key, not {type(table).__name__}"
        )
    return table._open if isinstance(table, Table) else InMapping(table, name)


def dense(table: Mapping[str, Any]) -> Table:
    """Mark a field whose items all have one shape, such as speaker vectors: a batch stacks them."""
    return Table(Dense(source_of(table)))


def ragged(table: Mapping[str, Any], axis: int = 0) -> Table:
    """Mark the axis on which a field's items differ, such as -1 for the width of images."""
    return Table(Along(source_of(table), axis) if axis else source_of(table))
