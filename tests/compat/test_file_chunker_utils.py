from itertools import pairwise
from pathlib import Path

import pytest

from feeders.compat.file_chunker_utils import Chunker, ChunkLineIterator, find_offsets

pytestmark = pytest.mark.usefixtures("open_files")


def chunk(start, end):
    with Chunker("text", start, end) as lines:
        return list(lines)


def test_offsets():
    Path("text").write_text("ab\ncd\nefgh\n")
    assert find_offsets("text", 1) == [0, 11]
    assert find_offsets("text", 3) == [0, 6, 11, 11]
    assert find_offsets("text", 5) == [0, 3, 6, 11, 11, 11]


@pytest.mark.parametrize("count", [1, 2, 3, 7, 100])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", ["", "\n", "one", "één\n\n語 語\nlast\n"])
def test_chunks_give_every_line_once(text, end, count):
    Path("text").write_text(text, newline=end)
    offsets = find_offsets("text", count)
    assert [line for pair in pairwise(offsets) for line in chunk(*pair)] == text.splitlines(keepends=True)


@pytest.mark.parametrize("end", [0, -1, 6, 1000])
def test_the_end_of_the_file(end):
    Path("text").write_text("a\nb\nc\n")
    assert chunk(2, end) == ["b\n", "c\n"]


def test_iterators_over_an_open_text_file():
    Path("text").write_text("a\nb\nc\n", "utf-8-sig")
    with open("text", encoding="utf-8") as fd:
        fd.readline()
        first, second = ChunkLineIterator(fd, 0, 7), ChunkLineIterator(fd, 5, 0)
        assert list(zip(first, second, strict=True)) == [("a\n", "b\n"), ("b\n", "c\n")]
        assert list(first) == ["a\n", "b\n"]


def test_the_file_closes(open_files):
    Path("text").write_text("a\nb\n")
    with Chunker("text", 0, 0) as lines:
        assert isinstance(lines, ChunkLineIterator) and next(iter(lines)) == "a\n" and open_files()
    assert not open_files()
