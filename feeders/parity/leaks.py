"""`check_padding`: does a model give an item the same result alone and in a padded batch?"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from feeders.core.batch import Batch, Feed
from feeders.core.errors import DataError, some
from feeders.core.offsets import offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array
from feeders.parity.comparing import DEFAULT, Limit, compare
from feeders.parity.fields import fields_of, is_ids
from feeders.parity.padding import unpad
from feeders.parity.report import Report
from feeders.parity.values import Value, array_of


def check_padding(
    model: Callable[[Any], Any],
    batch: Batch,
    *,
    feed: Callable[[Batch], Any] | None = None,
    rtol: Limit = DEFAULT.rtol,
    atol: Limit = DEFAULT.atol,
    peak_tol: Limit = DEFAULT.peak_tol,
) -> Report:
    """Compare `model(feed(batch))` with what each item gives alone, which is the reference.

    The model returns anything that `compare` takes, batch first. An output that comes without lengths
    is compared as far as the item's own result reaches.
    """
    if not isinstance(batch, Batch):
        raise TypeError(
            f"check_padding takes a Batch, not a {type(batch).__name__}: give the feeder as feed="
        )
    levels = [level for field in batch.values() if isinstance(field, Ragged) for level in field.levels]
    if batch.size < 2 or not any(len(np.unique(np.diff(level))) > 1 for level in levels):
        raise DataError(
            "nothing in this batch is padded, so no leak could show: give items of different lengths"
        )

    def run(rows: slice) -> dict[str, Value]:
        # Copies, since a model may write to its input or reuse its output.
        fields = {name: copy.deepcopy(field[rows]) for name, field in batch.items()}
        part = Batch(fields, None if batch.ids is None else batch.ids[rows])
        outputs = fields_of(model(feed(part) if feed else part), skip_none=True)
        return {field.name: copy.deepcopy(field.value) for field in outputs if not is_ids(field.name)}

    together = run(slice(None))
    alone = [run(slice(item, item + 1)) for item in range(batch.size)]
    if odd := sorted({name for result in alone for name in result.keys() ^ together.keys()}):
        raise DataError(f"the model gives {some(odd)} for some inputs only")
    keys = batch.ids or [str(item) for item in range(batch.size)]
    a, b = Feed(ids=keys), Feed(ids=keys)
    for name, value in together.items():
        try:
            a[name], b[name] = _aligned(value, [result[name] for result in alone])
        except ValueError as error:
            raise DataError(f"output {name!r}: {error}") from None
    return compare(a, b, rtol=rtol, atol=atol, peak_tol=peak_tol)


def _aligned(together: Value, alone: list[Value]) -> tuple[Value, Value]:
    """A batch's output and the items' own outputs, in one layout."""
    counts = [len(v) if isinstance(v, Ragged) or v.ndim else 0 for v in (together, *alone)]
    if counts != [len(alone)] + [1] * len(alone):
        raise DataError("it does not have one row an item. Return results batch first, and not summed")
    if not isinstance(together, Ragged):
        return _cropped(together, [array_of(one)[0] for one in alone])
    parts = [one for one in alone if isinstance(one, Ragged)]
    if len(parts) < len(alone):
        raise DataError("its lengths fit it in the batch, but not for an item alone")
    levels = zip(*(part.levels for part in parts), strict=True)
    lod = [offsets_of(np.concatenate([np.diff(one) for one in level])) for level in levels]
    values = [part.values for part in parts if len(part.values)] or [parts[0].values]
    return together, Ragged(np.concatenate(values), lod, axis=parts[0].axis)


def _cropped(together: Array, alone: list[Array]) -> tuple[Value, Value]:
    """Both sides padded with zeros from where each item's own result ends."""
    if any(one.ndim != together.ndim - 1 for one in alone):
        raise DataError("it has another number of axes for an item alone")
    shapes = np.array([one.shape for one in alone], np.int64)
    widest = shapes.max(axis=0)
    if (widest > together.shape[1:]).any():
        return together, np.zeros((len(alone), *widest), together.dtype)  # reported as a difference of shape
    a = np.zeros_like(together)
    b = np.zeros(together.shape, np.result_type(*{one.dtype for one in alone}))
    for item, one in enumerate(alone):
        corner: tuple[int | slice, ...] = (item, *(slice(size) for size in one.shape))
        a[corner], b[corner] = together[corner], one
    ragged = np.flatnonzero((shapes != together.shape[1:]).any(axis=0))
    if len(ragged) != 1:
        return a, b
    axis = int(ragged[0])
    return unpad(a, shapes[:, axis], (0, axis + 1)), unpad(b, shapes[:, axis], (0, axis + 1))
