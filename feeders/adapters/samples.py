"""From the samples of a hand-written reader, which are nested lists and arrays, to the fields of a batch.

Each field is made in its final dtype by one copy, and shares no memory with the samples. Offsets are
lists, as Paddle takes them: for a small batch, NumPy's calls would cost more than the work.
"""

import array
import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.ragged import Ragged
from feeders.core.types import Array
from feeders.readers import collate

type LoD = list[list[int]]
type DType = np.dtype[Any] | None

# `array` takes unsigned integers several times as fast as it, or NumPy, takes signed ones.
_UNSIGNED: dict[DType, str] = {np.dtype(np.int32): "I", np.dtype(np.int64): "L"}


def _ids(lists: Sequence[Any], dtype: DType) -> tuple[Array, list[int]] | None:
    """Values and offsets, if these are lists of integers from 0 that fit `dtype`."""
    if not (code := _UNSIGNED.get(dtype)):
        return None
    ids, offsets = array.array(code), [0]
    try:
        for item in lists:
            ids.fromlist(item)
            offsets.append(len(ids))
    except (TypeError, OverflowError):
        return None
    size = ids.itemsize
    signs = ids.tobytes()[(size - 1) * (sys.byteorder == "little") :: size]
    return (np.frombuffer(ids, dtype), offsets) if signs.isascii() else None


def _cast(values: Array, dtype: DType, lod: LoD) -> Array:
    """A value that an integer dtype would change is an error, which names its sample."""
    if values.dtype.kind not in "biufcO":
        raise DataError(f"the samples hold {values.dtype}, not numbers")
    if dtype is None or dtype == values.dtype:
        return values
    if dtype.kind not in "iu":
        return values.astype(dtype)
    if values.dtype.kind in "biu":
        cast = values.astype(dtype)
    else:  # Floats, or Python integers past 64 bits.
        limits = np.iinfo(dtype)
        cast = np.where((values >= limits.min) & (values < limits.max + 1), values, 0).astype(dtype)
    if np.count_nonzero(lost := cast != values):
        place = np.unravel_index(lost.argmax(), lost.shape)
        sample = place[0]
        for offsets in reversed(lod):
            sample = np.searchsorted(offsets, sample, "right") - 1
        raise DataError(f"sample {sample} holds {values[place]}, which does not fit {dtype}")
    return cast


def joined(items: Sequence[Any], dtype: DType, depth: int = 1) -> tuple[Array, LoD]:
    """The steps of sequences that are nested `depth` deep, and their LoD. At depth 0 the items are steps."""
    if depth <= 1 and (found := _ids(items if depth else [list(items)], dtype)):
        return found[0], [found[1]] * depth
    lod: LoD = []
    unchecked = dtype if dtype is not None and dtype.kind == "f" else None
    for remaining in reversed(range(depth)):
        try:
            lod.append([0, *accumulate(map(len, items))])
        except TypeError:
            raise DataError(f"the samples are not sequences nested {depth} deep") from None
        if not remaining and lod[-1][-1] and isinstance(items[0], np.ndarray):
            try:
                values = np.concatenate(list(filter(len, items)), dtype=unchecked)
            except ValueError:
                values = Ragged.from_list(items).values  # It says which item is at fault.
            return _cast(values, dtype, lod), lod
        steps: list[Any] = []
        for item in items:
            steps.extend(item)
        items = steps
    try:
        values = np.array(items, unchecked)
    except ValueError as error:
        raise DataError(f"the samples are not numbers of one shape: {error}") from None
    return _cast(values, dtype, lod), lod


def id_column(items: Sequence[Any], dtype: DType) -> tuple[Array, LoD]:
    """Sequences of ids as values of shape `[total, 1]`, and their LoD."""
    values, lod = joined(items, dtype)
    if values.size != len(values):
        raise DataError(f"each step must be one id, but the steps have shape {values.shape[1:]}")
    return values.reshape(-1, 1), lod


def padded_images(images: Sequence[Any]) -> Array:
    """Float32 `[batch, ..., widest]`, with zeros on the right of narrower images."""
    try:
        return np.array(images, np.float32)
    except ValueError:
        padded: Array = collate.join([np.asarray(image, np.float32) for image in images], str, -1).padded()
        return padded


def offsets_for(lengths: Sequence[Sequence[int]]) -> LoD:
    """A LoD that is given as the lengths of each level."""
    try:
        return [[0, *accumulate(level)] for level in lengths]
    except TypeError:
        raise DataError("the lengths must be a list of integers for each level, as in [[2, 3]]") from None


def listed_rows(sequences: Sequence[Any], lod: LoD) -> Array:
    """The steps of sequences that must have this LoD. They gain a last axis, as in Fluid."""
    values, found = joined(sequences, None, len(lod) or 1)
    if found != lod:
        has = [np.array2string(np.diff(level), separator=", ", threshold=8) for level in found]
        raise DataError(f"the sequences have the lengths {', '.join(has)}, not those that were given")
    return values[..., None]


def columns(samples: Iterable[Sequence[Any]], count: int) -> list[Sequence[Any]]:
    """The first entry of every sample, then the second, and so on. Each sample must have `count`."""
    samples = list(samples)
    if set(map(len, samples)) - {count}:
        odd = next(i for i, sample in enumerate(samples) if len(sample) != count)
        raise DataError(
            f"sample {odd} has {len(samples[odd])} entries, but there are {count} variables to feed"
        )
    return list(zip(*samples, strict=True)) or [()] * count
