"""Ordinary raster images, through Pillow."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any

import numpy as np

from feeders.core.errors import DataError, require, unopened
from feeders.core.types import Array
from feeders.readers.content import Content, Place, steps

PIXELS = 1 << 26
_METADATA_BYTES = 64 << 20

# Each group names one of Pillow's plugins. No other gets to see a file: some run outside programs.
_MAGIC = re.compile(
    rb"(?P<Png>\x89PNG\r\n\x1a\n)|(?P<Jpeg>\xff\xd8\xff)|(?P<Bmp>BM.{12}.\0\0\0)|(?P<Gif>GIF8[79]a)"
    rb"|(?P<Tiff>II[*+]\0|MM\0[*+])|(?P<WebP>RIFF.{4}WEBP)|(?P<Ppm>P[1-6]\s+(?:#|\d+\s+\d))",
    re.DOTALL,
)
_NAMES = "PNG, JPEG, BMP, GIF, TIFF, WebP or PNM"
_AS_STORED = {
    "L": "B",
    "LA": "BB",
    "RGB": "BBB",
    "RGBA": "BBBB",
    "I;16": "H",
    "I;16B": "H",
    "I": "i",
    "F": "f",
}


@cache
def _plugin(name: str) -> Any:
    return getattr(require(f"PIL.{name}ImagePlugin", "images"), f"{name}ImageFile")


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (DataError, ImportError):
        raise
    except Exception as error:  # Pillow's plugins fail in many ways.
        raise DataError(f"{name} is a damaged image, or was cut short: {error}") from None


def _open(name: str, head: bytes, stream: IO[bytes]) -> Any:
    """The image, with only its header read."""
    if not (match := _MAGIC.match(head)):
        raise DataError(f"{name} is not a {_NAMES} image: it starts with {head[:12]!r}")
    image = _plugin(match.lastgroup)(stream)
    if image.width * image.height > PIXELS:
        raise DataError(f"{name} is {image.width} x {image.height}, over the limit of {PIXELS:,} pixels")
    return image


def _read(path: str, pixels: int) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO would block.
        try:
            size = os.fstat(fd).st_size
            if size > _METADATA_BYTES + 16 * pixels:
                raise DataError(f"{path} has {size:,} bytes, too many for an image of {pixels:,} pixels")
            return os.read(fd, size)
        finally:
            os.close(fd)
    except OSError as error:
        raise DataError(
            f"{unopened(path, error)}. Relative paths start at `root`, or the working directory"
        ) from None


def grey(name: str, size: tuple[int, int]) -> Array:
    """The 8-bit grey values of a file, `[height, width]`. The image must have this `(width, height)`."""
    data = _read(name, size[0] * size[1])
    with _decoding(name):
        image = _open(name, data, io.BytesIO(data))
        if image.size != size:
            raise DataError(
                "{} is {} wide and {} high, but is listed as {} by {}".format(name, *image.size, *size)
            )
        if image.mode in ("I", "F"):
            raise DataError(f"{name} has 32-bit pixels, whose range is not known. Save it with 8 bits")
        if image.mode.startswith("I;16"):  # Pillow would clip them at 255.
            return (np.asarray(image) >> 8).astype(np.uint8)
        image.info.pop("transparency", None)
        return np.asarray(image if image.mode == "L" else image.convert("L"))


def inspect(place: Place) -> Content | None:
    if not _MAGIC.match(place.head):
        return None
    with _decoding(place.name):
        image = _open(place.name, place.head, place.open())
    mode = image.mode
    if mode not in _AS_STORED:
        mode = "L" if mode == "1" else "RGBA" if image.has_transparency_data else "RGB"
    dtype, channels = np.dtype(_AS_STORED[mode][0]), len(_AS_STORED[mode])

    def read(first: int, count: int) -> Array:
        with _decoding(place.name):
            return steps(np.array(image if image.mode == mode else image.convert(mode), dtype), first, count)

    shape = (image.height, image.width, channels)[: 2 + (channels > 1)]
    return Content(dtype, shape, read).checked(place.name, place.span())
