"""The table readers of PaddleSpeech's and ESPnet's `cli_readers.py`.

Each yields `key, array`, or `key, (rate, int16 array)` for audio, and can be iterated again.
`return_shape=True` gives each shape in place of its array, without decoding.
"""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from feeders.core import specifier
from feeders.core.types import PathLike
from feeders.readers.passes import items_of, shapes_of
from feeders.readers.source import Source
from feeders.readers.sources import Request, open_source, read_sources, request

__all__ = ["HDF5Reader", "KaldiReader", "SoundHDF5Reader", "SoundReader", "file_reader_helper"]


class _Reader:
    _tables: ClassVar[tuple[str, ...]] = ("ark", "scp")
    _kind: ClassVar[str | None] = None

    def __init__(self, rspecifier: str, return_shape: bool = False, segments: PathLike | None = None) -> None:
        spec = specifier.parse(rspecifier, specifier.READ_OPTIONS)
        if len(spec.tables) != 1 or spec.tables[0] not in self._tables:
            forms = " or ".join(f"{table}:FILE" for table in self._tables)
            raise ValueError(f"{type(self).__name__} needs a specifier such as {forms}, not {rspecifier!r}")
        self.rspecifier, self.return_shape, self.segments = rspecifier, return_shape, segments
        self._from_stdin = spec.name in ("", "-")
        self._kept: list[Source] | None = None

    def _parts(self, asked: Request) -> Iterable[Source]:
        parts = self._kept or [open_source(asked)]
        self._kept = parts if self._from_stdin else None
        return parts

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        dtype = "int16" if self._kind or self.segments is not None else None
        for part in self._parts(request(self.rspecifier, self._kind, self.segments, dtype)):
            yield from shapes_of(part) if self.return_shape else items_of(part)


class KaldiReader(_Reader):
    """Any Kaldi table. An archive from a pipe or stdin is read as it arrives, so `ark:-` gives one pass."""

    def _parts(self, asked: Request) -> Iterable[Source]:
        if asked.spec.tables == ("scp",) or asked.segments is not None:
            return super()._parts(asked)
        if self._kept is not None:
            raise ValueError(f"{self.rspecifier!r} has been read already, and stdin can't be read twice")
        self._kept = [] if self._from_stdin else None
        return read_sources(asked)


class HDF5Reader(_Reader):
    """Arrays in HDF5: `ark:x.h5`, `ark:-`, or `scp:` with lines `KEY x.h5:NAME`."""

    def __init__(self, rspecifier: str, return_shape: bool = False) -> None:
        super().__init__(rspecifier, return_shape)


class SoundHDF5Reader(_Reader):
    """HDF5 in which each key is a scalar opaque dataset that holds a whole audio file."""

    _kind = "audio"


class SoundReader(_Reader):
    """An `scp:` list of audio files."""

    _tables = ("scp",)
    _kind = "audio"


def file_reader_helper(
    rspecifier: str, filetype: str = "mat", return_shape: bool = False, segments: PathLike | None = None
) -> KaldiReader | HDF5Reader | SoundHDF5Reader | SoundReader:
    """The reader for `mat`, `hdf5` (which has no audio to segment), `sound.hdf5` or `sound`."""
    match filetype:
        case "mat":
            return KaldiReader(rspecifier, return_shape, segments)
        case "hdf5":
            return HDF5Reader(rspecifier, return_shape)
        case "sound.hdf5":
            return SoundHDF5Reader(rspecifier, return_shape, segments)
        case "sound":
            return SoundReader(rspecifier, return_shape, segments)
    raise NotImplementedError(f"filetype={filetype!r} is not one of mat, hdf5, sound.hdf5, sound")
