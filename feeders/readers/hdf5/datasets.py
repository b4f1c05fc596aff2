"""`Datasets`: named datasets of some HDF5 files, as a source."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError, require
from feeders.core.keys import Keys, to_bytes
from feeders.core.types import Array, Ints
from feeders.kernels import record as r
from feeders.readers.content import Content
from feeders.readers.files import Files
from feeders.readers.hdf5.chunks import inflated
from feeders.readers.located import Located, content_of

_OPEN_FILES = 8


@cache
def h5py() -> Any:
    return require("h5py", "hdf5")


@cache
def _plain_types() -> list[tuple[Any, np.dtype[Any]]]:
    return [(h5py().h5t.py_create(np.dtype(code)), np.dtype(code)) for code in "fdilhbBHILe"]


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError, TypeError, OverflowError) as error:
        reason = error.args[0] if isinstance(error, KeyError) else error
        raise DataError(f"{name} can't be read as HDF5: {reason}") from None


class Datasets(Located):
    """Row `i` is dataset `datasets[dataset_of[i]]` of file `file_of[i]`.

    `headers` has the address of each one's header, where a walk found them. A scalar opaque dataset holds
    a whole audio file.
    """

    def __init__(self, name: str, files: Files, kind: str | None, dtype: Any) -> None:
        super().__init__(name, Keys(), files, kind, dtype)
        h5py()
        self.lines: Array | None = None
        self.headers: Ints | None = None
        self.file_of, self.datasets, self.dataset_of = np.zeros(0, np.int64), Keys(), np.zeros(0, np.int64)
        self._roots: dict[int, tuple[Any, bool]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_roots": {}}

    def where(self, row: int) -> str:
        line = "" if self.lines is None else f", line {self.lines[row]}"
        return f"{self.name}{line}, key {self.keys[row]!r}"

    def root(self, file: int) -> tuple[Any, bool]:
        """A file's root group, and whether its addresses are plain 8-byte offsets."""
        if (found := self._roots.get(file)) is None:
            opened = h5py().File(self.files.path(file) or self.files.open(file), "r")
            if opened.id.get_filesize() > self.files.size(
                file
            ):  # HDF5 looks only when it first opens a file.
                raise DataError(f"{self.files.names[file]} was cut short, or is still being written")
            layout = opened.id.get_create_plist()
            found = (
                h5py().h5g.open(opened.id, b"/"),
                layout.get_sizes() == (8, 8) and not layout.get_userblock(),
            )
            self._roots = dict([*self._roots.items(), (file, found)][-_OPEN_FILES:])
        return found

    def _header(self, file: int, name: str) -> int:
        """0 unless it is a hard link in the root: a longer path may lead into another file."""
        try:
            root, plain = self.root(file)
            link = root.links.get_info(to_bytes(name := name.lstrip("/")))
        except (OSError, KeyError, ValueError, RuntimeError):  # `content` will say what is wrong.
            return 0
        return link.u if plain and "/" not in name and link.type == 0 and link.u < r.ENDLESS else 0

    def locate(self, rows: Ints) -> Array:
        records = np.zeros(len(rows), r.RECORD)
        records["file"], records["codec"] = self.file_of[rows], r.FOREIGN
        if self.__dict__.get("kind") == "audio":
            for i, row in enumerate(rows.tolist()):
                with suppress(DataError), blaming(self.name):  # `content` will say what is wrong.
                    dataset, here = self._dataset(row)
                    if here and dataset.shape == () and dataset.dtype.kind == "V" and dataset.get_offset():
                        place = dataset.get_offset(), dataset.dtype.itemsize, r.UNREAD
                        records[["offset", "size", "codec"]][i] = place
            return records
        if self.headers is None:
            names = self.datasets.names(self.dataset_of[rows])
            headers = np.fromiter(map(self._header, self.file_of[rows].tolist(), names), np.int64)
        else:
            headers = self.headers[rows]
        kernels.hdf5.describe(self.files.handles, records, headers, r.KINDS.index(self._given))
        return records

    def _dataset(self, row: int) -> tuple[Any, bool]:
        """A row's dataset, and whether it is in the file itself rather than behind a link to another."""
        file, name = self.file_of[row], self.datasets[self.dataset_of[row]]
        with blaming(f"{name!r} in {self.files.names[file]}"):
            root, _ = self.root(file)
            dataset = h5py().h5d.open(root, to_bytes(name))
            return dataset, dataset.fileno == root.fileno

    def content(self, row: int, record: Any) -> Content:
        file = int(self.file_of[row])
        name = self.name if self.lines is None else self.files.names[file]
        with blaming(name):
            return self._opened(name, file, *self._dataset(row))

    def _opened(self, name: str, file: int, dataset: Any, here: bool) -> Content:
        shape, stored, size = dataset.shape, dataset.get_type(), self.files.size(file)
        plain = next((dtype for known, dtype in _plain_types() if stored.equal(known)), None)
        dtype = dataset.dtype if plain is None else plain

        def read(first: int, count: int) -> Array:
            with blaming(name):
                self.files.path(file)
                if here and plain is not None and shape and self.root(file)[1]:
                    fetch = partial(self.files.read, file)
                    if (
                        values := inflated(dataset, shape, plain, fetch, range(first, first + count))
                    ) is not None:
                        return values
                whole = h5py().Dataset(dataset, readonly=True)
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
