"""Tensors saved by `torch.save`. Ordinary ones need no PyTorch; the rest are loaded as weights only."""

import math
import re
import struct
import sys
import zipfile
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from feeders.core.errors import DataError, require
from feeders.core.types import Array
from feeders.readers.content import Content, Place, steps

_ZIP, _OLD = b"PK\3\4", b"\x80\2\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"
_ENTRY, _END = b"PK\1\2", b"PK\5\6"
_WINDOW = 4096  # at each end of the file: the small members lie at the start, and the directory at the end
_STORAGES = {
    b"Float": "f", b"Double": "d", b"Half": "e", b"Long": "l", b"Int": "i", b"Short": "h", b"Char": "b",
    b"Byte": "B", b"Bool": "?", b"ComplexFloat": "F", b"ComplexDouble": "D",
}  # fmt: skip

# The pickle of one plain tensor is matched, and never run. `q.` are the pickler's notes to itself.
_INTEGER = rb"K.|M..|J...[\0-\x7f]"
_TUPLE = rb"\)|(?:%b){1,3}[\x85-\x87]q.|\((?:%b){4,32}tq." % (_INTEGER, _INTEGER)
_TENSOR = re.compile(
    rb"\x80\x02ctorch\._utils\n_rebuild_tensor_v2\nq.\(\(X\x07\0\0\0storageq.ctorch\n(\w+)Storage\nq."
    rb"X\x01\0\0\0[0]q.X.\0\0\0[\w:]+q.(?:%b)tq.Q(%b)(%b)(%b)"
    % (_INTEGER, _INTEGER, _TUPLE, _TUPLE)
    + rb"[\x88\x89]ccollections\nOrderedDict\nq.\)Rq.tq.Rq.\.",
    re.DOTALL,
)
_NUMBERS = re.compile(rb"q.|(%b)" % _INTEGER, re.DOTALL)
_DIRECTORY_ENTRY, _MEMBER_HEADER = struct.Struct("<4s6xH12xIH12xI"), struct.Struct("<4s22xHH")


class _Layout(NamedTuple):
    """How a tensor lies in its storage, in bytes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    stop: int
    contiguous: bool


@lru_cache(8192)
def _layout(pickled: bytes) -> _Layout | None:
    if not (match := _TENSOR.fullmatch(pickled)) or match[1] not in _STORAGES:
        return None
    dtype = np.dtype(_STORAGES[match[1]])
    (first,), shape, hops = (
        [int.from_bytes(token[1:], "little") for token in _NUMBERS.findall(part) if token]
        for part in match.groups()[1:]
    )
    if len(shape) != len(hops):
        return None
    axes = list(enumerate(zip(shape, hops, strict=True)))
    contiguous = 0 in shape or all(size == 1 or hop == math.prod(shape[i + 1 :]) for i, (size, hop) in axes)
    start, each = first * dtype.itemsize, dtype.itemsize
    reach = 0 if 0 in shape else 1 + sum((size - 1) * hop for _, (size, hop) in axes)
    return _Layout(
        dtype, tuple(shape), tuple(hop * each for hop in hops), start, start + reach * each, contiguous
    )


def _member(head: bytes, tail: bytes, name: bytes) -> slice | None:
    """Where a member of the ZIP archive lies, if it is stored plainly and its header is within `head`."""
    if (at := tail.rfind(name) - _DIRECTORY_ENTRY.size) < 0:
        return None
    mark, method, size, length, offset = _DIRECTORY_ENTRY.unpack_from(tail, at)
    if (mark, method, length) != (_ENTRY, 0, len(name)) or offset + _MEMBER_HEADER.size > len(head):
        return None
    mark, length, extra = _MEMBER_HEADER.unpack_from(head, offset)
    start = offset + _MEMBER_HEADER.size + length + extra
    return slice(start, start + size) if mark == _ZIP else None


def _ordinary(place: Place, span: int) -> Content | None:
    size = min(span, _WINDOW)
    head = place.files.read(place.file, place.offset, size)
    tail = place.files.read(place.file, place.offset + span - size, size)
    folder = head[_MEMBER_HEADER.size : head.find(b"/", _MEMBER_HEADER.size)]
    pickled, storage = _member(head, tail, folder + b"/data.pkl"), _member(head, tail, folder + b"/data/0")
    order = _member(head, tail, folder + b"/byteorder")
    if not (pickled and storage and (layout := _layout(head[pickled]))):
        return None
    native = head[order] == sys.byteorder.encode() if order else b"/byteorder" not in tail
    if not native or not storage.start + layout.stop <= storage.stop <= span:
        return None
    end = tail.rfind(_END)  # Its record says where the directory lies, which shows if bytes were lost.
    if not 0 <= end <= size - 22 or not tail.startswith(
        _ENTRY, int.from_bytes(tail[end + 16 : end + 20], "little") - span + size
    ):
        return None
    data, stored = place.offset + storage.start + layout.start, layout.stop - layout.start

    def read(first: int, count: int) -> Array:
        raw = np.empty(stored, np.uint8)
        with place.files.open(place.file, data, stored) as stream:
            if stream.readinto(raw) < stored:  # type: ignore[attr-defined]
                raise DataError(f"{place.name} has shrunk since it was opened")
        return steps(np.ndarray(layout.shape, layout.dtype, raw, 0, layout.strides), first, count)

    return Content(layout.dtype, layout.shape, read, data=data if layout.contiguous else None)


def _check_archive(place: Place, span: int) -> None:
    try:
        with zipfile.ZipFile(place.open()) as archive:
            members = archive.filelist
    except Exception as error:  # `zipfile` fails in many ways.
        raise DataError(f"{place.name} is a damaged ZIP or .pt file, or was cut short: {error}") from None
    if not any(member.filename.endswith("/data.pkl") for member in members):
        raise DataError(f"{place.name} is a ZIP or .npz archive, not one array. Save it as .npy")
    if sum(member.file_size for member in members) > span:
        raise DataError(f"{place.name} is not as PyTorch saves it: its parts claim more bytes than it has")


def _through_torch(place: Place) -> Content:
    torch = require("torch", "torch")
    try:
        tensor = torch.load(place.open(), map_location="cpu", weights_only=True)
        if not isinstance(tensor, torch.Tensor):
            raise DataError(f"it holds a {type(tensor).__name__}")
        content = Content(np.dtype("f"), tuple(tensor.shape), partial(steps, np.empty(0)))
        content.checked(place.name, place.span())  # A view may claim any size, and `float` would build it.
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    except Exception as error:  # An unpickler fails in many ways.
        reason = "it is a pickle of more than weights" if "Weights only" in str(error) else str(error)[:200]
        raise DataError(f"{place.name} is not one tensor saved by PyTorch: {reason}") from None
    return Content(array.dtype, array.shape, partial(steps, array))


def inspect(place: Place) -> Content | None:
    if place.head.startswith(_OLD):
        raise DataError(
            f"{place.name} has the format of PyTorch before 1.6, which can't be loaded as weights only"
        )
    if not place.head.startswith(_ZIP):
        return None
    span = place.span()
    if content := _ordinary(place, span):
        return content.checked(place.name, span)
    _check_archive(place, span)
    return _through_torch(place).checked(place.name, span)
