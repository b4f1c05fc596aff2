"""HDF5 files. Contiguous datasets are read by the kernels, and all others through h5py."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError, require
from feeders.core.keys import Keys, packed, to_bytes
from feeders.core.types import Array, Ints
from feeders.kernels import record as r
from feeders.limits import KEY_BYTES
from feeders.readers.content import Content
from feeders.readers.files import Files
from feeders.readers.lines import Lines
from feeders.readers.located import Located, content_of
from feeders.readers.streams import BLOCK, Input

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OPEN_FILES = 8


def is_hdf5(source: Input) -> bool:
    """A file may start with a user block of 512 bytes times a power of two."""
    return source.peek(8).startswith(_SIGNATURE) or (source.path is not None and _is_hdf5_file(source.path))


def _is_hdf5_file(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb", 0) as stream:
        return any(os.pread(stream.fileno(), 8, at) == _SIGNATURE for at in (0, 512, 1024, 2048, 4096, 8192))


def split_entry(entry: str, root: str) -> tuple[str, str] | None:
    """`x.h5:NAME` as its two parts, either of which may hold colons; None unless the file is HDF5."""
    for at in [i for i, letter in enumerate(entry[:4096]) if letter == ":"][:16]:
        if _is_hdf5_file(os.path.join(root, entry[:at])):
            return entry[:at], entry[at + 1 :]
    return None


@cache
def _plain_types() -> list[tuple[Any, np.dtype[Any]]]:
    h5t = require("h5py", "hdf5").h5t
    return [(h5t.py_create(np.dtype(code)), np.dtype(code)) for code in "fdilhbBHILe"]


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError) as error:
        raise DataError(
            f"{name} can't be read as HDF5: {error.args[0] if isinstance(error, KeyError) else error}"
        ) from None


class Datasets(Located):
    """Named datasets of some files. A scalar opaque dataset holds a whole audio file."""

    def __init__(self, name: str, files: Files, kind: str | None, dtype: Any) -> None:
        super().__init__(name, Keys(), files, kind, dtype)
        require("h5py", "hdf5")
        self.lines: Array | None = None
        self.file_of, self.datasets, self.dataset_of = np.zeros(0, np.int64), Keys(), np.zeros(0, np.int64)
        self._roots: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_roots": {}}

    def where(self, row: int) -> str:
        return (
            super().where(row)
            if self.lines is None
            else f"{self.name}, line {self.lines[row]}, key {self.keys[row]!r}"
        )

    def root(self, file: int) -> Any:
        if (root := self._roots.get(file)) is None:
            root = require("h5py", "hdf5").File(self.files.path(file) or self.files.open(file), "r").id
            self._roots = dict([*self._roots.items(), (file, root)][-_OPEN_FILES:])
        return root

    def locate(self, rows: Ints) -> Array:
        records = np.zeros(len(rows), r.RECORD)
        records["file"], records["codec"] = self.file_of[rows], r.FOREIGN
        if self.__dict__.get("kind") == "audio":
            for i, row in enumerate(rows.tolist()):
                with suppress(DataError):  # `content` will say what is wrong.
                    dataset, here = self._dataset(row)
                    if here and dataset.shape == () and dataset.dtype.kind == "V" and dataset.get_offset():
                        records[["offset", "size", "codec"]][i] = (
                            dataset.get_offset(),
                            dataset.dtype.itemsize,
                            r.UNREAD,
                        )
        return records

    def _dataset(self, row: int) -> tuple[Any, bool]:
        """A row's dataset, and whether it is in the file itself rather than behind a link to another."""
        file, name = self.file_of[row], self.datasets[self.dataset_of[row]]
        with _blaming(f"{name!r} in {self.files.names[file]}"):
            root = self.root(file)
            dataset = require("h5py", "hdf5").h5d.open(root, to_bytes(name))
            return dataset, dataset.fileno == root.fileno

    def content(self, row: int, record: Any) -> Content:
        with _blaming(self.files.names[self.file_of[row]]):
            return self.opened(int(self.file_of[row]), *self._dataset(row))

    def opened(self, file: int, dataset: Any, here: bool) -> Content:
        shape, stored, size = dataset.shape, dataset.get_type(), self.files.size(file)
        plain = next((dtype for known, dtype in _plain_types() if stored.equal(known)), None)
        dtype, name = (
            dataset.dtype if plain is None else plain,
            self.name if self.lines is None else self.files.names[file],
        )

        def read(first: int, count: int) -> Array:
            with _blaming(name):
                self.files.path(file)
                whole = require("h5py", "hdf5").Dataset(dataset, readonly=True)
                return np.asarray(whole[first : first + count] if shape else whole[()])

        if shape is None:
            raise DataError("the dataset has no shape")
        if shape == () and dtype.kind == "V" and not dtype.names and dtype.itemsize <= size:
            return content_of(name, read(0, 1).tobytes(), "audio", self.dtype)
        content = Content(dtype, shape, read).checked("the dataset", size if here else 1 << 40)
        if here and plain is not None and (offset := dataset.get_offset()):
            whole = dataset.get_storage_size() == content.nbytes and offset + content.nbytes <= size
            content.data = offset if whole else None
        return content

    def walk(
        self, group: Any, prefix: bytes, seen: set[Any], here: bool
    ) -> Iterator[tuple[bytes, Any, bool]]:
        """Every dataset under a group, in h5py's order."""
        h5py = require("h5py", "hdf5")
        seen.add(group)
        for name in group:
            if len(prefix + name) > KEY_BYTES or prefix.count(b"/") > 100:
                raise DataError(f"{self.name}: a name is over the limit of {KEY_BYTES} bytes or 100 groups")
            child = h5py.h5o.open(group, name)
            inside = here and (
                group.links.get_info(name).type == h5py.h5l.TYPE_HARD or child.fileno == group.fileno
            )
            if isinstance(child, h5py.h5d.DatasetID):
                yield prefix + name, child, inside
            elif isinstance(child, h5py.h5g.GroupID) and child not in seen:
                yield from self.walk(child, prefix + name + b"/", seen, inside)


def open_file(source: Input, kind: str | None, dtype: Any) -> Datasets:
    """Every dataset of one file, keyed by its path in that file."""
    if source.path:
        files = Files.of_path(source.path)
    else:
        with tempfile.TemporaryFile() as spool:
            shutil.copyfileobj(source, spool, BLOCK)
            files = Files.of_spool(source.name, spool)
    table, names, records = Datasets(source.name, files, kind, dtype), [], []
    place = {"offset": 0, "file": 0}
    with _blaming(source.name):
        for name, dataset, here in table.walk(
            require("h5py", "hdf5").h5g.open(table.root(0), b"/"), b"", set(), True
        ):
            names.append(name.decode("utf-8", "surrogateescape"))
            if len(records) == len(names) - 1:  # Index on the way, unless something must be read to do so.
                with suppress(DataError):
                    if dataset.rank or dataset.dtype.kind != "V":
                        records.append(table.adopt(place, table.opened(0, dataset, here)))
    table.keys = table.datasets = Keys(names)
    table.file_of, table.dataset_of = np.zeros(len(names), np.int64), np.arange(len(names))
    if len(records) == len(names):
        table.index = np.array(records, r.RECORD)
        kernels.index.stamp(files.handles, table.index)
        table.kind = kind or (r.KINDS[table.index["kind"][0]] if names else None)
    return table


def open_list(name: str, blocks: Iterable[Lines], root: str, kind: str | None, dtype: Any) -> Datasets:
    """An scp of `KEY x.h5:NAME` lines."""
    keys, paths, files, datasets = Keys(), {}, [], []  # type: ignore[var-annotated]
    numbers: list[Array] = []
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
