"""`Ragged`: sequences of different lengths, as one array of values and the offsets that divide it."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.memory import allocate, as_bytes
from feeders.core.offsets import check_depth, checked_levels, integers, offsets_of, spans
from feeders.core.types import Array, Ints


class Ragged:
    """Sequences of different lengths, stored back to back along the first axis of `values`.

    `offsets` is one list, `[0, 2, 2, 5]` for lengths 2, 0 and 3, or a list of such lists, outermost
    first, as in Paddle's LoD. `values` is not copied, and may itself be a `Ragged`. `axis` is where
    the ragged axis stands in one item: -1 for images that differ in width.
    """

    __module__ = "feeders"
    __slots__ = ("__weakref__", "_axis", "_levels", "_values")

    _values: Array
    _levels: tuple[Ints, ...]
    _axis: int

    def __init__(self, values: "ArrayLike | Ragged", offsets: Any, *, axis: int = 0) -> None:
        inner: tuple[Ints, ...] = ()
        if isinstance(values, Ragged):
            array, inner, count = values.values, values.levels, len(values)
        else:
            array = np.asarray(values)
            if not array.ndim:
                raise DataError("values must have at least one dimension")
            count = len(array)
        self._values, self._levels = array, checked_levels(offsets, count) + inner
        self._axis = np.lib.array_utils.normalize_axis_index(axis, array.ndim)
        check_depth(len(self._levels))
        if self._axis and len(self._levels) > 1:
            raise DataError("sequences of several levels must be ragged on their first axis")

    @staticmethod
    def _of(values: Array, levels: tuple[Ints, ...], axis: int = 0) -> "Ragged":
        """Build from parts that are known to be right."""
        made = Ragged.__new__(Ragged)
        made._values, made._levels, made._axis = values, levels, axis
        return made

    @staticmethod
    def from_list(items: Iterable[Any], levels: int = 1, *, axis: int = 0) -> "Ragged":
        """Join arrays or lists, nested `levels` deep. Empty ones take the others' shape and dtype."""
        check_depth(levels)
        items, offsets = list(items), []
        try:
            for _ in range(levels - 1):
                offsets.append(offsets_of([len(item) for item in items]))
                items = [inner for item in items for inner in item]
            arrays = [np.moveaxis(item, axis, 0) if axis else np.asarray(item) for item in items]
            offsets.append(offsets_of([len(array) for array in arrays]))
        except (TypeError, ValueError) as error:
            raise DataError(f"the items are not sequences nested {levels} deep: {error}") from None
        filled = [array for array in arrays if len(array)]
        try:
            values = np.concatenate(filled or [max(arrays, key=np.shape, default=np.empty(0))])
        except ValueError:
            odd = next(i for i, a in enumerate(arrays) if len(a) and a.shape[1:] != filled[0].shape[1:])
            raise DataError(
                f"item {odd} has steps of shape {arrays[odd].shape[1:]}, "
                f"but those before it have {filled[0].shape[1:]}"
            ) from None
        return Ragged(values, offsets, axis=axis)

    @staticmethod
    def from_padded(array: ArrayLike, lengths: ArrayLike) -> "Ragged":
        """Drop the padding of a `[batch, time, ...]` array."""
        array, lengths = np.asarray(array), integers(lengths, "lengths")
        if array.ndim < 2 or len(array) != len(lengths):
            raise DataError(f"{len(lengths)} lengths do not fit a padded array of shape {array.shape}")
        if (wrong := (lengths < 0) | (lengths > array.shape[1])).any():
            at = int(wrong.argmax())
            raise DataError(f"item {at} has length {lengths[at]}, but the array has {array.shape[1]} steps")
        return Ragged._of(array[np.arange(array.shape[1]) < lengths[:, None]], (offsets_of(lengths),))

    @property
    def values(self) -> Array:
        """The steps of all sequences, `[total, ...]`."""
        return self._values

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the values."""
        return self._values.dtype

    @property
    def step_shape(self) -> tuple[int, ...]:
        """The shape of one step: `values.shape[1:]`."""
        return self._values.shape[1:]

    @property
    def axis(self) -> int:
        """Where the ragged axis stands in one item."""
        return self._axis

    @property
    def levels(self) -> tuple[Ints, ...]:
        """The offsets of every level, outermost first."""
        return self._levels

    @property
    def offsets(self) -> Ints:
        """The offsets of the outermost level: one more than there are items."""
        return self._levels[0]

    @property
    def lod(self) -> list[list[int]]:
        """The offsets of every level, as Paddle's lists."""
        return [level.tolist() for level in self._levels]

    @property
    def lengths(self) -> Ints:
        """The length of each item."""
        offsets = self._levels[0]
        return offsets[1:] - offsets[:-1]

    def __len__(self) -> int:
        return len(self._levels[0]) - 1

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        """One item: a view of the values, or a `Ragged` with one level fewer. A slice is a `Ragged`."""
        if isinstance(index, slice):
            rows = np.arange(len(self))[index]
            return self._select(self.offsets[rows], self.lengths[rows])
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"item {index} of {len(self)}")
        index %= len(self)
        start, stop = self.offsets[index : index + 2]
        inner = []
        for level in self._levels[1:]:
            inner.append(level[start : stop + 1] - level[start])
            start, stop = level[start], level[stop]
        part = self.values[start:stop]
        if inner:
            return Ragged._of(part, tuple(inner))
        return np.moveaxis(part, 0, self._axis) if self._axis else part

    def _select(self, starts: Ints, lengths: Ints) -> "Ragged":
        """A copy whose items are these stretches of the outermost level's steps."""
        levels, picked = [offsets_of(lengths)], spans(starts, lengths)
        for level in self._levels[1:]:
            lengths = level[picked + 1] - level[picked]
            levels.append(offsets_of(lengths))
            picked = spans(level[picked], lengths)
        return Ragged._of(self.values[picked], tuple(levels), self._axis)

    def _crop(self, firsts: Ints, lengths: Ints) -> "Ragged":
        """`lengths` steps of each item, from its step `firsts`."""
        return self._select(self.offsets[:-1] + firsts, lengths)

    def astype(self, dtype: DTypeLike) -> "Ragged":
        """The same sequences with values of another dtype, or itself if they have that one."""
        if self.dtype == dtype:
            return self
        return Ragged._of(self.values.astype(dtype), self._levels, self._axis)

    def _cast(self, dtype: DTypeLike) -> "Ragged":
        """`astype`, which may leave the values unread."""
        return self.astype(dtype)

    def _slots(self, multiple: int) -> tuple[tuple[int, ...], Ints, Ints]:
        """The padded shape, and the rows at which each innermost sequence's slot starts and stops."""
        if multiple < 1:
            raise ValueError(f"multiple must be at least 1, not {multiple}")
        outer, *inner = self._levels
        edges = outer.copy()
        shape, starts, stops = [len(edges) - 1, kernels.layout.slots(edges, multiple)], edges[:-1], edges[1:]
        for level in inner:
            width = int(np.diff(level).max(initial=0))
            starts = spans(starts, np.diff(outer)) * width
            stops, outer = starts + width, level
            shape.append(width)
        return tuple(shape), starts, stops

    def padded(self, fill: Any = 0, *, multiple: int = 1, time_major: bool = False) -> Array:
        """A new `[batch, longest, ...]` array, with one more axis for each further level.

        `multiple` rounds `longest` up, and `time_major` gives `[longest, batch, ...]`.
        """
        shape, starts, stops = self._slots(multiple)
        out = allocate(shape + self.step_shape, self.dtype)
        plain = fill == 0 and len(shape) == 2 and out.dtype.kind in "biufc"
        if plain and time_major and out.size and out.strides[1] >= 32:
            values, offsets = as_bytes(np.ascontiguousarray(self.values)), np.array(self.offsets)
            kernels.layout.interleave(values, offsets, as_bytes(out), out.strides[1])
            return out.reshape(shape[::-1] + self.step_shape)
        if not plain:
            if out.dtype.kind in "iu" and fill % 1:
                raise ValueError(f"fill={fill} does not fit values of {out.dtype}")
            out[...] = fill
            stops = starts
        if out.size:
            self._write(out.reshape(-1, *self.step_shape), starts, stops)
        if time_major or self._axis:
            return np.ascontiguousarray(np.moveaxis(out, 1, 0 if time_major else self._axis + 1))
        return out

    def _write(self, out: Array, starts: Ints, stops: Ints) -> None:
        """Put each innermost sequence at its start in `out`, and zeros from its end to its stop."""
        offsets = np.array(self._levels[-1])
        if out.dtype.kind in "biufc":
            values = as_bytes(np.ascontiguousarray(self.values))
            kernels.layout.scatter(values, offsets, as_bytes(out), starts, stops, out.strides[0])
        else:
            out[spans(starts, np.diff(offsets))] = self.values

    def mask(self, *, multiple: int = 1, time_major: bool = False) -> Array:
        """Bool `[batch, longest]`, with one more axis for each further level: true on real steps."""
        shape, starts, _ = self._slots(multiple)
        mask = allocate(shape, np.bool_)
        kernels.layout.mark(self._levels[-1].copy(), starts, mask.ravel())
        return np.ascontiguousarray(mask.swapaxes(0, 1)) if time_major else mask

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ragged):
            return NotImplemented
        return self.lod == other.lod and self.axis == other.axis and np.array_equal(self.values, other.values)

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged._of, (self.values, self._levels, self._axis)

    def _load(self) -> Self:
        """Itself, with nothing left to read."""
        return self

    def __repr__(self) -> str:
        lengths = np.array2string(self.lengths, separator=", ", threshold=8)
        levels = f", levels={len(self._levels)}" if len(self._levels) > 1 else ""
        return f"Ragged(lengths={lengths}{levels}, step_shape={self.step_shape}, dtype={self.dtype})"
