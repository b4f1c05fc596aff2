"""Offsets: making them from lengths, and checking those that a user gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.types import Ints
from feeders.limits import LOD_LEVELS


def offsets_of(lengths: ArrayLike) -> Ints:
    """The offsets of back-to-back items of these lengths."""
    lengths = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Every position of `range(start, start + length)`, for each pair in turn."""
    return kernels.layout.spans(np.array(starts, np.int64), np.array(lengths, np.int64))


def integers(given: ArrayLike, what: str) -> Ints:
    """A fresh int64 copy of a flat list of integers."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise DataError(f"{what} must be a flat list of integers") from None
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise DataError(f"{what} must be a flat list of integers, not {array.dtype} of shape {array.shape}")
    return array.astype(np.int64)


def check_depth(levels: int) -> None:
    """Refuse a number of LoD levels outside the limit."""
    if not 1 <= levels <= LOD_LEVELS:
        raise DataError(f"{levels} LoD levels: the limit is from 1 to {LOD_LEVELS}")


def checked_levels(given: Any, rows: int) -> tuple[Ints, ...]:
    """One list of offsets, or one list a level, checked against the `rows` that they divide."""
    if isinstance(given, Sequence):
        nested = len(given) > 0 and hasattr(given[0], "__len__")
    else:
        nested = np.ndim(given) == 2
    check_depth(len(given) if nested else 1)
    levels = [integers(level, "offsets") for level in (given if nested else [given])]
    total, unit = rows, "rows of values"
    for depth, level in reversed(list(enumerate(levels))):
        name = f"the offsets of level {depth}" if len(levels) > 1 else "the offsets"
        if fault := _fault(level, total, unit):
            if len(level) and level.min() >= 0 and level.sum() == total:
                wanted = np.array2string(offsets_of(level), separator=", ", threshold=8)
                fault += f". They look like lengths; as offsets they would be {wanted}"
            raise DataError(f"{name} {fault}")
        level.flags.writeable = False
        total, unit = len(level) - 1, f"sequences in level {depth}"
    return tuple(levels)


def _fault(level: Ints, total: int, unit: str) -> str | None:
    if not len(level) or level[0] != 0:
        return "must start at 0" + (f", not {level[0]}" if len(level) else "")
    if (falls := level[1:] < level[:-1]).any():
        at = int(falls.argmax())
        return f"must never decrease, but go from {level[at]} to {level[at + 1]} at position {at + 1}"
    if level[-1] != total:
        return f"do not add up: they end at {level[-1]}, but there are {total} {unit}"
    return None
