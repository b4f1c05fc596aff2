"""A batch of small images: their files' bytes, and their padded floats."""

from typing import Any

import numpy as np

from feeders.kernels import files, libc
from feeders.kernels.jit import Array, kernel
from feeders.kernels.record import BY_NAME


@kernel
def contents(handles: Array, numbers: Array, limits: Array) -> tuple[Array, Array]:
    """Whole files, back to back, and their offsets. One that can't be read or is over its limit is empty."""
    buf, offsets = np.empty(1 << 16, np.uint8), np.zeros(len(numbers) + 1, np.int64)
    for i in range(len(numbers)):
        handle, at = handles[numbers[i]], offsets[i]
        fd = files.attach(handle)
        size = files.size_of(handle, fd) if fd != BY_NAME else 0
        size = size if 0 < size <= limits[i] else 0
        if at + size > len(buf):
            before, buf = buf, np.empty(2 * (at + size), np.uint8)
            libc.copy(before[:at], buf)
        offsets[i + 1] = at + size * (files.read(handle, fd, 0, buf[at : at + size]) == size)
        files.detach(handle, fd)
    return buf, offsets


@kernel
def centred(greys: Array, widths: Array, middle: Any, out: Array) -> None:
    """Fill `[batch, 1, height, widest]` from back-to-back images, with zeros on their right."""
    at = 0
    for i in range(len(widths)):
        for row in range(out.shape[2]):
            source, target = greys[at : at + widths[i]], out[i, 0, row]
            for col in range(len(source)):
                target[col] = np.float32(source[col]) - middle
            target[len(source) :] = 0
            at += len(source)
