"""Decoding records straight into a batch.

Each `fill` writes record `i` from step `starts[i]` of the flat array `out`, then zeros up to `stops[i]`.
It gives a position and its fault, or two zeros.
"""

import numpy as np

from feeders.kernels import header, text
from feeders.kernels import record as r
from feeders.kernels.bytes import i32_at
from feeders.kernels.files import fetch, slot
from feeders.kernels.jit import Array, brief, helper, kernel
from feeders.kernels.libc import copy


@brief
def survey(records: Array, offsets: Array) -> tuple[int, int, bool]:
    """Fill in a batch's offsets. Gives its first item with steps, the first that does not fit that one (or
    -1), and whether all share one codec and dtype. Empty items take the others' width."""
    offsets[0], lead, odd, alike = 0, -1, -1, True
    for i in range(len(records)):
        this = records[i]
        offsets[i + 1] = offsets[i] + this.count
        alike &= this.codec == records[0].codec and this.dtype == records[0].dtype
        if this.count and lead < 0:
            lead = i
        elif this.count and odd < 0:
            that = records[lead]
            odd = i if this.width != that.width or this.form != that.form or this.rate != that.rate else -1
    for this in records:
        this.width = this.width if this.count else records[max(lead, 0)].width
    return max(lead, 0), odd, alike


@brief
def uniform(records: Array) -> bool:
    """Whether all are stored alike and differ in length alone."""
    first = records[0]
    for this in records:
        if this.codec != first.codec or this.dtype != first.dtype or this.rate != first.rate:
            return False
        if this.width != first.width or this.form != first.form or this.form == r.SCALAR:
            return False
    return True


@helper
def _largest(records: Array) -> int:
    size = 0
    for record in records:
        size = max(size, record.size)
    return size


@kernel
def fill_raw(handles: Array, records: Array, out: Array, starts: Array, stops: Array) -> tuple[int, int]:
    each, flat = out.itemsize, out.view(np.uint8)
    for i in range(len(records)):
        record = records[i]
        stored, wanted = record.cols * each, record.width * each
        start, stop = slot(out, record, starts[i], stops[i])
        target = flat[start * each : stop * each]
        if stored == wanted or not record.count:
            fault = fetch(handles, record, record.first * stored, target)
        else:
            rows = np.empty(record.count * stored, np.uint8)
            fault = fetch(handles, record, record.first * stored, rows)
            for row in range(record.count):
                copy(rows[row * stored + record.col * each :][:wanted], target[row * wanted :])
        if fault:
            return i, fault
    return 0, 0


@kernel
def fill_ints(handles: Array, records: Array, out: Array, starts: Array, stops: Array) -> tuple[int, int]:
    """Each value is the byte 4, then an int32."""
    room = np.empty(_largest(records), np.uint8)
    for i in range(len(records)):
        record = records[i]
        start, stop = slot(out, record, starts[i], stops[i])
        raw, target, marks = room[: 5 * record.count], out[start:stop], 0
        fault = fetch(handles, record, 5 * record.first, raw)
        if fault:
            return i, fault
        for j in range(len(target)):
            target[j], marks = i32_at(raw, 5 * j + 1), marks | raw[np.uint64(5 * j)] ^ 4
        if marks:
            return i, r.BAD_SIZE
    return 0, 0


@kernel
def fill_text(handles: Array, records: Array, out: Array, starts: Array, stops: Array) -> tuple[int, int]:
    room = np.empty(_largest(records), np.uint8)
    for i in range(len(records)):
        record = records[i]
        start, stop = slot(out, record, starts[i], stops[i])
        raw, target = room[: record.size], out[start:stop]
        fault = fetch(handles, record, 0, raw)
        if fault:
            return i, fault
        if record.codec == r.TEXT_INTS:
            fault, _, rows = text.walk_ints(raw, record.first, target)
            cols = 1
        elif record.codec == r.BARE_FLOATS:
            fault, _, rows = text.walk_bare(raw, record.first, out.itemsize == 4, target)
            cols = 1
        else:
            fault, _, rows, cols = text.walk_floats(raw, record.size >= 0, record, out.itemsize == 4, target)
        if fault or rows * cols != record.rows * record.cols:
            return i, r.OVERFLOW if fault == r.OVERFLOW else r.CHANGED
    return 0, 0


@kernel
def fill_bytes(handles: Array, records: Array, out: Array, starts: Array) -> tuple[int, int]:
    """The records' bytes as they are."""
    for i in range(len(records)):
        fault = fetch(handles, records[i], 0, out[starts[i] : starts[i] + records[i].size])
        if fault:
            return i, fault
    return 0, 0


@kernel
def fill_pairs(handles: Array, records: Array, counts: Array, ids: Array, weights: Array) -> tuple[int, int]:
    """Posteriors, whole and back to back."""
    room = np.empty(_largest(records), np.uint8)
    for i in range(len(records)):
        record = records[i]
        raw, frames = room[: record.size], record.rows
        fault = fetch(handles, record, 0, raw)
        if fault:
            return i, fault
        if record.codec == r.PAIRS:
            fault, _, entries = header.walk_pairs(raw, frames, counts, ids, weights)
        else:
            fault, _, frames, entries = text.walk_pairs(raw, counts, ids, weights)
        if fault or frames != record.rows or entries != record.cols:
            return i, r.CHANGED
        counts, ids, weights = counts[frames:], ids[entries:], weights[entries:]
    return 0, 0
