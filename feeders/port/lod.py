"""`LoDTensor`: Fluid's batch of sequences, for PyTorch."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feeders.core.errors import DataError
from feeders.core.offsets import checked_levels, integers, offsets_of, spans
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints
from feeders.port import rows

# The sequences whose rows `map` has handed out. `parity.record` gives their LoD to the layers that run then.
MAPPED: ContextVar["LoDTensor | None"] = ContextVar("mapped", default=None)


class LoDTensor:
    """The rows of all sequences back to back in `values`, and the offsets that divide them.

    `lod` is one list of offsets, or one list a level, outermost first. As in Fluid the offsets stay
    on the host, so an operator is planned without waiting for the device.
    """

    __module__ = "feeders.port"
    __slots__ = ("_levels", "_values")

    def __init__(self, values: Tensor, lod: Any) -> None:
        if not isinstance(values, Tensor) or not values.ndim:
            raise TypeError("values must be a torch.Tensor with one row a step")
        self._values, self._levels = values, checked_levels(lod, len(values))

    @staticmethod
    def _of(values: Tensor, *levels: Ints) -> "LoDTensor":
        """Build from parts that are known to be right."""
        made = LoDTensor.__new__(LoDTensor)
        made._values, made._levels = values, levels
        return made

    @staticmethod
    def from_padded(padded: Tensor, lengths: Any) -> "LoDTensor":
        """Drop the padding of a `[batch, time, ...]` tensor."""
        lengths = host_integers(lengths, "lengths")
        if padded.ndim < 2 or len(padded) != len(lengths):
            raise DataError(
                f"{len(lengths)} lengths do not fit a padded tensor of shape {list(padded.shape)}"
            )
        width = padded.shape[1]
        if (wrong := np.flatnonzero((lengths < 0) | (lengths > width))).size:
            raise DataError(f"item {wrong[0]} has length {lengths[wrong[0]]}, but there are {width} steps")
        flat = padded.flatten(0, 1)
        if rows.bulky(flat, len(lengths)):
            real_and_padding = np.stack([lengths, width - lengths], 1).ravel().tolist()
            values = torch.cat(flat.split_with_sizes(real_and_padding)[::2])
        else:
            values = rows.pick(flat, rows.slots(lengths, width))
        return LoDTensor._of(values, offsets_of(lengths))

    @staticmethod
    def from_feed(feed: Mapping[str, Tensor], name: str) -> "LoDTensor":
        """The field `name` of a padded feed, by its `NAME_lengths`."""
        return LoDTensor.from_padded(feed[name], feed[f"{name}_lengths"])

    @property
    def values(self) -> Tensor:
        """The rows, `[total, ...]`."""
        return self._values

    @property
    def levels(self) -> tuple[Ints, ...]:
        """The offsets of every level, outermost first."""
        return self._levels

    @property
    def lengths(self) -> Ints:
        """The number of rows in each innermost sequence."""
        offsets = self._levels[-1]
        return offsets[1:] - offsets[:-1]

    def lod(self) -> list[list[int]]:
        """The offsets of every level, as Fluid's lists."""
        return [level.tolist() for level in self._levels]

    def with_values(self, values: Tensor) -> "LoDTensor":
        """Other rows, as many, divided in the same way."""
        if values.shape[:1] != self._values.shape[:1]:
            raise DataError(f"a tensor of shape {list(values.shape)} cannot replace {len(self._values)} rows")
        return LoDTensor._of(values, *self._levels)

    def map(self, function: Callable[[Tensor], Tensor]) -> "LoDTensor":
        """Apply what works row by row, such as `nn.Linear` or `torch.tanh`, and keep the LoD."""
        token = MAPPED.set(self)
        try:
            return self.with_values(function(self._values))
        finally:
            MAPPED.reset(token)

    def to(self, *args: Any, **options: Any) -> "LoDTensor":
        """The same sequences with `values.to(...)`."""
        return self.with_values(self._values.to(*args, **options))

    def take(self, items: Any) -> "LoDTensor":
        """These innermost sequences, in any number and order, as one level."""
        items = host_integers(items, "items")
        lengths = self.lengths[items]
        picked = spans(self._levels[-1][:-1][items], lengths)
        return LoDTensor._of(rows.take(self._values, picked), offsets_of(lengths))

    def padded(self, maxlen: int | None = None) -> Tensor:
        """The innermost sequences as `[batch, maxlen, ...]`, filled with 0."""
        lengths = self.lengths
        longest = int(lengths.max(initial=0))
        width = longest if maxlen is None else maxlen
        if width < longest:
            raise DataError(f"maxlen is {width}, but item {lengths.argmax()} has {longest} steps")
        if rows.bulky(self._values, len(lengths)):
            zeros = self._values.new_zeros(width, *self._values.shape[1:])
            items = self._values.split_with_sizes(lengths.tolist())
            flat = torch.cat([part for item in items for part in (item, zeros[len(item) :])])
        else:
            flat = rows.place(self._values, rows.slots(lengths, width), len(lengths) * width)
        return flat.view(len(lengths), width, *flat.shape[1:])

    def ragged(self) -> Ragged:
        """The same sequences in NumPy, without gradients."""
        return Ragged(np.asarray(self), self._levels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values = self._values.float() if self._values.dtype == torch.bfloat16 else self._values
        return np.array(values.numpy(force=True), dtype, copy=copy)

    def __repr__(self) -> str:
        lengths = np.array2string(self.lengths, separator=", ", threshold=8)
        shape, dtype = list(self._values.shape), self._values.dtype
        return f"LoDTensor(lengths={lengths}, levels={len(self._levels)}, shape={shape}, dtype={dtype})"


type Sequences = LoDTensor | Ragged | tuple[Tensor, Any]


def values_of(x: Tensor | LoDTensor) -> Tensor:
    """The rows of a tensor that may or may not have a LoD."""
    return x.values if isinstance(x, LoDTensor) else x


def host_integers(given: Any, what: str) -> Ints:
    """A list, array or tensor of integers, flat or in one column, on the host."""
    if isinstance(given, Tensor):
        given = given.numpy(force=True)
    if isinstance(given, np.ndarray) and given.shape[1:] == (1,):
        given = given[:, 0]
    return integers(given, what)


def as_lod(given: Sequences | Tensor, what: str, lengths: Any = None) -> LoDTensor:
    """The argument `what` of an operator as a `LoDTensor`. `lengths` go with a padded tensor."""
    match given if lengths is None else (given, lengths):
        case LoDTensor() as ready:
            return ready
        case Ragged() as ragged:
            return LoDTensor._of(torch.from_numpy(np.array(ragged.values)), *ragged.levels)
        case (Tensor() as padded, lengths):
            return LoDTensor.from_padded(padded, lengths)
    raise TypeError(
        f"{what} is a {type(given).__name__}: give a LoDTensor, a Ragged or the pair (padded, lengths)"
    )


def as_tokens(given: Sequences | Tensor, what: str, lengths: Any = None) -> LoDTensor:
    """Sequences of ids, `[total]` or `[total, 1]`, as flat int64."""
    tokens = as_lod(given, what, lengths)
    values = tokens.values
    if values.shape[1:] not in ((), (1,)) or (values.is_floating_point() and values.numel()):
        raise DataError(f"{what} must have one integer a step, not {values.dtype} of {list(values.shape)}")
    return tokens.with_values(values.flatten().long())


def as_matrix(given: Sequences | Tensor, what: str, columns: int | None, lengths: Any = None) -> LoDTensor:
    """Sequences of vectors, with this many `columns` if that is given."""
    matrix = as_lod(given, what, lengths)
    shape = list(matrix.values.shape)
    if len(shape) != 2 or columns not in (None, shape[1]):
        raise DataError(f"{what} must have rows of shape [total, {columns or 'columns'}], not {shape}")
    return matrix


def check_counts(**named: int) -> None:
    """Refuse arguments that hold different numbers of items."""
    if len(set(named.values())) > 1:
        raise DataError(f"the arguments hold different numbers of items: {named}")


def check_ids(tokens: LoDTensor, what: str, classes: int, blank: int | None = None) -> None:
    """Refuse ids that the kernels would use as indices out of bounds, and a blank among them."""
    if tokens.values.is_meta:
        return
    ids = np.asarray(tokens)
    if (wrong := np.flatnonzero((ids < 0) | (ids >= classes) | (ids == blank))).size:
        found, item = ids[wrong[0]], rows.owners(tokens.lengths)[wrong[0]]
        fault = "which is the blank" if found == blank else f"but the ids go from 0 to {classes - 1}"
        raise DataError(f"item {item} of {what} holds {found}, {fault}")
