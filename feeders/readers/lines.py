"""Text files of one entry a line. A BOM, CRLF, blank lines and white space at the ends change nothing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.keys import Keys, to_text
from feeders.core.types import Array, Ints
from feeders.limits import LINE_BYTES
from feeders.readers.faults import FAULTS
from feeders.readers.streams import BLOCK, Input


class Lines(NamedTuple):
    """Some lines, as spans of `buf`: the first word of each, and the rest."""

    name: str
    buf: Array
    numbers: Ints
    starts: Ints
    key_stops: Ints
    rests: Ints
    stops: Ints

    def rest(self, i: int) -> str:
        return to_text(self.buf[self.rests[i] : self.stops[i]])

    def error(self, i: int, message: str) -> DataError:
        key = to_text(self.buf[self.starts[i] : self.key_stops[i]])
        return DataError(f"{self.name}, line {self.numbers[i]}, key {key!r}: {message}")

    def add_keys(self, keys: Keys, earlier: list[Array]) -> None:
        """Add the first words to `keys`, and the line numbers to `earlier`. A repeat is an error."""
        earlier.append(self.numbers.astype(np.uint32))
        if repeat := keys.add_new(self.buf, self.starts, self.key_stops):
            raise self.error(
                repeat[0], f"duplicate key, first seen on line {np.concatenate(earlier)[repeat[1]]}"
            )


def blocks(source: Input, keyed: bool = True) -> Iterator[Lines]:
    """The lines of a stream, a block at a time. There is always at least one block."""
    data, number, block, count = bytearray(), 0, np.empty(BLOCK, np.uint8).data, 1
    while count:
        count = source.readinto(block)
        data += block[:count]
        end = data.rfind(b"\n", len(data) - count) + 1
        if not count or (not end and len(data) > LINE_BYTES):
            end = len(data)
        elif not end:
            continue
        buf, data = np.frombuffer(data, np.uint8, end), data[end:]
        spans = np.empty((5, np.count_nonzero(buf == 10) + 1), np.int64)
        found, number, fault = kernels.lines.split(buf, number, spans, keyed)
        yield Lines(source.name, buf, *spans[:, :found])
        if fault:
            raise DataError(f"{source.name}, line {number}: {FAULTS[fault]}")
