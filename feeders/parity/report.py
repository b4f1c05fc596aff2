"""What a comparison found, for people and for programs."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from feeders.core.errors import SHOWN, some

type Kind = Literal["missing", "ids", "lod", "lengths", "shape", "dtype", "values"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """How one field differs, and the first place where it does.

    `item` is a position in the batch and `key` is that item's key. `frame` has one index a LoD level,
    and `column` indexes one step. `index` is the place in a dense array. `count` elements differ, the
    first is `a` against `b`, and `max_error` is the largest error in the field.
    """

    field: str
    kind: Kind
    detail: str
    key: str | None = None
    item: int | None = None
    frame: tuple[int, ...] = ()
    column: tuple[int, ...] = ()
    index: tuple[int, ...] = ()
    a: Any = None
    b: Any = None
    count: int = 0
    max_error: float | None = None

    def __str__(self) -> str:
        where = [f"field {self.field!r}"] if self.field != self.key else []
        if self.key is not None:
            where.append(f"key {self.key!r}")
        if self.item is not None:
            where.append(f"item {self.item}")
        for word, place in (("frame", self.frame), ("column", self.column), ("index", self.index)):
            if place and not (word == "index" and (self.frame or self.column or self.item is not None)):
                where.append(f"{word} {place[0] if len(place) == 1 else list(place)}")
        return f"{', '.join(where)}: {self.detail}"


@dataclass(frozen=True, slots=True, repr=False)
class Report:
    """The result of a comparison: true on a match, and printable.

    `differences` has one entry for each field that differs, in the order of the first side.
    `errors` gives the largest error of each field whose elements were compared. `near_zero` names
    the fields that match but prove nothing: the reference is near zero, not finite, or empty.
    """

    differences: tuple[Difference, ...]
    errors: dict[str, float]
    near_zero: tuple[str, ...]

    def __bool__(self) -> bool:
        return bool(self.errors) and not self.differences

    @property
    def first(self) -> Difference | None:
        """The first field that differs: in a recording, the first layer that diverges."""
        return self.differences[0] if self.differences else None

    @property
    def max_error(self) -> float:
        """The largest error in any field. A NaN on one side is an infinite error."""
        return max(self.errors.values(), default=0.0)

    def as_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON holds it: NaN, infinity, complex numbers and bytes become text."""
        whole = {"match": bool(self), "max_error": self.max_error, **asdict(self)}
        return {name: _for_json(part) for name, part in whole.items()}

    def __repr__(self) -> str:
        if self:
            fields = f"{len(self.errors):,} field{'s' * (len(self.errors) != 1)}"
            lines = [f"match: {fields}, largest error {self.max_error:.3g}"]
        elif self.differences:
            first, *rest = self.differences
            lines = [f"mismatch: {first}", *(f"  then {difference}" for difference in rest[:SHOWN])]
            if len(rest) > SHOWN:
                lines.append(f"  and {len(rest) - SHOWN:,} more")
        else:
            lines = ["no match: there is no field to compare"]
        if self.near_zero:
            lines.append(
                f"warning: a match of {some(self.near_zero)} proves nothing: "
                "the reference is near zero, or has no finite value"
            )
        return "\n".join(lines)


def _for_json(part: Any) -> Any:
    if isinstance(part, dict):
        return {name: _for_json(inner) for name, inner in part.items()}
    if isinstance(part, tuple):
        return [_for_json(inner) for inner in part]
    if part is None or isinstance(part, int | str) or (isinstance(part, float) and math.isfinite(part)):
        return part
    return str(part)
