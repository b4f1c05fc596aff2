"""Line-aligned chunks of a large UTF-8 file, for parallel workers. A line ends in LF, CRLF or CR."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

from feeders.core.errors import DataError, unopened
from feeders.core.types import PathLike
from feeders.limits import LINE_BYTES

_BLOCK, _GLANCE = 1 << 16, 1 << 9  # A block and its lines stay in the cache.
_BOM = b"\xef\xbb\xbf"
_OTHER_CODINGS = {b"\x1f\x8b": "gzipped", b"\xff\xfe": "UTF-16", b"\xfe\xff": "UTF-16"}


class TextFile:
    """The lines of a seekable binary stream, by byte offset. It does not rely on the stream's position."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.name = stream, getattr(stream, "name", "the file")
        self.size = stream.seek(0, os.SEEK_END)

    def _read(self, start: int, stop: int) -> bytes:
        self.stream.seek(start)
        data = self.stream.read(count := min(stop, self.size) - start)
        if len(data) < count:
            raise DataError(
                f"{self.name}, offset {start + len(data)}: the file has shrunk since it was opened"
            )
        return data

    def _too_long(self, at: int) -> DataError:
        return DataError(
            f"{self.name}, offset {at}: the line is longer than the limit of {LINE_BYTES >> 20} MiB"
        )

    def end_of_line(self, at: int) -> int:
        """Where the line that holds byte `at` ends."""
        reach = _GLANCE
        while True:
            data = self._read(at, at + reach)
            length = len(data.partition(b"\n")[0].partition(b"\r")[0])
            if length > LINE_BYTES:
                raise self._too_long(at)
            if length + 1 < len(data) or at + reach >= self.size:  # A CR at the edge may be half of a CRLF.
                return min(at + length + 1 + data.startswith(b"\r\n", length), self.size)
            reach = min(4 * reach, LINE_BYTES + 3)

    def start_of_line(self, at: int) -> int:
        """Where the line that holds byte `at` starts; the size, if the file has no such byte."""
        reach = _GLANCE
        while 0 < at < self.size:
            low = max(0, at - reach)
            if (end := _whole_lines(self._read(low, at + 1))) or not low:
                return low + end
            if reach > LINE_BYTES + 1:
                raise self._too_long(at)
            reach = min(4 * reach, LINE_BYTES + 2)
        return min(at, self.size)

    def lines(self, start: int, stop: int) -> Iterator[str]:
        """The lines whose last byte is in `[start, stop)`."""
        return chain.from_iterable(self.blocks(start, stop))

    def blocks(self, start: int, stop: int) -> Iterator[Iterable[str]]:
        """Those lines, a block at a time, so that no Python code runs for each."""
        if start < 0:
            raise ValueError(f"the start of a chunk must be 0 or more, not {start}")
        at, stop = self.start_of_line(start), self.start_of_line(max(stop, 0))
        while at < stop:
            data = self._read(at, min(at + _BLOCK, stop))
            if at + len(data) < stop:
                end = _whole_lines(data)
                data = data[:end] if end else self._read(at, self.end_of_line(at))
            if not at and data.startswith(_BOM):
                at, data = len(_BOM), data[len(_BOM) :]
            if data.isascii():
                yield _split(data)
            else:
                yield from self._checked(data, at)
            at += len(data)

    def _checked(self, data: bytes, at: int) -> Iterator[Iterable[str]]:
        """The lines of a block that lies at `at`, up to the first that is not UTF-8."""
        with suppress(UnicodeDecodeError):
            yield list(_split(data))
            return
        try:
            data.decode()
        except UnicodeDecodeError as error:
            yield _split(data[: _whole_lines(data[: error.start + 1])])
            place, found = f"{self.name}, offset {at + error.start}", data[error.start : error.end]
            raise DataError(f"{place}: {found!r} is not UTF-8. Save the file as UTF-8") from None


def _whole_lines(data: bytes) -> int:
    """The size of the lines that end before the last byte of `data`."""
    end = len(data) - 1 - data.endswith(b"\r\n")
    feed = data.rfind(b"\n", 0, end) + 1
    return max(feed, data.rfind(b"\r", feed, end) + 1)


def _split(data: bytes) -> Iterator[str]:
    # Not `str.splitlines`, which also splits at form feeds, U+2028 and others.
    if b"\r" in data:
        return io.StringIO(data.decode(), newline=None)
    return map(bytes.decode, io.BytesIO(data))


def open_plain(path: PathLike) -> IO[bytes]:
    """Open a file that can be read by offset, with no buffer."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise ValueError("it is not a regular file, so it can't be read by offset")
        stream = io.FileIO(os.fspath(path))
    except (OSError, ValueError) as error:
        raise unopened(os.fsdecode(path), error) from None
    if coding := _OTHER_CODINGS.get(stream.read(2)):
        stream.close()
        raise DataError(f"{stream.name!s}, offset 0: the file is {coding}. Save it as plain UTF-8")
    return stream


def chunk_offsets(path: PathLike, count: int) -> list[int]:
    """`count + 1` byte offsets that divide a text file at line ends, into chunks of about equal size.

    They are 0, the end of the line that holds byte `size // count * i` for each `i`, and the size.
    """
    if count < 1:
        raise ValueError(f"the number of chunks must be at least 1, not {count}")
    with open_plain(path) as stream:
        file, offsets = TextFile(stream), [0]
        for i in range(1, count):
            at = file.size // count * i
            offsets.append(offsets[-1] if at < offsets[-1] else file.end_of_line(at))
        return [*offsets, file.size]


def read_chunk(path: PathLike, start: int = 0, stop: int | None = None) -> Iterator[str]:
    """The lines of a UTF-8 file between two byte offsets, in constant memory. None is the end of the file.

    Each keeps its line end, as `\\n`, and a BOM is dropped. A line that crosses an offset belongs to the
    chunk that holds its last byte, so adjoining chunks give every line once, wherever they are cut.
    """
    return chain.from_iterable(_blocks(path, start, stop))


def _blocks(path: PathLike, start: int, stop: int | None) -> Iterator[Iterable[str]]:
    with open_plain(path) as stream:
        file = TextFile(stream)
        if (last := max(start, stop or 0)) > file.size:
            raise DataError(
                f"{file.name} has {file.size} bytes, so offset {last} is past its end. Was it rewritten?"
            )
        yield from file.blocks(start, file.size if stop is None else stop)
