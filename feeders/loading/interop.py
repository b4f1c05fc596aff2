"""A loader's plan and batches, as the parts that PyTorch's and Paddle's `DataLoader` are built from.

An index is an epoch and an item's number, and the dataset hands it straight on, so that the collate
function can read the whole batch in one call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feeders.loading.assembly import Assembler
from feeders.loading.loader import Loader

type Index = tuple[int, int]


@dataclass(frozen=True)
class Indices:
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Index) -> Index:
        return index


@dataclass(frozen=True)
class BatchSampler:
    sampler: Loader  # Lightning calls `batch_sampler.sampler.set_epoch`.

    def __len__(self) -> int:
        return len(self.sampler)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[list[Index]]:
        self.sampler._agree()  # Paddle takes the first batch on a thread of its own.
        return self._batches()

    def _batches(self) -> Iterator[list[Index]]:
        cursor, batches = self.sampler._begin()
        cursor.sampled = True
        for items in batches:
            yield [(cursor.epoch, item) for item in items.tolist()]


@dataclass(frozen=True)
class Collate:
    assemble: Assembler

    def __call__(self, indices: Sequence[Index]) -> Any:
        return self.assemble(indices[0][0], np.array([item for _, item in indices]))[0]


def parts(loader: Loader) -> tuple[Any, BatchSampler, Collate]:
    """The dataset, the batch sampler and the collate function."""
    return Indices(len(loader._items)), BatchSampler(loader), Collate(loader._assemble)
