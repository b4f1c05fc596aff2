"""Masks from lengths."""

from feeders.kernels.jit import Array, brief
from feeders.kernels.libc import set_bytes


@brief
def longest(lengths: Array) -> int:
    most = 0
    for length in lengths:
        most = max(most, length)
    return most


@brief
def leading(lengths: Array, mask: Array) -> None:
    """Set the first `lengths[i]` steps of each row, as far as it has them, and clear the others."""
    set_bytes(mask.reshape(-1), 0)
    for i in range(len(mask)):
        set_bytes(mask[i, : max(0, lengths[i])], 1)
