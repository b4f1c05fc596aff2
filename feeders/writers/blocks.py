"""Gathering small writes into large blocks, which other threads compress and write."""

import io
from collections.abc import Buffer
from functools import partial

import numpy as np

from feeders import kernels
from feeders.writers.objects import Body, Uncompressed
from feeders.writers.outputs import Name, Output
from feeders.writers.relay import Relay, Store

BLOCK = 4 << 20


class _Block:
    """Bytes, with gaps at `places` for the matrices in `values`. Blocks are reused: new pages are slow."""

    def __init__(self) -> None:
        self.data, self.values = io.BytesIO(), io.BytesIO()
        self.places: list[int] = []


class Blocks:
    """Takes a copy of what it is given, so the caller is free to change it. `size` counts the bytes."""

    def __init__(self, name: Name, output: Output) -> None:
        self._name, self._output, self._relay = name, output, Relay(may_block=not output.path)
        self._block, self._held, self.size = _Block(), 0, 0
        self._free: list[_Block] = []

    def add(self, head: bytes, body: Body) -> None:
        block = self._block
        size = block.data.write(head)
        if isinstance(body, Uncompressed):
            block.places += body.codec, block.data.tell()
            block.data.seek(body.size - 1, io.SEEK_CUR)
            block.data.write(b"\0")
            self._held += block.values.write(body.matrix.data)
            size += body.size
        elif isinstance(body, bytes) or body.nbytes <= BLOCK or self._name.is_gzip:
            size += block.data.write(body)
        else:  # A copy this large would only cost memory.
            self._held += size
            self.flush()
            self._output.write(body)
            self.size += size + body.nbytes
            return
        self.size += size
        self._held += size
        if self._held >= BLOCK:
            self._relay.add(partial(self._encode, self._take()))

    def _take(self) -> _Block:
        block, self._block, self._held = self._block, self._free.pop() if self._free else _Block(), 0
        return block

    def _encode(self, block: _Block) -> Store:
        data = block.data.getbuffer()[: block.data.tell()]
        if block.places:
            values, places = (
                np.frombuffer(block.values.getbuffer(), np.float32),
                np.reshape(block.places, (-1, 2)),
            )
            kernels.encode.compress(values, places, np.frombuffer(data, np.uint8))
        return partial(self._store, block, data, self._name.packed(data))

    def _store(self, block: _Block, data: memoryview, packed: Buffer) -> None:
        self._output.write(packed)
        data.release()
        block.data.seek(0)
        block.values.seek(0)
        block.places.clear()
        self._free.append(block)

    def flush(self) -> None:
        store = (
            self._encode(self._take()) if self._held or not self.size else None
        )  # An empty .gz has a header.
        self._relay.wait()
        if store:
            store()

    def drop(self) -> None:
        self._relay.drop()
