"""Kaldi archives: `KEY OBJECT`, over and over."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.keys import Keys, to_text
from feeders.core.types import Array
from feeders.kernels import record as r
from feeders.limits import KEY_BYTES
from feeders.readers.content import Content
from feeders.readers.faults import explain
from feeders.readers.files import Files
from feeders.readers.located import SAMPLE, content_of, settle_kind
from feeders.readers.records import RecordSource
from feeders.readers.streams import BLOCK, Input

_NEXT_WAVE = re.compile(rb" RIF[FX].{4}WAVE", re.DOTALL)
_RECORDS = 12_000
_KEPT = 2  # bytes before a record that the scan looks back at


class Block(NamedTuple):
    """Consecutive records in `files`, which starts at `shift` of the archive."""

    files: Files
    records: Array
    shift: int


class _Scan:
    """One pass over an archive, which gathers its keys."""

    def __init__(self, source: Input, kind: str | None, permissive: bool) -> None:
        self.source, self.kind, self.permissive, self.keys = source, kind, permissive, Keys()
        self._names, self._stops = (
            np.empty(32 * _RECORDS + KEY_BYTES, np.uint8),
            np.zeros(_RECORDS + 1, np.int64),
        )

    def _run(self, files: Files, at: int, final: bool, most: int) -> tuple[Array, int, int, int]:
        records, kind = (
            np.zeros(min(most, (files.size(0) - at) // 2 + 1) * r.RECORD.itemsize, np.uint8).view(r.RECORD),
            r.KINDS.index(self.kind),
        )
        return records, *kernels.index.scan(
            files.handles, at, final, kind, records, self._names, self._stops[1:]
        )

    def through(self, files: Files, at: int, final: bool, shift: int = 0) -> Iterator[Block]:
        """The blocks of whole records from `at` on. Leaves `at` after them, or None at the end."""
        self.at: int | None = at
        if not self.kind:
            for most in (1, SAMPLE):
                records, count, _, fault = self._run(files, at, final, most)
                kind, proven = settle_kind(records[:count])
                if proven:
                    break
            if fault == r.MORE and not proven:
                return
            self.kind = kind
        while self.at is not None:
            records, count, at, fault = self._run(files, at, final, _RECORDS)
            repeat = self.keys.add_new(self._names, self._stops[:count], self._stops[1 : count + 1])
            yield Block(files, records[: repeat[0] if repeat else count], shift)
            if repeat:
                place = f"{self.source.name}, offset {shift + records['offset'][repeat[0]]}"
                raise DataError(f"{place}, key {self.keys[repeat[1]]!r}: duplicate key")
            if fault > r.MORE and not self.permissive:
                key = to_text(self._names[self._stops[count] : self._stops[count + 1]])
                message = explain(files, records[count], fault, self.kind, shift=shift)
                place, _, what = message.partition(files.names[0])[2].partition(": ")
                raise DataError(f"{self.source.name}{place}, key {key!r}: {what}")
            self.at = None if fault > r.MORE or (final and at >= files.size(0)) else at
            if fault == r.MORE:
                return

    def blocks(self, spool: IO[bytes] | None = None) -> Iterator[Block]:
        if self.source.path:
            yield from self.through(Files.of_path(self.source.path), self.source.offset, True)
            return
        data, filled, shift, stalled, self.at = np.empty(2 * BLOCK, np.uint8), 0, 0, 0, 0
        while self.at is not None:
            if filled == len(data):  # Room grows with what has arrived, never with what a header claims.
                data = np.concatenate([data, np.empty_like(data)])
            count = self.source.readinto(data[filled:].data)
            if spool:
                spool.write(data[filled : filled + count].data)
            filled += count
            if count and BLOCK < filled < 2 * stalled:  # Or a long record would be scanned over and over.
                continue
            yield from self.through(
                Files.of_memory(self.source.name, data[:filled].data), self.at, not count, shift
            )
            if self.at is not None:
                used = max(0, self.at - _KEPT)
                data[: filled - used] = data[used:filled]
                filled, shift, self.at = filled - used, shift + used, self.at - used
                stalled = filled


class Archive(RecordSource):
    """Records that a scan found."""

    def __init__(
        self, name: str, keys: Keys, files: Files, index: Array, kind: str | None, dtype: Any
    ) -> None:
        super().__init__(name, keys, files, dtype)
        self.index, self.kind = index, kind

    def content(self, row: int, record: Any) -> Content:
        """A wave in a coding that no kernel knows."""
        offset, end = int(record["offset"]), int(record["data"] + record["size"])
        return content_of(self.name, self.files.read(0, offset, end - offset), "audio", self.dtype)


def _swallows_a_wave(files: Files, record: Any) -> bool:
    """A header with no length takes all that follows, which must not be more records."""
    start, size = int(record["data"]), int(record["size"])
    if size in map(partial(int.from_bytes, files.read(0, start - 4, 4)), ("little", "big")):
        return False
    return any(_NEXT_WAVE.search(files.read(0, at, BLOCK + 16)) for at in range(start, start + size, BLOCK))


def _source(name: str, keys: Keys, files: Files, index: Array, kind: str | None, dtype: Any) -> Archive:
    source = Archive(name, keys, files, index, kind, dtype)
    if kind == "audio" and len(index) and _swallows_a_wave(files, index[-1]):
        raise source.error(len(index) - 1, "the wave's header gives no length, but more waves follow it")
    for row in np.flatnonzero(index["codec"] == r.FOREIGN).tolist():
        try:
            index["rows"][row] = index["count"][row] = source.content(row, index[row]).shape[0]
        except DataError as error:
            raise source.error(row, str(error)) from None
    return source


def open_archive(source: Input, kind: str | None, dtype: Any, permissive: bool) -> Archive:
    """Index an archive. A stream is copied to a temporary file as it is scanned."""
    scan, parts = _Scan(source, kind, permissive), [np.zeros(0, r.RECORD)]
    files = Files.of_memory(source.name, b"")
    with ExitStack() as stack:
        spool = None if source.path else stack.enter_context(tempfile.TemporaryFile())
        for block in scan.blocks(spool):
            files, records = block.files, block.records.copy()
            records["offset"] += block.shift
            records["data"] += block.shift
            parts.append(records)
        files = Files.of_spool(source.name, spool) if spool else files
    index = np.concatenate([part.view("V80") for part in parts]).view(r.RECORD)
    return _source(source.name, scan.keys, files, index, scan.kind, dtype)


def read_archive(source: Input, kind: str | None, dtype: Any, permissive: bool) -> Iterator[RecordSource]:
    """An archive as a series of small sources. Each is valid until the next is asked for."""
    scan, done = _Scan(source, kind, permissive), 0
    for files, records, _ in scan.blocks():
        if len(records):
            keys = scan.keys.select(np.arange(done, done := done + len(records)))
            yield _source(source.name, keys, files, records, scan.kind, dtype)
