"""HDF5 files: a contiguous dataset for each key, or for audio a scalar opaque one that holds a whole file."""

import os
import tempfile
from collections.abc import Buffer, Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from feeders.core.atomic import Draft, named
from feeders.core.errors import DataError, require
from feeders.core.types import Array
from feeders.writers.blocks import BLOCK
from feeders.writers.destination import Destination
from feeders.writers.sink import Sink, listed
from feeders.writers.sound import promise

_DEPTH = 100


class _Shielded:
    """The file as HDF5 sees it. HDF5 may crash once a write has failed, so the error waits in `error`."""

    def __init__(self, file: Any) -> None:
        self.file, self._at, self._size, self._process = file, 0, 0, os.getpid()
        self.error: OSError | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + self._size if whence == os.SEEK_END else offset
        return self._at

    def tell(self) -> int:
        return self._at

    def read(self, size: int) -> bytes:
        return os.pread(self.file.fileno(), size, self._at).ljust(size, b"\0")

    def write(self, data: Buffer) -> None:
        rest = memoryview(data)
        self._size = max(self._size, self._at + len(rest))
        try:
            while rest and not self.error and self._process == os.getpid():  # A fork's exit closes its copy.
                count = os.pwrite(self.file.fileno(), rest, self._at)
                rest, self._at = rest[count:], self._at + count
        except OSError as error:
            self.error = error.with_traceback(None)

    def truncate(self, size: int) -> None:
        self._size = size
        try:
            if not self.error and self._process == os.getpid():
                self.file.truncate(size)
        except OSError as error:
            self.error = error.with_traceback(None)

    def flush(self) -> None:
        pass


class Datasets(Sink):
    def __init__(self, to: Destination) -> None:
        super().__init__(to)
        self._h5py = h5py = require("h5py", "hdf5")
        self._file: Any = None
        self.vet = self._vet
        self._keys: dict[bytes, None] = {}
        self._groups: set[bytes] = set()
        self._plain, self._links = (
            h5py.h5p.create(h5py.h5p.DATASET_CREATE),
            h5py.h5p.create(h5py.h5p.LINK_CREATE),
        )
        self._plain.set_obj_track_times(False)
        self._links.set_create_intermediate_group(True)
        self._links.set_char_encoding(h5py.h5t.CSET_UTF8)
        self._type = lru_cache(16)(h5py.h5t.py_create)
        self._space = lru_cache(4096)(h5py.h5s.create_simple)

    def start(self) -> None:
        assert self.to.data
        self._name = self.to.data
        self._output = output = self.open(self._name)
        # HDF5 seeks, so a stream gets the file only once it is complete.
        direct = output.file if isinstance(output, Draft) and output.path and not self._name.is_gzip else None
        self._spool = None if direct else tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._shield = _Shielded(direct or self._spool)
        self._file = self._h5py.File(self._shield, "w", track_order=True, libver=("v108", "v108"))
        self._root = self._file["/"].id
        self.open_listing()

    def encoder(self, kind: str) -> Callable[[Any], Array]:
        return partial(self._encode, kind)

    def _encode(self, kind: str, value: Any) -> Array:
        if kind == "audio":
            return np.array(np.void(b"".join(promise(value, "flac" if self.to.method else "wav")())))
        if not isinstance(value, np.ndarray):
            raise DataError(f"HDF5 holds arrays and audio, not kind {kind!r}")
        if value.ndim > 32 or (value.ndim > 1 and len(value) and not value.size):
            raise DataError(f"an array of shape {value.shape} could not be read back")
        if self.to.kind == "int-vector" and value.dtype.kind == "f":
            raise DataError(f"the value holds {value.dtype}, but the table is written as kind='int-vector'")
        return value

    def _vet(self, key: bytes) -> None:
        if key in self._groups:
            raise DataError("an earlier key has made this name a group")
        parts = key.split(b"/")
        if b"" in parts or b"." in parts or len(parts) > _DEPTH:
            raise DataError(f"in HDF5 a key is a path of up to {_DEPTH} parts, none of them empty or '.'")
        if len(parts) == 1:
            return
        if taken := next((group for group in _groups_of(key) if group in self._keys), None):
            raise DataError(
                f"in HDF5 it needs a group {taken.decode(errors='replace')!r}, but that is an earlier key"
            )

    def add(self, key: bytes, item: Array) -> None:
        h5py, properties = self._h5py, self._plain
        if self.to.method and item.ndim and item.size:
            properties = properties.copy()
            properties.set_chunk((max(1, min(len(item), (1 << 20) // item[:1].nbytes)), *item.shape[1:]))
            properties.set_shuffle()
            properties.set_deflate(4)
        stored = self._type(item.dtype, logical=True)
        links = self._links if b"/" in key or not key.isascii() else None
        dataset = h5py.h5d.create(self._root, key, stored, self._space(item.shape), properties, links)
        if item.size:
            dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, item, stored)
        self._keys[key] = None
        if b"/" in key:
            self._groups.update(_groups_of(key))
        self._check()

    def _check(self) -> None:
        if self._shield.error:
            raise named(self._shield.error, tempfile.gettempdir() if self._spool else self._name.text)

    def flush(self) -> None:
        self._file.flush()
        self._check()

    def finish(self) -> None:
        self._file.close()
        self._check()
        if self._spool:
            with self._spool as spool:
                spool.seek(0)
                while block := spool.read(BLOCK):
                    self._output.write(self._name.packed(block))
        self._output.close()

    def halt(self) -> None:
        if self._file is not None:
            with suppress(Exception):  # After a failed write it may read back what was never stored.
                self._file.close()
            if self._spool:
                self._spool.close()

    def lines(self, interim: bool) -> Iterator[bytes]:
        name = listed(self._output, interim)
        return (b"%s %s:%s\n" % (key, name, key) for key in self._keys)


def _groups_of(key: bytes) -> Iterator[bytes]:
    while key := key.rpartition(b"/")[0]:
        yield key
