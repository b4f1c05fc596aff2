"""From a specifier to a source. The format is told from the content."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feeders.core import specifier
from feeders.core.errors import DataError
from feeders.core.keys import to_bytes
from feeders.core.types import PathLike
from feeders.kernels import record as r
from feeders.readers import hdf5
from feeders.readers.content import NUMBERS
from feeders.readers.kaldi.archive import open_archive, read_archive
from feeders.readers.kaldi.commands import CONSENT, Runner
from feeders.readers.kaldi.script import Script, parse_entries
from feeders.readers.kaldi.segments import Segments
from feeders.readers.lines import blocks
from feeders.readers.records import RecordSource
from feeders.readers.source import Source
from feeders.readers.streams import Input, open_input
from feeders.readers.views import View

_FIRST_ENTRY = re.compile(rb"(?:\xef\xbb\xbf)?\s*[^\0- ]+[ \t]+([^\0- \[][^\0-\x08\n]*)(?:\n|$)")
_AT_OFFSET = re.compile(rb"[^\s./]*+[./]\S*:\d+(\[\S*\])?")
_LOCATION = re.compile(rb".*\||([^\s/]*+/.*|\S*)(\.[A-Za-z]\w{0,4}(:.+)?|:\d+)(\[\S*\])?")


@dataclass
class Request:
    """The arguments of `open` and `read`, checked, with the working directory as it is now."""

    spec: specifier.Specifier
    kind: str | None
    segments: PathLike | None
    dtype: np.dtype[Any] | None
    root: str
    commands: bool

    @property
    def permissive(self) -> bool:
        return self.spec.says("p", "np")


def request(
    spec: PathLike,
    kind: str | None = None,
    segments: PathLike | None = None,
    dtype: DTypeLike | None = None,
    root: PathLike | None = None,
    commands: bool = False,
) -> Request:
    if kind not in r.KINDS:
        raise ValueError(f"kind={kind!r} is not one of {', '.join(map(str, r.KINDS[1:]))}")
    wanted = None if dtype is None else np.dtype(dtype)
    if wanted is not None and (wanted.char not in NUMBERS or not wanted.isnative):
        raise ValueError(f"dtype={dtype!r} is not a native type of number")
    parsed = specifier.parse(spec, specifier.READ_OPTIONS)
    if len(parsed.tables) > 1:
        raise ValueError(f"{spec!r}: read either the archive (ark:) or its list (scp:), not both")
    return Request(
        parsed, kind, segments, wanted, os.path.join(os.getcwd(), os.fsdecode(root or "")), commands
    )


def _is_list(source: Input, asked: Request) -> bool:
    if asked.spec.tables == ("scp",):
        return True
    first = _FIRST_ENTRY.match(source.peek(8192 if source.path or not asked.spec.tables else 1))
    entry = first[1].strip() if first and asked.kind != "token" else b""
    if asked.spec.tables and not asked.kind and _AT_OFFSET.fullmatch(entry):
        raise DataError(f"{source.name}, line 1: this is a list of places in archives. Say scp:, not ark:")
    if asked.spec.tables or not entry or entry.startswith((b"RIFF", b"RIFX")):
        return False
    path = os.path.join(to_bytes(asked.root), re.sub(rb"(:\d+)?(\[\S*\])?$", b"", entry))
    return bool(_LOCATION.fullmatch(entry)) or os.path.isfile(path)


def _list(source: Input, asked: Request) -> RecordSource:
    if hdf5.is_hdf5(source):
        raise DataError(f"{source.name} is an HDF5 file, not a list. Say ark:, not scp:")
    rest = blocks(source)
    first = next(rest)
    while not len(first.numbers) and (later := next(rest, None)):
        first = later
    if hdf5.lists_datasets(first, asked.root):
        return hdf5.open_list(source.name, chain([first], rest), asked.root, asked.kind, asked.dtype)
    entries = parse_entries(chain([first], rest), source.size)
    runner, written_at = Runner(asked.commands, asked.root), source.written_at
    return Script(source.name, entries, asked.root, asked.kind, asked.dtype, runner, written_at)


def _skip(_: int, message: str) -> None:
    """A command that was not allowed is the caller's doing, not damage."""
    if CONSENT in message:
        raise DataError(message)


def _finish(table: RecordSource, asked: Request) -> Source:
    """Cut segments, and under the `p` option drop what can't be read."""
    if asked.segments is not None:
        with open_input(os.fsdecode(asked.segments), literal=not isinstance(asked.segments, str)) as source:
            table = Segments(source, table, asked.permissive)
    if asked.dtype is not None and asked.dtype.char not in "hfd" and table.kind == "audio":
        raise ValueError(f"audio is read as float32, float64 or int16, not as {asked.dtype}")
    if asked.dtype is not None and table.kind == "token" and len(table.keys):
        raise DataError(f"{table.name} holds words, not numbers, so it can't be read as {asked.dtype}")
    if not asked.permissive or table.index is not None:
        return table
    table.index = table.describe(np.arange(len(table.keys)), _skip)
    rows = np.flatnonzero(table.index["codec"] <= r.FOREIGN)
    return table if len(rows) == len(table.keys) else View(table, table.keys.select(rows), rows)


def _indexed(source: Input, asked: Request) -> RecordSource | None:
    """The table, unless it is a Kaldi archive, which can also be read as a stream."""
    if asked.spec.tables != ("scp",) and hdf5.is_hdf5(source):
        return hdf5.open_file(source, asked.kind, asked.dtype)
    return _list(source, asked) if _is_list(source, asked) else None


def open_source(asked: Request) -> Source:
    with open_input(asked.spec.name, asked.spec.literal) as source:
        table = _indexed(source, asked) or open_archive(source, asked.kind, asked.dtype, asked.permissive)
    return _finish(table, asked)


def read_sources(asked: Request) -> Iterator[Source]:
    """A table in consecutive parts, without waiting for the end of an archive."""
    if asked.segments is not None:
        yield open_source(asked)
        return
    with open_input(asked.spec.name, asked.spec.literal) as source:
        table = _indexed(source, asked)
        for part in [table] if table else read_archive(source, asked.kind, asked.dtype, asked.permissive):
            yield _finish(part, asked)
