"""Memory for batches."""

import numpy as np
from numpy.typing import DTypeLike

from feeders.core.types import Array


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that nothing else refers to."""
    return np.empty(shape, dtype)


def as_bytes(array: Array) -> Array:
    """The memory of a C-contiguous array, as kernels take it."""
    return array.reshape(-1).view(np.uint8)
