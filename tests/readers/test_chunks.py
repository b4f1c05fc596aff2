import gzip
import io
import os
import re
import tracemalloc
from itertools import accumulate, pairwise
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feeders
from feeders.limits import LINE_BYTES
from feeders.readers import chunks

TEXT = st.text("ab é語\ufeff\n\n\r\r\f\x85\u2028\0", max_size=40)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("chunks") / "text"


def lines_of(data):
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").readlines()


def between(path, offsets):
    return [line for start, stop in pairwise(offsets) for line in feeders.read_chunk(path, start, stop)]


@settings(max_examples=300)
@given(TEXT, st.integers(1, 50), st.integers(1, 9))
def test_offsets_are_line_ends_and_chunks_give_each_line_once(path, text, count, block):
    path.write_bytes(data := text.encode())
    ends = list(accumulate(map(len, data.splitlines(keepends=True))))
    inner = [next((end for end in ends if end > len(data) // count * i), 0) for i in range(1, count)]
    with patch.multiple(chunks, _BLOCK=block, _GLANCE=block):
        assert (offsets := feeders.chunk_offsets(path, count)) == [0, *inner, len(data)]
        assert between(path, offsets) == lines_of(data)


@settings(max_examples=300)
@given(TEXT, st.lists(st.integers(0, 60)), st.sampled_from([1, 2, 5, 64]))
def test_any_cuts_give_each_line_once(path, text, cuts, block):
    path.write_bytes(data := text.encode())
    with patch.multiple(chunks, _BLOCK=block, _GLANCE=block):
        assert between(path, [0, *sorted(min(cut, len(data)) for cut in cuts), None]) == lines_of(data)


def test_a_line_belongs_to_the_chunk_of_its_last_byte(path):
    path.write_bytes(b"\xef\xbb\xbfab\r\ncd\ref")
    assert list(feeders.read_chunk(path, 0, 6)) == []
    assert list(feeders.read_chunk(path, 6, 10)) == ["ab\n", "cd\n"]
    assert list(feeders.read_chunk(path, 11)) == ["ef"]


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
@pytest.mark.parametrize("bad", [b"\xff", b"\xe8\xaa", b"\xed\xa0\x80"])
@pytest.mark.parametrize("count", [0, 1, 30_000])
def test_bad_utf8_is_found_by_offset_after_the_good_lines(path, end, bad, count):
    good = b"\xef\xbb\xbf" + (b"\xc3\xa9" + end) * count
    path.write_bytes(good + bad + end + b"more")
    lines = []
    with pytest.raises(feeders.DataError, match=rf"{re.escape(str(path))}, offset {len(good)}: .* not UTF-8"):
        for line in feeders.read_chunk(path):
            lines.append(line)
    assert lines == ["é\n"] * count


def test_the_limit_on_a_line(path):
    path.write_bytes(b"a\n" + b"x" * LINE_BYTES + b"\r\nb")
    for offsets in feeders.chunk_offsets(path, 3), [0, LINE_BYTES + 3, None]:
        assert list(map(len, between(path, offsets))) == [2, LINE_BYTES + 1, 1]
    path.write_bytes(b"a\n" + b"x" * (LINE_BYTES + 1) + b"\nb")
    with pytest.raises(feeders.DataError, match="offset 2: the line is longer than the limit"):
        list(feeders.read_chunk(path))
    os.truncate(path, 1 << 32)
    for search in lambda: feeders.chunk_offsets(path, 2), lambda: list(feeders.read_chunk(path, 1 << 31)):
        with pytest.raises(feeders.DataError, match="offset 2147483648: the line is longer"):
            search()
    path.unlink()


@pytest.mark.parametrize("end", [b"\n", b"\r"])
def test_memory_is_constant(path, end):
    path.write_bytes((b"x" * 199 + end) * 100_000)
    lines = feeders.read_chunk(path)
    tracemalloc.start()
    count = sum(1 for _ in lines)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100_000 and peak < 2 << 20


def test_a_file_that_shrinks_is_an_error(path):
    path.write_bytes(b"line\n" * 200_000)
    lines = feeders.read_chunk(path)
    next(lines)
    os.truncate(path, 500_000)
    with pytest.raises(feeders.DataError, match="offset 500000: the file has shrunk"):
        list(lines)
    with pytest.raises(feeders.DataError, match="offset 1000000 is past its end"):
        list(feeders.read_chunk(path, 0, 1_000_000))


def test_files_and_arguments_that_are_refused(path):
    for data, words in (gzip.compress(b"a\n"), "gzipped"), ("a\n".encode("utf-16"), "UTF-16"):
        path.write_bytes(data)
        with pytest.raises(feeders.DataError, match=words):
            feeders.chunk_offsets(path, 2)
        with pytest.raises(feeders.DataError, match=words):
            list(feeders.read_chunk(path, 2))
    with pytest.raises(FileNotFoundError, match="absent"):
        feeders.chunk_offsets(path.with_name("absent"), 2)
    path.write_text("a\n")
    with pytest.raises(ValueError, match="at least 1"):
        feeders.chunk_offsets(path, 0)
    with pytest.raises(ValueError, match="0 or more"):
        list(feeders.read_chunk(path, -1))
