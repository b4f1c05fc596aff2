"""Feeding a static Paddle program's variables from columns of samples.

Paddle's default IR forgets the `lod_level` of `static.data`, so there it is found from the samples.
"""

import math
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from feeders.core.errors import DataError, require
from feeders.core.types import Array, Ints
from feeders.feeding.samples import joined
from feeders.limits import LOD_LEVELS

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


def _first_shape(column: Sequence[Any]) -> tuple[int, ...]:
    """The sizes on the way down to the first number in the samples; () if they hold none."""
    for item in column:
        if isinstance(item, np.ndarray) and item.dtype != object:
            if item.size:
                return 1, *item.shape
        elif isinstance(item, str | bytes) or not isinstance(item, Sized):
            return (1,)
        elif below := _first_shape(item):  # type: ignore[arg-type]
            return 1, len(item), *below[1:]
    return ()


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
        self.name, self._step = variable.name, tuple(variable.shape)[1:]
        self._dtype = np.dtype(paddle.base.data_feeder.convert_dtype(variable.dtype))
        self._size = -1 if -1 in self._step else math.prod(self._step)
        self._declared: int | None = getattr(variable, "lod_level", None)
        self._seen: int | None = None

    def rows(self, column: Sequence[Any]) -> tuple[Array, tuple[Ints, ...]]:
        """One entry of each sample, as values in the variable's shape and dtype, and their LoD."""
        try:
            if self._declared is None:
                values, levels = self._found(column)
            else:
                values, levels = joined(column, self._dtype, self._declared)
            if values.shape[1:] == self._step or (self._size < 0 and values.ndim == len(self._step) + 1):
                return values, levels
            if len(values) and self._size >= 0 and values.size != len(values) * self._size:
                raise DataError(f"rows of shape {values.shape[1:]} do not fit its shape {(-1, *self._step)}")
            return values.reshape(len(values), *self._step), levels
        except ValueError as error:
            raise DataError(f"variable {self.name!r}: {error}") from None

    def _found(self, column: Sequence[Any]) -> tuple[Array, tuple[Ints, ...]]:
        if self._seen is None:  # Samples such as [3] may be labels, or sequences of one step.
            self._seen = int(_needs_lod(self._variable))
        if not (probed := _first_shape(column)):
            return joined(column, self._dtype, max(self._seen, bool(column)))
        shape, step = probed[1:], self._step
        if len(shape) > LOD_LEVELS + len(step):
            raise DataError(f"the samples are nested past the limit of {LOD_LEVELS} LoD levels")
        # A row has the declared shape, or else is flat. What is left of a sample's axes are levels.
        whole = len(shape) >= len(step) and all(
            wanted in (size, -1) for wanted, size in zip(step, shape[len(shape) - len(step) :], strict=True)
        )
        if self._size == 1:
            depth = len(shape) - len(step) * whole
            try:
                values, levels = joined(column, self._dtype, max(depth, min(self._seen, len(shape))))
                if not whole or values.size == len(values):
                    return self._noted(values, levels)
            except DataError:
                if not whole:
                    raise
            depth = len(shape)  # Only the first sequences were of one step.
        elif whole or self._size < 0:
            depth = max(0, len(shape) - len(step))
        else:
            depth = 0 if math.prod(shape) == self._size else max(0, len(shape) - 1)
        return self._noted(*joined(column, self._dtype, depth))

    def _noted(self, values: Array, levels: tuple[Ints, ...]) -> tuple[Array, tuple[Ints, ...]]:
        self._seen = max(self._seen or 0, len(levels))
        return values, levels
