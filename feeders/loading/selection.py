"""Which items a loader gives. Every problem that lengths and labels can show is found here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from feeders.core.errors import SHOWN, DataError, some
from feeders.core.labels import CTC, check_fields, label_ids
from feeders.core.offsets import spans
from feeders.core.ragged import Ragged
from feeders.core.types import Ints
from feeders.readers.source import Source

type Policy = Literal["error", "skip"]

_BLOCK = 1 << 14  # labels read at a time


@dataclass(frozen=True)
class Rules:
    """What an item must satisfy, and for each problem whether it is an error. See `Loader` for each."""

    policies: Mapping[str, Policy]
    caps: Mapping[str, int]
    aligned: Collection[str]
    tolerance: int
    chunk: int | None
    ctc: CTC | None
    partial: bool  # These are some of a stream's items, so it is no fault if none is left.


class Selection:
    """Items by number. Item `i` is row `rows[name][i]` of each field.

    The fields in `cut` give only `counts[i]` steps, from step `firsts[i]`.
    """

    def __init__(self, sources: dict[str, Source], rules: Rules, max_frames: int | None) -> None:
        self.sources, self._rules, self.dropped = sources, rules, dict.fromkeys(rules.policies, 0)
        self.aligned = list(rules.aligned)
        self.lead = next(iter(sources))
        self.keys = sources[self.lead].keys
        self.rows = {self.lead: np.arange(len(self.keys))}
        self.cut: set[str] = set()
        self.firsts = self.counts = np.zeros(0, np.int64)
        self._lengths: dict[str, Ints] = {}
        check_fields([*rules.aligned, *rules.caps], sources)
        if rules.chunk and max_frames and rules.chunk > max_frames:
            raise ValueError(f"chunk={rules.chunk} is more than max_frames={max_frames}")
        self._match()
        if rules.aligned or rules.chunk:
            self._align()
        if rules.chunk:
            self._split(rules.chunk)
        limits = [(self.lead, max_frames, "max_frames")] if max_frames else []
        for name, cap, setting in limits + [(name, cap, "its cap") for name, cap in rules.caps.items()]:
            if len(long := np.flatnonzero(self.lengths(name) > cap)):
                longest = f"{setting}, {cap:,} (up to {self.lengths(name).max():,})"
                self._refuse(long, "too_long", f"a {name!r} longer than {longest}")
        if rules.ctc:
            self._check_ctc(rules.ctc)

    def __len__(self) -> int:
        return len(self.rows[self.lead])

    def lengths(self, name: str) -> Ints:
        if name in self.cut:
            return self.counts
        if name not in self._lengths:
            self._lengths[name] = self.sources[name].measure(self.rows[name])
        return self._lengths[name]

    def ids(self, items: Ints) -> list[str]:
        keys = self.keys.names(self.rows[self.lead][items])
        if not self._rules.chunk:
            return keys
        places = zip(keys, self.firsts[items].tolist(), self.counts[items].tolist(), strict=True)
        return [f"{key}[{first}:{first + count}]" for key, first, count in places]

    def _keep(self, items: Ints) -> None:
        self.rows = {name: rows[items] for name, rows in self.rows.items()}
        self._lengths = {name: lengths[items] for name, lengths in self._lengths.items()}
        if self.cut:
            self.firsts, self.counts = self.firsts[items], self.counts[items]

    def _refuse(self, bad: Ints, problem: str, has: str, detail: str = "") -> None:
        if self._rules.policies[problem] == "error" or (len(bad) == len(self) and not self._rules.partial):
            keys = some(self.keys.names(self.rows[self.lead][bad[:SHOWN]]), len(bad))
            count = f"{len(bad):,} of {len(self):,} items {'has' if len(bad) == 1 else 'have'}"
            advice = f" Pass {problem}='skip' to leave such items out" * (
                self._rules.policies[problem] == "error"
            )
            raise DataError(f"{count} {has}: {keys}.{detail}{advice}")
        self.dropped[problem] += len(bad)
        self._keep(np.delete(np.arange(len(self)), bad))

    def _match(self) -> None:
        for name, source in list(self.sources.items())[1:]:
            rows = self.rows[self.lead]
            if not source.keys.same(self.keys):
                rows = source.keys.find_all(*self.keys.spans(rows))
            self.rows[name] = rows
            if len(lost := np.flatnonzero(rows < 0)):
                self._refuse(lost, "missing", f"no {name!r}, as they are missing from {source.name}")

    def _align(self) -> None:
        names, tolerance = [self.lead, *self._rules.aligned], self._rules.tolerance
        for name in names[1:]:
            ours, theirs = self.lengths(self.lead), self.lengths(name)
            if len(bad := np.flatnonzero(abs(ours - theirs) > tolerance)):
                has = f"lengths of {self.lead!r} and {name!r} that differ by more than tolerance={tolerance}"
                self._refuse(bad, "misaligned", has, f" The first has {ours[bad[0]]} and {theirs[bad[0]]}.")
        if tolerance or self._rules.chunk:
            self.counts = np.minimum.reduce([self.lengths(name) for name in names])
            self.firsts, self.cut = np.zeros_like(self.counts), set(names)

    def _split(self, size: int) -> None:
        for name, source in self.sources.items():
            if (
                name not in self.cut
                and len(self)
                and not isinstance(source.gather(self.rows[name][:1]), np.ndarray)
            ):
                raise ValueError(
                    f"chunk can't tell how to cut the field {name!r}: name it in aligned= to cut it alike, "
                    "leave it out, or, if its items have one shape, wrap it in feeders.dense"
                )
        pieces = np.maximum(1, -(-self.counts // size))
        self._keep(np.repeat(np.arange(len(self)), pieces))
        self.firsts = spans(np.zeros_like(pieces), pieces) * size
        self.counts = np.minimum(self.counts - self.firsts, size)

    def _check_ctc(self, rule: CTC) -> None:
        frames, rows = self.lengths(rule.input_field(self.sources)), self.rows[rule.label]
        found, first = [np.zeros(0, np.int64)], ""
        for start in range(0, len(self), _BLOCK):
            labels: Ragged = self.sources[rule.label].gather(rows[start : start + _BLOCK])
            bad, reason = rule.faults(frames[start : start + _BLOCK], *label_ids(labels, rule.label))
            found.append(bad + start)
            first = first or reason
        if len(bad := np.concatenate(found)):
            self._refuse(bad, "unalignable", "a label that CTC can't align", f" As for the first, {first}.")
