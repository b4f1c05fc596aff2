"""The work of `diff`: the parity checker, given one item at a time so that it keeps nothing of the last."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import click
import numpy as np

from feeders import parity
from feeders.cli import guard, inputs, terminal
from feeders.cli.options import Reading
from feeders.core.errors import SHOWN, some
from feeders.parity.patterns import matching
from feeders.readers.source import Source

type Tolerances = dict[str, Any]


@dataclass
class Tally:
    """The sum of many reports, with the first `limit` of their differences."""

    limit: int
    differences: list[parity.Difference] = field(default_factory=list)
    near_zero: list[str] = field(default_factory=list)
    compared: int = 0
    differing: int = 0
    unproven: int = 0
    max_error: float = 0.0

    def add(self, report: parity.Report) -> None:
        self.differences += report.differences[: self.limit - len(self.differences) if self.limit else None]
        self.near_zero += report.near_zero[: SHOWN - len(self.near_zero)]
        self.compared += len(report.errors)
        self.differing += len(report.differences)
        self.unproven += len(report.near_zero)
        self.max_error = max(self.max_error, report.max_error)

    def _report(self) -> parity.Report:
        errors = {"": self.max_error} if self.compared else {}
        return parity.Report(tuple(self.differences), errors, tuple(self.near_zero))

    @property
    def matches(self) -> bool:
        return bool(self._report())

    def as_dict(self) -> dict[str, Any]:
        report = self._report().as_dict()
        del report["errors"]
        return report | {"compared": self.compared, "differing": self.differing, "unproven": self.unproven}

    def lines(self) -> Iterator[str]:
        yield from map(str, self.differences)
        if rest := self.differing - len(self.differences):
            yield f"and {rest:,} more, which --limit 0 lists"
        if self.unproven:
            keys = some(self.near_zero, self.unproven)
            yield f"warning: a match of {keys} proves nothing: B is empty or near zero there"
        compared = f"{terminal.counted(self.compared, 'array')} compared, largest error {self.max_error:.3g}"
        if self.differing:
            yield f"mismatch: {terminal.counted(self.differing, 'difference')}; {compared}"
        else:
            yield f"match: {compared}" if self.matches else "no match: there is nothing to compare"


def reports(
    specs: tuple[str, str], reading: Reading, tolerances: Tolerances, only: tuple[str, ...]
) -> Iterator[parity.Report]:
    parity.compare(0, 0, **tolerances)  # A bad tolerance is refused before any file is read.
    if all(guard.is_stdin(inputs.file_of(spec)) for spec in specs):
        raise click.UsageError("only one side can be stdin")
    saved = [inputs.is_zip(spec) and not reading.keyless for spec in specs]
    if any(saved):
        if not all(saved):
            feed, other = specs if saved[0] else specs[::-1]
            raise click.UsageError(f"{feed} is a saved feed, but there is no such NPZ file as {other}")
        inputs.refuse_idle(reading, ["saved feed"])
        yield parity.compare(*map(parity.load, specs), only=only or None, **tolerances)
        return
    left, right = inputs.sides(specs, reading)
    if "" in left or "" in right:  # A table stands against the first field.
        left, right = ({"": next(iter(side.values()))} for side in (left, right))
    unused = dict.fromkeys(only)
    for name in left | right:
        if name in left and name in right:
            yield from _tables(left[name], right[name], name, tolerances, only, unused)
        else:
            yield _missing(name, None, "b" if name in left else "a")
    yield from (_missing(pattern, None, "both sides") for pattern in unused)


def _missing(name: str, key: str | None, side: str) -> parity.Report:
    difference = parity.Difference(field=name, kind="missing", detail=f"missing from {side}", key=key)
    return parity.Report((difference,), {}, ())


def _selected(source: Source, only: tuple[str, ...], unused: dict[str, None]) -> Source:
    if not only:
        return source
    rows = []
    for row, key in enumerate(source.keys):
        for pattern in (patterns := matching(key, only)):
            unused.pop(pattern, None)
        rows += [row] * bool(patterns)
    return inputs.picked(source, np.array(rows, np.int64))


def _tables(
    a: Source, b: Source, name: str, tolerances: Tolerances, only: tuple[str, ...], unused: dict[str, None]
) -> Iterator[parity.Report]:
    a, b, prefix = _selected(a, only, unused), _selected(b, only, unused), f"{name}/" * bool(name)
    rows = b.keys.find_all(*a.keys.spans())
    for side, source, others in (("b", a, rows), ("a", b, a.keys.find_all(*b.keys.spans()))):
        lost = (source.keys[int(row)] for row in np.flatnonzero(others < 0))
        yield from (_missing(prefix + key, key, side) for key in lost)
    a = inputs.picked(a, np.flatnonzero(rows >= 0))
    references = b.items() if a.keys.same(b.keys) else map(b.item, rows[rows >= 0])
    with terminal.progress(a.name, len(a.keys)) as advance:
        for key, *values in zip(a.keys, a.items(), references, strict=True):
            # A read-only mapping is a table to the checker, which then takes no key for another's lengths.
            report = parity.compare(*(MappingProxyType({prefix + key: v}) for v in values), **tolerances)
            if prefix and report.differences:
                report = replace(report, differences=tuple(replace(d, key=key) for d in report.differences))
            yield report
            advance(1)
