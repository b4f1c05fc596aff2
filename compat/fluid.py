"""The data side of `paddle.fluid`, on today's Paddle. Every tensor is Paddle's own `DenseTensor`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from feeders.adapters.samples import columns, listed_rows, offsets_for
from feeders.adapters.variables import Slot, with_lod
from feeders.core.errors import require
from feeders.paddle import to_lod

__all__ = ["CPUPlace", "CUDAPlace", "DataFeeder", "LoDTensor", "create_lod_tensor"]

_paddle = require("paddle", "paddle")

CPUPlace, CUDAPlace, LoDTensor = _paddle.CPUPlace, _paddle.CUDAPlace, _paddle.base.core.DenseTensor


def create_lod_tensor(data: Any, recursive_seq_lens: Sequence[Sequence[int]], place: Any) -> Any:
    """A copy of an array, a tensor or a list of sequences, with a LoD that is given as lengths."""
    lod = offsets_for(recursive_seq_lens)
    if isinstance(data, list):
        return with_lod(to_lod(listed_rows(data, lod), place), lod)
    tensor = LoDTensor()
    tensor.set(np.asarray(data), place)
    return with_lod(tensor, lod)


class DataFeeder:
    """Turns samples into a feed for the variables of `feed_list`, and keeps their LoD in either IR."""

    def __init__(self, feed_list: Iterable[Any], place: Any) -> None:
        self._slots, self.place = list(map(Slot, feed_list)), place
        self.feed_names = [slot.name for slot in self._slots]

    def feed(self, samples: Iterable[Sequence[Any]]) -> dict[str, Any]:
        """A tensor for each variable. Each sample has one entry for each, in the same order."""
        pairs = zip(self._slots, columns(samples, len(self._slots)), strict=True)
        return {slot.name: slot.tensor(column, self.place) for slot, column in pairs}
