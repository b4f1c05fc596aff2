"""From the samples of a hand-written reader, which are nested lists and arrays, to the fields of a batch.

Each field is made in its final dtype by one copy, and shares no memory with the samples.
"""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feeders.core.errors import DataError
from feeders.core.offsets import checked_levels, integers, offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints
from feeders.readers import collate


def _offsets(items: Sequence[Any]) -> Ints:
    return np.fromiter(accumulate(map(len, items), initial=0), np.int64, len(items) + 1)


def _chained(items: Sequence[Any]) -> list[Any]:
    steps: list[Any] = []
    for item in items:
        steps.extend(item)
    return steps


def _cast(values: Array, dtype: np.dtype[Any] | None, levels: Sequence[Ints]) -> Array:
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
        for offsets in reversed(levels):
            sample = np.searchsorted(offsets, sample, "right") - 1
        raise DataError(f"sample {sample} holds {values[place]}, which does not fit {dtype}")
    return cast


def stacked(items: Sequence[Any], dtype: DTypeLike | None, levels: Sequence[Ints] = ()) -> Array:
    """Numbers, or items of one shape, as one array. `levels` says which sample each belongs to."""
    dtype = None if dtype is None else np.dtype(dtype)
    if dtype is not None and dtype.char in "ilfd" and len(items) and type(items[0]) in (int, float):
        with suppress(
            struct.error, OverflowError
        ):  # It is several times as fast as NumPy, and as strict as `_cast`.
            values = np.empty(len(items), dtype)
            struct.Struct(f"{len(items)}{dtype.char}").pack_into(values.data, 0, *items)
            return values
    try:
        values = np.array(items, dtype if dtype is not None and dtype.kind == "f" else None)
    except ValueError as error:
        raise DataError(f"the samples are not numbers of one shape: {error}") from None
    return _cast(values, dtype, levels)


def joined(items: Sequence[Any], dtype: DTypeLike | None, depth: int = 1) -> tuple[Array, tuple[Ints, ...]]:
    """The steps of sequences that are nested `depth` deep, and the offsets of each level."""
    levels: tuple[Ints, ...] = ()
    for remaining in reversed(range(depth)):
        try:
            levels += (_offsets(items),)
        except TypeError:
            raise DataError(f"the samples are not sequences nested {depth} deep") from None
        if not remaining and levels[-1][-1] and isinstance(items[0], np.ndarray):
            dtype = None if dtype is None else np.dtype(dtype)
            direct = dtype if dtype is not None and dtype.kind == "f" else None
            try:
                values = np.concatenate(list(filter(len, items)), dtype=direct)
            except ValueError:
                values = Ragged.from_list(items).values  # It says which item is at fault.
            return _cast(values, dtype, levels), levels
        items = _chained(items)
    return stacked(items, dtype, levels), levels


def id_column(items: Sequence[Any], dtype: DTypeLike) -> Ragged:
    """Sequences of ids, with values of shape `[total, 1]`."""
    values, levels = joined(items, dtype)
    if values.size != len(values):
        raise DataError(f"each step must be one id, but the steps have shape {values.shape[1:]}")
    return Ragged._of(values.reshape(-1, 1), levels)


def padded_images(images: Sequence[Any]) -> Array:
    """Float32 `[batch, ..., widest]`, with zeros on the right of narrower images."""
    with suppress(ValueError):
        return np.array(images, np.float32)
    padded: Array = collate.join([np.asarray(image, np.float32) for image in images], str, -1).padded()
    return padded


def with_lengths(data: Any, lengths: Sequence[Sequence[int]]) -> tuple[Array, tuple[Ints, ...]]:
    """A copy of `data`, and the offsets for the `lengths` of each level, which must fit it.

    `data` is rows, or a list of sequences with those lengths, whose steps gain a last axis as in Fluid.
    """
    levels = tuple(offsets_of(integers(level, "the lengths of each level")) for level in lengths)
    if not isinstance(data, list):
        values = np.array(data, order="C")
        return values, checked_levels(levels, len(values)) if levels else ()
    values, found = joined(data, None, len(levels) or 1)
    if [level.tobytes() for level in found] != [level.tobytes() for level in levels]:
        has = [np.array2string(np.diff(level), separator=", ", threshold=8) for level in found]
        raise DataError(f"the sequences have the lengths {', '.join(has)}, not those that were given")
    return values[..., None], levels


def columns(samples: Iterable[Sequence[Any]], count: int) -> list[Sequence[Any]]:
    """The first entry of every sample, then the second, and so on. Each sample must have `count`."""
    samples = list(samples)
    if set(map(len, samples)) - {count}:
        odd = next(i for i, sample in enumerate(samples) if len(sample) != count)
        raise DataError(
            f"sample {odd} has {len(samples[odd])} entries, but there are {count} variables to feed"
        )
    return list(zip(*samples, strict=True)) or [()] * count
