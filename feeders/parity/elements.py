"""Two arrays of one shape, compared element by element."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from feeders.core.types import Array

CHUNK = 1 << 15  # so that the temporaries stay in cache


@dataclass(frozen=True, slots=True)
class Tolerance:
    """A float may be off by `atol + rtol * |reference| + peak_tol * (the largest finite |reference|)`."""

    rtol: float
    atol: float
    peak_tol: float


@dataclass(slots=True)
class Scan:
    """What a pass over the elements found."""

    count: int = 0
    first: int = 0  # the flat position of the first element that differs
    max_error: float = 0.0
    peak: float | None = None  # the largest finite magnitude in a reference of floats


def scan(a: Array, b: Array, tolerance: Tolerance) -> Scan:
    """Compare `a` with the reference `b`: floats within the tolerance, everything else exactly."""
    a, b, found = a.reshape(-1), b.reshape(-1), Scan()
    with np.errstate(all="ignore"):
        if b.dtype.kind in "fc":
            found.peak = max((_peak(b[part]) for part in _chunks(b)), default=0.0)
        for part in _chunks(b):
            x, y = a[part], b[part]
            if not (wrong := x != y).any():
                continue
            if found.peak is None:
                error = _exact_error(x[wrong], y[wrong])
            else:
                floor = tolerance.atol + tolerance.peak_tol * found.peak
                wrong, error = _float_error(x, y, floor, tolerance.rtol)
            if not found.count:
                found.first = part.start + int(wrong.argmax())
            found.count += int(np.count_nonzero(wrong))
            found.max_error = max(found.max_error, error)
    return found


def _chunks(flat: Array) -> Iterator[slice]:
    return (slice(start, start + CHUNK) for start in range(0, len(flat), CHUNK))


def _peak(part: Array) -> float:
    sizes = np.abs(part)
    peak = sizes.max()
    return float(peak if np.isfinite(peak) else sizes[np.isfinite(sizes)].max(initial=0))


def _exact_error(x: Array, y: Array) -> float:
    if x.dtype.kind in "US":
        return 0.0
    if np.result_type(x, y).kind == "f":  # uint64 against a signed type
        return float(np.abs(x.astype(object) - y.astype(object)).max())
    # The subtraction wraps around to the true distance, which may not fit int64.
    return float((np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64)).max())


def _float_error(x: Array, y: Array, floor: float, rtol: float) -> tuple[Array, float]:
    wide = np.result_type(x, y, np.float64)
    x, y = x.astype(wide, copy=False), y.astype(wide, copy=False)
    errors = np.abs(x - y)
    wrong = errors > floor + rtol * np.abs(y)
    if not np.isfinite(errors.max()):
        odd = ~np.isfinite(errors)
        same = _same(x.real, y.real) & _same(x.imag, y.imag)
        wrong[odd] = ~same[odd]
        errors[odd] = np.where(same[odd], 0, np.inf)
    return wrong, float(errors.max())


def _same(x: Array, y: Array) -> Array:
    return np.asarray((x == y) | (np.isnan(x) & np.isnan(y)))
