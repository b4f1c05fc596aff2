"""Single tensors saved by `torch.save`, loaded as weights only."""

import sys
import zipfile
from functools import partial

from feeders.core.errors import DataError, require
from feeders.readers.content import Content, Place, steps

_ZIP, _OLD = b"PK\3\4", b"\x80\2\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"


def _plain_values(place: Place, size: int) -> int | None:
    """Where the archive's only storage starts, if it is as large as the tensor and needs no unpacking."""
    with place.open() as stream, zipfile.ZipFile(stream) as archive:
        if sum(entry.file_size for entry in archive.filelist) > place.span():
            raise DataError("its parts claim more bytes than it has")
        storages = [entry for entry in archive.filelist if "/data/" in entry.filename]
        orders = [archive.read(entry) for entry in archive.filelist if entry.filename.endswith("/byteorder")]
        if len(storages) != 1 or storages[0].file_size != size or storages[0].compress_type:
            return None
        stream.seek(storages[0].header_offset + 26)  # The lengths of the name and the extra field come next.
        skipped = sum(int.from_bytes(stream.read(2), "little") for _ in range(2))
        return place.offset + stream.tell() + skipped if orders in ([], [sys.byteorder.encode()]) else None


def inspect(place: Place) -> Content | None:
    if not place.head.startswith((_ZIP, _OLD)):
        return None
    torch = require("torch", "torch")
    try:
        tensor = torch.load(place.path_or_stream(), map_location="cpu", weights_only=True)
        if not isinstance(tensor, torch.Tensor):
            raise DataError(f"it holds a {type(tensor).__name__}")
        plain = tensor.is_contiguous() and not (
            tensor.dtype == torch.bfloat16 or tensor.is_conj() or tensor.is_neg()
        )
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        data = _plain_values(place, array.nbytes) if plain and place.head.startswith(_ZIP) else None
    except Exception as error:  # An unpickler fails in many ways.
        reason = "it is a pickle of more than weights" if "Weights only" in str(error) else str(error)[:200]
        raise DataError(f"{place.name} is not one tensor saved by PyTorch: {reason}") from None
    return Content(array.dtype, array.shape, partial(steps, array), data=data).checked(
        place.name, place.span()
    )
