"""Gzipped datasets, unpacked outside h5py, whose one lock would keep the loader's threads in line."""

import math
from collections.abc import Buffer, Callable, Iterable
from itertools import product
from typing import Any

import numpy as np
from isal import isal_zlib

from feeders.core.errors import DataError
from feeders.core.types import Array

type Fetch = Callable[[int, int], bytes]

_DEFLATE, _SHUFFLE = 1, 2


def inflated(
    dataset: Any,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    fetch: Fetch,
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
    chunks.sort()
    if [(corner, mask) for corner, mask, _, _ in chunks] != [(corner, 0) for corner in product(*grid)]:
        return None
    if not (steps and chunks):
        return np.empty((len(steps), *shape[1:]), dtype)
    top, bottom = steps.start // tile[0], -(-steps.stop // tile[0])
    counts, size = [bottom - top, *map(len, grid[1:])], math.prod(tile) * dtype.itemsize
    across = math.prod(counts[1:])
    places = [(at, min(stored, 2 * size + 64)) for *_, at, stored in chunks[top * across : bottom * across]]
    raw = np.frombuffer(bytearray().join(_unpacked(*part, size) for part in _packed(fetch, places)), np.uint8)
    if len(filters) > 1:
        raw = np.ascontiguousarray(raw.reshape(len(places), dtype.itemsize, -1).swapaxes(1, 2))
    tiles, axes = raw.view(dtype).reshape(*counts, *tile), np.arange(2 * len(tile)).reshape(2, -1)
    whole = tiles.transpose(axes.ravel("F")).reshape(np.multiply(counts, tile))
    return whole[steps.start - top * tile[0] :][: len(steps), *map(slice, shape[1:])]


def _packed(fetch: Fetch, places: list[tuple[int, int]]) -> Iterable[tuple[Buffer, int]]:
    """Each chunk's bytes and offset, by one read if they lie close together."""
    start, stop = min(places)[0], sum(max(places))
    if stop - start > 2 * sum(stored for _, stored in places):
        return ((fetch(at, stored), at) for at, stored in places)
    whole = memoryview(fetch(start, stop - start))
    return ((whole[at - start : at - start + stored], at) for at, stored in places)


def _unpacked(data: Buffer, offset: int, size: int) -> bytes:
    unpacker = isal_zlib.decompressobj()
    try:
        raw: bytes = unpacker.decompress(data, size + 1)
    except isal_zlib.error as error:
        raise DataError(f"the chunk at offset {offset} is damaged: {error}") from None
    if len(raw) != size or not unpacker.eof:
        raise DataError(f"the chunk at offset {offset} is damaged or was cut short")
    return raw
