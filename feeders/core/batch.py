"""`Batch`, which a loader assembles, and `Feed`, which a feeder makes of it."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.ragged import Ragged


class Batch(Mapping[str, Any]):
    """Named fields of the same items, and the items' keys in `ids` (`None` if not given).

    A field is a `Ragged`, or an array with one row an item (a dense field).
    """

    __module__ = "feeders"
    __slots__ = ("_fields", "ids", "size")

    def __init__(self, fields: Mapping[str, Any], ids: Iterable[str] | None = None) -> None:
        self._fields = dict(fields)
        self.ids = None if ids is None else list(ids)
        if not self._fields:
            raise DataError("a batch needs at least one field")
        sizes = {}
        for name, field in self._fields.items():
            if not (isinstance(field, Ragged) or (isinstance(field, np.ndarray) and field.ndim)):
                raise DataError(
                    f"field {name!r} is a {type(field).__name__}: "
                    "give Ragged.from_list(items) for sequences, or an array with one row an item"
                )
            self.size = sizes[name] = len(field)
        if len(set(sizes.values())) > 1:
            raise DataError(f"the fields of a batch hold different numbers of items: {sizes}")
        if self.ids is not None and len(self.ids) != self.size:
            raise DataError(f"a batch of {self.size} items has {len(self.ids)} ids")

    @staticmethod
    def _of(fields: dict[str, Any], ids: list[str] | None, size: int) -> "Batch":
        """Build from parts that are known to be right."""
        made = Batch.__new__(Batch)
        made._fields, made.ids, made.size = fields, ids, size
        return made

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def items(self) -> ItemsView[str, Any]:
        """The names and fields."""
        return self._fields.items()

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"Batch({self._fields})"


class Feed(dict[str, Any]):
    """A `dict` of tensors alone, with the items' keys in `ids` and the text fields in `meta`.

    `axes` gives the batch axis and the time axis of each padded field: `(0, 1)` as a rule.
    """

    __module__ = "feeders"

    def __init__(
        self,
        tensors: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        ids: Sequence[str] | None = None,
        meta: dict[str, list[Any]] | None = None,
        axes: dict[str, tuple[int, int]] | None = None,
    ) -> None:
        super().__init__(tensors)
        self.ids = ids
        self.meta = meta or {}
        self.axes = axes or {}

    def copy(self) -> "Feed":
        """A shallow copy that keeps `ids` and `meta`."""
        return Feed(self, self.ids, self.meta, self.axes)

    def to(self, *args: Any, **options: Any) -> "Feed":
        """A feed of `tensor.to(...)` for every tensor. A dtype applies to the floats alone."""
        moved = {name: tensor.to(*args, **options) for name, tensor in self.items()}
        for name, tensor in self.items():
            if moved[name].dtype != tensor.dtype and not tensor.is_floating_point():
                moved[name] = tensor.to(moved[name].device)
        return Feed(moved, self.ids, self.meta, self.axes)
