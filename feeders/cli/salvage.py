"""Opening as much of a damaged file as can be opened.

The library stops at a file's first fault, and it alone knows what a fault is. So it is shown the file
again without the line, or from after the record, that it refused.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from feeders.cli.findings import Fault, Findings
from feeders.core.errors import DataError
from feeders.core.keys import to_bytes
from feeders.core.specifier import Specifier
from feeders.limits import KEY_BYTES
from feeders.readers import hdf5
from feeders.readers.kaldi.archive import read_archive
from feeders.readers.source import Source
from feeders.readers.sources import Request, _is_list, open_source
from feeders.readers.streams import BLOCK, open_input

MOST_BAD_LINES = 10_000
_FEW = 32  # lines that are not worth halving
_HEAD = 8192
_ONE_A_LINE = ("token", "int-vector", "vector", "posterior")


@dataclass
class Opened:
    """What could be opened of a file. `lost` has the words of each refused line, by key.

    Unless it is `whole`, the file may hold keys that are neither in `parts` nor in `lost`.
    """

    name: str
    parts: list[Source] = field(default_factory=list)
    lost: dict[str, list[str]] = field(default_factory=dict)
    whole: bool = True


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape").removeprefix("\ufeff")


def _words(line: bytes, most: int) -> list[str]:
    return list(filter(None, map(_text, line.split(None, most + 1))))[:most]


class _Sieve[T]:
    """Blanks the lines that `opener` refuses, so that the others keep their numbers."""

    def __init__(self, path: str, scratch: str, opener: Callable[[str], T]) -> None:
        self._lines, self._scratch, self._opener = Path(path).read_bytes().split(b"\n"), scratch, opener
        self.refused: list[tuple[Fault, bytes]] = []
        self._trials = 0

    def drop_repeats(self) -> None:
        """Halving can't separate these from the lines that they repeat."""
        firsts: dict[str, int] = {}
        for at, line in enumerate(self._lines):
            if (words := _words(line, 1)) and (first := firsts.setdefault(words[0], at)) != at:
                self._drop(at, f"duplicate key, first seen on line {first + 1}")

    def _drop(self, at: int, message: str) -> None:
        self.refused.append((Fault(self._scratch, None, message, at + 1), self._lines[at]))
        self._lines[at] = b""

    def opened(self, low: int = 0, high: int | None = None) -> T:
        high = len(self._lines) if high is None else high
        halved = high - low <= _FEW
        while True:
            text = b"\n".join(self._lines[low:high]) + b"\n" * (high < len(self._lines))
            Path(self._scratch).unlink(missing_ok=True)
            Path(self._scratch).write_bytes(text)
            try:
                return self._opener(self._scratch)
            except DataError as error:
                fault = Fault.of(self._scratch, error)
                line = fault.line if fault.offset is None else text.count(b"\n", 0, fault.offset) + 1
                if not line or line > high - low or not self._lines[low + line - 1]:
                    raise
            if (trials := self._trials) == MOST_BAD_LINES:
                raise DataError(f"{self._scratch}: it has more than {trials:,} bad lines")
            self._trials += 1
            message = re.sub(r"(?<=first seen on line )\d+$", lambda n: str(low + int(n[0])), fault.message)
            self._drop(low + line - 1, message)
            if not halved:
                halved, middle = True, (low + high) // 2
                self.opened(low, middle)
                self.opened(middle, high)


class Salvage:
    """Opens files, and tells `findings` what is wrong with them. Copies go into `folder`."""

    def __init__(self, findings: Findings, folder: str) -> None:
        self._findings, self._folder = findings, folder

    def _scratch(self, name: str) -> str:
        descriptor, path = tempfile.mkstemp(dir=self._folder)
        os.close(descriptor)
        self._findings.names[path] = name
        return path

    def _cut_short(self, opened: Opened, fault: Fault, note: str = "") -> None:
        opened.whole = False
        self._findings.add(fault)
        self._findings.notes.append(f"{opened.name} {note or 'could not be checked to its end'}")

    def local(self, name: str, literal: bool) -> tuple[Opened, str]:
        """A plain file that can be read more than once: the input itself, or as much as a stream gave."""
        with open_input(name, literal) as source:
            opened = Opened(source.name)
            if source.path and not source.offset:
                return opened, source.name
            with open(path := self._scratch(source.name), "wb") as copy:
                try:
                    shutil.copyfileobj(source, copy, BLOCK)
                except DataError as error:
                    self._cut_short(opened, Fault.of(source.name, error))
            return opened, path

    def without_first_line(self, opened: Opened, path: str) -> str:
        """A copy with its header blanked, since any few lines may be opened as if they were the file."""
        copy = Path(self._scratch(opened.name))
        copy.write_bytes(re.sub(rb"^(?:\xef\xbb\xbf)?(\s*)[^\n]*", rb"\1", Path(path).read_bytes()))
        return str(copy)

    def lines[T](
        self,
        opened: Opened,
        path: str,
        opener: Callable[[str], T],
        key_of: Callable[[str], str | None] | None = None,
    ) -> T | None:
        """What `opener` makes of a file's good lines. Keys start the lines, or else `key_of` finds them."""
        try:
            return opener(path)
        except DataError as error:
            fault = Fault.of(path, error)
        with open(path, "rb") as file:
            if b"\0" in file.readline(_HEAD):  # not text, so its lines mean nothing
                self._cut_short(opened, fault)
                return None
        sieve = _Sieve(path, scratch := self._scratch(opened.name), opener)
        try:
            if not key_of:
                sieve.drop_repeats()
            return sieve.opened()
        except DataError as error:
            self._cut_short(opened, Fault.of(scratch, error))
            return None
        finally:
            for fault, line in sieve.refused:
                first, *rest = _words(line, 2) or [""]
                key = key_of(_text(line)) if key_of else first
                self._findings.add(replace(fault, key=key[:KEY_BYTES] if key else None))
                if first and not key_of:
                    opened.lost[first[:KEY_BYTES]] = rest

    def table(self, asked: Request) -> Opened:
        """Any table. Kaldi's option `p` is ignored, as it would hide faults."""
        opened, path = self.local(asked.spec.name, asked.spec.literal)

        def at(path: str, tables: tuple[str, ...], *options: str) -> Request:
            return replace(asked, spec=Specifier(tables, options, path, literal=True), segments=None)

        try:
            with open_input(path, literal=True) as source:
                if hdf5.is_hdf5(source):
                    opened.parts.append(open_source(at(path, asked.spec.tables)))
                    return opened
                listed, binary = _is_list(source, asked), b"\0B" in source.peek(_HEAD)
            if not (listed or binary or asked.kind):  # so that every few lines are not guessed at anew
                asked = replace(asked, kind=self._kind(at(path, ("ark",), "p")))
            if listed or (not binary and asked.kind in _ONE_A_LINE):
                tables = ("scp",) if listed else ("ark",)
                table = self.lines(opened, path, lambda path: open_source(at(path, tables)))
                opened.parts += [table] if table else []
            else:
                self._archive(opened, path, asked)
        except DataError as error:
            self._cut_short(opened, Fault.of(path, error))
        return opened

    @staticmethod
    def _kind(asked: Request) -> str | None:
        with open_input(asked.spec.name, literal=True) as source:
            try:
                return next((part.kind for part in read_archive(source, None, None, True)), None)
            except DataError:
                return None

    def _archive(self, opened: Opened, path: str, asked: Request) -> None:
        """Only after a duplicate key is it known where the next record starts."""
        start, kind = 0, asked.kind
        while True:
            try:
                with open_input(path, literal=True) as source:
                    source.offset = start
                    for part in read_archive(source, kind, asked.dtype, False):
                        opened.parts.append(part)
                        kind = part.kind
                return
            except DataError as error:
                fault = Fault.of(path, error)
            if fault.message != "duplicate key" or not fault.key or not fault.offset:
                count = sum(len(part.keys) for part in opened.parts)
                note = "is an archive with no list, so it was checked only up to its first damage"
                opened.lost |= {fault.key: []} if fault.key else {}
                self._cut_short(opened, fault, f"{note}, after item {count:,}")
                return
            with open(path, "rb") as file:
                start = file.seek(max(start, fault.offset - _HEAD))
                start += file.read(fault.offset - start).rindex(to_bytes(fault.key))
