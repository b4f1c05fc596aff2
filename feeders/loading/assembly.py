"""From a batch's item numbers to what the loader yields."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from feeders.core import prefetch
from feeders.core.batch import Batch
from feeders.core.deferred import Deferred
from feeders.core.errors import DataError, blame, some
from feeders.core.ragged import Ragged
from feeders.core.types import Ints
from feeders.core.values import Posterior
from feeders.loading.plan import random_key
from feeders.loading.selection import Selection
from feeders.readers import collate

type Made = tuple[Any, int, Ints | None]  # what to yield, the count of its items, the first field's lengths
type Feeder = Callable[[Batch], Any]
type Transform = Callable[[dict[str, Any], np.random.Generator], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Assembler:
    """It holds no state, so any thread or process may call it."""

    selection: Selection
    feed: Feeder | None
    transform: Transform | None
    seed: int

    def __call__(self, epoch: int, items: Ints) -> Made:
        batch = self._gather(items)
        if self.transform:
            batch = _transformed(batch, self.transform, self.seed, epoch)
            _check_aligned(batch, [self.selection.lead, *self.selection.aligned])
        lead = next(iter(batch._fields.values()))
        lengths = lead.lengths if isinstance(lead, Ragged) else None
        unread = [weakref.ref(field) for field in batch._fields.values() if isinstance(field, Deferred)]
        try:
            result = self.feed(batch) if self.feed else batch
        except Exception as error:
            if not isinstance(error, DataError) or "key " not in str(error):
                blame(error, f"in the batch of {some(batch.ids or [], shown=64)}")
            raise
        del batch, lead
        for reference in unread:  # Only the fields that the result refers to are still alive.
            if (field := reference()) is not None:
                field._load()
        return result, len(items), lengths

    def _gather(self, items: Ints) -> Batch:
        chosen, fields = self.selection, {}
        for name, source in chosen.sources.items():
            parts = _named(name, source.gather(chosen.rows[name][items]), chosen.sources)
            for made, field in parts:
                if name in chosen.cut:
                    if not isinstance(field, Ragged):
                        raise DataError(f"the field {name!r} is dense, so it has no frames to cut")
                    field = field._crop(chosen.firsts[items], chosen.counts[items])
                fields[made] = field
        return Batch._of(fields, chosen.ids(items), len(items))


def _named(name: str, field: Any, taken: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    if not isinstance(field, Posterior):
        return ((name, field),)
    if (weights := f"{name}_weights") in taken:
        raise DataError(
            f"the field {weights!r} collides with the weights of the posterior {name!r}. Rename it"
        )
    return (name, field.ids), (weights, field.weights)


def _check_aligned(batch: Batch, names: list[str]) -> None:
    lengths = {name: batch[name].lengths for name in names if isinstance(batch.get(name), Ragged)}
    if len(lengths) > 1 and (odd := np.ptp(list(lengths.values()), axis=0).nonzero()[0]).size:
        found = {name: int(each[odd[0]]) for name, each in lengths.items()}
        raise DataError(
            f"the transform left key {(batch.ids or [])[odd[0]]!r} with unaligned lengths: {found}"
        )


def _item(field: Any, i: int) -> Any:
    item = field[i]
    return tuple(item) if field.dtype == object and isinstance(field, Ragged) else item


def samples(batch: Batch) -> list[tuple[Any, ...]]:
    """The items, each a tuple of its fields."""
    return [tuple(_item(field, i) for field in batch.values()) for i in range(batch.size)]


def _transformed(batch: Batch, transform: Transform, seed: int, epoch: int) -> Batch:
    ids, items = batch.ids or [], list[Mapping[str, Any]]()
    for key, sample in zip(ids, samples(batch), strict=True):
        prefetch.check_wanted()
        item = dict(zip(batch, sample, strict=True))
        try:
            made = transform(item, np.random.default_rng(random_key(seed, epoch, key)))
            if not isinstance(made, Mapping | None):
                raise TypeError(f"a transform returns the item's dict of fields, not {type(made).__name__}")
        except Exception as error:
            blame(error, f"in the transform of key {key!r}")
            raise
        items.append(item if made is None else made)
        if items[-1].keys() != items[0].keys():
            raise DataError(
                f"the transform gave {list(items[-1])} for key {key!r}, but {list(items[0])} before"
            )
    fields = {}
    for name in items[0]:
        values, before = [item[name] for item in items], batch.get(name)
        dense = isinstance(before, np.ndarray) and before.dtype != object
        if dense or collate.shape_of(values[0]) == ():
            fields[name] = collate.stack(values, ids.__getitem__)
        else:
            last = isinstance(before, Ragged) and before.axis == len(before.step_shape) > 0
            field = collate.join(values, ids.__getitem__, -1 if last else getattr(before, "axis", 0))
            fields |= _named(name, field, items[0])
    return Batch(fields, ids)
