"""`RecordSource`: items that lie in files, described by records and decoded straight into the batch."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core import prefetch
from feeders.core.deferred import Unread, Window
from feeders.core.errors import DataError
from feeders.core.keys import Keys
from feeders.core.types import Array, Ints
from feeders.core.values import Audio, Posterior
from feeders.kernels import record as r
from feeders.readers import collate, decode
from feeders.readers.content import Content
from feeders.readers.faults import Fault
from feeders.readers.files import Files
from feeders.readers.source import Source

type OnFault = Callable[[int, str], None]
type Opened = dict[int, Content] | None

ZERO = np.zeros(1, np.int64)
_ROWS, _BLOCK = 1 << 14, 1 << 19  # items described, and values decoded, at a time when going through a table
_FIELDS = r.RECORD.names or ()
# Positions in a record as a tuple.
COUNT, WIDTH, FORM, RATE, CODEC, CODE, KIND = map(
    _FIELDS.index, ("count", "width", "form", "rate", "codec", "dtype", "kind")
)


def stop_at(position: int, message: str) -> None:
    raise Fault(position, message)


def divided(sizes: Ints, total: int) -> Iterable[tuple[int, int]]:
    """The start and stop of consecutive parts whose sizes add up to about `total`."""
    if len(sizes) == 1:
        return [(0, 1)]
    return pairwise([0, *(np.diff(sizes.cumsum() // total).nonzero()[0] + 1).tolist(), len(sizes)])


class RecordSource(Source):
    """A subclass describes rows as records, or is given them all as `index`."""

    def __init__(self, name: str, keys: Keys, files: Files, dtype: np.dtype[Any] | None) -> None:
        self.name, self.keys, self.files, self.dtype = name, keys, files, dtype
        self.index: Array | None = None
        self._lookups = 0
        self.forms: dict[tuple[int, ...], int] = {}  # step shapes beyond FLAT and TABLE

    def describe(self, rows: Ints, on_fault: OnFault, opened: Opened = None) -> Array:
        """The records of these rows. Each `Content` that had to be opened goes into `opened`, if given."""
        raise NotImplementedError

    def content(self, row: int, record: Any) -> Content:
        """Open a FOREIGN item."""
        raise NotImplementedError

    def each[T](
        self, function: Callable[[int], T], positions: list[int], decoding: bool = False
    ) -> Iterator[T]:
        """`map` over FOREIGN items. Their libraries let go of the GIL while `decoding`."""
        shared = decoding and len(positions) > 2 and not prefetch.on_worker()
        return prefetch.ordered(function, positions, None if shared else 0)

    def records(self, rows: Ints, opened: Opened = None) -> Array:
        if self.index is not None:
            return self.index.view("V80")[rows].view(r.RECORD)  # Several times as fast as field by field.
        try:
            return self.describe(rows, stop_at, opened)
        except Fault as fault:
            raise self.error(rows[fault.position], fault.message) from None

    def prepare(self) -> None:
        if self.index is None:
            self.index = self.records(np.arange(len(self.keys)))

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        if len(rows) == len(self.keys):
            self.prepare()
        if axis:
            return super().measure(rows, axis)
        counts: Ints = self.records(rows)["count"].copy() if self.index is None else self.index["count"][rows]
        return counts

    def _step(self, record: tuple[int, ...]) -> tuple[int, ...]:
        form = record[FORM]
        if form <= r.SCALAR:
            return (record[WIDTH],) if form == r.TABLE else ()
        return next(step for step, number in self.forms.copy().items() if number == form)

    def _shape(self, record: tuple[int, ...]) -> tuple[int, ...]:
        return () if record[FORM] == r.SCALAR else (record[COUNT], *self._step(record))

    def shape(self, row: int) -> tuple[int, ...]:
        return self._shape(self.records(np.array([row])).item(0))

    def rate(self, row: int) -> int | None:
        return self.records(np.array([row])).item(0)[RATE] or None

    def _dtype(self, record: tuple[int, ...]) -> np.dtype[Any]:
        if self.dtype is not None:
            return self.dtype
        return decode.decoded_dtype(record[CODEC], record[CODE], record[RATE] > 0, None)

    def item(self, row: int) -> Any:
        if self.index is None:
            self._lookups += 1
            if self._lookups == 16 + len(self.keys) // 8:  # From here on, describing them all at once pays.
                self.quick_index()
            opened: Opened = {}
            return self._value(row, self.records(np.array([row]), opened), opened)
        records = self.index[row : row + 1]
        if self._layout:
            codec, dtype, counts, step = self._layout
            values = np.empty((counts.item(row), *step), dtype)
            if not decode.kernel_for(codec)(self.files.handles, records, values.ravel(), ZERO, ZERO)[1]:
                return values
        return self._value(row, records)

    @cached_property
    def _layout(self) -> tuple[int, np.dtype[Any], Ints, tuple[int, ...]] | None:
        """Codec, dtype, lengths and step, if all items are arrays that differ in length alone."""
        assert self.index is not None
        record = self.index.item(0)
        codec, dtype = record[CODEC], self._dtype(record)
        if codec > r.INTS or dtype.char != chr(record[CODE]) or dtype.char in "e?":
            return None
        return (
            (codec, dtype, self.index["count"], self._step(record))
            if kernels.plain.uniform(self.index)
            else None
        )

    def _value(self, row: int, records: Array, opened: Opened = None) -> Any:
        record = records.item(0)
        codec, rate = record[CODEC], record[RATE]
        try:
            if codec == r.WORDS:
                return decode.tokens(self.files, records)[0]
            if codec in (r.PAIRS, r.TEXT_PAIRS):
                return Posterior(*(part[0] for part in decode.posteriors(self.files, records)))
            dtype = decode.decoded_dtype(codec, record[CODE], rate > 0, self.dtype)
            if codec == r.FOREIGN:
                values = self._foreign(row, records[0], opened and opened.get(0)).astype(
                    dtype, "C", copy=False
                )
            else:
                values = np.empty(self._shape(record), dtype)
                decode.fill(self.files, records, codec, values, ZERO, ZERO)
            if self.dtype is not None and dtype != self.dtype:
                stored, values = values.reshape(1, -1), np.empty(values.shape, self.dtype)
                decode.place(stored, ZERO + 1, values.reshape(1, -1), ZERO)
        except Fault as fault:
            raise self.error(row, fault.message) from None
        return Audio(values, rate) if rate else values

    def _foreign(self, row: int, record: Any, content: Any = None, position: int = 0) -> Array:
        try:
            content = content or self.content(row, record)
            now = (content.shape or (1,))[0], math.prod(content.shape[1:]), content.rate
            if now != (record["rows"], record["cols"], record["rate"]):
                raise DataError(f"its shape has become {content.shape} since it was first read")
            values: Array = content.read(int(record["first"]), int(record["count"]))
        except DataError as error:
            raise Fault(position, str(error)) from None
        if record["width"] == record["cols"] or values.ndim < 2:
            return values
        values = values[:, record["col"] : record["col"] + record["width"]]
        return values[:, 0] if record["form"] == r.FLAT else values

    def quick_records(self, rows: Ints) -> Array | None:
        """The records of these rows, if they can be had without opening each item through a library."""
        return None if self.index is None else self.records(rows)

    def quick_index(self) -> Array | None:
        """The index, made now if `quick_records` can."""
        if self.index is None and (found := self.quick_records(np.arange(len(self.keys)))) is not None:
            self.index = found
        return self.index

    def items(self) -> Iterator[Any]:
        return chain.from_iterable(self._blocks())

    def _blocks(self) -> Iterator[Iterable[Any]]:
        """The values, a block at a time, and read ahead on threads where there are many."""
        for start in range(0, len(self.keys), _ROWS):
            rows = np.arange(start, min(start + _ROWS, len(self.keys)))
            records = self.quick_records(rows)
            if records is None or (records["codec"] == r.FOREIGN).any():
                yield self.each(self.item, rows.tolist(), decoding=True)
                continue
            sizes = records["count"] * records["width"]
            parts = [(rows[low:high], records[low:high]) for low, high in divided(sizes, _BLOCK)]
            threads = None if len(parts) > 4 and sizes.max() < 32 * _BLOCK else 0
            yield from prefetch.ordered(self._block, parts, threads)

    def _block(self, part: tuple[Ints, Array]) -> Iterable[Any]:
        rows, records = part
        singly = (self._value(row, records[i : i + 1]) for i, row in enumerate(rows.tolist()))
        try:
            return self._together(rows, records) or list(singly)
        except (Fault, DataError):  # Again in the caller's time, so that the items before the fault come.
            return (self._value(row, records[i : i + 1]) for i, row in enumerate(rows.tolist()))

    def _together(self, rows: Ints, records: Array) -> list[Any] | None:
        """Many small items through one kernel call; None where they must go one by one."""
        if len(rows) < 8:
            return None
        if self.kind == "token":
            return decode.tokens(self.files, records)
        if self.kind == "posterior":
            return list(map(Posterior, *decode.posteriors(self.files, records)))
        if not kernels.plain.uniform(records):
            return None
        field, rate = self._unread(rows, records), records.item(0)[RATE]
        values = field.values
        items = [values[start:stop].copy() for start, stop in pairwise(field.offsets.tolist())]
        return [Audio(item, rate) for item in items] if rate else items

    def words(self, rows: Ints) -> tuple[Array, Ints]:
        if self.kind != "token":
            return super().words(rows)
        return self._by(decode.raw_bytes, rows)

    def _by[T](self, decoder: Callable[[Files, Array], T], rows: Ints) -> T:
        try:
            return decoder(self.files, self.records(rows))
        except Fault as fault:
            raise self.error(rows[fault.position], fault.message) from None

    def gather(self, rows: Ints) -> Any:
        if not len(rows):
            return collate.join([], str)
        if self.kind == "token":
            return collate.join(self._by(decode.tokens, rows), self.namer(rows))
        if self.kind == "posterior":
            return self._by(decode.posteriors, rows)
        return self._unread(rows, self.records(rows))

    def stack(self, rows: Ints) -> Array:
        field = self.gather(rows)
        if not isinstance(field, Unread) or len(set(field.lengths.tolist())) > 1:
            return super().stack(rows)
        return field.values.reshape(len(rows), *self.shape(rows[0]))

    def _unread(self, rows: Ints, records: Array) -> Unread:
        offsets = np.empty(len(records) + 1, np.int64)
        lead, odd, alike = kernels.plain.survey(records, offsets)
        first = records.item(lead)
        if odd >= 0:
            has = [collate.layout(self._step(record), record[RATE]) for record in (records.item(odd), first)]
            mismatch = collate.mismatch(self.keys[rows[odd]], has[0], self.keys[rows[lead]], has[1])
            raise DataError(f"{self.name}: {mismatch}")
        dtype = self._dtype(first)
        if not alike:
            dtype = np.result_type(
                dtype, *{self._dtype(record) for record in records.tolist() if record[COUNT]}
            )
        return Unread(offsets, dtype, self._step(first), partial(self._fill, rows, records, alike))

    def _fill(
        self, rows: Ints, records: Array, alike: bool, out: Array, starts: Ints, stops: Ints, window: Window
    ) -> None:
        if window:
            records = records.copy()
            records["first"] += window[0]
            records["count"] = window[1]
        groups: list[Any] = [slice(None)]
        if not alike:
            sorts = records["codec"].astype(np.int64) << 8 | records["dtype"]
            groups = [np.flatnonzero(sorts == sort) for sort in np.unique(sorts)]
        for group in groups:
            try:
                self._fill_alike(rows[group], records[group], out, starts[group], stops[group])
            except Fault as fault:
                raise self.error(rows[group][fault.position], fault.message) from None

    def _fill_alike(self, rows: Ints, records: Array, out: Array, starts: Ints, stops: Ints) -> None:
        record = records.item(0)
        codec, wanted = (
            record[CODEC],
            out.dtype if out.dtype == decode.INT64 and not record[RATE] else self.dtype,
        )
        dtype = decode.decoded_dtype(codec, record[CODE], record[RATE] > 0, wanted)
        if dtype != out.dtype:
            counts = records["count"].copy()
            ends = np.cumsum(counts)
            values = np.empty((ends[-1], *out.shape[1:]), dtype)
            self._fill_alike(rows, records, values, ends - counts, ends)
            decode.place(values, counts, out, starts)
        elif codec == r.FOREIGN:
            positions = np.flatnonzero(records["count"]).tolist()
            read = self.each(lambda i: self._foreign(rows[i], records[i], None, i), positions, True)
            for i, values in zip(positions, read, strict=True):
                out[starts[i] : starts[i] + records["count"][i]] = values
        else:
            return decode.fill(self.files, records, codec, out, starts, stops)
        return decode.zero_padding(out, starts + records["count"], stops)
