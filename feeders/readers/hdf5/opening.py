"""Telling HDF5 from its content, and finding the datasets of a file or of a list."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.keys import Keys, packed
from feeders.core.types import Array
from feeders.kernels import record as r
from feeders.limits import KEY_BYTES
from feeders.readers.files import Files
from feeders.readers.hdf5.datasets import Datasets, blaming, h5py
from feeders.readers.lines import Lines
from feeders.readers.streams import BLOCK, Input

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_STARTS = (0, 512, 1024, 2048, 4096, 8192)  # A user block of such a size may come first.
_HEAD, _DEPTH, _ALIASES = _STARTS[-1] + len(_SIGNATURE), 100, 100


def _signed(head: bytes) -> bool:
    return _SIGNATURE in head and any(head.startswith(_SIGNATURE, at) for at in _STARTS)


def is_hdf5(source: Input) -> bool:
    if source.name.lower().endswith((".h5", ".hdf5")) and source.path and not source.peek(1):
        raise DataError(f"{source.name} has no bytes, so it is not HDF5. Did its writer fail?")
    return _signed(source.peek(_HEAD if source.path else len(_SIGNATURE)))


def _files_in(entry: str, root: str) -> Iterator[tuple[str, str, bool]]:
    """Each way to read an entry as `FILE:REST` with a file that is there, and whether that is HDF5."""
    parts = entry.split(":", 16)
    for count in range(1, len(parts)):
        path = os.path.join(root, name := ":".join(parts[:count]))
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb", 0) as stream:
                yield name, ":".join(parts[count:]), _signed(stream.read(_HEAD))


def split_entry(entry: str, root: str) -> tuple[str, str] | None:
    """`x.h5:NAME` as its two parts, either of which may hold colons; None unless the file is HDF5."""
    return next(((name, rest) for name, rest, signed in _files_in(entry, root) if signed), None)


def lists_datasets(lines: Lines, root: str) -> bool:
    """Told by the first entry whose file is there."""
    for entry in map(lines.rest, range(min(len(lines.numbers), 1000))):
        if (found := [signed for _, _, signed in _files_in(entry, root)]) or ":" not in entry:
            return any(found)
    return False


def _walk(
    table: Datasets, path: list[Any], prefix: bytes, visits: Counter[Any]
) -> Iterator[tuple[list[bytes], Array]]:
    """The names of the datasets under the last group of `path`, in h5py's order, and their headers."""
    h5, (root, plain), names, addresses = h5py(), table.root(0), list[bytes](), list[int]()
    visits[group := path[-1]] += 1
    if visits[group] > _ALIASES:
        raise DataError(f"{table.name}: links give one group more than the limit of {_ALIASES} names")

    def note(name: bytes, link: Any) -> None:
        names.append(prefix + name)
        addresses.append(0 if link.type else link.u)

    by_creation = group.get_create_plist().get_link_creation_order() & h5.h5p.CRT_ORDER_TRACKED
    group.links.iterate(note, info=True, idx_type=h5.h5.INDEX_CRT_ORDER if by_creation else h5.h5.INDEX_NAME)
    if max(map(len, names), default=0) > KEY_BYTES or prefix.count(b"/") > _DEPTH:
        raise DataError(f"{table.name}: a name is over the limit of {KEY_BYTES} bytes or {_DEPTH} groups")
    headers = np.array(addresses, np.int64) * (plain and group.fileno == root.fileno)
    records, start = np.zeros(len(names), r.RECORD), 0
    kernels.hdf5.describe(table.files.handles, records, headers, r.ANY)
    for i in np.flatnonzero(records["codec"] != r.RAW).tolist():
        with blaming(f"{table.name}, key {names[i].decode(errors='replace')!r},"):
            child = h5.h5o.open(group, names[i][len(prefix) :])
        if not isinstance(child, h5.h5d.DatasetID):
            yield names[start:i], headers[start:i]
            start = i + 1
            if isinstance(child, h5.h5g.GroupID) and child not in path:
                yield from _walk(table, [*path, child], names[i] + b"/", visits)
    yield names[start:], headers[start:]


def open_file(source: Input, kind: str | None, dtype: Any) -> Datasets:
    """Every dataset of one file, keyed by its path in that file."""
    if source.path:
        files = Files.of_path(source.path)
    else:
        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(source, spool, BLOCK)
            files = Files.of_spool(source.name, spool)
    table = Datasets(source.name, files, kind, dtype)
    with blaming(source.name):
        root, _ = table.root(0)
        names, headers = zip(*_walk(table, [root], b"", Counter()), strict=True)
    keys = [name.decode("utf-8", "surrogateescape") for some in names for name in some]
    table.keys = table.datasets = Keys(keys)
    if len(table.keys) < len(keys):
        raise DataError(f"{source.name} is damaged: two of its datasets have one name")
    table.file_of, table.dataset_of = np.zeros(len(keys), np.int64), np.arange(len(keys))
    table.headers = np.concatenate(headers)
    return table


def open_list(name: str, blocks: Iterable[Lines], root: str, kind: str | None, dtype: Any) -> Datasets:
    """An scp of `KEY x.h5:NAME` lines."""
    keys, paths, files, datasets, numbers = Keys(), dict[str, int](), list[int](), list[str](), list[Array]()
    for lines in blocks:
        lines.add_keys(keys, numbers)
        for i in range(len(lines.numbers)):
            entry = lines.rest(i)
            path, colon, dataset = entry.partition(":")
            if not colon:
                raise lines.error(i, f"expected FILE:DATASET, as on the first line, not {entry!r}")
            if path not in paths:
                path, dataset = split_entry(entry, root) or (path, dataset)
            files.append(paths.setdefault(path, len(paths)))
            datasets.append(dataset)
    resolved = Keys()
    file_numbers = resolved.add(*packed(os.path.join(root, path) for path in paths))
    table = Datasets(name, Files(resolved, range(len(resolved))), kind, dtype)
    table.keys, table.lines, table.file_of = keys, np.concatenate(numbers), file_numbers[files]
    table.dataset_of = table.datasets.add(*packed(datasets))
    return table
