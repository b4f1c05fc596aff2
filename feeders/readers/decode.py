"""From described records to values, through the kernel for each codec."""

import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.memory import as_bytes
from feeders.core.offsets import offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints
from feeders.core.values import Posterior
from feeders.kernels import record as r
from feeders.readers.faults import Fault, explain
from feeders.readers.files import Files

FLOAT32, FLOAT64, INT16, INT64 = map(np.dtype, "fdhl")
WORD, _OTHER_SPACE = re.compile(r"[^ \t-\r]+"), re.compile(r"[^\S \t-\r]")


@cache
def decoded_dtype(codec: int, code: int, audio: bool, wanted: np.dtype[Any] | None) -> np.dtype[Any]:
    """What a codec gives without a cast: `wanted`, if it can."""
    if audio:
        return INT16 if wanted is not None and wanted == INT16 else FLOAT32
    if wanted is not None and codec in (r.TEXT_FLOATS, r.BARE_FLOATS):
        return FLOAT32 if wanted == FLOAT32 else FLOAT64
    if wanted is not None and codec in (r.INTS, r.TEXT_INTS) and wanted == INT64:
        return wanted
    return np.dtype(chr(code))


@cache
def kernel_for(codec: int) -> Callable[..., tuple[int, int]]:
    if codec == r.PCM:
        return kernels.wave.fill
    if codec in (r.CM, r.CM2, r.CM3):
        return kernels.compressed.fill
    return {r.RAW: kernels.plain.fill_raw, r.INTS: kernels.plain.fill_ints}.get(
        codec, kernels.plain.fill_text
    )


def refuse(files: Files, records: Array, position: int, fault: int) -> None:
    """Raise a kernel's fault, if it gave one."""
    if fault:
        raise Fault(position, explain(files, records[position], fault, None))


def fill(files: Files, records: Array, codec: int, out: Array, starts: Ints, stops: Ints) -> None:
    """Decode records of one codec into `out`, which has the dtype that the codec gives."""
    flat = out.reshape(-1)
    if codec == r.RAW and out.dtype.char in "e?":  # Numba has no float16.
        flat = flat.view(f"u{out.itemsize}")
    position, fault = kernel_for(codec)(files.handles, records, flat, starts, stops)
    if fault:
        refuse(files, records, position, fault)


def place(values: Array, lengths: Ints, out: Array, starts: Ints) -> None:
    """Cast back-to-back sequences into `out` at `starts`. A value that would not survive is a fault."""
    with np.errstate(all="ignore"):
        cast = np.ascontiguousarray(values.astype(out.dtype, copy=False))
    if not np.can_cast(values.dtype, out.dtype):
        lost = cast != values if out.dtype.kind in "biu" else np.isinf(cast) & np.isfinite(values)
        if lost.any():
            at = np.unravel_index(lost.argmax(), lost.shape)
            position = int(np.searchsorted(np.cumsum(lengths), at[0], "right"))
            raise Fault(position, f"the value {values[at]} does not fit dtype {out.dtype}")
    kernels.layout.scatter(as_bytes(cast), offsets_of(lengths), as_bytes(out), starts, starts, out.strides[0])


def raw_bytes(files: Files, records: Array) -> tuple[Array, Ints]:
    offsets = offsets_of(records["size"])
    buf = np.empty(offsets[-1], np.uint8)
    refuse(files, records, *kernels.plain.fill_bytes(files.handles, records, buf, offsets))
    return buf, offsets


def tokens(files: Files, records: Array) -> list[tuple[str, ...]]:
    """Words are split at ASCII white space alone, as in Kaldi."""
    buf, offsets = raw_bytes(files, records)
    raw, lines = buf.tobytes(), []
    split = (
        WORD.findall if not raw.isascii() and _OTHER_SPACE.search(raw.decode(errors="replace")) else str.split
    )
    try:
        for start, stop in pairwise(offsets.tolist()):
            lines.append(tuple(split(raw[start:stop].decode())))
    except UnicodeDecodeError as error:
        place = f"{files.names[records['file'][len(lines)]]}, offset {records['offset'][len(lines)]}"
        raise Fault(
            len(lines), f"{place}: {error.object.strip()[:80]!r} is not UTF-8. Save the file as UTF-8"
        ) from None
    return lines


def posteriors(files: Files, records: Array) -> Posterior:
    """Two `Ragged` of two levels: items, then frames."""
    frames, total = offsets_of(records["rows"]), records["cols"].sum(dtype=np.int64)
    counts, ids, weights = (
        np.empty(frames[-1], np.int64),
        np.empty(total, np.int32),
        np.empty(total, np.float32),
    )
    refuse(files, records, *kernels.plain.fill_pairs(files.handles, records, counts, ids, weights))
    levels = frames, offsets_of(counts)
    return Posterior(Ragged._of(ids, levels), Ragged._of(weights, levels))


def zero_padding(out: Array, ends: Ints, stops: Ints) -> None:
    for end, stop in zip(ends.tolist(), stops.tolist(), strict=True):
        out[end:stop] = 0
