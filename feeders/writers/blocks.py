"""Gathering small writes into large blocks, which other threads compress and write."""

import io
from collections.abc import Buffer
from functools import partial

import numpy as np

from feeders import kernels
from feeders.limits import RECORD_BYTES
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
        self._block, self._due, self.size = _Block(), BLOCK, 0
        self._free: list[_Block] = []
        self.overlap(False)

    def add(self, head: bytes, body: Body) -> None:
        block = self._block
        size = block.data.write(head)
        if type(body) is Uncompressed:
            block.places += body.codec, block.data.tell()
            block.data.seek(body.size - 1, io.SEEK_CUR)
            block.data.write(b"\0")
            self._due -= block.values.write(body.matrix.data)
            size += body.size
        elif type(body) is np.ndarray and body.nbytes > self._copied:
            self.size += size
            self.flush()
            self._output.write(body)
            self.size += body.nbytes
            return
        else:
            size += block.data.write(body)  # type: ignore[arg-type]
        self.size += size
        if self.size >= self._due:
            self._relay.add(partial(self._encode, self._take()))

    def overlap(self, wanted: bool) -> None:
        """Copying a large array for another thread to write pays only if the caller has other work."""
        self._copied = RECORD_BYTES if self._name.is_gzip else BLOCK if wanted else BLOCK // 64

    def _take(self) -> _Block:
        block, self._block = self._block, self._free.pop() if self._free else _Block()
        self._due = self.size + BLOCK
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
        filled = self._block.data.tell() or not self.size  # Even an empty .gz has a header.
        store = self._encode(self._take()) if filled else None
        self._relay.wait()
        if store:
            store()

    def drop(self) -> None:
        self._relay.drop()
