"""From back-to-back sequences to padded ones."""

import numpy as np

from feeders.kernels.jit import Array, brief, kernel
from feeders.kernels.libc import copy, set_bytes


@brief
def slots(edges: Array, multiple: int) -> int:
    """Turn offsets into the edges of padded slots, in place. Gives their width."""
    width = 0
    for i in range(len(edges) - 1):
        width = max(width, edges[i + 1] - edges[i])
    width += -width % multiple
    for i in range(len(edges)):
        edges[i] = i * width
    return width


@brief
def spans(starts: Array, lengths: Array) -> Array:
    if len(starts) != len(lengths) or (len(lengths) and lengths.min() < 0):
        raise ValueError("each start needs a length, of 0 or more")
    positions, at = np.empty(lengths.sum(), np.int64), 0
    for i in range(len(starts)):
        part, first = positions[at : at + lengths[i]], starts[i]
        for j in range(len(part)):
            part[j] = first + j
        at += len(part)
    return positions


@kernel
def scatter(values: Array, offsets: Array, out: Array, starts: Array, stops: Array, step: int) -> None:
    """Copy each sequence of `step`-byte rows to its start, and clear the rest of its slot."""
    for i in range(len(starts)):
        end = starts[i] + offsets[i + 1] - offsets[i]
        copy(values[offsets[i] * step : offsets[i + 1] * step], out[starts[i] * step : end * step])
        set_bytes(out[end * step : stops[i] * step], 0)


@brief
def mark(offsets: Array, starts: Array, mask: Array) -> None:
    """Set `mask` on each sequence's steps, and clear it elsewhere."""
    set_bytes(mask, 0)
    for i in range(len(starts)):
        set_bytes(mask[starts[i] : starts[i] + offsets[i + 1] - offsets[i]], 1)


@kernel
def interleave(values: Array, offsets: Array, out: Array, step: int) -> None:
    """Fill the time-major `out`, a few steps of every sequence at a time, so that both sides stay cached."""
    count = len(offsets) - 1
    longest = len(out) // (count * step)
    for top in range(0, longest, 8):
        for i in range(count):
            for time in range(top, min(top + 8, longest)):
                at, row = (time * count + i) * step, offsets[i] + time
                if row < offsets[i + 1]:
                    copy(values[row * step : (row + 1) * step], out[at : at + step])
                else:
                    set_bytes(out[at : at + step], 0)
