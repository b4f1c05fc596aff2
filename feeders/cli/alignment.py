"""Which labels CTC can't align, for `check`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

import feeders
from feeders.cli import inputs
from feeders.cli.findings import Findings
from feeders.cli.inspection import Inspected
from feeders.core.errors import DataError
from feeders.core.labels import CTC, label_ids
from feeders.core.ragged import Ragged
from feeders.core.types import Ints
from feeders.readers.source import Source
from feeders.readers.table import source_of


@dataclass(frozen=True)
class Alignment:
    """The options of `check` that are about CTC."""

    labels: str | None
    blank: int | None
    subsample: int | None
    symbols: str | None
    by: Literal["word", "char"]
    unknown: str | None

    @property
    def asked(self) -> bool:
        return (self.blank, self.subsample, self.symbols) != (None, None, None)

    def check(self, frames: Inspected, labels: Inspected, findings: Findings) -> None:
        """`labels` holds ids, or text if there are symbols."""
        factor = self.subsample
        rule = CTC(
            blank=1 << 62 if self.blank is None else self.blank,  # Without one, no label holds it.
            output_lengths=(lambda lengths: -(-lengths // factor)) if factor else None,
        )
        symbols = feeders.Symbols(self.symbols) if self.symbols else None
        if symbols is not None:
            symbols.encode({}, self.by, self.unknown)  # A bad --unknown is no fault of any item.
        for part, block in labels.blocks():
            for rows, ids in self._ids(part, block, symbols, findings):
                lengths, (values, offsets) = frames.lengths_of(part, rows), label_ids(ids, "label")
                lengths[lengths < 0] = 1 << 62  # That fault is known, but the label may have its own.
                for at in rule.faults(lengths, values, offsets)[0].tolist():
                    reason = rule.faults(lengths[at : at + 1], values, offsets[at : at + 2])[1]
                    findings.add_item(part, rows[at], f"CTC can't align it: {reason}")

    def _ids(
        self, part: Source, rows: Ints, symbols: feeders.Symbols | None, findings: Findings
    ) -> Iterator[tuple[Ints, Ragged]]:
        """Rows with their ids. Halving finds those whose text has a token that is no symbol."""
        if symbols is None:
            yield rows, part.gather(rows)
            return
        try:
            ids = source_of(symbols.encode(feeders.Table(inputs.picked(part, rows)), self.by, self.unknown))
        except DataError as error:
            if len(rows) == 1:
                return findings.add_item(part, rows[0], error)
            for half in np.array_split(rows, 2):
                yield from self._ids(part, half, symbols, findings)
        else:
            yield rows, ids.gather(np.arange(len(rows)))
