"""A whole 16-bit WAV file as floats, with no table around it."""

import numpy as np

from feeders.kernels import files
from feeders.kernels import record as r
from feeders.kernels.bytes import i32_at
from feeders.kernels.jit import Array, brief, kernel
from feeders.kernels.wave import RIFF, parse_wave

_BLOCK = 1 << 15


@brief
def describe(head: Array, size: int) -> tuple[int, int, int, int]:
    """The offset, frames, channels and rate of a file's samples; zeros unless it is a sound 16-bit WAV."""
    record = np.zeros(1, r.RECORD)[0]
    if len(head) < 4 or i32_at(head, 0) != RIFF or parse_wave(head, size, record)[0]:
        return 0, 0, 0, 0
    if record.codec != r.PCM or record.dtype != r.S16:
        return 0, 0, 0, 0
    return record.data, record.rows, record.cols, record.rate


@kernel
def widen(fd: int, at: int, out: Array) -> bool:
    """Fill `out` with the 16-bit samples from `at` on, unscaled. Gives whether they were all there."""
    samples = np.empty(_BLOCK, np.int16)
    for done in range(0, len(out), _BLOCK):
        part = out[done : done + _BLOCK]
        if files.read(
            np.zeros(3, np.int64), fd, at + 2 * done, samples[: len(part)].view(np.uint8)
        ) < 2 * len(part):
            return False
        for i in range(len(part)):
            part[i] = samples[i]
    return True
