"""Looking up the words or characters of text in a table of symbols."""

import numpy as np

from feeders.kernels.bytes import is_word
from feeders.kernels.jit import Array, kernel
from feeders.kernels.keys import number_of

UNKNOWN, GAP = -1, -2


@kernel
def encode(
    blob: Array, offsets: Array, slots: Array, buf: Array, lines: Array, by_character: bool, gaps: bool
) -> tuple[Array, Array, Array]:
    """The number of each token (and a GAP between words, if `gaps`), the offsets of the lines among them,
    and where in `buf` the UNKNOWN ones start."""
    letters = np.arange(128).astype(np.uint8)
    of_ascii = np.array([number_of(blob, offsets, slots, letters[i : i + 1]) for i in range(128)])
    numbers, unknown = np.empty(len(buf), np.int32), np.empty(len(buf), np.int64)
    ends, count, lost = np.zeros(len(lines), np.int64), 0, 0
    for i in range(len(lines) - 1):
        at, stop, apart = lines[i], lines[i + 1], False
        while at < stop:
            byte, end = buf[np.uint64(at)], at + 1
            if not is_word(byte):
                at, apart = end, gaps and count > ends[i]
                continue
            if apart:
                numbers[count], count, apart = GAP, count + 1, False
            if by_character and byte < 128:
                number = of_ascii[byte]
            else:
                while end < stop and (buf[end] & 0xC0 == 0x80 if by_character else is_word(buf[end])):
                    end += 1
                number = number_of(blob, offsets, slots, buf[at:end])
            if number == UNKNOWN:
                unknown[lost], lost = at, lost + 1
            numbers[np.uint64(count)], count, at = number, count + 1, end
        ends[i + 1] = count
    return numbers[:count], ends, unknown[:lost]
