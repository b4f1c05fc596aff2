"""Ordinary raster images, through Pillow."""

import io
import os
import re
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import IO, Any

import numpy as np
from isal import isal_zlib

from feeders import kernels
from feeders.core.errors import DataError, require, unopened
from feeders.core.types import Array
from feeders.limits import IMAGE_PIXELS
from feeders.readers.content import Content, Place, steps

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
_PNG_START, _PNG_HEADER = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", struct.Struct(">II5B")
_PNG_CHANNELS = {0: 1, 4: 2, 2: 3, 6: 4}  # by colour type
_JPEG_TABLES = frozenset([*range(0xE0, 0xF0), 0xC4, 0xDB, 0xDD, 0xFE])  # what may come before the frame
_JPEG_FRAME, _JPEG_MODES = struct.Struct(">BHHB"), {1: "L", 3: "RGB"}


@cache
def _plugin(name: str) -> Any:
    return getattr(require(f"PIL.{name}ImagePlugin", "images"), f"{name}ImageFile")


@cache
def _pillow() -> Any:
    return require("PIL.Image", "images")


def _decoded[T](name: str, decode: Callable[..., T], *arguments: Any) -> T:
    try:
        return decode(*arguments)
    except (DataError, ImportError):
        raise
    except Exception as error:  # Pillow's plugins fail in many ways.
        raise DataError(f"{name} is a damaged image, or was cut short: {error}") from None


def _open(name: str, head: bytes, stream: IO[bytes]) -> Any:
    """The image, with only its header read."""
    if not (match := _MAGIC.match(head)):
        raise DataError(f"{name} is not a {_NAMES} image: it starts with {head[:12]!r}")
    image = _plugin(match.lastgroup)(stream)
    if image.width * image.height > IMAGE_PIXELS:
        raise DataError(
            f"{name} is {image.width} x {image.height}, over the limit of {IMAGE_PIXELS:,} pixels"
        )
    return image


def most_bytes(pixels: Any) -> Any:
    """The limit on the file of an image."""
    return _METADATA_BYTES + 16 * pixels


def _read(path: str, pixels: int) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO would block.
        try:
            size = os.fstat(fd).st_size
            if size > most_bytes(pixels):
                raise DataError(f"{path} has {size:,} bytes, too many for an image of {pixels:,} pixels")
            return os.read(fd, size)
        finally:
            os.close(fd)
    except OSError as error:
        raise DataError(
            f"{unopened(path, error)}. Relative paths start at `root`, or the working directory"
        ) from None


def _plain_png(data: bytes, width: int, height: int) -> Array | None:
    """Pillow takes longer to open a small image than to decode it, so the commonest forms skip that."""
    if not data.startswith(_PNG_START) or len(data) < 33:
        return None
    *size, depth, colour, method, filtering, interlaced = _PNG_HEADER.unpack_from(data, 16)
    channels = _PNG_CHANNELS.get(colour)
    if size != [width, height] or depth != 8 or not channels or method or filtering or interlaced:
        return None
    at, parts = 33, []
    while at < len(data):  # A chunk is its length, its name, its bytes and a checksum.
        stop = at + 8 + int.from_bytes(data[at : at + 4])
        if data.startswith(b"IDAT", at + 4):
            parts.append(data[at + 8 : stop])
        elif parts:
            break
        at = stop + 4
    stream, wanted = isal_zlib.decompressobj(), height * (1 + width * channels)
    rows, out = stream.decompress(b"".join(parts), wanted + 1), np.empty((height, width), np.uint8)
    return out if stream.eof and len(rows) == wanted and kernels.png.grey(rows, channels, out) else None


def _plain_jpeg(data: bytes, width: int, height: int) -> Array | None:
    at = 2 if data.startswith(b"\xff\xd8") else len(data)
    while at + 10 <= len(data) and data[at] == 0xFF:  # A segment is FF, a marker, and its length.
        if data[at + 1] in _JPEG_TABLES:
            at += 2 + max(2, data[at + 2] << 8 | data[at + 3])
            continue
        depth, *size, channels = _JPEG_FRAME.unpack_from(data, at + 4)
        mode = _JPEG_MODES.get(channels)
        if not 0xC0 <= data[at + 1] <= 0xC2 or depth != 8 or size != [height, width] or not mode:
            break
        return _as_grey(_pillow().frombytes(mode, (width, height), data, "jpeg", mode, ""))
    return None


def _as_grey(image: Any) -> Array:
    raw = (image if image.mode == "L" else image.convert("L")).tobytes()
    return np.ndarray((image.height, image.width), np.uint8, raw)


def _grey(name: str, data: bytes, size: tuple[int, int]) -> Array:
    if (values := (_plain_jpeg if data.startswith(b"\xff") else _plain_png)(data, *size)) is not None:
        return values
    image = _open(name, data, io.BytesIO(data))
    if image.size != size:
        raise DataError(
            "{} is {} wide and {} high, but is listed as {} by {}".format(name, *image.size, *size)
        )
    if image.mode in ("I", "F"):
        raise DataError(f"{name} has pixels whose range is not known. Save it with 8 bits")
    if image.mode.startswith("I;16"):  # Pillow would clip them at 255.
        return (np.asarray(image) >> 8).astype(np.uint8)
    image.load()
    image.info.pop("transparency", None)
    return _as_grey(image)


def grey(path: str, size: tuple[int, int], data: bytes = b"") -> Array:
    """The 8-bit grey values, `[height, width]`, of a file whose `data` may have been read already.

    The image must have this `(width, height)`.
    """
    return _decoded(path, _grey, path, data or _read(path, size[0] * size[1]), size)


def inspect(place: Place) -> Content | None:
    if not _MAGIC.match(place.head):
        return None
    image = _decoded(place.name, _open, place.name, place.head, place.open())
    mode = image.mode
    if mode not in _AS_STORED:
        mode = "L" if mode == "1" else "RGBA" if image.has_transparency_data else "RGB"
    dtype, channels = np.dtype(_AS_STORED[mode][0]), len(_AS_STORED[mode])

    def read(first: int, count: int) -> Array:
        return steps(np.array(image if image.mode == mode else image.convert(mode), dtype), first, count)

    shape = (image.height, image.width, channels)[: 2 + (channels > 1)]
    return Content(dtype, shape, partial(_decoded, place.name, read)).checked(place.name, place.span())
