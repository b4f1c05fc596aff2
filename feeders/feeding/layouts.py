"""A batch's fields in the padded or the LoD layout, with the dtypes that frameworks want."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feeders.core.batch import Batch, Feed
from feeders.core.errors import DataError
from feeders.core.labels import integers_as
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints


def shareable(array: Array) -> Array:
    """The array, or a copy if a framework could not use its memory."""
    if array.flags.carray and array.dtype.isnative:
        return array
    return np.array(array, array.dtype.newbyteorder("="), order="C")


def numbers(field: Any, name: str, whole: DTypeLike = np.int64) -> Any:
    """A field with its integers as `whole`."""
    if field.dtype.kind in "iu":
        return integers_as(field, whole, name)
    if field.dtype.kind not in "bfc":
        raise DataError(f"field {name!r} holds {field.dtype}, not numbers")
    return field


def padded(field: Ragged, time_major: bool, multiple: int) -> tuple[Array, Ints]:
    """The padded values, and the lengths."""
    return shareable(field.padded(multiple=multiple, time_major=time_major)), field.lengths


def lod_rows(field: Ragged) -> Array:
    """Paddle's operators take a sequence of integers as `[total, 1]`."""
    values = shareable(field.values)
    return values[:, None] if values.ndim == 1 and values.dtype.kind in "iu" else values


def convert(
    batch: Batch,
    tensor: Callable[[Array], Any],
    time_major: bool,
    multiple: int,
    target: str | None = None,
    target_dtype: DTypeLike = np.int64,
    lod: Callable[[Ragged], Any] | None = None,
) -> Feed:
    """Sequences go through `lod` if it is given, and are padded otherwise.

    `target` names CTC's label, which is always batch first.
    """
    feed = Feed((), batch.ids)
    for name, field in batch.items():
        ragged = isinstance(field, Ragged)
        if field.dtype.kind in "OUST":
            feed.meta[name] = _text(field)
            continue
        field = numbers(field, name, target_dtype if name == target else np.int64)
        if not ragged:
            feed[name] = tensor(shareable(field))
        elif lod and not field.axis:
            feed[name] = lod(field)
        else:
            turned = time_major and not field.axis and name != target
            parts = *padded(field, turned, multiple), field.mask(multiple=multiple, time_major=turned)
            for made, array in zip((name, f"{name}_lengths", f"{name}_mask"), parts, strict=True):
                if made != name and made in batch:
                    raise DataError(f"the field {made!r} collides with a name made for {name!r}. Rename it")
                feed[made] = tensor(array)
            feed.axes[name] = (1, 0) if turned else (0, field.axis + 1)
    return feed


def _text(field: Any) -> list[Any]:
    if not isinstance(field, Ragged):
        return list(field.tolist())
    return [tuple(_text(item)) for item in field]


def from_padded(array: Array, lengths: Any, time_major: bool) -> Ragged:
    return Ragged.from_padded(array.swapaxes(0, 1) if time_major else array, lengths)
