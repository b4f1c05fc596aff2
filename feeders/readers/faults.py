"""Words for the faults that kernels find."""

import os
import re
from typing import Any

from feeders import limits
from feeders.kernels import record as r
from feeders.readers.files import Files

FAULTS = {
    r.CUT: "the file ends inside this record: it was cut short, or its header claims too much",
    r.CUT_LINE: (
        "the file ends inside a key or a line, so it was cut short. If it is whole, end it with a line break"
    ),
    r.BAD_KEY: (
        "there is no key here, but a control code. Is this a Kaldi archive, and is the last record whole?"
    ),
    r.LONG_KEY: f"the key is longer than the limit of {limits.KEY_BYTES} bytes",
    r.LONG_LINE: f"the line is longer than the limit of {limits.LINE_BYTES >> 20} MiB",
    r.TOO_BIG: f"the record is larger than the limit of {limits.RECORD_BYTES >> 30} GiB",
    r.BAD_SIZE: "the record is damaged: a size in it is not valid",
    r.BAD_NUMBER: "{word} is not a number",
    r.BAD_INTEGER: "{word} is not a 32-bit integer. If these are words, pass kind='token'",
    r.OVERFLOW: "a number is too large for its dtype",
    r.UNEVEN: "a row of the matrix has {rows} values, but those before it have {cols}",
    r.BAD_BYTE: "the line holds a control code, so this is not text. Is it a binary archive, or UTF-16?",
    r.LONE_CR: "a line ends in CR alone. Save the file with LF or CRLF line ends",
    r.BAD_PAIRS: "this is not a posterior, which has pairs of id and weight for each frame",
    r.BAD_WAVE: "the WAV header is damaged",
    r.CHANGED: "the file was changed after it was opened. Open the table again",
    r.STALE: "another key's record is at this offset. Was the archive rewritten after this list?",
    r.EMPTY: "the file is empty",
    r.TRAILING: "the file has more than one line, but a vector with no brackets must be on one",
    r.LOUD: "the float samples are NaN or far outside [-1, 1], so they can't be put on the 16-bit scale",
    r.SHRUNK: "the file has shrunk since it was opened",
    r.PAST_END: "the offset is past the end of the file. Was the archive rewritten after this list?",
}
_TEXT_FAULTS = (r.BAD_NUMBER, r.BAD_INTEGER, r.UNEVEN, r.BAD_BYTE, r.LONE_CR, r.CUT_LINE)


class Fault(Exception):
    """What is wrong with the record at `position` among those given. A source adds which item that is."""

    def __init__(self, position: int, message: str) -> None:
        self.position, self.message = position, message


def _no_record(head: bytes, kind: str | None, listed: bool) -> str:
    if re.match(rb"PKL|\x80[\x02-\x05]", head):
        return "the record is a Python pickle, which is never loaded because it can run code"
    if re.match(rb"(NPY|AUDIO)[\1-\7]", head):
        return (
            "the record is a file that kaldiio's write_function wrapped. Those are read only if they are "
            "whole, and uncompressed WAV or row-major .npy numbers on one or two axes"
        )
    if re.match(rb"(\0B)?\s*<Nnet3", head):
        return "the record is an nnet3 example, which is not supported"
    if match := re.match(rb"(?:\0B)?\s*(<\w+>)", head):
        return f"the record is a Kaldi {match[1].decode()} object, which is not supported"
    found = f"there is no {kind or 'known'} record here, but {head[:16]!r}"
    if listed:
        return f"{found}. Was the archive rewritten after this list?"
    return found + ". Is this a list? Then say scp:, not ark:" * bool(re.match(rb"[\w./]*[A-Za-z/]", head))


def _unreadable(path: str) -> str:
    try:
        status = os.stat(path)
        if os.path.isfile(path):
            open(path, "rb").close()
            return f"reading its {status.st_size} bytes failed"
    except OSError as error:
        hint = "Relative paths start at `root`, or the working directory"
        return f"{path} can't be opened: {error.strerror}. {hint}"
    return f"{path} is not a regular file"


def explain(
    files: Files, record: Any, fault: int, kind: str | None, listed: bool = False, shift: int = 0
) -> str:
    """Where in its file a record is, and what is wrong with it. The file starts at `shift` of its stream."""
    file, offset, at = int(record["file"]), int(record["offset"]), int(record["data"])
    name = files.names[file]
    if fault == r.UNREADABLE:
        return _unreadable(name)
    place, head = f"{name}, offset {shift + offset}", files.read(file, offset, 64)
    if fault == r.BAD_BYTE and listed and offset:
        fault = r.NO_RECORD
    if not offset and not shift and fault == r.BAD_BYTE and re.match(rb"[^\0- ]+ \0B", head):
        return f"{name} is an archive with keys, not one item. Open it as ark:{name}, or give an offset"
    if fault == r.BAD_KEY and files.read(file, 0, 4) in (b"RIFF", b"fLaC", b"OggS", b"\x93NUM"):
        return f"{place}: the file is one item with no key. Read it with feeders.load"
    if fault in _TEXT_FAULTS and not shift and at < 64 << 20:
        place = f"{name}, line {files.read(file, 0, at).count(b'\n') + 1}"
    if fault == r.NO_RECORD or (fault in _TEXT_FAULTS and head.startswith((b"PKL\x80", b"\x80"))):
        return f"{place}: {_no_record(head, kind, listed and offset > 0)}"
    if fault == r.WRONG_KIND:
        found = r.KINDS[int(record["kind"]) & ~r.GUESSED]
        return f"{place}: the record is of kind {found!r}, but the table is read as kind={kind!r}"
    word = b"".join(files.read(file, at, 24).split()[:1]).decode(errors="replace")
    return f"{place}: " + FAULTS[fault].format(word=repr(word), rows=record["rows"], cols=record["cols"])
