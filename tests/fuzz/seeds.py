"""Small valid inputs, which the targets damage."""

import io
import json
import struct
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

DATA = Path(__file__).resolve().parent.parent / "data"


def ramp(*shape, dtype="f"):
    return (np.arange(np.prod(shape, dtype=int)) % 7).reshape(shape).astype(dtype)


def i32(*values):
    return b"".join(struct.pack("<Bi", 4, value) for value in values)


def plain(array):
    token = {"f": b"F", "d": b"D"}[array.dtype.char] + (b"M " if array.ndim == 2 else b"V ")
    return b"\0B" + token + i32(*array.shape) + array.tobytes()


def compressed(token, rows, cols):
    size = {b"CM": (8 + rows) * cols, b"CM2": 2 * rows * cols, b"CM3": rows * cols}[token]
    return b"\0B" + token + struct.pack("<cffii", b" ", -1, 2, rows, cols) + ramp(size, dtype="B").tobytes()


def posterior(*counts):
    return b"\0B" + i32(len(counts)) + b"".join(i32(n) + (i32(7) + b"\4\0\0\0?") * n for n in counts)


def npy(array, version=None):
    np.lib.format.write_array(stream := io.BytesIO(), array, version)
    return stream.getvalue()


def framed(mark, data):
    """As kaldiio's `write_function` stores a file."""
    count = (len(data).bit_length() + 7) // 8
    return mark + bytes([count]) + len(data).to_bytes(count, "little") + data


def sound(form="WAV", subtype="PCM_16", frames=12, channels=1, endian="FILE"):
    soundfile.write(stream := io.BytesIO(), ramp(frames, channels) / 8, 8000, subtype, endian, form)
    return stream.getvalue()


@cache
def waves():
    subtypes = ("PCM_16", "PCM_U8", "PCM_24", "PCM_32", "ALAW", "ULAW")
    found = [sound("WAV", subtype, 11, 1 + i % 2) for i, subtype in enumerate(subtypes)]
    # libsndfile stamps the time into the PEAK chunk of a file of floats.
    found += [found[3][:20] + b"\3" + found[3][21:], sound("WAVEX", channels=3), sound(endian="BIG")]
    whole = found[0]
    listed = b"RIFF" + struct.pack("<I", len(whole) + 4) + whole[8:36] + b"LIST\3\0\0\0abc\0" + whole[36:]
    return [*found, listed, sound(frames=0), whole[:40] + b"\xff\xff\xff\xff" + whole[44:]]


@cache
def arrays():
    some = [ramp(3, 2), ramp(5, dtype="l"), ramp(2, 2, dtype="e"), ramp(0, 3), ramp(4, dtype="?")]
    others = [ramp(2, 2, 2), ramp(3, 2).T, ramp(3, dtype=">f"), ramp(), ramp(2, dtype="F")]
    return [*map(npy, some + others), npy(ramp(3), (2, 0)), npy(ramp(3), (3, 0))]


@cache
def objects():
    """Kaldi's objects by kind and mode. Those of a list can share a table."""
    squeezed = [compressed(token, rows, 3) for token in (b"CM", b"CM2", b"CM3") for rows in (2, 9)]
    return {
        ("matrix", "binary"): [plain(ramp(4, 3)), plain(ramp(2, 3, dtype="d")), plain(ramp(0, 0))],
        ("matrix", "compressed"): [*squeezed, compressed(b"CM", 18, 17)],
        ("matrix", "text"): [b" [\n  1 2.5 -3e-05 \n  4 inf 6 ]\n", b" [ ]\n", b"[ 1 2 3; 4 5 6]\r\n"],
        ("matrix", "framed"): [framed(b"NPY", npy(ramp(rows, 3))) for rows in (0, 2, 12)],
        ("vector", "binary"): [plain(ramp(5)), plain(ramp(2, dtype="d")), plain(ramp(0))],
        ("vector", "text"): [b" [ 1 0.25 1.234568e+08 nan ]\n", b" [ ]\n", b" [ 7 ]\n"],
        ("int-vector", "binary"): [b"\0B" + i32(3, 5, -6, 7), b"\0B" + i32(0), b"\0B" + i32(2, 0, 0)],
        ("int-vector", "text"): [b"1 22 -333 \n", b"\n", b"2147483647\n", b"[ 7 8 ]\n"],
        ("posterior", "binary"): [posterior(2, 0, 1), posterior(), posterior(0, 0), posterior(1)],
        ("posterior", "text"): [b"[ 1 0.5 2 0.5 ] [ ] [ 3 1 ] \n", b"\n", b"[ 4 1 ] \n"],
        ("token", "text"): [b"one two three \n", "é 字\n".encode(), b"\n", b"1 a\r\n"],
        ("audio", "binary"): [*waves()[:-1], framed(b"AUDIO", waves()[0])],
    }


def archive(values):
    return b"".join(b"key%d %b" % pair for pair in enumerate(values))


@cache
def archives(binary):
    """Pairs of kind and bytes: many small archives, and those that Kaldi wrote."""
    found = []
    for (kind, _), values in objects().items():
        found += [(kind, archive((values * 3)[i : i + 3])) for i in range(len(values))] * 4
        found.append((kind, archive(values * 3)))
    for path in sorted(DATA.glob("tables/*/data.ark")):
        found.append((json.loads(path.with_name("case.json").read_text())["kind"], path.read_bytes()))
    return [(kind, data) for kind, data in found if (b"\0" in data) == binary]
