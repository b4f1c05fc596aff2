"""Reading every item of one table, for `check`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from feeders import kernels
from feeders.cli import inputs, terminal
from feeders.cli.findings import Findings
from feeders.cli.salvage import Opened
from feeders.cli.survey import Layout, Survey
from feeders.core import prefetch
from feeders.core.errors import DataError
from feeders.core.keys import Keys, packed
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints
from feeders.core.values import Posterior
from feeders.kernels import record as r
from feeders.readers import collate
from feeders.readers.records import RecordSource, divided
from feeders.readers.source import Source

_VALUES = 1 << 19  # decoded at a time, so that they are still in the cache when they are looked at
_DESCRIBED = 256


@dataclass
class Inspected:
    """A table as far as it could be read. `lengths` go with `keys`, and are -1 where none is known.

    `sound` has each part with its rows that were read without an error.
    """

    opened: Opened
    keys: Keys = field(default_factory=Keys)
    lengths: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    sound: list[tuple[Source, Ints]] = field(default_factory=list)
    layout: Layout | None = None

    @property
    def name(self) -> str:
        return self.opened.name

    def blocks(self) -> Iterator[tuple[Source, Ints]]:
        return ((part, rows[at]) for part, rows in self.sound for at in inputs.blocks(len(rows)))

    def lengths_of(self, part: Source, rows: Ints) -> Ints:
        """The lengths that this table has for the keys of another's rows."""
        numbers = self.keys.find_all(*part.keys.spans(rows))
        return np.where(numbers < 0, -1, self.lengths[numbers]) if len(self.keys) else numbers

    def first_words(self) -> Iterator[tuple[Source, Ints, tuple[Array, Ints, Ints]]]:
        for part, rows in self.blocks():
            buf, offsets = part.words(rows)
            yield part, rows, (buf, *kernels.lines.first_words(buf, offsets))


def _numbers(value: Any) -> Array:
    value = value.weights if isinstance(value, Posterior) else value
    return value.values if isinstance(value, Ragged) else collate.as_array(value)


def _not_finite(values: Array) -> str:
    if values.dtype.kind != "f" or (finite := np.isfinite(values)).all():
        return ""
    counts = {"NaN": np.isnan(values).sum(), "inf": np.isinf(values).sum()}
    held = " and ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    place = list(map(int, np.unravel_index(finite.argmin(), values.shape)))
    return f"it holds {held}" + f", first at {place}" * bool(place)


def _read(source: Source, rows: Ints) -> tuple[int, list[tuple[int, str | DataError]]]:
    """The count of these rows, and the faults among them. They go one by one only if there is any."""
    faults: list[tuple[int, str | DataError]] = []
    try:
        if len(rows) > 1 and not _not_finite(_numbers(source.gather(rows))):
            return len(rows), faults
    except DataError:
        pass
    for row in rows.tolist():
        try:
            if message := _not_finite(_numbers(source.item(row))):
                faults.append((row, message))
        except DataError as error:
            faults.append((row, error))
    return len(rows), faults


def _described(part: Source, findings: Findings, title: str) -> Array:
    """Which items have a sound header. The records are kept, as opening an item may be dear."""
    if not isinstance(part, RecordSource) or part.index is not None:
        return np.ones(len(part.keys), bool)
    index, faults = np.zeros(len(part.keys), r.RECORD), dict[int, str]()
    with terminal.progress(f"open {title}", len(index)) as advance:
        for start in range(0, len(index), _DESCRIBED):
            rows = np.arange(start, min(start + _DESCRIBED, len(index)))
            index[rows] = part.describe(rows, partial(_note, faults, start))
            advance(len(rows))
    for row in sorted(faults):
        findings.add_item(part, row, faults[row])
    part.index = index
    return np.asarray(index["codec"] <= r.FOREIGN)


def _note(faults: dict[int, str], start: int, position: int, message: str) -> None:
    faults.setdefault(start + position, message)


def _jobs(rows: Ints, survey: Survey) -> Iterator[Ints]:
    for layout, group in survey.layouts.items():
        sizes = survey.lengths[group] * math.prod(layout.step)
        yield from (rows[group[low:high]] for low, high in divided(sizes, _VALUES))


def inspect(opened: Opened, findings: Findings, *, decode: bool = True, alike: bool = True) -> Inspected:
    """Report damaged items, NaN and inf. If items should be `alike`, report those unlike the majority."""
    table, lengths = Inspected(opened), [np.zeros(0, np.int64)]
    layouts: dict[Layout, list[tuple[Source, Ints]]] = {}
    work: list[tuple[Source, Array, list[Ints]]] = []
    for part in opened.parts:
        known = len(table.keys)
        new = table.keys.add(*part.keys.spans()) >= known
        for row in np.flatnonzero(~new).tolist():
            findings.add_item(part, row, "duplicate key")
        good, jobs = _described(part, findings, opened.name), list[Ints]()
        measured, described = np.full(len(good), -1), np.flatnonzero(good)
        for rows in (described[at] for at in inputs.blocks(len(described))):
            survey = Survey(part, rows)
            measured[rows] = survey.lengths
            jobs += _jobs(rows, survey) if decode else ()
            for layout, group in survey.layouts.items():
                layouts.setdefault(layout, []).append((part, rows[group]))
        lengths.append(measured[new])
        work.append((part, good & new, jobs))
    tasks = [(part, good, rows) for part, good, jobs in work for rows in jobs]
    with terminal.progress(f"read {opened.name}", sum(len(task[2]) for task in tasks)) as advance:
        results = prefetch.ordered(lambda task: _read(task[0], task[2]), tasks, try_inline=len(tasks) < 4)
        for (part, good, _), (count, faults) in zip(tasks, results, strict=True):
            for row, fault in faults:
                findings.add_item(part, row, fault)
                good[row] &= isinstance(fault, str)
            advance(count)
    table.sound = [(part, np.flatnonzero(good)) for part, good, _ in work]
    table.keys.add(*packed(key for key in opened.lost if "\0" not in key))
    table.lengths = np.concatenate([*lengths, np.full(len(table.keys) - sum(map(len, lengths)), -1)])
    table.layout = _majority(layouts, findings) if alike and layouts else None
    findings.checked[opened.name] = len(table.keys)
    if opened.whole and not len(table.keys):
        findings.notes.append(f"{opened.name} holds no items")
    return table


def _majority(layouts: dict[Layout, list[tuple[Source, Ints]]], findings: Findings) -> Layout:
    counts = {layout: sum(len(rows) for _, rows in groups) for layout, groups in layouts.items()}
    usual = max(counts, key=counts.__getitem__)
    others = f"{counts[usual]:,} other item{' has' if counts[usual] == 1 else 's have'} {usual}"
    for layout, groups in layouts.items():
        for part, rows in groups if layout != usual else ():
            for row in rows.tolist():
                findings.add_item(part, row, f"it has {layout}, but {others}")
    return usual
