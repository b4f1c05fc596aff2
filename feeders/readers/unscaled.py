"""One audio file as floats on the 16-bit scale."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import numpy as np

from feeders import kernels
from feeders.core.types import PathLike
from feeders.core.values import Audio
from feeders.limits import RECORD_BYTES
from feeders.readers.opening import load

_HEAD = 4096


def _plain_wave(path: PathLike, size: int) -> Audio | None:
    """Setting up a table costs several times as much as reading a short clip."""
    fd = os.open(path, os.O_RDONLY)
    try:
        at, frames, channels, rate = kernels.pcm.describe(np.frombuffer(os.read(fd, _HEAD), np.uint8), size)
        samples = np.empty(frames * channels, np.float32)
        if rate and kernels.pcm.widen(fd, at, samples):
            return Audio(samples if channels == 1 else samples.reshape(frames, channels), rate)
        return None
    finally:
        os.close(fd)


def load_unscaled(path: PathLike) -> Audio:
    """Float32 samples in [-32768, 32768], whatever the encoding. Deeper ones keep their fractions."""
    with suppress(OSError):  # `load` says what is wrong.
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= RECORD_BYTES:  # noqa: SIM102
            if audio := _plain_wave(path, status.st_size):
                return audio
    samples, rate = load(Path(path), kind="audio")
    samples *= 32768
    return Audio(samples, rate)
