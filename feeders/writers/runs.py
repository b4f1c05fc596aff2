"""Whole runs of a table's matrices, laid out as a binary archive on other threads."""

from collections.abc import Generator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from feeders import kernels
from feeders.core import prefetch
from feeders.core.errors import DataError
from feeders.core.memory import Pool, allocate, as_bytes
from feeders.core.offsets import offsets_of
from feeders.core.types import Array, Ints
from feeders.kernels import record as r
from feeders.readers.records import RecordSource, divided
from feeders.readers.source import Source
from feeders.readers.views import View
from feeders.writers.objects import matrix_head
from feeders.writers.values import checked_key

_VALUES = 1 << 19  # in a run


class Run(NamedTuple):
    """The archive's bytes for these keys, and where each one's object starts in them."""

    keys: list[bytes]
    places: Ints
    data: Array


def _records(source: Source, rows: Ints | slice = slice(None)) -> Array | None:
    if type(source) is View:
        return _records(source.inner, source._at(rows))
    index = source.quick_index() if isinstance(source, RecordSource) else None
    return None if index is None else index[rows]


def has_runs(source: Source) -> bool:
    """Whether it holds many matrices, none huge, all stored alike in a form that kernels decode."""
    records = _records(source) if source.kind == "matrix" and len(source.keys) >= 8 else None
    if records is None or not kernels.plain.uniform(records):
        return False
    form, codec, width = records[["form", "codec", "width"]].item(0)
    return bool(form == r.TABLE and codec < r.FOREIGN and records["count"].max() * width <= 2 * _VALUES)


def runs(source: Source) -> Generator[tuple[Ints, Run | None]]:
    """Consecutive rows with their run, or with None where they must go one by one."""
    records = _records(source)
    assert records is not None
    parts = (np.arange(*edges) for edges in divided(records["count"] * records["width"], _VALUES))
    with closing(Pool()) as pool:
        yield from prefetch.ordered(partial(pool.run, _run, source), parts)


def _run(source: Source, rows: Ints) -> tuple[Ints, Run | None]:
    try:
        keys, field = list(map(checked_key, source.keys.names(rows))), source.gather(rows)
        values = field.values
    except DataError:
        return rows, None
    if values.dtype.char not in "fd" or not values.size:
        return rows, None
    cols, each = values.shape[1], values.itemsize
    counts = zip(keys, field.lengths.tolist(), strict=True)
    heads = [b"%s %s" % (key, matrix_head(count, cols, each)) for key, count in counts]
    before, within = offsets_of(list(map(len, heads))), field.offsets * cols * each
    data = allocate((before[-1] + within[-1],), np.uint8)
    starts, bodies = before[:-1] + within[:-1], before[1:] + within[:-1]
    kernels.layout.scatter(np.frombuffer(bytearray().join(heads), np.uint8), before, data, starts, starts, 1)
    kernels.layout.scatter(as_bytes(values), within, data, bodies, bodies, 1)
    return rows, Run(keys, bodies - len(matrix_head(0, 0, each)), data)
