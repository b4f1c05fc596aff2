"""Padded arrays as `Ragged`: which elements are real, going by lengths and masks."""

from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.offsets import integers, offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints
from feeders.parity.values import array_of

type Axes = tuple[int, int]

BATCH_FIRST = (0, 1)


def unpad(tensor: Any, lengths: Any, axes: Axes = BATCH_FIRST) -> Ragged:
    """The real steps of any framework's padded tensor. `axes` are its batch axis and its time axis."""
    array = array_of(tensor)
    ragged = Ragged.from_padded(_batch_first(array, axes), array_of(lengths))
    batch, time = (axis % array.ndim for axis in axes)
    return Ragged(ragged.values, ragged.levels, axis=time - (batch < time))


def _batch_first(array: Array, axes: Axes) -> Array:
    try:
        return np.moveaxis(array, axes, BATCH_FIRST)
    except ValueError:
        raise DataError(f"an array of shape {array.shape} has no batch and time axes {axes}") from None


def unpad_like(array: Array, ragged: Ragged, axes: Axes) -> Ragged:
    """The elements of a padded array that stand where those of `ragged` stood."""
    array = _batch_first(array, axes)
    return Ragged(array[_mask(ragged.levels, array.shape)], ragged.levels, axis=ragged.axis)


def _mask(levels: tuple[Ints, ...], shape: tuple[int, ...]) -> Array:
    mask = np.ones(shape[0], np.bool_)
    for level, width in zip(levels, shape[1:], strict=False):
        lengths = np.zeros(mask.shape, np.int64)
        lengths[mask] = np.diff(level)
        mask = np.arange(width) < lengths[..., None]
    return mask


def fold(array: Array, lengths: Array | None, mask: Array | None, axes: Axes | None) -> tuple[Ragged, Axes]:
    """Join a padded array with its lengths, its mask or both. A `DataError` says why they don't fit."""
    if mask is None:
        return unpad(array, lengths, axes or BATCH_FIRST), axes or BATCH_FIRST
    if mask.dtype.kind not in "biuf" or mask.ndim < 2 or not np.array_equal(mask, mask != 0):
        raise DataError(f"{mask.dtype} of shape {mask.shape} is not a mask of ones and zeros")
    if lengths is None and (mask.ndim > 2 or mask.dtype != np.bool_):
        raise DataError("without lengths, a mask must be bool and [batch, time]")
    mask = mask != 0
    try:
        return _masked(array, lengths, mask, axes or BATCH_FIRST), axes or BATCH_FIRST
    except DataError:
        if axes or lengths is None or mask.ndim > 2:
            raise
        # A plain dict has no axes. Take another pair only if it is the one pair that can be meant.
        others = [(0, time) for time in range(2, array.ndim) if mask.shape == (len(array), array.shape[time])]
        others += [(1, 0)] if mask.shape == array.shape[:2] and mask.shape[1:] == lengths.shape else []
        if len(others) != 1:
            raise
        return _masked(array, lengths, mask, others[0]), others[0]


def _masked(array: Array, lengths: Array | None, mask: Array, axes: Axes) -> Ragged:
    moved, given = _batch_first(array, axes), mask.shape
    if 0 <= axes[1] < axes[0]:
        mask = mask.swapaxes(0, 1)
    if mask.shape != moved.shape[: mask.ndim]:
        raise DataError(f"a mask of shape {given} does not fit an array of shape {array.shape}")
    outer = integers(mask.sum(1) if lengths is None else lengths, "lengths")
    real = unpad(mask, outer).values
    levels = [offsets_of(outer)]
    while real.ndim > 1:
        # A sequence ends after the last of its steps that holds anything.
        used = real.any(axis=tuple(range(2, real.ndim)))
        inner = (used * np.arange(1, used.shape[1] + 1)).max(axis=1, initial=0)
        levels.append(offsets_of(inner))
        real = unpad(real, inner).values
    if not real.all() or len(real) != np.count_nonzero(mask):
        raise DataError("the mask is not true on exactly the first `length` steps of each item")
    return unpad(array, outer, axes) if len(levels) == 1 else Ragged(moved[mask], levels)


def restates(ragged: Ragged, lengths: Array | None, mask: Array | None) -> bool:
    """Whether lengths and a mask say only what the offsets of `ragged` do."""
    if lengths is not None and not (lengths.dtype.kind in "iu" and np.array_equal(lengths, ragged.lengths)):
        return False
    if mask is None:
        return True
    return (
        mask.ndim == len(ragged.levels) + 1
        and len(mask) == len(ragged)
        and all(
            np.diff(lod).max(initial=0) <= n for lod, n in zip(ragged.levels, mask.shape[1:], strict=True)
        )
        and np.array_equal(mask, _mask(ragged.levels, mask.shape))
    )
