"""Images of listed sizes, as Paddle's OCR models take them: float32 `[1, height, width]`, centred on 0.

A batch lets go of the GIL once to read its files and once to fill its array. Letting go for each image,
besides its decoding, would keep the loader's threads waiting for each other.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.deferred import Unjoined
from feeders.core.errors import DataError
from feeders.core.keys import Keys
from feeders.core.memory import allocate
from feeders.core.types import Array, Ints
from feeders.readers import collate
from feeders.readers.columns import Cells
from feeders.readers.files import Files
from feeders.readers.formats import image
from feeders.readers.kaldi.script import resolve
from feeders.readers.source import Source

_MIDDLE = np.float32(127.5)


class _Greys(Unjoined):
    """8-bit images of one height, which become floats as they are joined."""

    __slots__ = ()

    def __init__(self, parts: list[Array]) -> None:
        super().__init__([part[None] for part in parts], (1, len(parts[0])), 2)
        self._dtype = _MIDDLE.dtype

    def _gather(self) -> Array:
        values = super()._gather()
        values -= _MIDDLE
        return values

    def padded(self, fill: Any = 0, *, multiple: int = 1, time_major: bool = False) -> Array:
        if self._done or time_major or fill != 0:
            return Unjoined.padded(self._load(), fill, multiple=multiple, time_major=time_major)
        (count, width), _, _ = self._slots(multiple)
        out, greys = allocate((count, *self._step, width), self._dtype), bytearray()
        for part in self._parts:
            greys += part.tobytes()
        kernels.pixels.centred(np.frombuffer(greys, np.uint8), self.lengths, _MIDDLE, out)
        return out


class Pixels(Source):
    """Ragged in width. `sizes` has each one's width and height."""

    def __init__(self, files: Cells, keys: Keys, root: str, sizes: Ints) -> None:
        self.name, self.keys, self._sizes, self._lines = files.name, keys, sizes, files.numbers
        listed = Keys()
        numbers = listed.add(*files.spans)
        paths, resolved = resolve(listed, root)
        self._files, self._file = Files(paths), resolved[numbers]

    def where(self, row: int) -> str:
        return f"{self.name}, line {self._lines[row]}, key {self.keys[row]!r}"

    def shape(self, row: int) -> tuple[int, ...]:
        width, height = self._sizes[row].tolist()
        return 1, height, width

    def measure(self, rows: Ints, axis: int = 0) -> Ints:
        return self._sizes[rows, 0] if axis in (0, -1, 2) else super().measure(rows, axis)

    def _greys(self, rows: Ints) -> list[Array]:
        files, sizes, greys = self._file[rows], self._sizes[rows], list[Array]()
        buf, offsets = kernels.pixels.contents(self._files.handles, files, image.most_bytes(sizes.prod(1)))
        paths, raw = self._files.names.names(files), buf.data
        try:
            for path, size, (start, stop) in zip(
                paths, sizes.tolist(), pairwise(offsets.tolist()), strict=True
            ):
                greys.append(image.grey(path, tuple(size), bytes(raw[start:stop])))
        except DataError as error:
            raise self.error(rows[len(greys)], str(error)) from None
        return greys

    def item(self, row: int) -> Array:
        return self._greys(np.array([row]))[0][None] - _MIDDLE

    def gather(self, rows: Ints) -> Any:
        if len(set(self._sizes[rows, 1].tolist())) == 1:
            return _Greys(self._greys(rows))
        items = list(map(self.item, rows.tolist()))
        try:
            return collate.join(items, self.namer(rows), -1)
        except DataError as error:
            raise DataError(f"{self.name}: {error}") from None
