"""Checking the keys and values that users give, whatever the format. Errors leave the key to the caller."""

import re
import sys
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.keys import to_bytes
from feeders.core.offsets import offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array
from feeders.core.values import Audio, Posterior
from feeders.limits import KEY_BYTES, RECORD_BYTES
from feeders.readers.decode import WORD

_BOM = "\ufeff".encode()
_KEY = re.compile(rb"(?!%s)[^\0- \x7f\xff]{1,%d}" % (_BOM, KEY_BYTES))
_PLAIN = 0x101  # NumPy's flags for C-contiguous and aligned
_SORTS = {"f": "vector", "i": "int-vector", "u": "int-vector", "b": "int-vector"}


def checked_key(key: object) -> bytes:
    if type(key) is str and key.isprintable() and " " not in key and 0 < len(key) <= KEY_BYTES // 4:
        return key.encode()
    if not isinstance(key, str):
        raise DataError(f"a key must be a str, not {type(key).__name__}")
    try:
        raw = to_bytes(key)
    except UnicodeEncodeError:
        raise DataError("the key is not valid Unicode") from None
    if _KEY.fullmatch(raw):
        return raw
    if len(raw) > KEY_BYTES:
        raise DataError(f"the key has {len(raw):,} bytes, over the limit of {KEY_BYTES}")
    if raw.startswith(_BOM):
        raise DataError("the key starts with a byte order mark. Read its file as utf-8-sig")
    raise DataError("a key can't hold white space or control codes" if raw else "a key can't be empty")


def is_ready(array: Array) -> bool:
    """Whether its memory can be written as it lies."""
    return array.flags.num & _PLAIN == _PLAIN and array.nbytes <= RECORD_BYTES


def as_array(value: Any) -> Array:
    """Real numbers, C-contiguous and in the machine's byte order."""
    if type(value) is not np.ndarray:
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            unknown = value.is_floating_point() and value.element_size() < 4 and value.dtype != torch.float16
            value = (value.float() if unknown else value).numpy(force=True)  # NumPy has no bfloat16.
        elif isinstance(value, np.ndarray) and np.ma.is_masked(value):
            raise DataError("the array has masked values. Fill them first")
        try:
            value = np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:
            raise DataError(f"the value is not an array of numbers: {error}") from None
    array: Array = value
    dtype = array.dtype
    if dtype.kind not in _SORTS or dtype.itemsize > 8:
        raise DataError(f"the value holds {dtype}, not real numbers of up to 64 bits")
    if array.nbytes > RECORD_BYTES:
        raise DataError(f"shape {array.shape} is over the limit of {RECORD_BYTES >> 30} GiB")
    if is_ready(array) and dtype.isnative:
        return array
    return np.array(array, dtype.newbyteorder("="), order="C")


def exactly(array: Array, dtype: type) -> Array | None:
    """The same numbers in another dtype, or None if any would change."""
    if array.dtype.type is dtype:
        return array
    with np.errstate(invalid="ignore", over="ignore"):
        cast: Array = array.astype(dtype)
        return cast if ((cast == array) & (cast.astype(array.dtype) == array)).all() else None


def classify(value: Any, expected: str | None) -> tuple[str, Any]:
    """A value's kind, and the value as an array, `Audio`, `Posterior` or tuple of words.

    `expected` decides where the value itself can't, as with an empty list.
    """
    if isinstance(value, Audio):
        return "audio", _audio(*value)
    if type(value) is not np.ndarray or value.dtype.kind in "UO":
        if isinstance(value, Posterior):
            return "posterior", _posterior(*value)
        if isinstance(value, str):
            return "token", tuple(WORD.findall(value))
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "UO":
            value = value.tolist()
        if isinstance(value, tuple | list):
            if isinstance(value, tuple) and len(value) == 2:
                for samples, rate in (value, value[::-1]):  # Scipy and kaldiio put the rate first.
                    if getattr(samples, "ndim", 0) and isinstance(rate, int | np.integer):
                        return "audio", _audio(samples, rate)
            if isinstance(value[0], str) if value else (expected or type(value)) in ("token", tuple):
                return "token", tuple(value)
            if expected == "posterior":
                return "posterior", _frames(value)
            if not value and expected != "audio":
                shape = (0, 0) if expected == "matrix" else (0,)
                return expected or "int-vector", np.empty(
                    shape, "f" if expected in ("matrix", "vector") else "i"
                )
    array = as_array(value)
    return "matrix" if array.ndim > 1 else _SORTS[array.dtype.kind], array


def _audio(samples: Any, rate: Any) -> Audio:
    if not isinstance(rate, (int, float, np.integer, np.floating)) or not 0 < rate < 1 << 31 or rate % 1:
        raise DataError(f"the rate {rate!r} is not a whole number of samples a second")
    return Audio(as_array(samples), int(rate))


def _frames(frames: Any) -> Posterior:
    try:
        ids, weights = [id for frame in frames for id, _ in frame], [w for frame in frames for _, w in frame]
        offsets = offsets_of([len(frame) for frame in frames])
    except (TypeError, ValueError):
        raise DataError(
            "a posterior is a feeders.Posterior, or a list of (id, weight) pairs for each frame"
        ) from None
    return _posterior(Ragged(as_array(ids), offsets), Ragged(as_array(weights), offsets))


def _posterior(ids: Any, weights: Any) -> Posterior:
    if not all(
        isinstance(part, Ragged) and len(part.levels) == 1 and not part.step_shape for part in (ids, weights)
    ):
        raise DataError(
            "a posterior's ids and weights must each be a Ragged of numbers, with one item a frame"
        )
    if ids.offsets is not weights.offsets and not np.array_equal(ids.offsets, weights.offsets):
        raise DataError("the posterior's ids and weights differ in their lengths")
    return Posterior(ids, weights)
