"""Finding records: at known offsets, or one after another in an archive.

A record with a fault has it in `codec`, and the fault's position in `data`.
"""

from typing import Any

import numpy as np

from feeders.kernels import files
from feeders.kernels import record as r
from feeders.kernels.bytes import CR, LF, SPACE, TAB, digest, is_bom, is_space, is_word, stack_bytes
from feeders.kernels.header import parse
from feeders.kernels.jit import Array, brief, helper, kernel
from feeders.kernels.libc import copy
from feeders.limits import KEY_BYTES, LINE_BYTES

_SMALL, _LARGE, _BEFORE = 256, 1 << 16, 96
_NEAR = 6 << 10  # Reading up to this many bytes between two headers costs less than another call.


@helper
def _describe(window: Array, base: int, at: int, size: int, kind: int, record: Any) -> tuple[int, int]:
    """Parse the object at `window[at]`. The window starts at `base` of a file of `size` bytes."""
    fault, end = parse(window[at:], size - base - at, kind, record)
    data = at + (end if fault else record.data)
    if fault:
        record.codec = fault
    else:
        record.lead = min(data, r.LEAD)
        record.check = digest(window[data - record.lead : data])
    record.offset, record.data = base + at, base + data
    return fault, base + at + end


@helper
def _is_line(record: Any) -> bool:
    return record.codec in (r.BARE_FLOATS, r.TEXT_INTS, r.WORDS, r.TEXT_PAIRS)


@helper
def _was_cut(handle: Array, at: int, record: Any, last: int) -> bool:
    """Whether a line at `at` that ends in `last`, not LF, was cut short.

    People do save files with no last line break, and Kaldi reads them. But Kaldi writes a space after
    each value and LF after the last, so a file in that style must end so.
    """
    before = stack_bytes()[:2]
    spaced = at >= 2 and files.read(handle, handle[0], at - 2, before) == 2 and before[0] == SPACE
    return bool(spaced or last == SPACE or record.codec == r.TEXT_PAIRS)


@helper
def _follows_key(window: Array, at: int) -> bool:
    """Whether the only word before `at` on its line ends just there. A line has no other mark."""
    if at and not is_space(window[at - 1]):
        return False
    at -= 1
    while at > 0 and is_word(window[at - 1]):
        at -= 1
    return bool(at <= 0 or (window[at - 1] != SPACE and window[at] > SPACE))


@helper
def _ends_with(window: Array, stop: int, key: Array) -> bool:
    """As far as the window reaches back."""
    same = True
    for i in range(1, min(len(key), stop) + 1):
        same &= window[stop - i] == key[len(key) - i]
    return same


@helper
def _only_blanks(handle: Array, fd: int, at: int) -> bool:
    """Whether a file has nothing but white space in the bytes just after `at`."""
    room, blank = stack_bytes(), True
    for byte in room[: max(0, files.read(handle, fd, at, room))]:
        blank &= is_space(byte)
    return blank


@helper
def _reach(records: Array, i: int) -> Any:
    """The bytes from record `i` to the last of those that closely follow it in its file."""
    first, last = records[i], records[i].offset
    for record in records[i + 1 :]:
        if record.file != first.file or not 0 < record.offset - last < _NEAR or last - first.offset > _LARGE:
            break
        last = record.offset
    return last - first.offset


@brief
def locate(files: Array, offsets: Array, rows: Array) -> Array:
    """UNREAD records for these rows of a list."""
    records = np.zeros(len(rows), r.RECORD)
    for i in range(len(rows)):
        records[i].file, records[i].offset = files[rows[i]], max(0, offsets[rows[i]])
    return records


@kernel
def probe(
    handles: Array, records: Array, kind: int, keys: Array, ends: Array, rows: Array
) -> tuple[int, Array]:
    """Describe each UNREAD record from its file and offset. Its key is number `rows[i]` of `keys`.

    Gives how many are foreign or faulty, and the positions of those that follow another key in their file.
    """
    strangers, strange = np.empty(len(records), np.int64), 0
    room, left, sized, whole = np.empty(_SMALL, np.uint8), 0, -1, -1
    low = high = 0  # `room` holds these bytes of the file `sized`.
    for i in range(len(records)):
        record, key = records[i], keys[ends[rows[i]] : ends[rows[i] + 1] - 1]
        if record.codec == r.UNREAD:
            handle, offset = handles[record.file], record.offset
            fd = files.attach(handle)
            if record.file != sized or handle[0] == r.BY_NAME:
                sized, whole, high = record.file, files.size_of(handle, fd) if fd != r.BY_NAME else -1, 0
            size = whole
            record.codec, record.data = r.MORE, offset
            if size < 0 or offset >= size:
                record.codec = r.UNREADABLE if size < 0 else r.PAST_END if offset else r.EMPTY
            elif files.resized(handle, fd):
                record.codec = r.CHANGED
            elif handle[0] == r.BY_NAME and not offset:
                handle[2] = size  # So that a later read sees a file that was written again.
            size = min(size, offset + record.size) if record.size else size
            base, wanted = max(0, offset - _BEFORE), _SMALL
            while record.codec == r.MORE:
                wanted = min(wanted, size - base)
                if base < low or base + wanted > high:
                    asked = min(wanted + (_reach(records, i) if handle[0] >= 0 else 0), size - base)
                    room = room if asked <= len(room) else np.empty(asked, np.uint8)
                    low, high = base, base + files.read(handle, fd, base, room[:asked])
                if high < base + wanted:
                    record.codec = r.UNREADABLE if high < base else r.SHRUNK
                    break
                window, at = room[base - low :][:wanted], offset - base
                at += 3 * (offset == 0 and is_bom(window, 0))
                fault, end = _describe(window, base, at, size, kind, record)
                if offset and _is_line(record) and not _follows_key(window, at):
                    record.codec, record.data = r.NO_RECORD, offset
                elif offset and _is_line(record) and window[end - base - 1] != LF:
                    record.codec = r.CUT_LINE
                elif not offset and kind == r.ANY and record.codec == r.WORDS:
                    record.codec = r.NO_RECORD  # Many formats, such as PNG, start with a line of text.
                elif not offset and _is_line(record) and not _only_blanks(handle, fd, end):
                    record.codec = r.TRAILING
                if offset and record.codec < r.FOREIGN and not _ends_with(window, at - 1, key):
                    strangers[strange], strange = i, strange + 1
                if fault == r.MORE:
                    record.codec = r.CUT if base + wanted == size else r.MORE
                    wanted = max(4 * wanted, end - base + 1)
            files.detach(handle, fd)
        left += record.codec >= r.FOREIGN
    return left, strangers[:strange]


@helper
def _key(window: Array, at: int, final: bool) -> tuple[int, int, int, int]:
    """A fault or 0, the start and stop of the next key, and where its object starts."""
    blank = at
    while at < len(window) and (is_space(window[at]) or is_bom(window, at)):
        at += 1 if is_space(window[at]) else 3
    if at - blank > LINE_BYTES:
        return r.LONG_LINE, blank, blank, 0
    stop = at
    while stop < len(window) and is_word(window[stop]) and stop - at <= KEY_BYTES:
        stop += 1
    if stop - at > KEY_BYTES:
        return r.LONG_KEY, at, at + 20, 0
    if stop == len(window):
        return r.CUT_LINE if final else r.MORE, at, stop, 0
    if stop == at or not (window[stop] == SPACE or window[stop] == TAB or window[stop] in (LF, CR)):
        return r.BAD_KEY, at, stop, 0
    if window[stop] == LF and stop + 1 == len(window) and not final:
        return r.MORE, at, stop, 0
    # A line break right after a key ends an empty line of words, unless a binary object follows.
    ends_line = window[stop] == CR or (window[stop] == LF and (stop + 1 == len(window) or window[stop + 1]))
    return 0, at, stop, stop + (not ends_line)


@kernel
def scan(
    handles: Array, at: int, final: bool, kind: int, records: Array, names: Array, stops: Array
) -> tuple[int, int, int]:
    """Describe an archive's records from `at` on, with their keys, until one of the arrays is full.

    Gives their count, the offset to go on from, and 0, MORE, or the fault of `records[count]`.
    """
    handle, count, used = handles[0], 0, 0
    held = handle[2]
    size = held if final else r.ENDLESS
    room, base, wanted = np.empty(_LARGE, np.uint8), at, _SMALL
    window = room[:0]
    while count < len(records) and used + KEY_BYTES <= len(names) and at < size:
        record, last = records[count], base + len(window) == held
        fault, start, stop, body = _key(window, min(at - base, len(window)), last and final)
        record.file, record.offset, record.data, end = 0, base + start, base + stop, at
        if fault == r.CUT_LINE and start == stop:
            return count, size, 0
        if not fault:
            fault, end = _describe(window, base, body, size, kind, record)
        if not fault and _is_line(record) and window[end - base - 1] != LF:
            fault = r.CUT_LINE if _was_cut(handle, at, record, window[end - base - 1]) else 0
        if not fault and end > held:
            fault, last = r.CUT if final else r.MORE, True
        if fault == r.MORE and not last:
            wanted = min(max(4 * len(window), end - at + 1, _SMALL) if base == at else wanted, held - at)
            room = room if wanted <= len(room) else np.empty(wanted, np.uint8)
            base, window = at, room[:wanted]
            got = files.read(handle, handle[0], base, window)
            if got == wanted:
                continue
            fault, start, stop = r.UNREADABLE if got < 0 else r.SHRUNK, 0, 0
        copy(window[start:stop], names[used:])
        used += stop - start
        stops[count] = used
        if fault:
            record.codec = r.CUT if fault == r.MORE and final else fault
            return count, at, record.codec
        # Read straight through small records and text, and hop from header to header over large ones.
        hop = end - at > 4096 and (record.codec <= r.CM3 or record.codec == r.PCM)
        wanted = _SMALL if hop else max(_LARGE, 8 * (end - at) if end - at < 1 << 20 else 0)
        count, at = count + 1, end
    return count, at, 0


@kernel
def stamp(handles: Array, records: Array) -> None:
    """Note the bytes before values that a library located, so that `fetch` sees if the file changes."""
    room = np.empty(r.LEAD, np.uint8)
    for record in records:
        handle, record.lead = handles[record.file], min(record.data, r.LEAD)
        fd, lead = files.attach(handle), room[: record.lead]
        if fd != r.BY_NAME:
            files.read(handle, fd, record.data - len(lead), lead)
        files.detach(handle, fd)
        record.check = digest(lead)
