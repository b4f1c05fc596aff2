"""One field against its reference: first the layout, then the elements."""

from dataclasses import replace
from typing import Any

import numpy as np

from feeders.core.ragged import Ragged
from feeders.core.types import Ints
from feeders.parity.elements import Scan, Tolerance, scan
from feeders.parity.fields import Field
from feeders.parity.padding import unpad
from feeders.parity.report import Difference
from feeders.parity.values import KINDS, Value, elements


def compare_pair(a: Field, b: Field, tolerance: Tolerance) -> tuple[Difference | None, Scan | None]:
    """How two fields differ, and the scan of their elements if their layouts allow one."""
    x, y = _lifted(a.value, b.value), _lifted(b.value, a.value)
    if difference := _layout_difference(a.name, x, y):
        remarks = "".join(f". In {side}, {f.remark}" for side, f in (("a", a), ("b", b)) if f.remark)
        return replace(difference, key=a.key or b.key, detail=difference.detail + remarks), None
    left, right = elements(x), elements(y)
    found = scan(left, right, tolerance)
    if not found.count:
        return None, found
    first, second = left.flat[found.first], right.flat[found.first]
    shown = [repr(one.item()) if one.dtype.kind in "US" else str(one) for one in (first, second)]
    detail = f"{shown[0]} against {shown[1]}; {found.count:,} of {left.size:,} elements differ"
    if left.dtype.kind not in "US":
        detail += f", largest error {found.max_error:.3g}"
    difference = Difference(
        field=a.name,
        kind="values",
        detail=detail,
        key=a.key or b.key,
        a=first.item(),
        b=second.item(),
        count=found.count,
        max_error=found.max_error,
        **_place(x, found.first),
    )
    return difference, found


def _lifted(value: Value, other: Value) -> Value:
    """A dense array in the other side's ragged layout, if that layout needs no padding to fill it."""
    if isinstance(value, Ragged) or not isinstance(other, Ragged) or value.shape[:1] != (len(other),):
        return value
    lengths = [np.diff(level) for level in other.levels]
    if len(lengths) == 2 and value.shape[1:] == (1,) and all((level == 1).all() for level in lengths):
        return Ragged(value, other.levels)  # the start of a beam search
    if value.ndim <= len(lengths) + other.axis:
        return value
    if other.axis:
        full = (lengths[0] == value.shape[other.axis + 1]).all()
        return unpad(value, lengths[0], (0, other.axis + 1)) if full else value
    if all((level == width).all() for level, width in zip(lengths, value.shape[1:], strict=False)):
        return Ragged(value.reshape(len(other.values), *value.shape[len(lengths) + 1 :]), other.levels)
    return value


def _layout_difference(name: str, x: Value, y: Value) -> Difference | None:
    left, right = elements(x), elements(y)
    shapes = [left.shape, right.shape]
    kinds = KINDS[left.dtype.kind], KINDS[right.dtype.kind]
    if isinstance(x, Ragged) and isinstance(y, Ragged) and (len(x.levels), x.axis) == (len(y.levels), y.axis):
        if difference := _lengths_difference(name, x, y):
            return difference
        if kinds == ("integer", "integer") or not len(left):
            # Paddle's integer sequences are [total, 1].
            shapes = [shape[:1] if shape[1:] == (1,) else shape for shape in shapes]
    elif isinstance(x, Ragged) or isinstance(y, Ragged):
        return Difference(field=name, kind="lod", detail=f"{_described(x)} against {_described(y)}")
    if shapes[0] != shapes[1]:
        return Difference(field=name, kind="shape", detail=f"{_described(x)} against {_described(y)}")
    if kinds[0] != kinds[1] and left.size:
        return Difference(field=name, kind="dtype", detail=f"dtype {left.dtype} against {right.dtype}")
    return None


def _lengths_difference(name: str, x: Ragged, y: Ragged) -> Difference | None:
    if len(x) != len(y):
        return Difference(field=name, kind="lengths", detail=f"{len(x)} items against {len(y)}")
    for depth, levels in enumerate(zip(x.levels, y.levels, strict=True)):
        left, right = map(np.diff, levels)
        if (wrong := left != right).any():
            at, count = int(wrong.argmax()), int(wrong.sum())
            item, *frame = _path(x.levels[:depth], at)
            detail = f"length {left[at]} against {right[at]}; {count:,} of {len(left):,} lengths differ"
            return Difference(
                field=name,
                kind="lengths",
                detail=detail + (f" at LoD level {depth}" if len(x.levels) > 1 else ""),
                item=item,
                frame=tuple(frame),
                a=int(left[at]),
                b=int(right[at]),
                count=count,
            )
    return None


def _described(value: Value) -> str:
    if not isinstance(value, Ragged):
        return f"shape {list(value.shape)}"
    levels = f" in {len(value.levels)} LoD levels" if len(value.levels) > 1 else ""
    axis = f", ragged on axis {value.axis}" if value.axis else ""
    return f"{len(value)} sequences{levels} (LoD or lengths{axis}) with values {list(value.values.shape)}"


def _path(levels: tuple[Ints, ...], row: int) -> list[int]:
    """The item that owns a row, and then the row's place in each level."""
    path = []
    for level in reversed(levels):
        owner = int(np.searchsorted(level, row, side="right")) - 1
        path.append(row - int(level[owner]))
        row = owner
    return [row, *reversed(path)]


def _place(value: Value, position: int) -> dict[str, Any]:
    index = tuple(map(int, np.unravel_index(position, elements(value).shape)))
    if isinstance(value, Ragged):
        item, *frame = _path(value.levels, index[0])
        return {"item": item, "frame": tuple(frame), "column": index[1:]}
    return {"index": index} | ({"frame": index[:1], "column": index[1:]} if len(index) <= 2 else {})
