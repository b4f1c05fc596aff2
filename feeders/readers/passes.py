"""One pass over a table whose kind the caller does not know, with any audio on Kaldi's 16-bit scale."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feeders.readers.decode import INT16
from feeders.readers.records import RecordSource
from feeders.readers.source import Source
from feeders.readers.views import View

_ROWS = 2048


def items_of(source: Source) -> Iterator[tuple[str, Any]]:
    """Each key with its value, or with `(rate, int16 samples)`. The source stays on that scale."""
    if source.kind != "audio":
        return zip(source.keys, source.items(), strict=True)
    # A pipe can't be opened again with another dtype, now that its kind is known.
    inner = source.inner if isinstance(source, View) else source
    assert isinstance(inner, RecordSource)
    inner.dtype = INT16
    return ((key, (rate, samples)) for key, (samples, rate) in zip(source.keys, source.items(), strict=True))


def shapes_of(source: Source) -> Iterator[tuple[str, Any]]:
    """`items_of`, with each shape in place of its array. Nothing is decoded."""
    for key, (rate, shape) in zip(source.keys, _described(source), strict=True):
        yield key, (rate, shape) if rate else shape


def _described(source: Source) -> Iterator[tuple[int | None, tuple[int, ...]]]:
    for start in range(0, len(source.keys), _ROWS):
        rows = np.arange(start, min(start + _ROWS, len(source.keys)))
        if not isinstance(source, RecordSource):
            yield from ((source.rate(row), source.shape(row)) for row in rows.tolist())
            continue
        quick = source.quick_records(rows)
        # One by one where a library must open each, so that the items before a fault are still given.
        for records in map(source.records, rows[:, None]) if quick is None else [quick]:
            yield from zip(records["rate"].tolist(), map(source._shape, records.tolist()), strict=True)
