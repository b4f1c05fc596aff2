"""`compare` and `assert_close`: pairing up the fields of two sides, and reporting on them."""

import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from feeders.core.ragged import Ragged
from feeders.parity.elements import Tolerance
from feeders.parity.fields import BARE, IDS, Field, fields_of, is_group, is_ids
from feeders.parity.pair import compare_pair
from feeders.parity.patterns import matching
from feeders.parity.report import Difference, Report
from feeders.parity.values import elements, value_of

type Limit = float | Mapping[str, float]

DEFAULT = Tolerance(rtol=1e-5, atol=1e-6, peak_tol=0.0)
NEAR_ZERO = 10  # times atol: up to there, an error of a tenth of every value would pass


def compare(
    a: Any,
    b: Any,
    *,
    rtol: Limit = DEFAULT.rtol,
    atol: Limit = DEFAULT.atol,
    peak_tol: Limit = DEFAULT.peak_tol,
    only: str | Iterable[str] | None = None,
) -> Report:
    """Compare `a` with the reference `b`, element by element, ignoring padding.

    Each is a tensor, an array, a `Ragged`, or a feed, a table or nested dicts of them. Integers and text
    must be equal. A float may be off by `atol + rtol * |b| + peak_tol * (the field's largest |b|)`.
    A tolerance is a number, or a mapping from names or globs to numbers. `only` selects fields likewise.
    """
    for side in a, b:  # As text, a file's name would match itself.
        if isinstance(side, os.PathLike) or (isinstance(side, str) and side.endswith(".npz")):
            raise TypeError(f"{side} is the name of a file: compare what parity.load reads from it")
    limits = {"rtol": _checked(rtol), "atol": _checked(atol), "peak_tol": _checked(peak_tol)}
    wanted = None if only is None else [only] if isinstance(only, str) else list(only)
    unused = dict.fromkeys(wanted or ())
    a, b = _with_lengths(a, b), _with_lengths(b, a)
    found: list[tuple[float, Difference, int | None]] = []
    errors, near_zero, names = {}, [], set()
    ids: dict[str, list[Any]] = {}
    for place, x, y in _pairs(fields_of(a), fields_of(b, like=a)):
        field = x or y
        assert field is not None
        name = field.name
        names.add(name)
        if is_ids(name):
            ids[name.removesuffix(IDS)] = elements(field.value).ravel().tolist()
            if x and y and (difference := _ids_difference(x, y)):
                found.append((-1, difference, None))
            continue
        if wanted is not None:
            if not (patterns := matching(name, wanted)):
                continue
            for pattern in patterns:
                unused.pop(pattern, None)
        if not (x and y):
            detail = f"missing from {'b' if x else 'a'}"
            found.append((place, Difference(field=name, kind="missing", detail=detail, key=field.key), None))
            continue
        tolerance = Tolerance(**{key: _limit(name, key, limit) for key, limit in limits.items()})
        difference, scan = compare_pair(x, y, tolerance)
        if scan:
            errors[name] = scan.max_error
        if difference:
            found.append((place, difference, _rows(x)))
        elif not elements(y.value).size or (
            scan and scan.peak is not None and scan.peak <= NEAR_ZERO * tolerance.atol
        ):
            near_zero.append(name)
    found.sort(key=lambda entry: entry[0])
    differences = [_keyed(difference, rows, ids, names) for _, difference, rows in found]
    differences += [
        Difference(field=name, kind="missing", detail="missing from both sides") for name in unused
    ]
    return Report(tuple(differences), errors, tuple(near_zero))


def assert_close(
    a: Any,
    b: Any,
    *,
    rtol: Limit = DEFAULT.rtol,
    atol: Limit = DEFAULT.atol,
    peak_tol: Limit = DEFAULT.peak_tol,
    only: str | Iterable[str] | None = None,
) -> None:
    """`compare`, raising `AssertionError` on a mismatch. It warns if no field of a match proves anything."""
    __tracebackhide__ = True
    report = compare(a, b, rtol=rtol, atol=atol, peak_tol=peak_tol, only=only)
    if not report:
        raise AssertionError(str(report))
    if len(report.near_zero) == len(report.errors):
        warnings.warn(str(report), stacklevel=2)


def _checked(limit: Limit) -> Limit:
    for number in limit.values() if isinstance(limit, Mapping) else [limit]:
        if not 0 <= number < math.inf:
            raise ValueError(f"a tolerance must be finite and not negative, but one is {number}")
    return limit


def _limit(name: str, option: str, limit: Limit) -> float:
    if not isinstance(limit, Mapping):
        return limit
    return next((limit[pattern] for pattern in matching(name, limit)), getattr(DEFAULT, option))


def _with_lengths(given: Any, other: Any) -> Any:
    """`(padded, lengths)` as one field. Only sequences on the other side show that a pair means that."""
    pair = isinstance(given, tuple) and len(given) == 2 and is_group(given)
    if pair and not is_group(other) and isinstance(value_of(other), Ragged):
        return {BARE: given[0], f"{BARE}_lengths": given[1]}
    return given


def _pairs(a: Iterator[Field], b: Iterator[Field]) -> Iterator[tuple[float, Field | None, Field | None]]:
    """Fields of the same name, with their place in `a`. Only those that await a partner stay in memory."""
    left: dict[str, tuple[int, Field]] = {}
    right: dict[str, Field] = {}
    for place, (x, y) in enumerate(zip_longest(a, b)):
        if x:
            left[x.name] = place, x
        if y:
            right[y.name] = y
        for name in (field.name for field in (x, y) if field):
            if name in left and name in right:
                yield *left.pop(name), right.pop(name)
    yield from ((place, x, None) for place, x in left.values())
    yield from ((math.inf, None, y) for y in right.values())


def _ids_difference(x: Field, y: Field) -> Difference | None:
    left, right = ([str(key) for key in elements(field.value).ravel().tolist()] for field in (x, y))
    if left == right:
        return None
    at, (first, second) = next(
        (i, keys) for i, keys in enumerate(zip_longest(left, right)) if keys[0] != keys[1]
    )
    detail = f"the ids differ, {first!r} against {second!r}"
    if sorted(left) == sorted(right):
        detail += ": the same items in another order"
    return Difference(field=x.name, kind="ids", detail=detail, item=at, a=first, b=second)


def _rows(field: Field) -> int | None:
    return len(field.value) if np.ndim(elements(field.value)) else None


def _keyed(
    difference: Difference, rows: int | None, ids: dict[str, list[Any]], names: set[str]
) -> Difference:
    """A difference with its item's key, if the nearest feed around it has one id for each of its rows."""
    name, index = difference.field, difference.index
    if index and name.endswith(".grad") and name.removesuffix(".grad") not in names:
        return replace(difference, frame=(), column=())  # a parameter's rows are neither items nor frames
    scope = max((scope for scope in ids if name.startswith(scope)), key=len, default=None)
    if scope is None or len(ids[scope]) != rows:
        return difference
    if index:
        frame = index[1:2] if len(index) == 3 else ()
        difference = replace(difference, item=index[0], frame=frame, column=index[1 + len(frame) :])
    return (
        difference if difference.item is None else replace(difference, key=str(ids[scope][difference.item]))
    )
