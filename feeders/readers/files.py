"""The files behind a table, as the handles that kernels read through."""

import io
import os
import resource
import tempfile
import weakref
from collections.abc import Buffer, Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.keys import Keys
from feeders.kernels.record import BY_NAME, IN_MEMORY

_TRUSTED = 1 << 16
_held: "weakref.WeakSet[_Descriptor]" = weakref.WeakSet()


class _Descriptor:
    """Closes when the last reader lets go, so that no thread can read through a reused number."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        _held.add(self)
        weakref.finalize(self, os.close, fd)


class Files:
    """Numbered files. Archives are held open, up to a quarter of the process's descriptors.

    Any other file is opened for each read, so a table may span any number of them.
    """

    def __init__(self, names: Keys, archives: Iterable[int] = ()) -> None:
        self.names = names
        self.handles = np.full((len(names), 3), BY_NAME, np.int64)
        self.handles[:, 1] = names.blob.ctypes.data + names.offsets[: len(names)]
        self._stamps: dict[int, tuple[int, int]] = {}
        self._owned: list[Any] = []
        self._nameless = False
        budget = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, 4096)
        for file in archives:
            with suppress(OSError):  # The error is raised when a key of that file is read.
                if len(_held) < budget:
                    self._owned.append(_Descriptor(os.open(names[file], os.O_RDONLY | os.O_NONBLOCK)))
                    self.handles[file, 0] = self._owned[-1].fd
                self._stamps[file] = _stamp(names[file] if self.handles[file, 0] < 0 else self._owned[-1].fd)
                self.handles[file, 2] = self._stamps[file][0]

    @staticmethod
    def of_path(path: str) -> "Files":
        files = Files(Keys([path]), [0])
        if files.handles[0, 0] == BY_NAME and len(files._stamps):
            files._owned.append(_Descriptor(os.open(path, os.O_RDONLY)))
            files.handles[0, 0] = files._owned[0].fd
        return files

    @staticmethod
    def of_memory(name: str, data: Buffer) -> "Files":
        files, array = Files(Keys([name])), np.frombuffer(data, np.uint8)
        files.handles[0], files._owned, files._nameless = (
            (IN_MEMORY, array.ctypes.data, len(array)),
            [array],
            True,
        )
        return files

    @staticmethod
    def of_spool(name: str, spool: IO[bytes]) -> "Files":
        """A temporary file without a name, which goes when the table does, however the process ends."""
        spool.flush()
        files, kept = Files(Keys([name])), _Descriptor(os.dup(spool.fileno()))
        files.handles[0], files._owned, files._nameless = (kept.fd, 0, spool.tell()), [kept], True
        return files

    def __reduce__(self) -> tuple[Any, ...]:
        if self._nameless:
            return _respool, (self.names[0], self.open(0).read())
        return _reopen, (self.names, self._stamps)

    def size(self, file: int) -> int:
        size = int(self.handles[file, 2])
        return size if size >= 0 else os.path.getsize(self.names[file])

    def changed(self, file: int) -> bool:
        """Whether an archive that is held open has been written to since."""
        fd = int(self.handles[file, 0])
        return fd >= 0 and file in self._stamps and _stamp(fd) != self._stamps[file]

    def written_at(self, file: int) -> int:
        """In nanoseconds, for an archive; else 0."""
        return self._stamps.get(file, (0, 0))[1]

    def path(self, file: int) -> str | None:
        """The name by which a library may open the file, if that still is the file that was opened."""
        if self._nameless:
            return None
        if file in self._stamps and _stamp(self.names[file]) != self._stamps[file]:
            raise DataError(f"{self.names[file]} was changed after it was opened. Open the table again")
        return self.names[file]

    def read(self, file: int, at: int, size: int) -> bytes:
        """Up to `size` bytes; none if the file can't be read."""
        fd = int(self.handles[file, 0])
        if fd == IN_MEMORY:
            return bytes(self._owned[0][at : at + size])
        with suppress(OSError, OverflowError):
            if size > _TRUSTED:  # `pread` allocates all that it is asked for.
                size = max(0, min(size, self.size(file) - at))
            if fd >= 0:
                return os.pread(fd, size, at)
            fd = os.open(self.names[file], os.O_RDONLY | os.O_NONBLOCK)
            try:
                return os.pread(fd, size, at)
            finally:
                os.close(fd)
        return b""

    def open(self, file: int, offset: int = 0, size: int = 0) -> IO[bytes]:
        """A stretch of a file (to its end, if `size` is 0), with a position of its own."""
        return io.BufferedReader(_Stretch(self, file, offset, size or self.size(file) - offset), 1 << 16)


class _Stretch(io.RawIOBase):
    def __init__(self, files: Files, file: int, offset: int, size: int) -> None:
        self._files, self._file, self._offset, self._size, self._at = files, file, offset, size, 0

    def readinto(self, target: Buffer) -> int:
        view = memoryview(target)
        part = self._files.read(
            self._file, self._offset + self._at, max(0, min(len(view), self._size - self._at))
        )
        view[: len(part)] = part
        self._at += len(part)
        return len(part)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = min(max(0, offset + (0, self._at, self._size)[whence]), 1 << 62)
        return self._at

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


def _stamp(file: int | str) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_size, status.st_mtime_ns


def _reopen(names: Keys, stamps: dict[int, tuple[int, int]]) -> Files:
    files = Files(names, stamps)
    for file, stamp in stamps.items():
        if files._stamps.get(file) != stamp:
            raise DataError(f"{names[file]} was changed or removed after its table was pickled")
    return files


def _respool(name: str, data: bytes) -> Files:
    with tempfile.TemporaryFile() as spool:
        spool.write(data)
        return Files.of_spool(name, spool)
