"""A loader's plan and batches, as the parts that PyTorch's and Paddle's `DataLoader` are built from.

An index is an epoch and an item's number, and the dataset hands it straight on, so that the collate
function can read the whole batch in one call.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feeders.core.types import Ints
from feeders.loading.assembly import Assembler, Made
from feeders.loading.loader import Loader

type Index = tuple[int, int]


@dataclass(frozen=True)
class Indices:
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Index) -> Index:
        return index


@dataclass
class BatchSampler:
    """The batches of the pass that its `DataLoader` has started."""

    sampler: Loader  # Lightning calls `batch_sampler.sampler.set_epoch`.
    epoch: int = 0
    batches: Iterator[Ints] | None = None

    def __len__(self) -> int:
        return len(self.sampler)

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[list[Index]]:
        epoch, batches, self.batches = self.epoch, self.batches, None
        if batches is None:
            raise ValueError("this batch sampler works only inside the DataLoader that feeders made for it")
        for items in batches:
            yield [(epoch, item) for item in items.tolist()]


@dataclass(frozen=True)
class Collate:
    assemble: Assembler

    def __call__(self, indices: Sequence[Index]) -> Made:
        return self.assemble(indices[0][0], np.array([item for _, item in indices]))


def parts(loader: Loader) -> tuple[Any, BatchSampler, Collate]:
    """The dataset, the batch sampler and the collate function."""
    return Indices(len(loader._items)), BatchSampler(loader), Collate(loader._assemble)


class Counted:
    """Goes before a framework's `DataLoader` class, so that the loader counts what that delivers."""

    batch_sampler: Any

    def _collated(self) -> Iterator[Any]:
        return super().__iter__()  # type: ignore[misc, no-any-return]

    def _made(self, epoch: int, batches: Iterator[Ints]) -> Generator[Made]:
        self.batch_sampler.epoch, self.batch_sampler.batches = epoch, batches
        yield from self._collated()

    def __iter__(self) -> Any:
        return self.batch_sampler.sampler._pass(self._made)

    def state_dict(self) -> Any:
        """The loader's state."""
        return self.batch_sampler.sampler.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load it into the loader."""
        self.batch_sampler.sampler.load_state_dict(state)
