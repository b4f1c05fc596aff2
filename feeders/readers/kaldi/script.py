"""Kaldi's scp lists: `KEY PATH`, `KEY PATH:OFFSET` or `KEY COMMAND |`, each with an optional range."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core import prefetch
from feeders.core.keys import Keys, packed, to_bytes
from feeders.core.types import Array, Ints
from feeders.kernels import record as r
from feeders.readers.content import Content
from feeders.readers.files import Files
from feeders.readers.kaldi.commands import Runner, plain_form
from feeders.readers.lines import Lines
from feeders.readers.located import Located, content_of
from feeders.readers.records import OnFault

_BAR = ord("|")
_KEY_TAIL = 256


@dataclass
class Entries:
    """A list as columns. `file` numbers `paths`; `offset` is -1 where there is none."""

    keys: Keys
    lines: Array
    paths: Keys
    file: Array
    offset: Ints
    ranges: Ints | None = None


def parse_entries(blocks: Iterable[Lines], size: int = 0) -> Entries:
    """`size` is that of the file, if it is known."""
    keys, paths = Keys(), Keys()
    numbers, files, offsets, ranges = ([] for _ in range(4))  # type: ignore[var-annotated]
    for lines in blocks:
        if len(bare := np.flatnonzero(lines.rests == lines.stops)):
            raise lines.error(bare[0], "the key has no file after it")
        stops, offset, bounds = (
            lines.stops.copy(),
            np.empty_like(lines.stops),
            np.empty((len(lines.stops), 4), np.int64),
        )
        if kernels.lines.locate(lines.buf, lines.rests, stops, offset, bounds):
            if len(bad := np.flatnonzero(bounds[:, 0] < -1)):
                form = "[first:last] or [first:last,first:last], both ends included, or a lone : for all"
                raise lines.error(bad[0], f"{lines.rest(bad[0])[-60:]!r} has a bad range. Write {form}")
            ranges.append((len(keys), bounds))
        lines.add_keys(keys, numbers)
        if len(numbers) == 1 and size > len(lines.buf) > 0:
            keys.expect(1.02 * size / len(lines.buf))
        files.append(paths.add(lines.buf, lines.rests, stops).astype(np.int32))
        offsets.append(offset)
    entries = Entries(keys, _joined(numbers), paths, _joined(files), _joined(offsets))
    if ranges:
        entries.ranges = np.full((len(keys), 4), -1)
        for start, bounds in ranges:
            entries.ranges[start : start + len(bounds)] = bounds
    return entries


def _joined(parts: list[Array]) -> Array:
    whole = np.concatenate(parts) if len(parts) > 1 else parts[0]
    parts.clear()
    return whole


def resolve(paths: Keys, root: str) -> tuple[Keys, Ints]:
    """The paths made absolute, and the new number of each."""
    prefix = np.frombuffer(bytearray(to_bytes(os.path.join(root, ""))), np.uint8)
    resolved = Keys()
    return resolved, resolved.add(*kernels.lines.prefixed(prefix, *paths.spans()))


class _Commands:
    """The commands among a list's entries. A plain one is read as its file; the others must be run."""

    def __init__(self, entries: Entries, commands: Ints, runner: Runner) -> None:
        self._paths, self._entry, self._runner = entries.paths, entries.file, runner
        count, plain = len(entries.paths), dict[int, str]()
        runs, channels, files = np.zeros(count, bool), np.full(count, -1), np.arange(count)
        for number, command in zip(commands.tolist(), self._paths.names(commands), strict=True):
            form = plain_form(command)
            if not form or (runner.allowed and "sph2pipe" in command and runner.is_shortened(form[0])):
                runs[number] = True
            else:
                plain[number], channels[number] = form
        files[list(plain)] = self._paths.add(*packed(plain.values()))
        self.runs, self.channel, self.file = runs[self._entry], channels[self._entry], files[self._entry]
        self.any_run = bool(runs.any())

    def output(self, row: int) -> tuple[str, bytes]:
        command = self._paths[self._entry[row]]
        return command, self._runner.output(command)


class Script(Located):
    """The items that a list points at. With no `runner`, every entry is a path, whatever it ends in."""

    def __init__(
        self,
        name: str,
        entries: Entries,
        root: str,
        kind: str | None,
        dtype: Any,
        runner: Runner | None = None,
        written_at: int = 0,
    ) -> None:
        self._written_at = written_at
        self._lines, self._ranges, self._offset = entries.lines, entries.ranges, entries.offset
        blob, _, stops = entries.paths.spans()
        piped = (blob[stops - 1] == _BAR).nonzero()[0]
        self._commands = _Commands(entries, piped, runner) if runner and len(piped) else None
        paths, numbers = resolve(entries.paths, root)
        self._file, archives = (self._commands or entries).file.astype(np.int32), np.zeros(len(paths), bool)
        kernels.lines.renumber(self._file, numbers, self._offset, archives)
        super().__init__(name, entries.keys, Files(paths, archives.nonzero()[0].tolist()), kind, dtype)

    def where(self, row: int) -> str:
        return f"{self.name}, line {self._lines[row]}, key {self.keys[row]!r}"

    def locate(self, rows: Ints) -> Array:
        records = kernels.index.locate(self._file, self._offset, rows)
        if self._commands:
            records["codec"][self._commands.runs[rows]] = r.FOREIGN
        return records

    def content(self, row: int, record: Any) -> Content:
        if self._commands and self._commands.runs[row]:
            return content_of(*self._commands.output(row), self._given, self.dtype)
        return super().content(row, record)

    def each[T](
        self, function: Callable[[int], T], positions: list[int], decoding: bool = False
    ) -> Iterator[T]:
        if self._commands and self._commands.any_run and len(positions) > 1:
            return prefetch.ordered(function, positions, min(2 * (os.process_cpu_count() or 1), 16))
        return super().each(function, positions, decoding)

    def mark_stale(self, records: Array, strangers: Ints) -> int:
        """A list may rename items. But not in an archive that has changed since it was opened, nor in one
        that is newer than the list and has another of the list's keys in the wrong place."""
        marked, files = 0, records["file"][strangers]
        for file in np.unique(files).tolist():
            these, changed = strangers[files == file], self.files.changed(file)
            newer = self.files.written_at(file) > self._written_at
            if changed or (
                newer and any(self._misplaced(file, at) for at in records["offset"][these[:4]].tolist())
            ):
                records["codec"][these], marked = r.CHANGED if changed else r.STALE, marked + len(these)
        return marked

    def _misplaced(self, file: int, offset: int) -> bool:
        """Nothing marks where a key starts in a binary archive, so take the longest that the list has."""
        start = max(0, offset - 1 - _KEY_TAIL)
        before = np.frombuffer(bytearray(self.files.read(file, start, offset - 1 - start)), np.uint8)
        rows = self.keys.find_all(before, np.arange(len(before)), np.full(len(before), len(before)))
        return any(self._file[row] == file and self._offset[row] != offset for row in rows[rows >= 0][:1])

    def narrow(self, rows: Ints, records: Array, on_fault: OnFault) -> None:
        if self._commands:
            channels = np.full((len(rows), 4), -1)
            channels[:, 2:] = self._commands.channel[rows, None]
            self._apply(channels, records, on_fault)
        if self._ranges is not None:
            self._apply(self._ranges[rows], records, on_fault)

    def _apply(self, ranges: Ints, records: Array, on_fault: OnFault) -> None:
        if kernels.windows.narrow(records, ranges):
            for i in np.flatnonzero(records["codec"] == r.OUTSIDE).tolist():
                record, bounds = records[i], ranges[i].reshape(2, 2).tolist()
                asked = ",".join(":" if first < 0 else f"{first}:{last}" for first, last in bounds)
                item = f"{r.KINDS[record['kind'] & 7]} of {record['rows']} x {record['cols']}"
                place = f"{self.files.names[record['file']]}, offset {record['offset']}"
                on_fault(i, f"{place}: the range [{asked}] does not fit this {item}")
