"""Label fields: their integers, and the rule by which CTC can align them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints

type OutputLengths = Callable[[Ints], Any]


def integers_as(field: Any, dtype: DTypeLike, name: str) -> Any:
    """An array or `Ragged` of integers as another dtype. A value that would wrap is an error."""
    if field.dtype == dtype:
        return field
    if not np.can_cast(field.dtype, dtype):
        cast, values = field.astype(dtype), field.values if isinstance(field, Ragged) else field
        if np.count_nonzero(lost := (cast.values if isinstance(cast, Ragged) else cast) != values):
            raise DataError(f"field {name!r} holds {values[lost][0]}, which does not fit {cast.dtype}")
        return cast
    return field._cast(dtype) if isinstance(field, Ragged) else field.astype(dtype)


def label_ids(field: Any, name: str) -> tuple[Ints, Ints]:
    """The flat int64 values of a label field, and its offsets, as kernels take them."""
    if not isinstance(field, Ragged) or len(field.levels) > 1 or field.step_shape not in ((), (1,)):
        found = field if isinstance(field, Ragged) else f"dense, of shape {np.shape(field)}"
        raise DataError(
            f"the label field {name!r} must hold one sequence of integers an item, but is {found}"
        )
    if field.dtype.kind not in "iu" and field.levels[0][-1]:
        hint = ". Turn text into ids with feeders.Symbols" * (field.dtype.kind in "OU")
        raise DataError(f"the label field {name!r} holds {field.dtype}, not integers{hint}")
    values: Array = integers_as(field, np.int64, name).values
    return (values if values.flags.carray else values.copy()).ravel(), field.offsets.copy()


def check_fields(wanted: Iterable[str], fields: Iterable[str]) -> None:
    for name in wanted:
        if name not in fields:
            raise DataError(f"there is no field {name!r}, only {', '.join(map(repr, fields))}")


@dataclass(frozen=True)
class CTC:
    """What CTC asks of an item. `empty` is whether the loss takes an empty label."""

    blank: int
    label: str = "label"
    inputs: str | None = None
    output_lengths: OutputLengths | None = None
    empty: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.blank, int | np.integer) or self.blank < 0:
            raise ValueError(f"blank must be the id of a class, 0 or more, not {self.blank!r}")

    def input_field(self, fields: Iterable[str]) -> str:
        check_fields([self.label], fields)
        name = self.inputs or next((name for name in fields if name != self.label), "inputs")
        check_fields([name], fields)
        return name

    def faults(self, frames: Ints, values: Ints, offsets: Ints) -> tuple[Ints, str]:
        """The items that can't be aligned, and what is wrong with the first."""
        if self.output_lengths:
            given, frames = frames, np.asarray(self.output_lengths(frames.copy()))
            if frames.shape != given.shape:
                raise ValueError(f"output_lengths made {len(given)} lengths into shape {frames.shape}")
        needed = kernels.labels.steps_needed(values, offsets, self.blank)
        bad = ((needed > frames) | (needed < (not self.empty))).nonzero()[0]
        if not len(bad):
            return bad, ""
        at = bad[0]
        count = offsets[at + 1] - offsets[at]
        reasons = {
            -2: "its label holds a negative id",
            -1: f"its label holds the blank, {self.blank}",
            0: "its label is empty, which Paddle's padded CTC loss can't take",
        }
        short = (
            f"its {count} labels with {needed[at] - count} adjacent repeats need {needed[at]} frames, "
            f"but it has {frames[at]}{' after output_lengths' * bool(self.output_lengths)}"
        )
        return bad, short if needed[at] > frames[at] else reasons[needed[at]]
