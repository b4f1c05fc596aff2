"""Targets for the other formats. See `tables` for what a target is."""

import io
import json
import os
import pickle
import struct
import zipfile
import zlib
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import seeds
from checks import agree, frozen, opened, outcome, put, whole
from mutation import BINARY, EDGES, IN_PLACE, TEXT, below, confined, mutated, pick
from seeds import ramp

import feeders
from feeders import kernels, parity, port
from feeders.kernels import record as r
from feeders.readers.files import Files


def _hdf5(version, **layout):
    import h5py

    with h5py.File(stream := io.BytesIO(), "w", libver=version) as file:
        for name, array in {
            "a": ramp(6, 3),
            "b": ramp(9, 3, dtype="d"),
            "g/c": ramp(5, 3, dtype="i"),
        }.items():
            file.create_dataset(name, data=array, **layout)
        headers = [h5py.h5o.get_info(file[name].id).addr for name in ("a", "b", "g/c")]
        chunks = []
        if layout:
            file["a"].id.chunk_iter(lambda chunk: chunks.append((chunk.byte_offset, chunk.size)))
    return stream.getvalue(), headers, chunks


def _within(rng, data, start, size):
    return data[:start] + mutated(rng, data[start : start + size], IN_PLACE) + data[start + size :]


def hdf5_headers():
    """The kernel alone, since libhdf5 would see the damage first."""
    made, files = [_hdf5("earliest"), _hdf5("latest")], Files.of_memory("input", b"")

    def run(rng):
        seed, headers, _ = pick(rng, made)
        header, records = pick(rng, headers), np.zeros(1, r.RECORD)
        data = np.frombuffer(_within(rng, seed, header, 160), np.uint8)
        size = len(data) if rng.random() < 0.9 else header + below(rng, 256)
        files.handles[0, 1:] = data.ctypes.data, min(size, len(data))
        kernels.hdf5.describe(files.handles, records, np.array([header]), r.ANY)
        if (record := records[0])["codec"] != r.RAW:
            return False
        stored = int(record["rows"]) * int(record["cols"]) * np.dtype(chr(record["dtype"])).itemsize
        assert 0 < record["data"] <= size - stored, "a dataset lies outside its file"
        return True

    return run


def hdf5_chunks():
    """Only the packed bytes change, and their checksum lets no other values pass."""
    made = [
        _hdf5("earliest", compression="gzip", chunks=(4, 2), shuffle=shuffle) for shuffle in (False, True)
    ]
    good = frozen(ramp(6, 3))

    def run(rng):
        seed, _, chunks = pick(rng, made)
        name = put("input", _within(rng, seed, *pick(rng, chunks)))
        value = outcome(lambda: feeders.open("ark:" + name)["a"])
        return value is not None and agree(frozen(value), good)

    return run


def hdf5_files():
    layouts = [{}, {"compression": "gzip", "chunks": (4, 2)}]
    made = [_hdf5(version, **layout) for version in ("earliest", "earliest", "latest") for layout in layouts]

    def run(rng):
        seed, headers, _ = pick(rng, made)
        data = (
            _within(rng, seed, pick(rng, headers), 200)
            if rng.random() < 0.5
            else mutated(rng, seed, IN_PLACE)
        )
        Path("input").unlink(missing_ok=True)  # libhdf5 remembers an open file by its inode.
        Path("input").write_bytes(data)
        return opened("ark:input") is not None

    return run


def hdf5_lists():
    put("x.h5", _hdf5("earliest")[0])
    return lambda rng: (
        opened("scp:" + put("input", confined(mutated(rng, b"a x.h5:a\nb x.h5:b\n")))) is not None
    )


def pt_files():
    import torch

    made = []
    for tensor in (torch.ones(3, 2), torch.arange(12).reshape(3, 4).T[1:], torch.ones(()), torch.ones(0, 2)):
        torch.save(tensor, stream := io.BytesIO())
        made.append(stream.getvalue())

    def run(rng):
        seed = pick(rng, made)
        data = _within(rng, seed, seed.index(b"\x80\2"), 160) if rng.random() < 0.4 else mutated(rng, seed)
        return outcome(feeders.load, Path(put("input", data))) is not None

    return run


def _fields(function, *arguments, **options):
    tables = outcome(function, *arguments, **options)
    return (
        tables is not None and outcome(lambda: [list(table.items()) for table in tables.values()]) is not None
    )


def file_lists():
    put("a.npy", seeds.npy(ramp(3, 2)))
    lines = [
        ("path|text|n:int", "a.npy|Héllo there.|3\na.npy|Bye|-40\n".encode()),
        ("key|x:float|ids:ints", b"key|x|ids\r\nk1|1.5e3|1 2 3\r\nk2|-0.25|4,5\r\n"),
        ("key|text", b'"k|1"|"He said ""no""."\nk2|plain\n'),
    ]

    def run(rng):
        columns, seed = pick(rng, lines)
        separator, quoted = pick(rng, (("|", None), ("|", True), ("|", False), ("\t", None), ("::", False)))
        name = put("input", confined(mutated(rng, seed).replace(b"|", separator.encode())))
        return _fields(feeders.open_list, name, columns, separator=separator, quoted=quoted)

    return run


def _png(width, height, colour, rows):
    parts = [
        b"IHDR" + struct.pack(">II5B", width, height, 8, colour, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        (len(part) - 4).to_bytes(4) + part + zlib.crc32(part).to_bytes(4) for part in parts
    )


def image_lists():
    import PIL  # noqa: F401

    put("a.png", _png(4, 2, 0, bytes(10)))
    lines = [b"4 2 a.png 1,22,3\n4 2 a.png 40\n", b"4\t2\ta.png\r\n"]
    return lambda rng: _fields(
        feeders.open_image_list, put("input", confined(mutated(rng, pick(rng, lines))))
    )


def png_rows():
    """Whole PNG files around random filters and values, which Pillow must read alike."""
    from PIL import Image

    from feeders.readers.formats.image import grey

    def run(rng):
        width, height, (colour, channels) = (
            1 + below(rng, 5),
            1 + below(rng, 4),
            pick(rng, ((0, 1), (4, 2), (2, 3), (6, 4))),
        )
        rows = b"".join(bytes([below(rng, 5.1)]) + rng.randbytes(width * channels) for _ in range(height))
        name = put("input", _png(width, height, colour, mutated(rng, rows) if rng.random() < 0.2 else rows))
        values = outcome(grey, name, (width, height))
        if values is not None:
            with Image.open(name) as image:
                assert values.tobytes() == image.convert("L").tobytes(), "Pillow reads other values"
        return values is not None

    return run


def image_files():
    from PIL import Image

    from feeders.readers.formats.image import grey

    made = []
    for form in ("PNG", "JPEG", "BMP", "GIF", "PPM"):
        Image.fromarray(ramp(4, 6, 3, dtype="B")).save(stream := io.BytesIO(), form)
        made.append(stream.getvalue())

    def run(rng):
        name = put("input", mutated(rng, pick(rng, made), BINARY))
        return (
            outcome(grey, name, (6, 4)) if below(rng, 2) else outcome(feeders.load, Path(name))
        ) is not None

    return run


def symbol_tables():
    table, text = "<eps> 0\n<space> 1\né 2\r\nab\t3\n字 2147483647\n".encode(), "k é 字\nl ab é\nm\n".encode()

    def run(rng):
        damaged = below(rng, 2)
        symbols = outcome(feeders.Symbols, put("input", mutated(rng, table) if damaged else table))
        if symbols is None or damaged:
            return symbols is not None and all(symbols[name] >= 0 for name in symbols)
        spec = "ark:" + put("text", mutated(rng, text))
        by, unknown = pick(rng, ("word", "char")), pick(rng, (None, "<eps>"))
        return outcome(lambda: whole(symbols.encode(spec, by, unknown))) is not None

    return run


def text_chunks():
    seed = "one\ntwo é\r\nthree\r\r字 4\n\nlast".encode()

    def lines(name, count):
        offsets = feeders.chunk_offsets(name, count)
        return list(chain.from_iterable(feeders.read_chunk(name, *span) for span in pairwise(offsets)))

    def run(rng):
        data = mutated(rng, seed)
        found = outcome(lines, put("input", data), 1 + below(rng, 4))
        try:
            expected = io.StringIO(data.decode().removeprefix("\ufeff"), newline=None).readlines()
        except UnicodeDecodeError:
            expected = None
        return agree(found, expected)

    return run


def loader_states():
    loader = feeders.Loader(
        {"x": {f"k{i}": ramp(i + 1) for i in range(6)}}, batch_size=2, shuffle=True, threads=0
    )
    state = loader.state_dict()
    names, values = list(state), [*EDGES, 1 << 64, 10**400, None, True, 1.0, float("nan"), "1", [], [1], {}]

    def run(rng):
        changed = state | {pick(rng, names if below(rng, 2) else ("epoch", "position")): pick(rng, values)}
        if below(rng, 2):
            try:
                changed = json.loads(mutated(rng, json.dumps(state).encode()))
            except ValueError:
                changed = {name: value for name, value in changed.items() if below(rng, 20)}
        if outcome(lambda: loader.load_state_dict(changed) or True) is None:
            return False
        assert sum(1 for _ in loader) in (3 - changed["position"], 3), "the pass has other batches"
        return True

    return run


def _field(number, value):
    return (
        bytes([number * 8, value]) if isinstance(value, int) else bytes([number * 8 + 2, len(value)]) + value
    )


def fluid_checkpoints():
    folder, names = seeds.DATA / "fluid" / "checkpoints", [f"fc_{i}.w_0" for i in range(12)]
    variables = [path.read_bytes() for path in sorted(folder.glob("lod_*"))]
    combined = (folder / "twelve.combined").read_bytes()
    pickles = [pickle.dumps({"w": ramp(2, 3), "b": ramp(2, dtype="l")}, protocol) for protocol in (2, 4, 5)]
    tensor = _field(1, 5) + _field(2, 2) + _field(2, 3)
    kind = _field(1, 7) + _field(3, _field(1, tensor))
    program = _field(1, _field(3, _field(1, b"w") + _field(2, kind) + _field(3, 1)))
    os.mkdir("model")
    put("model/w", struct.pack("<IQIi", 0, 0, 0, len(tensor)) + tensor + ramp(2, 3).tobytes())

    def run(rng):
        match below(rng, 8):
            case 0:
                found = outcome(port.load_checkpoint, put("input", mutated(rng, combined)), names)
            case 1 | 2:
                found = outcome(port.load_checkpoint, put("input", mutated(rng, pick(rng, pickles))))
            case 3:
                put("model/__model__", mutated(rng, program, BINARY))
                found = outcome(port.load_checkpoint, "model/w")
            case _:
                found = outcome(port.load_variable, put("input", mutated(rng, pick(rng, variables))))
        return found is not None

    return run


def parity_files():
    """Members are mostly damaged before they are zipped, or the checksums would refuse nearly all."""
    layout = np.array(json.dumps({"bare": False, "axes": {"p": 2}}))
    groups = [
        {"x": ramp(5, 2), "x.lod0": np.array([0, 1, 2]), "x.lod1": np.array([0, 2, 5])},
        {"p": ramp(2, 1, 3), "p_lengths": np.array([3, 1]), "__layout__": layout},
        {"y": ramp(2, 3), "y_mask": np.ones((2, 3), bool), "uttids": np.array(["a", "b"])},
    ]
    groups = [{name: seeds.npy(array) for name, array in group.items()} for group in groups]

    def run(rng):
        members, inner = dict(pick(rng, groups)), rng.random() < 0.7
        if inner:
            seed = members[name := pick(rng, list(members))]
            members[name] = _within(rng, seed, 128, len(seed)) if below(rng, 2) else mutated(rng, seed, TEXT)
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for name, data in members.items():
                archive.writestr(zipfile.ZipInfo(f"{name}.npy"), data, pick(rng, (0, 0, 8)))
        data = stream.getvalue()
        return outcome(parity.load, put("input", data if inner else mutated(rng, data))) is not None

    return run
