"""Reading bytes through a handle: an open descriptor, a file's name, or memory."""

import os
from typing import Any

import numpy as np

from feeders.kernels import libc
from feeders.kernels.bytes import digest, stack_bytes
from feeders.kernels.jit import Array, helper
from feeders.kernels.record import BY_NAME, CHANGED, IN_MEMORY, LEAD, SHRUNK, UNREADABLE

_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK  # A FIFO would block in `open`.
_SEEK_END = os.SEEK_END


@helper
def attach(handle: Array) -> Any:
    """The descriptor to read from; BY_NAME if the file would not open."""
    return np.int64(libc.open_path(handle[1], _FLAGS)) if handle[0] == BY_NAME else handle[0]


@helper
def detach(handle: Array, fd: int) -> None:
    if handle[0] == BY_NAME and fd >= 0:
        libc.close(fd)


@helper
def size_of(handle: Array, fd: int) -> Any:
    return handle[2] if fd == IN_MEMORY else libc.lseek(fd, 0, _SEEK_END)


@helper
def read(handle: Array, fd: int, at: int, target: Array) -> int:
    """Fill `target` from offset `at`. Gives the bytes read, which are fewer only at the end, or -1."""
    if fd == IN_MEMORY:
        done: int = max(0, min(len(target), handle[2] - at))
        libc.memcpy(target.ctypes.data, handle[1] + at, done)
        return done
    done = 0
    while done < len(target):
        got = libc.pread(fd, target[done:].ctypes.data, len(target) - done, at + done)
        if got <= 0:
            return -1 if got else done
        done += got
    return done


@helper
def resized(handle: Array, fd: int) -> bool:
    """Whether an archive that is not held open has another size than it had."""
    return bool(handle[0] == BY_NAME and handle[2] >= 0 and size_of(handle, fd) != handle[2])


@helper
def fetch(handles: Array, record: Any, skip: int, target: Array) -> int:
    """Fill `target` from `skip` bytes into a record's values, if its header is as it was. 0, or a fault."""
    handle = handles[record.file]
    fd = attach(handle)
    if fd == BY_NAME:
        return UNREADABLE
    scratch = stack_bytes()
    lead, parts = scratch[: record.lead], scratch[LEAD : LEAD + 32].view(np.int64)
    start, wanted = record.data - len(lead), len(lead) + len(target)
    got = -1
    if fd >= 0 and skip == 0:
        parts[0], parts[1], parts[2], parts[3] = lead.ctypes.data, len(lead), target.ctypes.data, len(target)
        got = libc.preadv(fd, parts.ctypes.data, 2, start)
    if got != wanted:
        got = read(handle, fd, start, lead) + read(handle, fd, record.data + skip, target)
    changed = resized(handle, fd)
    detach(handle, fd)
    if got != wanted:
        return UNREADABLE if got < 0 else SHRUNK
    return CHANGED if changed or digest(lead) != record.check else 0


@helper
def slot(out: Array, record: Any, start: int, stop: int) -> Any:
    """Zero the padding after a record, and give the start and stop of its own values in the flat `out`."""
    end = (start + record.count) * record.width
    padding = out[end : stop * record.width]
    libc.memset(padding.ctypes.data, 0, len(padding) * out.itemsize)
    return start * record.width, end
