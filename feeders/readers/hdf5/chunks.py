"""Gzipped datasets, unpacked outside h5py, whose one lock would keep the loader's threads in line."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from isal import isal_zlib

from feeders.core.errors import DataError
from feeders.core.types import Array

_DEFLATE, _SHUFFLE = 1, 2


def inflated(
    dataset: Any,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    fetch: Callable[[int, int], bytes],
    steps: range,
) -> Array | None:
    """These steps of a dataset; None unless all its chunks are there, gzipped and perhaps shuffled."""
    plan, chunks = dataset.get_create_plist(), list[Any]()
    filters = [plan.get_filter(i)[0] for i in range(plan.get_nfilters())]
    if filters not in ([_DEFLATE], [_SHUFFLE, _DEFLATE]):
        return None
    tile = plan.get_chunk()
    dataset.chunk_iter(chunks.append)
    grid = [range(0, size, side) for size, side in zip(shape, tile, strict=True)]
    if len({chunk[0] for chunk in chunks}) != math.prod(map(len, grid)) or any(
        mask or not all(map(range.__contains__, grid, corner)) for corner, mask, _, _ in chunks
    ):
        return None
    out, size = np.empty((len(steps), *shape[1:]), dtype), math.prod(tile) * dtype.itemsize
    for (top, *corner), _, offset, stored in chunks:
        first, stop = max(top, steps.start), min(top + tile[0], steps.stop)
        if first >= stop:
            continue
        raw = np.frombuffer(_unpacked(fetch(offset, min(stored, 2 * size + 64)), size, offset), np.uint8)
        if len(filters) > 1:
            raw = np.ascontiguousarray(raw.reshape(dtype.itemsize, -1).T)
        across = (slice(at, at + side) for at, side in zip(corner, tile[1:], strict=True))
        target = out[first - steps.start : stop - steps.start, *across]
        target[...] = raw.view(dtype).reshape(tile)[first - top :][tuple(map(slice, target.shape))]
    return out


def _unpacked(data: bytes, size: int, offset: int) -> bytes:
    unpacker = isal_zlib.decompressobj()
    try:
        raw: bytes = unpacker.decompress(data, size + 1)
    except isal_zlib.error as error:
        raise DataError(f"the chunk at offset {offset} is damaged: {error}") from None
    if len(raw) != size or not unpacker.eof:
        raise DataError(f"the chunk at offset {offset} is damaged or was cut short")
    return raw
