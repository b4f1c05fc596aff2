"""`save` and `load`: how fields are laid out in an NPZ file."""

import json
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from feeders.core.batch import Feed
from feeders.core.errors import DataError
from feeders.core.ragged import Ragged
from feeders.core.types import Array, PathLike
from feeders.parity.fields import BARE, COMPANIONS, IDS, LOD, Field, fields_of, is_group
from feeders.parity.npz import read_npz, write_npz
from feeders.parity.values import Value, elements

# JSON, written only where the names alone would be misread: {"bare": bool, "axes": {name: time axis}}.
LAYOUT = "__layout__"


def save(path: PathLike, x: Any) -> None:
    """Write anything that `compare` takes to a plain NPZ file, atomically. Offsets go in `NAME.lod0`, ...."""
    write_npz(path, _entries(x))


def _entries(x: Any) -> Iterator[tuple[str, Array]]:
    names: set[str] = set()
    axes = {}
    for field in fields_of(x):
        if LOD.fullmatch(field.name) or field.name == LAYOUT or "\0" in field.name:
            raise DataError(f"a field named {field.name!r} can't be saved: it would not be read back as one")
        if isinstance(field.value, Ragged) and field.value.axis:
            axes[field.name] = field.value.axis + 1
        for name, array in _arrays(field):
            if name in names:
                raise DataError(f"the field {name!r} collides with the lengths of a padded field")
            names.add(name)
            yield name, array
    if masks := [f"{name}_mask" for name in axes if f"{name}_mask" in names]:
        raise DataError(f"the field {masks[0]!r} would be read back as the mask of a padded field")
    if not is_group(x) or any(name + suffix in names for name in names for suffix in COMPANIONS):
        yield LAYOUT, np.array(json.dumps({"bare": not is_group(x), "axes": axes}))


def _arrays(field: Field) -> Iterator[tuple[str, Array]]:
    name, value = field.name, field.value
    if not isinstance(value, Ragged):
        yield name, value
    elif value.axis:  # LoD divides only the first axis, so Fluid takes images padded
        yield name, value.padded()
        yield f"{name}_lengths", value.lengths
    else:
        yield name, value.values
        yield from ((f"{name}.lod{depth}", level) for depth, level in enumerate(value.levels))


def load(path: PathLike) -> Any:
    """Read an NPZ file as a `Feed` of arrays and `Ragged`, or as the one value that was saved.

    Nested names are joined by `/`. A damaged file raises `DataError`.
    """
    try:
        return _decoded(read_npz(path))
    except DataError as error:
        raise DataError(f"{os.fspath(path)}: {error}") from None


def _decoded(arrays: dict[str, Array]) -> Feed | Value:
    declared = LAYOUT in arrays
    bare, axes = _layout(arrays.pop(LAYOUT)) if declared else (False, {})
    if declared:
        arrays = Feed(arrays, axes={name: (0, time) for name, time in axes.items()})
    fields = {field.name: field for field in fields_of(arrays)}
    for name in fields:
        if offsets := LOD.fullmatch(name):
            owner = fields.get(offsets[1])
            raise DataError(
                owner.remark if owner and owner.remark else f"{name!r} belongs to no array or level"
            )
    for name in axes:
        if name not in fields or fields[name].axes is None:
            raise DataError(f"the padded field {name!r} is missing, or has no lengths that fit it")
    if bare:
        if list(fields) != [BARE]:
            raise DataError(f"it should hold one field, {BARE!r}")
        return fields[BARE].value
    ids = fields.pop(IDS, None)
    keys = None if ids is None else [str(key) for key in elements(ids.value).ravel().tolist()]
    return Feed({name: field.value for name, field in fields.items()}, keys)


def _layout(entry: Array) -> tuple[bool, dict[str, int]]:
    try:
        layout = json.loads(entry.item())
    except (TypeError, ValueError, RecursionError):
        layout = None
    match layout:
        case {"bare": bool(bare), "axes": dict(axes)} if all(
            isinstance(axis, int) and 0 < axis < 64 for axis in axes.values()
        ):
            return bare, axes
    raise DataError(f"entry {LAYOUT!r} is not a layout")
