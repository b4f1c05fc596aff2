"""fairseq's `file_chunker_utils.py`: line-aligned chunks of a text file."""

from collections.abc import Iterator
from typing import IO, Any

from feeders.core.types import PathLike
from feeders.readers.chunks import TextFile, chunk_offsets, open_plain

__all__ = ["ChunkLineIterator", "Chunker", "find_offsets"]


def find_offsets(filename: PathLike, num_chunks: int) -> list[int]:
    """`num_chunks + 1` byte offsets at line ends, from 0 to the size of the file."""
    return chunk_offsets(filename, num_chunks)


class ChunkLineIterator:
    """The UTF-8 lines of an open file between two byte offsets. An `end_offset` of 0 or less is its end."""

    def __init__(self, fd: IO[Any], start_offset: int, end_offset: int) -> None:
        self._fd, self._start_offset, self._end_offset = fd, start_offset, end_offset

    def __iter__(self) -> Iterator[str]:
        file = TextFile(getattr(self._fd, "buffer", self._fd))
        return file.lines(self._start_offset, self._end_offset if self._end_offset > 0 else file.size)


class Chunker:
    """A context manager that opens a file and gives a `ChunkLineIterator` over one chunk of it."""

    def __init__(self, path: PathLike, start_offset: int, end_offset: int) -> None:
        self.path, self.start_offset, self.end_offset = path, start_offset, end_offset

    def __enter__(self) -> ChunkLineIterator:
        self.fd = open_plain(self.path)
        return ChunkLineIterator(self.fd, self.start_offset, self.end_offset)

    def __exit__(self, *_: object) -> None:
        self.fd.close()
