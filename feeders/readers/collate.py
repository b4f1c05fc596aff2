"""Putting separate items together as one field of a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feeders.core.deferred import Unjoined
from feeders.core.errors import DataError
from feeders.core.offsets import offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array
from feeders.core.values import Audio, Posterior

type Namer = Callable[[int], str]


def layout(step: tuple[int, ...], rate: int = 0) -> str:
    """What the items of a batch must share, in words."""
    if rate:
        return f"a rate of {rate} Hz and {step[0] if step else 1} channel{'s' * bool(step)}"
    return f"{step[0]} columns" if len(step) == 1 else f"steps of shape {step}"


def mismatch(key: str, has: str, other: str, other_has: str) -> DataError:
    return DataError(f"key {key!r} has {has}, but key {other!r} has {other_has}, so they can't share a batch")


def _same(traits: dict[int, Any], words: Callable[[Any], str], name: Namer) -> None:
    if len(set(traits.values())) > 1:
        lead = next(iter(traits))
        odd = next(i for i, trait in traits.items() if trait != traits[lead])
        raise mismatch(name(odd), words(traits[odd]), name(lead), words(traits[lead]))


def _is_words(item: Any) -> bool:
    return isinstance(item, tuple | list) and (isinstance(item[0], str) if item else isinstance(item, tuple))


def as_array(item: Any) -> Array:
    return np.asarray(item.samples if isinstance(item, Audio) else item)


def shape_of(item: Any) -> tuple[int, ...]:
    if isinstance(item, Posterior):
        return (len(item.ids),)
    return (len(item),) if isinstance(item, str | Ragged) or _is_words(item) else as_array(item).shape


def _nested(items: Sequence[Ragged]) -> Ragged:
    inner = [
        offsets_of(np.concatenate(list(map(np.diff, level))))
        for level in zip(*(i.levels for i in items), strict=True)
    ]
    return Ragged(
        np.concatenate([item.values for item in items]), [offsets_of(list(map(len, items))), *inner]
    )


def join(items: Sequence[Any], name: Namer, axis: int = 0) -> Any:
    """A `Ragged`; a `Posterior` of two for posteriors; an object array for whole strings."""
    if not items:
        return Ragged.from_list([])
    if isinstance(items[0], Posterior):
        return Posterior(*map(_nested, zip(*items, strict=True)))
    if isinstance(items[0], Ragged):
        return _nested(items)
    if isinstance(items[0], str):
        return np.array(items, object)
    if _is_words(next((item for item in items if not isinstance(item, list | tuple) or item), items[0])):
        return Ragged(
            np.array([word for item in items for word in item], object), offsets_of(list(map(len, items)))
        )
    arrays, steps = list(map(as_array, items)), {}
    for i, array in enumerate(arrays):
        if array.size and not -array.ndim <= axis < array.ndim:
            raise DataError(
                f"key {name(i)!r} has shape {array.shape}, with no axis {axis}. Wrap it in feeders.dense"
            )
        if array.size:
            at = axis % array.ndim
            steps[i] = (
                array.shape[:at] + array.shape[at + 1 :],
                items[i].rate if isinstance(items[i], Audio) else 0,
            )
    _same(steps, lambda trait: layout(*trait), name)
    if all(isinstance(item, list) and not item for item in items):  # NumPy would make labels float.
        return Ragged._of(np.empty(0, np.int64), (np.zeros(len(items) + 1, np.int64),))
    if not steps:
        return Ragged.from_list(arrays, axis=axis)
    step = next(iter(steps.values()))[0]
    return Unjoined(arrays, step, axis % (len(step) + 1))


def stack(items: Sequence[Any], name: Namer) -> Array:
    """Items of one shape, as one array."""
    arrays = list(map(as_array, items))
    _same({i: array.shape for i, array in enumerate(arrays)}, "shape {}".format, name)
    return np.stack(arrays) if arrays else np.empty(0)
