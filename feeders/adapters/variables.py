"""Feeding a static Paddle program's variables from columns of samples.

Paddle's default IR forgets the `lod_level` of `static.data`, so there it is found from the samples.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from feeders.adapters.samples import LoD, joined
from feeders.core.errors import DataError, require
from feeders.core.offsets import checked_levels
from feeders.core.types import Array
from feeders.limits import LOD_LEVELS
from feeders.paddle import to_lod

paddle = require("paddle", "paddle")

# The operands from which operators take a LoD.
_LOD_OPERANDS = {
    f"pd_op.{name}": operands
    for operands, names in {
        (0,): "sequence_pool sequence_softmax sequence_conv gru lstm ctc_align crf_decoding",
        (1,): "sequence_expand",
        (0, 1): "warpctc edit_distance",
        (0, 1, 2, 3): "beam_search",
    }.items()
    for name in names.split()
}


def with_lod(tensor: Any, lod: LoD) -> Any:
    """A `DenseTensor`, after giving it a LoD."""
    if lod:
        try:
            tensor.set_lod(lod)
        except (TypeError, ValueError):
            checked_levels(lod, tensor.shape()[0])  # It says what is wrong more clearly than Paddle.
            raise
    return tensor


def _needs_lod(variable: Any) -> bool:
    """Whether anything that is computed from a PIR value goes to an operator as a sequence."""
    values, seen = [variable], set()
    while values:
        value = values.pop()
        for user in value.all_used_ops():
            if (operands := _LOD_OPERANDS.get(user.name())) is not None:
                if any(user.operand_source(i).is_same(value) for i in operands):
                    return True
            elif user.id() not in seen:
                seen.add(user.id())
                values += user.results()
    return False


def _first_shape(items: Any, depth: int = 0) -> tuple[int, ...] | None:
    """The sizes on the way down from one of these items to the first number; None if they hold none."""
    if depth > 2 * LOD_LEVELS:
        raise DataError(f"the samples are nested past the limit of {LOD_LEVELS} LoD levels")
    for item in items:
        if isinstance(item, np.ndarray) and item.dtype != object:
            if item.size:
                return tuple(item.shape)
        elif isinstance(item, str | bytes) or not hasattr(item, "__len__"):
            return ()
        elif (below := _first_shape(item, depth + 1)) is not None:
            return len(item), *below
    return None


def _named(name: str) -> Any:
    block = paddle.static.default_main_program().global_block()
    if not paddle.framework.in_pir_mode():
        return block.var(name)
    for operator in block.ops:
        if operator.name() == "pd_op.data" and operator.attrs()["name"] == name:
            return operator.result(0)
    raise ValueError(f"the main program has no data variable {name!r}")


class Slot:
    """A data variable, given as itself or by name, and what its samples have shown of its LoD."""

    def __init__(self, variable: Any) -> None:
        self._variable = variable = _named(variable) if isinstance(variable, str) else variable
        self._program = paddle.static.default_main_program()  # A value does not keep its program alive.
        self.name, self._step = variable.name, tuple(variable.shape)[1:]
        self._dtype = np.dtype(paddle.base.data_feeder.convert_dtype(variable.dtype))
        self._size = -1 if -1 in self._step else math.prod(self._step)
        self._declared: int | None = getattr(variable, "lod_level", None)

    @cached_property
    def _seen(self) -> int:
        """The most levels so far. Samples such as [3] may be labels, or sequences of one step."""
        return int(_needs_lod(self._variable))

    def tensor(self, column: Sequence[Any], place: Any) -> Any:
        """One entry of each sample, as a tensor in the variable's shape and dtype, with its LoD."""
        values, lod = self._rows(column)
        return with_lod(to_lod(values, place), lod)

    def _rows(self, column: Sequence[Any]) -> tuple[Array, LoD]:
        try:
            if self._declared is None:
                values, lod = self._found(column)
                self._seen = max(self._seen, len(lod))
            else:
                values, lod = joined(column, self._dtype, self._declared)
            if self._size < 0 and values.ndim == len(self._step) + 1:
                return values, lod
            if self._size >= 0 and values.size != len(values) * self._size:
                raise DataError(f"rows of shape {values.shape[1:]} do not fit its shape {(-1, *self._step)}")
            return values.reshape(len(values), *self._step), lod
        except ValueError as error:
            raise DataError(f"variable {self.name!r}: {error}") from None

    def _found(self, column: Sequence[Any]) -> tuple[Array, LoD]:
        """A row has the declared shape, or else is flat. The other axes of a sample are LoD levels."""
        shape, step = _first_shape(column), self._step
        if not shape:
            return joined(column, self._dtype, 0 if shape is not None else max(self._seen, bool(column)))
        levels = len(shape) - len(step)
        if self._size < 0 or (levels >= 0 and shape[levels:] == step):
            if self._size != 1:
                return joined(column, self._dtype, max(0, levels))
            with suppress(DataError):  # The first sequences may just happen to be of one step.
                values, lod = joined(column, self._dtype, max(levels, min(self._seen, len(shape))))
                if values.size == len(values):
                    return values, lod
        if self._size == 1:
            return joined(column, self._dtype, len(shape))
        return joined(column, self._dtype, 0 if math.prod(shape) == self._size else len(shape) - 1)
