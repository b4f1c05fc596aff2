"""`Located`: items at known places in files, each described when it is first needed."""

import io
import math
import threading
from functools import cached_property
from typing import IO, Any

import numpy as np

from feeders import kernels
from feeders.core import prefetch
from feeders.core.errors import DataError
from feeders.core.keys import Keys
from feeders.core.types import Array, Ints
from feeders.kernels import record as r
from feeders.limits import KEY_BYTES, LINE_BYTES, RECORD_BYTES
from feeders.readers import formats
from feeders.readers.content import Content, Place
from feeders.readers.faults import FAULTS, explain
from feeders.readers.files import Files
from feeders.readers.records import OnFault, Opened, RecordSource
from feeders.readers.streams import BLOCK

_PART = 1024  # records that a thread describes at a time
_FORMS = threading.Lock()
SAMPLE = 256  # records looked at, when none of them proves the table's kind


def settle_kind(records: Array) -> tuple[str | None, bool]:
    """The kind of a table with these records, described as ANY, and whether one of them proves it."""
    if len(records) and (first := records[0])["codec"] <= r.FOREIGN and first["kind"] < r.GUESSED:
        return r.KINDS[first["kind"]], True
    good = records[records["codec"] <= r.FOREIGN]
    proven = good["kind"][good["kind"] < r.GUESSED]
    if len(proven):
        return r.KINDS[proven[0]], True
    filled = good[good["count"] > 0] if good["count"].any() else good
    return r.KINDS[(filled["kind"] & 7).min()] if len(filled) else None, False


def kind_of(content: Content) -> int:
    if content.rate:
        return r.AUDIO
    return r.MATRIX if len(content.shape) > 1 else r.INT_VECTOR if content.dtype.kind in "biu" else r.VECTOR


class Located(RecordSource):
    """Kernels describe Kaldi's objects and waves; the rest is offered to each of the other formats."""

    listed = True

    def __init__(
        self, name: str, keys: Keys, files: Files, kind: str | None, dtype: np.dtype[Any] | None
    ) -> None:
        super().__init__(name, keys, files, dtype)
        self._given = kind
        if kind:
            self.kind = kind

    def locate(self, rows: Ints) -> Array:
        """Records with `file`, `offset` and perhaps `size`; FOREIGN where only `content` can find it."""
        return np.zeros(len(rows), r.RECORD)

    def narrow(self, rows: Ints, records: Array, on_fault: OnFault) -> None:
        """Reduce records to the parts that are wanted."""

    @cached_property
    def kind(self) -> str | None:  # type: ignore[override]
        for count in (1, SAMPLE):
            records = self._probe(np.arange(min(count, len(self.keys))), None, lambda *_: None, None)
            kind, proven = settle_kind(records)
            if proven:
                break
        return kind

    def content(self, row: int, record: Any) -> Content:
        if content := self._inspect(self.locate(np.array([row]))[0]):
            return content
        raise DataError(explain(self.files, record, r.NO_RECORD, self._given, self.listed))

    def _inspect(self, located: Any) -> Content | None:
        file, offset = int(located["file"]), int(located["offset"])
        head = self.files.read(file, offset, 128)
        return formats.inspect(Place(self.files, file, offset, int(located["size"]), head, self.dtype))

    def adopt(self, record: Any, content: Content) -> tuple[Any, ...]:
        """A record for an item that a library opened."""
        shape, kind = content.shape, kind_of(content)
        if self._given and r.KINDS[kind] != self._given and (self._given, kind) != ("vector", r.INT_VECTOR):
            raise DataError(
                f"the item is of kind {r.KINDS[kind]!r}, but the table is read as kind={self._given!r}"
            )
        form = (r.SCALAR, r.FLAT, r.TABLE)[len(shape)] if len(shape) < 3 else self._form(shape[1:])
        rows, cols = (shape or (1,))[0], math.prod(shape[1:])
        if rows and not cols:
            raise DataError(f"the item has shape {shape}: steps with no values")
        codec = r.FOREIGN if content.data is None else r.RAW
        place = record["offset"], content.data or 0, content.nbytes, rows, 0, rows, record["file"]
        return *place, cols, 0, cols, form, content.rate, 0, 0, codec, ord(content.dtype.char), kind

    def _form(self, step: tuple[int, ...]) -> int:
        with _FORMS:
            return self.forms.setdefault(step, r.SCALAR + 1 + len(self.forms))

    def mark_stale(self, records: Array, strangers: Ints) -> int:
        """Give a fault to those of these records, stored under other keys, that the list can't mean."""
        return 0

    def _by_kernel(self, rows: Ints, records: Array, kind: str | None) -> int:
        """Describe the records that a kernel can, and give the count of the others."""
        if len(records) > _PART:
            parts = (slice(at, at + _PART) for at in range(0, len(records), _PART))
            return sum(prefetch.ordered(lambda part: self._by_kernel(rows[part], records[part], kind), parts))
        keys, number = self.keys, r.KINDS.index(kind)
        left, strangers = kernels.index.probe(
            self.files.handles, records, number, keys.blob, keys.offsets, rows
        )
        return left + self.mark_stale(records, strangers) if len(strangers) else left

    def _probe(self, rows: Ints, kind: str | None, on_fault: OnFault, opened: Opened) -> Array:
        records = self.locate(rows)
        if not self._by_kernel(rows, records, kind):
            return records
        positions = np.flatnonzero(records["codec"] >= r.FOREIGN).tolist()
        found = self.each(lambda i: self._open(rows[i], records[i], kind, i, opened), positions)
        for i, record in zip(positions, found, strict=True):
            if isinstance(record, str):
                records["codec"][i] = r.NO_RECORD
                on_fault(i, record)
            else:
                records[i] = record
        direct = [i for i in positions if records["codec"][i] == r.RAW]
        if direct:
            stamped = records[direct]
            kernels.index.stamp(self.files.handles, stamped)
            records[direct] = stamped
        return records

    def _open(
        self, row: int, record: Any, kind: str | None, position: int, opened: Opened
    ) -> tuple[Any, ...] | str:
        """The record of an item that the kernel could not describe, or what is wrong with it."""
        fault = int(record["codec"])
        try:
            if fault == r.FOREIGN:
                content: Content | None = self.content(row, record)
            else:
                head = self.files.read(record["file"], record["offset"], 12)
                riff = head[:4] in (b"RIFF", b"RIFX") and head[8:] != b"WEBP"
                content = (
                    None
                    if riff or fault in (r.STALE, r.CHANGED)
                    else self._inspect(self.locate(np.array([row]))[0])
                )
            if not content:
                return explain(self.files, record, fault, kind, self.listed)
            if kind in ("token", "posterior"):
                return f"the item is of kind {r.KINDS[kind_of(content)]!r}, but the table is of kind {kind!r}"
            if opened is not None:
                opened[position] = content
            return self.adopt(record, content)
        except DataError as error:
            return str(error)

    def describe(self, rows: Ints, on_fault: OnFault, opened: Opened = None) -> Array:
        records = self._probe(rows, self.kind, on_fault, opened)
        self.narrow(rows, records, on_fault)
        return records

    def quick_records(self, rows: Ints) -> Array | None:
        if self.index is not None:
            return self.records(rows)
        records, faults = self.locate(rows), []
        if not self.kind or self._by_kernel(rows, records, self.kind):
            return None
        self.narrow(rows, records, lambda *fault: faults.append(fault))
        return None if faults else records


def keyless_bytes(name: str, stream: io.IOBase | IO[bytes]) -> bytearray:
    """All of a stream that holds one item. If its start is past a limit, the rest is not waited for."""
    data = bytearray()
    while block := stream.read(BLOCK):
        data += block
        if len(data) > RECORD_BYTES:
            raise DataError(f"{name} gives more than the limit of {RECORD_BYTES >> 30} GiB")
        if len(data) - len(block) <= LINE_BYTES + 2 < len(data):
            start, record = Files.of_memory(name, b"k " + data), np.zeros(1, r.RECORD)
            key, stop = np.empty(KEY_BYTES, np.uint8), np.zeros(1, np.int64)
            fault = kernels.index.scan(start.handles, 0, False, r.ANY, record, key, stop)[2]
            if fault in (r.LONG_LINE, r.TOO_BIG):
                raise DataError(f"{name}, offset 0: {FAULTS[fault]}")
    return data


def content_of(name: str, data: bytes, kind: str | None, dtype: np.dtype[Any] | None) -> Content:
    """The item that these bytes hold, whatever its format."""
    source = Nameless(name, Files.of_memory(name, data), kind, dtype)
    source.prepare()
    record = source.records(np.zeros(1, np.int64))
    if source.kind in ("token", "posterior"):
        raise DataError(f"{name} gives a {source.kind} record; only arrays and audio can come this way")

    def read(first: int, count: int) -> Array:
        whole = source.gather(np.zeros(1, np.int64))
        return whole._crop(np.array([first]), np.array([count])).values  # type: ignore[no-any-return]

    return Content(source.gather(np.zeros(1, np.int64)).dtype, source.shape(0), read, int(record["rate"][0]))


class Nameless(Located):
    """The one item of a file that has no key."""

    listed = False

    def __init__(self, name: str, files: Files, kind: str | None, dtype: np.dtype[Any] | None) -> None:
        super().__init__(name, Keys([name]), files, kind, dtype)

    def error(self, row: int, message: str) -> DataError:
        return DataError(message if self.files.names[0] in message else f"{self.name}: {message}")
