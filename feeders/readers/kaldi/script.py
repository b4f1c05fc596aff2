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


@dataclass
class Entries:
    """A list as columns. `file` numbers `paths`; `offset` is -1 where there is none."""

    keys: Keys
    lines: Array
    paths: Keys
    file: Array
    offset: Ints
    ranges: Ints | None = None


def parse_entries(blocks: Iterable[Lines]) -> Entries:
    keys, paths = Keys(), Keys()
    numbers, files, offsets, ranges = ([] for _ in range(4))  # type: ignore[var-annotated]
    for lines in blocks:
        if len(bare := np.flatnonzero(lines.rests == lines.stops)):
            raise lines.error(bare[0], "the key has no file after it")
        stops, offset, bounds = (
            lines.stops.copy(),
            np.empty_like(lines.stops),
            np.full((len(lines.stops), 4), -1),
        )
        if kernels.lines.locate(lines.buf, lines.rests, stops, offset, bounds):
            if len(bad := np.flatnonzero(bounds[:, 0] < -1)):
                form = "[first:last] or [first:last,first:last], both ends included, or a lone : for all"
                raise lines.error(bad[0], f"{lines.rest(bad[0])[-60:]!r} has a bad range. Write {form}")
            ranges.append((len(keys), bounds))
        lines.add_keys(keys, numbers)
        files.append(paths.add(lines.buf, lines.rests, stops).astype(np.int32))
        offsets.append(offset)
    entries = Entries(keys, np.concatenate(numbers), paths, np.concatenate(files), np.concatenate(offsets))
    if ranges:
        entries.ranges = np.full((len(keys), 4), -1)
        for start, bounds in ranges:
            entries.ranges[start : start + len(bounds)] = bounds
    return entries


def resolve(paths: Keys, root: str) -> tuple[Keys, Ints]:
    """The paths made absolute, and the new number of each."""
    prefix = np.frombuffer(bytearray(to_bytes(os.path.join(root, ""))), np.uint8)
    resolved = Keys()
    return resolved, resolved.add(*kernels.lines.prefixed(prefix, *paths.spans()))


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
    ) -> None:
        self._lines, self._ranges, self._runner = entries.lines, entries.ranges, runner
        self._offset, self._written = entries.offset, entries.paths
        self._entry = self._plain = self._channel = None
        file, paths = entries.file, entries.paths
        blob, _, stops = paths.spans()
        if runner and len(commands := np.flatnonzero(blob[stops - 1] == _BAR)):
            self._entry, file = file, self._unwrap(commands)[file]
        paths, numbers = resolve(paths, root)
        self._file = numbers.astype(np.int32)[file]
        archives = np.zeros(len(paths), bool)
        archives[self._file[self._offset > 0]] = True
        super().__init__(name, entries.keys, Files(paths, np.flatnonzero(archives).tolist()), kind, dtype)

    def _unwrap(self, commands: Ints) -> Ints:
        """Give each plain command the number of its file, and note which of the others must be run."""
        paths, count = self._written, len(self._written)
        forms = {
            n: form
            for n, name in zip(commands.tolist(), paths.names(commands), strict=True)
            if (form := plain_form(name))
        }
        numbers, self._plain, self._channel = np.arange(count), np.ones(count, bool), np.full(count, -1)
        self._plain[commands] = False
        self._plain[list(forms)] = True
        self._channel[list(forms)] = [channel for _, channel in forms.values()]
        numbers[list(forms)] = paths.add(*packed(path for path, _ in forms.values()))
        if self._runner and self._runner.allowed:
            for number, (path, _) in forms.items():
                if "sph2pipe" in paths[number] and self._runner.is_shortened(path):
                    self._plain[number], self._channel[number] = False, -1
        return numbers

    def where(self, row: int) -> str:
        return f"{self.name}, line {self._lines[row]}, key {self.keys[row]!r}"

    def locate(self, rows: Ints) -> Array:
        records = kernels.index.locate(self._file, self._offset, rows)
        if self._entry is not None and self._plain is not None:
            records["codec"][~self._plain[self._entry[rows]]] = r.FOREIGN
        return records

    def content(self, row: int, record: Any) -> Content:
        if (
            self._runner
            and self._entry is not None
            and self._plain is not None
            and not self._plain[self._entry[row]]
        ):
            command = self._written[self._entry[row]]
            return content_of(command, self._runner.output(command), self._given, self.dtype)
        return super().content(row, record)

    def each[T](
        self, function: Callable[[int], T], positions: list[int], decoding: bool = False
    ) -> Iterator[T]:
        if self._plain is None or self._plain.all() or len(positions) < 2:
            return super().each(function, positions, decoding)
        return prefetch.ordered(function, positions, min(2 * (os.process_cpu_count() or 1), 16))

    def narrow(self, rows: Ints, records: Array, on_fault: OnFault) -> None:
        if self._channel is not None and self._entry is not None:
            channels = np.full((len(rows), 4), -1)
            channels[:, 2:] = self._channel[self._entry[rows], None]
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
