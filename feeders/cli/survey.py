"""What is known of a table's items without decoding them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from feeders.cli.inputs import beneath, kind_of
from feeders.core.types import Array, Ints
from feeders.kernels import record as r
from feeders.readers import collate
from feeders.readers.records import RecordSource
from feeders.readers.source import Source

_COMPRESSED = (r.CM, r.CM2, r.CM3)


class Layout(NamedTuple):
    """What the items of a batch must share: the shape of one step, and the rate of audio or else 0."""

    step: tuple[int, ...]
    rate: int

    def __str__(self) -> str:
        return collate.layout(self.step, self.rate) if self.step or self.rate else "one value a step"


def _alike(records: Array, *names: str) -> list[Ints]:
    """The positions of the records that hold something, in groups that agree in these fields."""
    filled = np.flatnonzero(records["count"])
    traits = np.stack([records[name][filled] for name in names], 1)
    if (traits == traits[:1]).all():
        return [filled] if len(filled) else []
    sorts = np.unique(traits, axis=0, return_inverse=True)[1]
    return np.split(filled[np.argsort(sorts, kind="stable")], np.cumsum(np.bincount(sorts))[:-1])


class Survey:
    """Some rows of a source: their `lengths`, and the positions of those of each layout, unless empty."""

    def __init__(self, source: Source, rows: Ints) -> None:
        self._source, self._rows = source, rows = beneath(source, rows)
        self._records = records = source.records(rows) if isinstance(source, RecordSource) else None
        self.lengths: Ints = source.measure(rows) if records is None else records["count"].astype(np.int64)
        self.layouts: dict[Layout, Ints] = {}
        kind, filled = kind_of(source), np.flatnonzero(self.lengths)
        if kind in ("token", "posterior", "text", "number", "int-vector") and (
            records is None or kind != "int-vector"
        ):
            self.layouts = {Layout((), 0): filled} if len(filled) else {}
        elif records is not None:
            for group in _alike(records, "form", "width", "rate"):
                self._add(self._layout(rows[group[0]], kind), group)
        else:
            found: dict[Layout, list[int]] = {}
            for at in filled.tolist():
                found.setdefault(self._layout(rows[at], kind), []).append(at)
            self.layouts = {layout: np.array(group) for layout, group in found.items()}

    def _add(self, layout: Layout, group: Ints) -> None:
        self.layouts[layout] = np.concatenate([self.layouts.get(layout, group[:0]), group])

    def _layout(self, row: int, kind: str | None) -> Layout:
        shape = self._source.shape(row)
        return Layout(shape[:-1] if kind == "image" else shape[1:], self._source.rate(row) or 0)

    def dtypes(self) -> Counter[str]:
        """How many items, of those that are not empty, are read as each dtype."""
        source, kind = self._source, kind_of(self._source)
        filled = np.flatnonzero(self.lengths)
        if kind in ("token", "text", "posterior") or not len(filled):
            return Counter()
        if self._records is None:
            return Counter({collate.as_array(source.item(self._rows[filled[0]])).dtype.name: len(filled)})
        counts = Counter[str]()
        for group in _alike(self._records, "codec", "dtype"):
            counts[source.gather(self._rows[group[:1]]).dtype.name] += len(group)
        return counts

    def compressed(self) -> int:
        """How many are Kaldi's compressed matrices."""
        return 0 if self._records is None else int(np.isin(self._records["codec"], _COMPRESSED).sum())
