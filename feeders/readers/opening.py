"""`open`, `read` and `load`."""

import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feeders.core.errors import MissingFile
from feeders.core.keys import packed
from feeders.core.types import PathLike
from feeders.readers.files import Files
from feeders.readers.kaldi.commands import Runner
from feeders.readers.kaldi.script import Script, parse_entries
from feeders.readers.kaldi.single import binary_object
from feeders.readers.lines import Lines
from feeders.readers.located import Nameless, keyless_bytes
from feeders.readers.sources import open_source, read_sources, request
from feeders.readers.streams import open_input
from feeders.readers.table import Table
from feeders.readers.views import Measured


def open(
    spec: PathLike,
    *,
    kind: str | None = None,
    segments: PathLike | None = None,
    dtype: DTypeLike | None = None,
    root: PathLike | None = None,
    commands: bool = False,
    lengths: PathLike | None = None,
) -> Table:
    """Open a Kaldi, HDF5 or audio table for random access. A pipe or stdin is copied to a temporary file.

    `spec` is a Kaldi rspecifier or a path. `kind` is `matrix`, `vector`, `int-vector`, `posterior`,
    `audio` or `token`, and is needed only where the bytes don't say. `segments` cuts recordings.
    `dtype` converts values; `"int16"` gives audio on Kaldi's scale. Relative paths inside a list start
    at `root`, or else the working directory. `commands` lets a list run shell commands. `lengths`
    names a file such as `utt2num_frames`, which saves a loader a pass over the archives.
    """
    source = open_source(request(spec, kind, segments, dtype, root, commands))
    return Table(source if lengths is None else Measured(source, open_source(request(lengths, "int-vector"))))


def read(
    spec: PathLike,
    *,
    kind: str | None = None,
    segments: PathLike | None = None,
    dtype: DTypeLike | None = None,
    root: PathLike | None = None,
    commands: bool = False,
) -> Iterator[tuple[str, Any]]:
    """Go through a table once, as `(key, value)`. The arguments are those of `open`.

    Values are not kept, and a pipe is not copied. Only the keys are, to refuse duplicates.
    """
    parts = read_sources(request(spec, kind, segments, dtype, root, commands))
    return (pair for part in parts for pair in zip(part.keys, part.items(), strict=True))


def load(path: PathLike, *, kind: str | None = None, dtype: DTypeLike | None = None) -> Any:
    """Read a file that holds one value and no key: CMVN statistics, a matrix, audio, `.npy` or `.pt`.

    As in Kaldi, a string may also be `-`, `COMMAND |` or `PATH:OFFSET`, and may end in a range.
    """
    if kind is None and dtype is None and (value := binary_object(path)) is not None:
        return value
    name, asked = os.fsdecode(path), request("", kind, None, dtype)
    if not name:
        raise MissingFile("the name to load is '', which is empty. For stdin, say '-'")
    if isinstance(path, str) and re.search(r"(:[0-9]+|\])$", name) and not os.path.exists(name):
        buf, starts, stops = packed([name])
        entries = parse_entries([Lines(name, buf, np.ones(1, np.int64), starts, stops, starts, stops)])
        return _Named(name, entries, asked.root, kind, asked.dtype, Runner(True, asked.root)).item(0)
    with open_input(name, literal=not isinstance(path, str)) as source:
        if source.path:
            return Nameless(name, Files.of_path(source.path), kind, asked.dtype).item(0)
        data = keyless_bytes(source.name, source)
        return Nameless(name, Files.of_memory(source.name, data), kind, asked.dtype).item(0)


class _Named(Script):
    listed = False

    def where(self, row: int) -> str:
        return self.name
