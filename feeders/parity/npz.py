"""NPZ files, written atomically and read without trusting them."""

import math
import os
import sys
import zipfile
from collections.abc import Iterable
from typing import IO

import numpy as np
from numpy.lib import format as npy

from feeders.core.atomic import replacing
from feeders.core.errors import DataError
from feeders.core.types import Array, PathLike
from feeders.parity.values import KINDS

BLOCK = 1 << 20
# A compressed file may grow to whichever is larger.
GROWN_BYTES = 256 << 20
GROWN_TIMES = 100
# An empty array costs its file nothing, whatever its other dimensions claim.
EMPTY_ELEMENTS = 1 << 24


def write_npz(path: PathLike, arrays: Iterable[tuple[str, Array]]) -> None:
    """Replace `path` with these arrays, or leave it as it was."""
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def read_npz(path: PathLike) -> dict[str, Array]:
    """Every array of a file. The `DataError` for a bad one leaves it to the caller to name the file."""
    arrays, where = {}, "not an NPZ file"
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                where = "too large"
                claimed, size = sum(member.file_size for member in members), os.fstat(file.fileno()).st_size
                if claimed > max(GROWN_BYTES, GROWN_TIMES * size):
                    raise DataError(
                        f"{size:,} bytes claim to hold {claimed:,}. If so, save them uncompressed"
                    )
                for member in members:
                    name = member.filename.removesuffix(".npy")
                    where = f"entry {name!r}"
                    if name in arrays:
                        raise DataError("it occurs twice")
                    # A damaged comment length would swallow the entries that follow, in silence.
                    if member.comment or member.compress_type not in (
                        zipfile.ZIP_STORED,
                        zipfile.ZIP_DEFLATED,
                    ):
                        raise DataError("NumPy writes no such entry")
                    with archive.open(member) as stream:
                        arrays[name] = _read_array(stream, member.file_size)
        except Exception as error:  # zipfile, zlib and NumPy's header parser raise a dozen types
            raise DataError(f"{where}: {str(error) or 'it ends too soon'}") from None
    return arrays


def _read_array(stream: IO[bytes], size: int) -> Array:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.kind not in KINDS or not dtype.itemsize:
        raise DataError(f"dtype {dtype} holds neither numbers nor text, and pickles are never read")
    wanted, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
    hollow = not wanted and math.prod(filter(None, shape)) > EMPTY_ELEMENTS
    if wanted != held or hollow or min(shape, default=0) < 0:
        raise DataError(f"its header claims {dtype} of shape {shape}, but it holds {held:,} bytes")
    data = bytearray()  # grown as bytes arrive, since the sizes above are only claims
    while block := stream.read(BLOCK):
        data += block
    if len(data) != wanted:
        raise DataError(f"it ends after {len(data):,} of {wanted:,} bytes")
    if dtype.kind == "U" and np.frombuffer(data, f"{dtype.byteorder}u4").max(initial=0) > sys.maxunicode:
        raise DataError("its text is not Unicode")
    return np.ndarray(shape, dtype, data, order="F" if fortran else "C")
