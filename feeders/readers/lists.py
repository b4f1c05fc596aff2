"""File lists: those with declared columns, and Paddle's lists of images for OCR."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from feeders.core.keys import Keys
from feeders.core.ragged import Ragged
from feeders.core.types import PathLike
from feeders.limits import IMAGE_PIXELS
from feeders.readers.columns import Cells, Numbers, Strings, read_lines
from feeders.readers.kaldi.script import Entries, Script
from feeders.readers.pixels import Pixels
from feeders.readers.source import Source
from feeders.readers.sources import Request, request
from feeders.readers.table import Table
from feeders.readers.views import Dense, InRagged

_TYPES = ("path", "text", "int", "float", "ints", "key")


def _declared(columns: str | Sequence[str], separator: str) -> list[tuple[str, str]]:
    """The name and type of each column."""
    if not separator or "\n" in separator or "\r" in separator:
        raise ValueError(f"separator={separator!r} can't stand between the columns of a line")
    if isinstance(columns, str):
        columns = columns.split("|" if "|" in columns or separator == ":" else separator)
    declared = []
    for column in columns:
        match = re.fullmatch(r"\s*(\w[-.\w]*)(?::(\w+))?\s*", column)
        if not match or match[2] not in (None, *_TYPES):
            raise ValueError(
                f"the column {column!r} is not NAME or NAME:TYPE, with a type of {', '.join(_TYPES)}"
            )
        declared.append((match[1], match[2] or (match[1] if match[1] in ("path", "key") else "text")))
    kept = [(name, kind) for name, kind in declared if name != "_"]
    keys = sum(kind == "key" for _, kind in kept)
    if len(dict(kept)) < len(kept) or keys > 1 or keys == len(kept):
        raise ValueError(f"the columns {columns} need a field, a name of their own each, and at most one key")
    return declared


def _paths(cells: Cells, keys: Keys, asked: Request) -> Script:
    cells.refuse(cells.starts == cells.stops, "the name of a file")
    paths = Keys()
    files = paths.add(*cells.spans).astype(np.int32)
    entries = Entries(keys, cells.numbers, paths, files, np.full(len(keys), -1))
    source = Script(cells.name, entries, asked.root, None, asked.dtype)
    if asked.dtype is not None and asked.dtype.char not in "hfd" and source.kind == "audio":
        raise ValueError(f"audio is read as float32, float64 or int16, not as {asked.dtype}")
    return source


def _field(cells: Cells, kind: str, keys: Keys, asked: Request) -> Source:
    match kind:
        case "path":
            return _paths(cells, keys, asked)
        case "text":
            return Strings(cells.name, keys, *cells.strings())
        case "ints":
            return InRagged(cells.name, keys, cells.sequences())
    return Dense(Numbers(cells.name, keys, cells.integers() if kind == "int" else cells.floats()))


def _is_header(columns: dict[str, Cells]) -> bool:
    """Whether the first line spells the columns' names."""
    names = [name.lower() for name in columns]
    found = [column.text(0).lower() for column in columns.values() if len(column)]
    if found != names and sorted(found) == sorted(names):
        raise next(iter(columns.values())).error(0, f"the header has the columns {found}, not {names}")
    return found == names


def open_list(
    path: PathLike,
    columns: str | Sequence[str],
    *,
    root: PathLike | None = None,
    separator: str = "|",
    header: bool = False,
    quoted: bool | None = None,
    dtype: DTypeLike | None = None,
) -> dict[str, Table]:
    """Open a list of one item a line, such as `a.wav|Hello.|3`, as fields for `Loader`, paths first.

    `columns` declares each as `NAME` or `NAME:TYPE`: `"mel:path|text|speaker:int"`. The types are `path`
    (audio, `.npy`, `.pt` or an image), `text` (the default), `int`, `float`, `ints` (a sequence) and `key`.
    A column named `path` or `key` has that type, and one named `_` is left out. With no `key`, the keys are
    the first column of paths, or else the line numbers.

    Relative paths start at `root`, or else the working directory, and `dtype` converts what they hold.
    `header` skips the first line, as does a first line that spells the columns' names. Quotes are plain
    text, unless `quoted` says that they are CSV's; it must be given if a line looks so.
    """
    if quoted and len(separator) != 1:
        raise ValueError(f"quoted=True needs a separator of one character, not {separator!r}")
    declared, asked = _declared(columns, separator), request("", dtype=dtype, root=root)
    lines = read_lines(path).select(slice(int(header), None))
    cells = lines.separated(separator, [f"the column {name!r}" for name, _ in declared], quoted)
    named = [
        (name, kind, column) for (name, kind), column in zip(declared, cells, strict=True) if name != "_"
    ]
    if not header and _is_header({name: column for name, _, column in named}):
        named = [(name, kind, column.select(slice(1, None))) for name, kind, column in named]
    named.sort(key=lambda entry: (entry[1] != "key", entry[1] != "path"))
    _, kind, lead = named[0]
    if kind == "key":
        lead.refuse(lead.starts == lead.stops, "a key")
        keys = named.pop(0)[2].unique()
    else:
        keys = lead.numbered() if kind == "path" else Keys(map(str, lead.numbers.tolist()))
    return {name: Table(_field(column, kind, keys, asked)) for name, kind, column in named}


def _labels(lines: Cells, files: Cells, ids: Cells) -> Ragged:
    # A file's name may hold spaces, so ids with spaces between them would pass for the end of one.
    last = lines.buf[files.stops - 1]
    for i in np.flatnonzero((last == ord(",")) | (last - ord("0") < 10)).tolist():
        if re.search(r"\s[\d,]+$", files.text(i)):
            lines.refuse(i, "a file and then ids with commas, not spaces, and no space after a comma")
    labels = ids.sequences()
    if len(negative := np.flatnonzero(labels.values < 0)):
        ids.refuse(int(np.searchsorted(labels.offsets, negative[0], "right")) - 1, "ids of 0 or more")
    return labels


def open_image_list(path: PathLike, root: PathLike | None = None) -> dict[str, Table]:
    """Open one of Paddle's OCR lists, of lines `width height file 1,2,3`, as the fields `pixel` and `label`.

    `pixel` is float32 `[1, height, width]`, the grey value minus 127.5, and is ragged in width. A list
    whose lines all end after the file has no `label`. Keys are the files; a repeat gets `#` and its line
    number. Relative paths start at `root`, or else the working directory.
    """
    lines = read_lines(path)
    widths, heights, files, ids = lines.spaced(["the width", "the height", "the file", "the label"], wide=2)
    bare = ids.starts == ids.stops
    lines.refuse(files.starts == files.stops if bare.all() else bare, "WIDTH HEIGHT FILE ID,ID,...")
    sizes = np.stack([widths.integers(), heights.integers()], 1)
    wrong = (sizes < 1).any(1) | (sizes.prod(1, np.float64) > IMAGE_PIXELS)
    lines.refuse(wrong, f"for an image of 1 to {IMAGE_PIXELS:,} pixels")
    keys = files.numbered()
    fields = {"pixel": Table(Pixels(files, keys, request("", root=root).root, sizes))}
    if len(bare) and bare.all():
        return fields
    return fields | {"label": Table(InRagged(lines.name, keys, _labels(lines, files, ids)))}
