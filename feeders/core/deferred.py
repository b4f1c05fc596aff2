"""`Ragged`s whose values are put together on first use, in the layout that is asked for."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from feeders.core.memory import allocate
from feeders.core.offsets import offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints

type Window = tuple[Ints, Ints] | None
type Fill = Callable[[Array, Ints, Ints, Window], None]


class Deferred(Ragged):
    """One level of sequences, known by their lengths and layout until `values` is asked for."""

    __slots__ = ("_done", "_dtype", "_step")

    def __init__(self, offsets: Ints, dtype: np.dtype[Any], step: tuple[int, ...], axis: int = 0) -> None:
        self._levels, self._dtype, self._step, self._axis, self._done = (offsets,), dtype, step, axis, False

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def step_shape(self) -> tuple[int, ...]:
        return self._step

    @property
    def values(self) -> Array:
        return self._load()._values

    def _load(self) -> Self:
        if not self._done:
            self._values, self._done = self._gather(), True
        return self

    def _gather(self) -> Array:
        raise NotImplementedError


class Unread(Deferred):
    """Sequences still in their files.

    `fill(out, starts, stops, window)` writes them into `out` at `starts`, with zeros up to `stops`.
    """

    __slots__ = ("_window", "fill")

    def __init__(
        self,
        offsets: Ints,
        dtype: np.dtype[Any],
        step: tuple[int, ...],
        fill: Fill | None,
        window: Window = None,
    ) -> None:
        super().__init__(offsets, dtype, step)
        self.fill, self._window = fill, window

    def _gather(self) -> Array:
        offsets = self._levels[0]
        out = allocate((offsets[-1], *self._step), self._dtype)
        self._write(out, offsets[:-1], offsets[1:])
        self.fill = None  # It holds the files open.
        return out

    def _write(self, out: Array, starts: Ints, stops: Ints) -> None:
        if self.fill:
            self.fill(out, starts, stops, self._window)
        else:
            super()._write(out, starts, stops)

    def _crop(self, firsts: Ints, lengths: Ints) -> Ragged:
        if not self.fill or self._window:
            return super()._crop(firsts, lengths)
        return Unread(offsets_of(lengths), self._dtype, self._step, self.fill, (firsts, lengths))

    def _cast(self, dtype: DTypeLike) -> Ragged:
        if self.fill and dtype == np.int64 and self._dtype.kind == "i":
            return Unread(self._levels[0], np.dtype(dtype), self._step, self.fill, self._window)
        return self.astype(dtype)


class Unjoined(Deferred):
    """Sequences that are still separate arrays, of one step shape unless they are empty."""

    __slots__ = ("_parts",)

    def __init__(self, parts: Sequence[Array], step: tuple[int, ...], axis: int) -> None:
        dtypes = {part.dtype for part in parts if part.size} or {part.dtype for part in parts}
        lengths = [part.shape[axis] if part.size else 0 for part in parts]
        super().__init__(offsets_of(lengths), np.result_type(*dtypes), step, axis)
        self._parts = parts

    def _gather(self) -> Array:
        parts = [
            np.moveaxis(part, self._axis, 0) if self._axis else part for part in self._parts if part.size
        ]
        out, self._parts = allocate((self._levels[0][-1], *self._step), self._dtype), ()
        return np.concatenate(parts, out=out) if parts else out

    def padded(self, fill: Any = 0, *, multiple: int = 1, time_major: bool = False) -> Array:
        if self._done or time_major:
            return super().padded(fill, multiple=multiple, time_major=time_major)
        (count, width), _, _ = self._slots(multiple)
        out = allocate((count, *self._step[: self._axis], width, *self._step[self._axis :]), self._dtype)
        before = (slice(None),) * self._axis
        for slot, part, length in zip(out, self._parts, self.lengths.tolist(), strict=True):
            if length:
                slot[*before, :length] = part
            slot[*before, length:] = fill
        return out
