"""Kaldi's `segments`: lines of `SEGMENT RECORDING START END [CHANNEL]`, in seconds."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.keys import Keys, to_text
from feeders.core.types import Array, Ints
from feeders.kernels import record as r
from feeders.readers.content import Content
from feeders.readers.lines import Lines, blocks
from feeders.readers.records import OnFault, Opened, RecordSource
from feeders.readers.streams import Input


def _times(lines: Lines) -> tuple[Array, Ints]:
    """Start, end and channel (-1 for all) of each line, and where its recording's name stops."""
    times, stops = np.full((len(lines.rests), 3), -1.0), np.empty_like(lines.rests)
    counts, bad = kernels.lines.columns(lines.buf, lines.rests, lines.stops, stops, times)
    if bad >= 0 or (counts < 2).any():
        bad = bad if bad >= 0 else int((counts < 2).argmax())
        raise lines.error(
            bad, f"expected RECORDING START END [CHANNEL] after the key, not {lines.rest(bad)[:80]!r}"
        )
    start, end, channel = times.T
    timed = (start >= 0) & ((end > start) | (end == -1)) & np.isfinite(times).all(1)
    if not timed.all():
        bad = int(timed.argmin())
        raise lines.error(bad, f"{lines.rest(bad)!r} must start at 0 or later and end after that, or at -1")
    if (odd := (counts == 3) & ((channel < 0) | (channel > 65535) | (channel != np.floor(channel)))).any():
        raise lines.error(int(odd.argmax()), "the channel must be a whole number from 0")
    return times, stops


class Segments(RecordSource):
    """Stretches of recordings, read by seeking."""

    kind = "audio"

    def __init__(self, source: Input, recordings: RecordSource, permissive: bool) -> None:
        super().__init__(source.name, Keys(), recordings.files, recordings.dtype)
        if recordings.kind not in ("audio", None):
            raise DataError(
                f"{source.name}: segments need audio, but {recordings.name} is of kind {recordings.kind!r}"
            )
        numbers: list[Array] = []
        rows, times = [], []
        for lines in blocks(source):
            lines.add_keys(self.keys, numbers)
            found, stops = _times(lines)
            rows.append(recordings.keys.find_all(lines.buf, lines.rests, stops))
            times.append(found)
            if len(lost := np.flatnonzero(rows[-1] < 0)) and not permissive:
                name = to_text(lines.buf[lines.rests[lost[0]] : stops[lost[0]]])
                raise lines.error(lost[0], f"the recording {name!r} is not in {recordings.name}")
        self._recordings = recordings
        self._lines, self._rows, self._times = map(np.concatenate, (numbers, rows, times))

    def where(self, row: int) -> str:
        return f"{self.name}, line {self._lines[row]}, key {self.keys[row]!r}"

    def content(self, row: int, record: Any) -> Content:
        return self._recordings.content(self._rows[row], record)

    def each[T](
        self, function: Callable[[int], T], positions: list[int], decoding: bool = False
    ) -> Iterator[T]:
        return self._recordings.each(function, positions, decoding)

    def quick_records(self, rows: Ints) -> Array | None:
        faults = []
        records = (
            self.records(rows) if self.index is not None else self.describe(rows, lambda *f: faults.append(f))
        )
        return None if faults else records

    def describe(self, rows: Ints, on_fault: OnFault, opened: Opened = None) -> Array:
        wanted, source = self._rows[rows], self._recordings
        unique, back = (
            np.unique(wanted, return_inverse=True) if len(rows) > 1 else (wanted, np.zeros_like(wanted))
        )
        known, broken = unique[unique >= 0], {-1: "its recording is not listed"}

        def note(position: int, message: str) -> None:
            broken[known[position]] = f"{source.where(known[position])}: {message}"

        found = source.describe(known, note, opened) if source.index is None else source.records(known)
        if len(known) < len(unique):
            found = np.concatenate([np.zeros(1, r.RECORD), found])
            found["codec"][0] = r.NO_RECORD
        records = found[back]
        if kernels.windows.cut(records, self._times[rows]) or len(broken) > 1 or len(known) < len(unique):
            for i in np.flatnonzero(records["codec"] > r.FOREIGN).tolist():
                on_fault(i, broken.get(wanted[i]) or self._misfit(rows[i], records[i]))
        return records

    def _misfit(self, row: int, record: Any) -> str:
        (start, end, channel), recording = self._times[row], self._recordings.keys[self._rows[row]]
        if not record["rate"]:
            return f"the recording {recording!r} is not audio"
        if channel >= record["width"]:
            has = f"it has {record['width']}, counted from 0"
            return f"the recording {recording!r} has no channel {channel:.0f}: {has}"
        seconds = record["count"] / max(record["rate"], 1)
        return f"{start:g} to {end:g} s lies outside the recording {recording!r}, which lasts {seconds:g} s"
