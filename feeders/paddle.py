"""Batches as Paddle tensors.

With `layout="lod"` a sequence field is a `DenseTensor` with its LoD, over the batch's own memory. With
`layout="padded"` it is `NAME`, `NAME_lengths` and `NAME_mask`: `paddle.Tensor`s in eager mode and
`DenseTensor`s in static mode. `time_major` and `multiple` apply to what is padded. `place` is where the
tensors go.
"""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from feeders.core.batch import Batch, Feed
from feeders.core.errors import DataError, require
from feeders.core.labels import CTC, OutputLengths
from feeders.core.ragged import Ragged
from feeders.core.types import Array
from feeders.feeding import layouts, verbs
from feeders.loading import interop
from feeders.loading.loader import Loader

if TYPE_CHECKING:
    import paddle
else:
    paddle = require("paddle", "paddle")

__all__ = [
    "attention",
    "beam_init",
    "ctc",
    "dataloader",
    "feed",
    "from_lod",
    "from_padded",
    "to_lod",
    "to_padded",
]

type Layout = Literal["lod", "padded"]

_CPU = paddle.CPUPlace()
_DenseTensor = paddle.base.core.DenseTensor


def _place(place: Any) -> Any:
    return _CPU if place is None else paddle.base.framework._get_paddle_place(place)


def _dense(place: Any, array: Array) -> Any:
    tensor = _DenseTensor()
    tensor.set(array, place, isinstance(place, paddle.CPUPlace))
    return tensor


def _with_lod(place: Any, ragged: Ragged) -> Any:
    tensor = _dense(place, layouts.lod_rows(ragged))
    if len(ragged.levels[-1]) < 2:
        raise DataError("Paddle has no LoD for a field with no sequences. Use layout='padded'")
    tensor.set_lod(ragged.lod)
    return tensor


def _eager(place: Any, array: Array) -> Any:
    """`paddle.to_tensor` would copy, and in static mode add operators to the user's program."""
    return paddle.base.core.eager.Tensor(array, place, False, isinstance(place, paddle.CPUPlace), None, True)


def _feed(
    batch: Batch, layout: Layout, place: Any, time_major: bool, multiple: int, target: str | None = None
) -> Feed:
    if layout not in ("lod", "padded"):
        raise ValueError(f"layout must be 'lod' or 'padded', not {layout!r}")
    place = _place(place)
    tensor = partial(_eager if layout == "padded" and paddle.in_dynamic_mode() else _dense, place)
    lod = partial(_with_lod, place) if layout == "lod" else None
    return layouts.convert(batch, tensor, time_major, multiple, target, np.int32, lod)


def feed(
    batch: Mapping[str, Any],
    *,
    time_major: bool = False,
    multiple: int = 1,
    layout: Layout = "lod",
    place: Any = None,
) -> Feed:
    """Every field as tensors. Integers become int64, and text goes to `meta`."""
    return _feed(verbs.as_batch(batch), layout, place, time_major, multiple)


def ctc(
    batch: Mapping[str, Any],
    *,
    blank: int,
    label: str = "label",
    inputs: str | None = None,
    output_lengths: OutputLengths | None = None,
    time_major: bool = False,
    multiple: int = 1,
    layout: Layout = "lod",
    place: Any = None,
) -> Feed:
    """`feed`, after checking that CTC can align each `label` with its `inputs` (the first other field).

    `output_lengths` maps an array of input lengths to the model's. The label is int32 and batch first,
    as Paddle's losses want it. The padded loss can't take an empty label, so that layout refuses one.
    """
    checked = verbs.ctc(verbs.as_batch(batch), CTC(blank, label, inputs, output_lengths, layout != "padded"))
    return _feed(checked, layout, place, time_major, multiple, label)


def attention(
    batch: Mapping[str, Any],
    *,
    sos: int,
    eos: int,
    label: str = "label",
    time_major: bool = False,
    multiple: int = 1,
    layout: Layout = "lod",
    place: Any = None,
) -> Feed:
    """`feed`, with `label` as `label_in` (`sos` first) and `label_out` (`eos` last)."""
    return _feed(verbs.attention(verbs.as_batch(batch), sos, eos, label), layout, place, time_major, multiple)


def beam_init(
    batch: Mapping[str, Any],
    *,
    sos: int,
    score: float = 0.0,
    time_major: bool = False,
    multiple: int = 1,
    layout: Layout = "lod",
    place: Any = None,
) -> Feed:
    """`feed`, with `init_ids` and `init_scores` of shape `[batch, 1]`, with two levels in the LoD layout."""
    started = verbs.beam_init(verbs.as_batch(batch), sos, score, layout == "lod")
    return _feed(started, layout, place, time_major, multiple)


def to_lod(ragged: Ragged | Array, place: Any = None) -> Any:
    """One field as a `DenseTensor` of the same dtype, which on the CPU shares its memory.

    A plain array gives a tensor with no LoD. Unsigned integers past 8 bits become int64.
    """
    if ragged.dtype.kind == "u" and ragged.dtype.itemsize > 1:  # Paddle would take uint16 for bfloat16.
        ragged = layouts.numbers(ragged, "ragged")
    if isinstance(ragged, Ragged):
        return _with_lod(_place(place), ragged)
    return _dense(_place(place), layouts.shareable(ragged))


def from_lod(tensor: Any) -> Ragged:
    """A copy of a tensor that has a LoD. Integers of shape `[total, 1]` come back as `[total]`."""
    dense = tensor.get_tensor() if isinstance(tensor, paddle.Tensor) else tensor
    if not isinstance(dense, _DenseTensor) or not dense.lod():
        raise DataError(f"this {type(tensor).__name__} has no LoD. Fetch it with return_numpy=False")
    values, lod = np.array(dense), dense.lod()
    if values.shape[1:] == (1,) and values.dtype.kind in "iu":
        values = values[:, 0]
    # Fluid's decoders give a batch of empty sequences as one row of -1 that no sequence owns.
    return Ragged(values[:0] if lod[-1][-1] == 0 else values, lod)


def to_padded(
    ragged: Ragged, *, time_major: bool = False, multiple: int = 1, place: Any = None
) -> tuple[Any, Any]:
    """One field as its padded tensor and its lengths."""
    make = partial(_eager if paddle.in_dynamic_mode() else _dense, _place(place))
    tensor, lengths = map(make, layouts.padded(layouts.numbers(ragged, "ragged"), time_major, multiple))
    return tensor, lengths


def from_padded(tensor: Any, lengths: Any, *, time_major: bool = False) -> Ragged:
    """The real steps of a padded tensor, from any place and without its gradient."""
    if isinstance(tensor, paddle.Tensor) and tensor.dtype == paddle.bfloat16:
        tensor = tensor.astype("float32")
    return layouts.from_padded(np.asarray(tensor), np.asarray(lengths), time_major)


def _unpickled(array: Array, lod: list[list[int]] | None) -> Any:
    """Paddle's workers are in eager mode even if the program is not."""
    tensor = (_eager if lod is None and paddle.in_dynamic_mode() else _dense)(_CPU, array)
    if lod:
        tensor.set_lod(lod)
    return tensor


class _Parcel:
    """A result or an error. Paddle's `DataLoader` would drop a result's LoD, and hang on an error."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Any, ...]:
        pickler = pickle.Pickler(stream := io.BytesIO())
        pickler.dispatch_table = {
            _DenseTensor: lambda tensor: (_unpickled, (np.array(tensor), tensor.lod())),
            paddle.Tensor: lambda tensor: (_unpickled, (np.array(tensor), None)),
        }
        try:
            pickler.dump(self.content)
        except Exception as error:
            cause = self.content if isinstance(self.content, Exception) else error
            return _Parcel, (RuntimeError(f"in a worker: {cause!r}"),)
        return _Parcel, (stream.getvalue(),)

    def opened(self) -> Any:
        content = pickle.loads(self.content) if isinstance(self.content, bytes) else self.content
        if isinstance(content, Exception):
            raise content
        return content


def _parcelled(collate: Callable[[Any], Any], indices: Any) -> list[Any]:
    try:
        content = collate(indices)
    except Exception as error:
        content = error
    return [_Parcel(content), np.zeros(1)]  # A batch with no tensor would end the epoch.


class _DataLoader(interop.Counted, paddle.io.DataLoader):  # type: ignore[misc]
    def _collated(self) -> Iterator[Any]:
        return (parcel.opened() for parcel, _ in super()._collated())


def dataloader(loader: Loader, **options: Any) -> Any:
    """A `paddle.io.DataLoader` with the loader's plan as its batch sampler, and its feed as its collate.

    It yields what the loader would, LoD included. `options`, such as `num_workers`, go to Paddle.
    """
    dataset, sampler, collate = interop.parts(loader)
    return _DataLoader(dataset, batch_sampler=sampler, collate_fn=partial(_parcelled, collate), **options)
