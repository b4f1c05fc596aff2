"""Batches from input that can be read only once, such as a Kaldi pipe."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import count, islice
from typing import Any

import numpy as np

from feeders.core import prefetch
from feeders.core.errors import DataError
from feeders.loading.group import find_group
from feeders.loading.loader import Loader
from feeders.loading.plan import whole
from feeders.loading.progress import Stats
from feeders.readers.table import Table, source_of


class _Buffer(Loader):
    _partial = True


class Stream:
    """One pass of batches, with `stats` as a `Loader` has them."""

    def __init__(self, fields: Mapping[str, Any], buffer: int, epoch: int, options: dict[str, Any]) -> None:
        (self._name, pairs), *others = fields.items()
        self._pairs: Iterator[Any] | None = iter(pairs.items() if isinstance(pairs, Mapping) else pairs)
        self._lookups = {name: Table(source_of(table, f"the field {name!r}")) for name, table in others}
        self._options: dict[str, Any] = {"bucket": True} | options
        self.stats, self._epoch = Stats(), whole(epoch, "epoch", 0)
        self._loader({})  # Wrong options fail now.
        size = options.get("batch_size") or 1
        self._buffer = -(-whole(buffer, "buffer", 1) // size) * size

    def _loader(self, items: dict[str, Any]) -> Loader:
        return _Buffer({self._name: items} | self._lookups, **self._options)

    def _fill(self, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        items = {}
        for key, value in islice(pairs, self._buffer):
            prefetch.check_wanted()
            if key in items:
                raise DataError(f"the stream {self._name!r}, key {key!r}: duplicate key")
            items[key] = value.copy() if isinstance(value, np.ndarray) else value  # Readers reuse buffers.
        return items

    def __iter__(self) -> Iterator[Any]:
        pairs, self._pairs = self._pairs, None
        if pairs is None:
            raise ValueError("a stream gives one pass. Make a new one for each, with its epoch=")
        stats, clock = self.stats, time.perf_counter()
        with closing(prefetch.ordered(lambda _: self._fill(pairs), count(), 1, ahead=1)) as buffers:
            for number, items in enumerate(iter(buffers.__next__, {})):
                loader = self._loader(items)
                for problem, dropped in loader.stats.reasons.items():
                    stats.reasons[problem] = stats.reasons.get(problem, 0) + dropped
                loader.stats = stats
                loader.set_epoch((self._epoch << 32) + number)
                stats.wait += time.perf_counter() - clock
                yield from loader
                del loader, items
                clock = time.perf_counter()


def stream(fields: Mapping[str, Any], *, buffer: int = 1024, epoch: int = 0, **options: Any) -> Stream:
    """Batches from a first field of `(key, value)` pairs, such as `feeders.read("ark:command |")`.

    The other fields are looked up by key. Items are bucketed `buffer` at a time, while the next `buffer`
    are read. `options` are those of `Loader`. `epoch` varies the shuffle and the transforms.
    A stream is not shared out among ranks, and has no state.
    """
    if find_group(options.get("rank"), options.get("world_size")).size > 1:
        raise ValueError(
            "a stream can't give every rank the same number of steps. Use feeders.open, which spools a pipe, "
            "with a Loader; or give each rank its own stream and pass world_size=1"
        )
    return Stream(fields, buffer, epoch, options)
