"""Kaldi's objects, each as a head and a body."""

import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.types import Array
from feeders.core.values import Posterior
from feeders.kernels import record as r
from feeders.limits import LINE_BYTES, RECORD_BYTES
from feeders.writers.sound import wave
from feeders.writers.values import as_array, exactly


class Uncompressed(NamedTuple):
    """A matrix whose codes will take `size` bytes."""

    matrix: Array
    codec: int
    size: int


type Body = bytes | memoryview | Array | Uncompressed
type Encoded = tuple[bytes, Body]

_MATRIX, _VECTOR = struct.Struct("<5sbibi").pack, struct.Struct("<5sbi").pack
_COMPRESSED = struct.Struct("<ffii").pack
_TOKENS = {r.CM: b"\0BCM ", r.CM2: b"\0BCM2 ", r.CM3: b"\0BCM3 "}
_CODECS = {2: r.CM, 3: r.CM2, 4: r.CM2, 5: r.CM3, 6: r.CM3, 7: r.CM3}
_FIXED = {4: (-32768, 65535), 6: (0, 255), 7: (0, 1)}  # minimum and range
_WORD = re.compile(r"[^\0- \x7f\ud800-\udfff]+")
_LARGEST = float(np.finfo(np.float32).max)


def encoder(kind: str, text: bool, method: int) -> Callable[[Any], Encoded]:
    """The function that encodes values of one kind."""
    if method:
        return (lambda value: _compressed(value, method)) if kind == "matrix" else _incompressible
    if kind == "int-vector":
        return _ints(text)
    binary = {"matrix": _matrix, "vector": _vector, "posterior": _pairs}
    printed = {
        "matrix": _text_matrix,
        "vector": _text_vector,
        "posterior": _text_pairs,
    }
    encoders: dict[str, Any] = {"audio": wave, "token": _words, **(printed if text else binary)}
    return encoders[kind]  # type: ignore[no-any-return]


def _incompressible(_: Any) -> Encoded:
    raise DataError("only matrices can be compressed")


def _floats(array: Array, ndim: int) -> Array:
    """Float32 or float64, whichever holds the values exactly."""
    if array.ndim != ndim:
        raise _shapeless(array)
    if array.dtype.char in "fd":
        return array
    for dtype in (np.float32, np.float64):
        if (cast := array.astype(dtype) if array.itemsize <= 2 else exactly(array, dtype)) is not None:
            return as_array(cast)
    raise DataError("the integers are too large for Kaldi's floats to hold exactly")


def _shapeless(array: Array) -> DataError:
    return DataError(
        f"Kaldi's tables hold vectors and matrices, not shape {array.shape}. HDF5 takes any shape"
    )


@lru_cache(4096)
def matrix_head(rows: int, cols: int, each: int) -> bytes:
    """For values of `each` bytes. An empty matrix has neither rows nor columns."""
    return _MATRIX(b"\0BFM " if each == 4 else b"\0BDM ", 4, cols and rows, 4, rows and cols)


def _matrix(array: Array) -> Encoded:
    if array.ndim != 2 or array.dtype.char != "f":
        array = _floats(array, 2)
    rows, cols = array.shape
    return matrix_head(rows, cols, array.itemsize), array


def _vector(array: Array) -> Encoded:
    array = _floats(array, 1)
    return _VECTOR(b"\0BFV " if array.itemsize == 4 else b"\0BDV ", 4, len(array)), array


def _singles(array: Array) -> Array:
    if array.dtype.char == "f":
        return array
    try:
        with np.errstate(over="raise"):
            return array.astype(np.float32)
    except FloatingPointError:
        raise DataError("a value is too large for float32") from None


def _compressed(array: Array, method: int) -> Encoded:
    array = _singles(_floats(array, 2))
    if not array.size:  # Kaldi's own empty compressed matrix spoils the key after it.
        return _matrix(array)
    least, span, finite = kernels.encode.spread(array)
    if method in _FIXED:
        least, span = _FIXED[method]
    if not finite or span > _LARGEST:
        raise DataError(f"{'a range past float32' if finite else 'inf and nan'} can't be compressed")
    rows, cols = array.shape
    codec = _CODECS.get(method) or (r.CM if rows > 8 else r.CM2)
    size = cols * (rows + 8 if codec == r.CM else 2 * rows if codec == r.CM2 else rows)
    return _TOKENS[codec] + _COMPRESSED(least, span, rows, cols), Uncompressed(array, codec, size)


def _int32(array: Array) -> Array:
    if (cast := exactly(array, np.int32)) is None:
        with np.errstate(invalid="ignore"):
            raise DataError(f"the value {array[array.astype(np.int32) != array][0]} is not an int32")
    return cast


def _ints(text: bool) -> Callable[[Array], Encoded]:
    """Each body lies in room that the next one takes over."""
    room, put, each = np.empty(1 << 16, np.uint8), kernels.encode.ints, 12 if text else 5
    view, head = room.data, b"" if text else b"\0B"

    def encode(array: Array) -> Encoded:
        if array.ndim != 1:
            if array.ndim or not text:
                raise _shapeless(array)
            array = array.reshape(1)  # One number, as in utt2num_frames, is printed like a vector of one.
        if array.dtype.char not in "il":
            array = _int32(array)
        out = room if each * len(array) < 65_000 else np.empty(each * len(array) + 5, np.uint8)
        if (size := put(array, text, out)) < 0:
            _int32(array)
        if out is room:
            return head, view[:size]
        return _line(out[:size]) if text else (head, _record(out))

    return encode


def _pairs(posterior: Posterior, text: bool = False) -> Encoded:
    ids, weights = _int32(as_array(posterior.ids.values)), _singles(as_array(posterior.weights.values))
    body = kernels.encode.pairs(np.array(posterior.ids.offsets), ids, weights, text)
    return _line(body) if text else (b"\0B", _record(body))


def _text_pairs(posterior: Posterior) -> Encoded:
    return _pairs(posterior, text=True)


def _words(words: tuple[Any, ...]) -> Encoded:
    for word in words:
        if not (isinstance(word, str) and _WORD.fullmatch(word)):
            raise DataError(f"{word!r:.60} is not a token: a str with no white space or control codes")
    return _line(" ".join([*words, "\n"]).encode())


def _printed(matrix: Array, indented: bool) -> bytes:
    body: bytes = kernels.encode.print_rows(matrix, indented).tobytes()
    if len(body) > LINE_BYTES:
        _line(max(body.split(b"\n"), key=len))
    return _record(body + b"]\n")


def _text_matrix(array: Array) -> Encoded:
    return (b" [", _printed(_floats(array, 2), True)) if array.size or array.ndim != 2 else (b"", b" [ ]\n")


def _text_vector(array: Array) -> Encoded:
    return (b" [ ", _printed(_floats(array, 1)[None], False)) if array.size else (b"", b" [ ]\n")


def _line(body: bytes | Array) -> Encoded:
    """What the readers would refuse is not written."""
    if len(body) > LINE_BYTES - 8:
        raise DataError(f"a line of {len(body):,} bytes is over the limit of {LINE_BYTES >> 20} MiB")
    return b"", body


def _record[T: (bytes, Array)](body: T) -> T:
    if len(body) > RECORD_BYTES - 8:
        raise DataError(f"a record of {len(body):,} bytes is over the limit of {RECORD_BYTES >> 30} GiB")
    return body
