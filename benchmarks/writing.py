"""`feeders.write` beside kaldi_native_io, kaldiio, h5py, scipy and soundfile.

Every side writes new files, item by item, into the page cache.
"""

import filecmp
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import kaldi_native_io as native
import kaldiio
import numpy as np
import soundfile
from scipy.io import wavfile

import feeders
from benchmarks.harness import Case

type Items = Mapping[str, Any]
type Write = Callable[[str], object]

SIZES = {"long": (200, 1600, 80, 500), "short": (20, 120, 40, 10_000)}  # least and most rows, columns, items
PAGE_CACHE = "one thread's writes to the page cache; see the bare write"


def generated(least: int, most: int, count: int, make: Callable[[int], Any]) -> dict[str, Any]:
    lengths = np.random.default_rng(0).integers(least, most + 1, count)
    return {f"speaker{i // 50:04}-{i:07}": make(length) for i, length in enumerate(lengths)}


def one_by_one(opener: Callable[[], Any], items: Items) -> None:
    with opener() as writer:
        for key, value in items.items():
            writer[key] = value


def ours(items: Items, wspec: str, **options: Any) -> Write:
    return lambda path: one_by_one(partial(feeders.write, wspec.format(path), **options), items)


def by_native(writer: Any, items: Items, wspec: str, *extra: Any) -> Write:
    def write(path: str) -> None:
        with writer(wspec.format(path)) as opened:
            for key, value in items.items():
                opened.write(key, value, *extra)

    return write


def by_kaldiio(items: Items, wspec: str, **options: Any) -> Write:
    return lambda path: one_by_one(partial(kaldiio.WriteHelper, wspec.format(path), **options), items)


def agree(tolerance: float, spec: str = "ark:{}") -> Callable[[str, str], None]:
    def check(mine: str, theirs: str) -> None:
        if os.path.isfile(mine) and filecmp.cmp(mine, theirs, shallow=False):
            return
        tables = [feeders.read(spec.format(path)) for path in (mine, theirs)]
        for (key, a), (other, b) in zip(*tables, strict=True):
            assert key == other
            np.testing.assert_allclose(getattr(a, "samples", a), getattr(b, "samples", b), 0, tolerance)

    return check


def case(
    folder: Path, name: str, mine: Write, peers: dict[str, Write], check: Any = None, **rest: Any
) -> Case:
    out = folder / "written"

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    def run(number: int, write: Write) -> str:
        write(path := f"{out}/{number}")
        return path

    clear()
    runs = {peer: partial(run, i, write) for i, (peer, write) in enumerate(peers.items(), 1)}
    return Case(f"write {name}", partial(run, 0, mine), runs, check or agree(0), before=clear, **rest)


def matrices(folder: Path, size: str) -> Iterator[Case]:
    least, most, cols, count = SIZES[size]
    rng, both = np.random.default_rng(1), "ark,scp:{0},{0}.scp"
    items = generated(least, most, count, lambda rows: rng.standard_normal((rows, cols), np.float32))
    peers = {
        "kaldi_native_io": by_native(native.FloatMatrixWriter, items, both),
        "kaldiio": by_kaldiio(items, both),
    }
    yield case(folder, f"plain, {size}", ours(items, both), peers, limit=PAGE_CACHE)
    data = b"".join(items.values())
    yield case(
        folder,
        f"plain, {size}: the same values in one bare write",
        lambda path: Path(path).write_bytes(data),
        {},
    )

    def by_h5py(path: str) -> None:
        one_by_one(partial(h5py.File, path, "w"), items)

    yield case(
        folder,
        f"HDF5, {size}",
        ours(items, "ark:{}", format="hdf5"),
        {"h5py": by_h5py},
        limit="the HDF5 library, and the page cache",
    )
    peers = {
        "kaldi_native_io": by_native(
            native.CompressedMatrixWriter, items, both, native.CompressionMethod.kSpeechFeature
        ),
        "kaldiio": by_kaldiio(items, both, compression_method=2),
    }
    yield case(folder, f"compressed, {size}", ours(items, both, compress=2), peers, agree(0.1))
    few = dict(list(items.items())[: count // 20])
    for name, writer, dtype in [
        ("text", native.FloatMatrixWriter, "f"),
        ("text of doubles", native.DoubleMatrixWriter, "d"),
    ]:
        some = {key: item.astype(dtype) / 3 for key, item in few.items()}
        peers = {
            "kaldi_native_io": by_native(writer, some, "ark,t:{}"),
            "kaldiio": by_kaldiio(some, "ark,t:{}"),
        }
        yield case(folder, f"{name}, {size}", ours(some, "ark,t:{}"), peers, agree(1e-5))


def alignments(folder: Path, size: str) -> Iterator[Case]:
    least, most, _, count = SIZES[size]
    rng = np.random.default_rng(2)
    items = generated(least, most, 4 * count, lambda rows: rng.integers(0, 9000, rows, np.int32))
    lists = {key: item.tolist() for key, item in items.items()}  # which kaldi_native_io takes fastest
    for name, wspec in [("int vectors", "ark:{}"), ("int vectors as text", "ark,t:{}")]:
        peers = {"kaldi_native_io": by_native(native.Int32VectorWriter, lists, wspec)}
        peers |= {"kaldiio": by_kaldiio(items, wspec)} if wspec == "ark:{}" else {}
        yield case(folder, f"{name}, {size}", ours(items, wspec), peers)


def by_file(save: Callable[[str, Any], object], items: Items, extension: str) -> Write:
    def write(path: str) -> None:
        os.mkdir(path)
        with open(f"{path}/wav.scp", "w") as listing:
            for key, audio in items.items():
                save(name := f"{path}/{key}.{extension}", audio)
                listing.write(f"{key} {name}\n")

    return write


def recordings(folder: Path, size: str) -> Iterator[Case]:
    least, most, _, count = SIZES[size]
    rng, listed = np.random.default_rng(3), agree(0, "scp:{}/wav.scp")
    items = generated(
        least, most, count // 4, lambda n: feeders.Audio(rng.normal(0, 900, 160 * n).astype(np.int16), 16000)
    )
    pairs = {key: (audio.rate, audio.samples) for key, audio in items.items()}
    yield case(
        folder,
        f"wave archive, {size}",
        ours(items, "ark:{}"),
        {"kaldiio": by_kaldiio(pairs, "ark:{}")},
        limit=PAGE_CACHE,
    )

    def by_soundfile(name: str, audio: feeders.Audio) -> None:
        soundfile.write(name, audio.samples, audio.rate)

    peers = {
        "scipy": by_file(lambda name, audio: wavfile.write(name, audio.rate, audio.samples), items, "wav"),
        "soundfile": by_file(by_soundfile, items, "wav"),
    }
    yield case(
        folder, f"WAV files, {size}", ours(items, "{}", format="wav"), peers, listed, limit="creating files"
    )
    peers = {"soundfile": by_file(by_soundfile, items, "flac")}
    yield case(
        folder, f"FLAC files, {size}", ours(items, "{}", format="flac"), peers, listed, limit="libFLAC"
    )


def cases(folder: Path) -> Iterator[Case | str]:
    for group in (matrices, alignments, recordings):
        for size in SIZES:
            yield from group(folder, size)
    shutil.rmtree(folder / "written")
