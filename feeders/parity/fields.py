"""Feeds, tables and nested containers as one stream of named fields."""

import re
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from itertools import count, takewhile
from typing import Any

from numpy.lib.npyio import NpzFile

from feeders.core.batch import Batch, Feed
from feeders.core.errors import DataError
from feeders.core.ragged import Ragged
from feeders.core.types import Array
from feeders.parity.padding import Axes, fold, restates
from feeders.parity.values import Value, is_a, is_literal, value_of, with_lod

BARE = "value"
IDS = "__ids__"
LOD = re.compile(r"(.*)\.lod\d+", re.DOTALL)
COMPANIONS = ("_lengths", "_mask")


@dataclass(frozen=True, slots=True)
class Field:
    """One array or `Ragged`, named by its path."""

    name: str
    value: Value
    source: Any = None  # the tensor that it was made from
    axes: Axes | None = None  # the source's batch and time axes, if it was padded
    key: str | None = None  # its key, if it is one item of a table
    remark: str = ""  # why its lengths or mask were not used


def is_ids(name: str) -> bool:
    """Whether this field holds the keys of a feed's items."""
    return name.rpartition("/")[2] == IDS


def is_group(given: object) -> bool:
    """Whether this holds fields, rather than being one."""
    if isinstance(given, tuple) and hasattr(given, "_fields"):
        return not is_a(given, "torch.nn.utils.rnn", "PackedSequence")
    return isinstance(given, Mapping) or (isinstance(given, list | tuple) and not is_literal(given))


def fields_of(given: Any, *, like: Any = None, name: str = "", skip_none: bool = False) -> Iterator[Field]:
    """Every field, read only when its turn comes. Keys that the mapping `like` has come in its order."""
    seen = set()
    for field in _walk(given, name if name or is_group(given) else BARE, like, skip_none):
        if field.name in seen:
            raise DataError(f"two fields are both named {field.name!r}")
        seen.add(field.name)
        yield field


def _walk(given: Any, name: str, like: Any, skip_none: bool) -> Iterator[Field]:
    if given is None and skip_none:
        return
    if not is_group(given):
        try:
            value = value_of(given)
        except DataError as error:
            raise DataError(f"field {name!r}: {error}") from None
        yield Field(name, value, given)
        return
    prefix = f"{name}/" if name else ""
    if not isinstance(given, Mapping):
        for label, part in zip(getattr(given, "_fields", count()), given, strict=False):
            yield from _walk(part, f"{prefix}{label}", None, skip_none)
        return
    keys = list(given)
    if isinstance(like, Mapping):
        places = {key: place for place, key in enumerate(like)}
        keys.sort(key=lambda key: places.get(key, len(places)))
    if not isinstance(given, MutableMapping | Batch | NpzFile):
        # A table: its keys name items, so none of them is another's lengths.
        for key in keys:
            for field in _walk(given[key], f"{prefix}{key}", None, skip_none):
                yield replace(field, key=str(key))
        return
    if isinstance(given, Feed | Batch) and given.ids is not None:
        yield from _walk([str(key) for key in given.ids], prefix + IDS, None, skip_none)
    yield from _entries(given, keys, prefix, skip_none)
    if isinstance(given, Feed):
        for key, text in given.meta.items():
            yield from _walk(text, prefix + key, None, skip_none)


def lod_names(name: str, present: Any) -> list[str]:
    """Those of `NAME.lod0`, `NAME.lod1`, ... that are present, with no gap."""
    return list(takewhile(present.__contains__, (f"{name}.lod{level}" for level in count())))


def _attached(key: Any, present: set[Any]) -> list[str]:
    """The keys that may be parts of this one."""
    if not isinstance(key, str):
        return []
    return lod_names(key, present) + [key + suffix for suffix in COMPANIONS if key + suffix in present]


def _entries(group: Mapping[Any, Any], keys: list[Any], prefix: str, skip_none: bool) -> Iterator[Field]:
    """Each entry with its parts joined to it. What turns out to be no part of it is a field of its own."""
    present = set(keys)
    owned = {other for key in keys for other in _attached(key, present)}
    waiting = [key for key in reversed(keys) if key not in owned]
    while waiting:
        key = waiting.pop()
        given, attached = group[key], _attached(key, present)
        fields = _walk(given, f"{prefix}{key}", None, skip_none)
        if attached and given is not None and not is_group(given):
            field, used = _joined(next(fields), group, key, attached)
            attached = sorted(set(attached) - set(used))
            yield field
        yield from fields
        waiting += reversed(attached)


def _joined(field: Field, group: Mapping[str, Any], key: str, attached: list[str]) -> tuple[Field, list[str]]:
    """A field with its offsets, lengths and mask, and the keys that went into it."""
    parts = {other: array for other in attached if (array := _plain(group[other])) is not None}
    lod, used = lod_names(key, parts), []
    companions = [key + suffix for suffix in COMPANIONS if key + suffix in parts]
    lengths, mask = (parts.get(key + suffix) for suffix in COMPANIONS)
    axes = group.axes.get(key) if isinstance(group, Feed) else None
    try:
        if lod and not isinstance(field.value, Ragged):
            field, used = replace(field, value=with_lod(field.value, [parts[other] for other in lod])), lod
        if isinstance(field.value, Ragged):
            return field, used + (companions if restates(field.value, lengths, mask) else [])
        # A feed or a batch says which fields are padded: there, a name alone is no evidence.
        if len(companions) >= (2 if isinstance(group, Feed | Batch) and not axes else 1):
            ragged, axes = fold(field.value, lengths, mask, axes)
            return replace(field, value=ragged, axes=axes), companions
    except DataError as error:
        return replace(field, remark=f"{' and '.join(lod or companions)} could not be used: {error}"), used
    return field, used


def _plain(given: Any) -> Array | None:
    if is_group(given):
        return None
    try:
        value = value_of(given)
    except DataError:
        return None  # raised again, with its name, when it is read as a field
    return None if isinstance(value, Ragged) else value
