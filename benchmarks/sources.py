"""Whole epochs from every other kind of table, and from shapes that the main job does not have."""

import gzip
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import soundfile
from scipy.io import wavfile

import feeders
from benchmarks.epochs import RNG, Lookup, epoch_case, kaldi_peers, matrices, written
from benchmarks.harness import Case


def kaldi_case(name: str, scp: str, size: int, reader: str = "FloatMatrix", **options: Any) -> Case:
    return epoch_case(name, partial(feeders.open, f"scp:{scp}"), kaldi_peers(scp, reader), size, **options)


def evict(path: str) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def kaldi_cases(folder: Path) -> Iterator[Case]:
    stem = folder / "feats"
    for cols in (1, 13, 1024):
        for form, compress in ("plain", False), ("compressed", True):
            scp = written(stem, matrices(min(4000, 100_000 // cols), 100, 500, cols), compress=compress)
            yield kaldi_case(f"{form}, {cols} columns", scp, 16, atol=1e-5 * compress)
    yield kaldi_case("doubles", written(stem, matrices(1000, 100, 500, 80, "float64")), 32, "DoubleMatrix")
    yield kaldi_case("text archive", written(stem, matrices(200, 100, 300, 40), ",t"), 32, atol=1e-6)
    scp = written(stem, matrices(3000, 100, 500, 80))
    yield kaldi_case("batches of one", scp, 1)
    if hasattr(os, "posix_fadvise"):
        yield kaldi_case("cold page cache", scp, 32, before=partial(evict, f"{stem}.ark"), limit="the disk")
    lines = Path(scp).read_text().splitlines()
    (ranged := folder / "ranges.scp").write_text("".join(f"{line}[10:89]\n" for line in lines))
    yield kaldi_case("ranges", str(ranged), 32)
    parts = [
        written(folder / f"part{i}", ((f"{i:04}{k}", m) for k, m in matrices(4, 100, 500, 40)))
        for i in range(1000)
    ]
    (joined := folder / "parts.scp").write_text("".join(Path(part).read_text() for part in parts))
    yield kaldi_case("a thousand archives", str(joined), 32)
    alignments = {
        f"utterance{i:06}": RNG.integers(0, 5000, RNG.integers(200, 1600), np.int32) for i in range(10_000)
    }
    yield kaldi_case("alignments", written(stem, alignments.items()), 32, "Int32Vector", target=8)


def archive_cases(folder: Path) -> Iterator[Case]:
    """With no list, a peer can only read the whole archive into memory before it shuffles."""
    import kaldi_native_io
    import kaldiio

    def native(spec: str) -> dict[str, Any]:
        return {key: np.array(value) for key, value in kaldi_native_io.SequentialFloatMatrixReader(spec)}

    written(folder / "feats", matrices(2000, 100, 500, 40))
    ark = f"{folder}/feats.ark"
    with open(ark, "rb") as plain, gzip.open(f"{ark}.gz", "wb", 1) as packed:
        shutil.copyfileobj(plain, packed)
    for name, ours, theirs, limit in (
        ("an archive with no scp", ark, ark, ""),
        ("a pipe", f"cat {ark} |", f"cat {ark} |", "the pipe"),
        ("a gzipped archive", f"{ark}.gz", f"gunzip -c {ark}.gz |", "zlib"),
    ):
        spec = f"ark:{theirs}"
        peers = {
            "kaldi_native_io": partial(native, spec),
            "kaldiio": lambda spec=spec: dict(kaldiio.ReadHelper(spec)),
        }
        yield epoch_case(name, partial(feeders.open, f"ark:{ours}"), peers, 32, (0,), limit=limit)


def hdf5_cases(folder: Path) -> Iterator[Case]:
    def opened(path: Path) -> Lookup:
        file = h5py.File(path)
        return Lookup(lambda key: file[key][()])

    for name, shape, size, filters, options in (
        ("HDF5, long", (1000, 200, 1600, 80), 32, {}, {"target": 4}),
        ("HDF5, short", (20_000, 20, 120, 40), 128, {}, {"target": 15}),
        ("HDF5, gzipped", (400, 200, 1600, 40), 32, {"compression": "gzip"}, {"limit": "zlib"}),
    ):
        with h5py.File(path := folder / f"{name}.h5", "w") as file:
            for key, matrix in matrices(*shape):
                file.create_dataset(key, data=matrix, **filters)
        yield epoch_case(name, partial(feeders.open, path), {"h5py": partial(opened, path)}, size, **options)


def sound(samples: int) -> Any:
    return (RNG.standard_normal(samples, np.float32) * 1000).astype(np.int16)


def by_scipy(path: str, start: int = 0, stop: int | None = None) -> Any:
    samples = wavfile.read(path, mmap=stop is not None)[1][start:stop].astype(np.float32)
    samples *= 2.0**-15
    return samples


def by_soundfile(path: str, start: int = 0, stop: int | None = None) -> Any:
    return soundfile.read(path, start=start, stop=stop, dtype="float32")[0]


def audio_case(name: str, ours: Any, places: dict[str, tuple[Any, ...]], **options: Any) -> Case:
    readers = {"soundfile": by_soundfile} | ({} if "FLAC" in name else {"scipy": by_scipy})
    peers = {
        peer: partial(Lookup, lambda key, read=read: read(*places[key])) for peer, read in readers.items()
    }
    return epoch_case(name, ours, peers, 16, **options)


def audio_cases(folder: Path) -> Iterator[Case]:
    scp, segments = folder / "wav.scp", folder / "segments"
    for name, count, seconds, options in (
        ("16-bit WAV", 800, (2, 16), {"target": 3}),
        ("short 16-bit WAV", 5000, (0.5, 1.5), {"target": 3}),
        ("FLAC", 200, (2, 16), {"limit": "libsndfile"}),
    ):
        places = {f"u{i}": (f"{folder}/{i}.{name.split()[-1].lower()}",) for i in range(count)}
        for (path,) in places.values():
            soundfile.write(path, sound(int(16_000 * RNG.uniform(*seconds))), 16_000)
        scp.write_text("".join(f"{key} {path}\n" for key, (path,) in places.items()))
        yield audio_case(name, partial(feeders.open, f"scp:{scp}"), places, **options)
    for form, count, options in ("WAV", 1500, {}), ("FLAC", 200, {"limit": "libsndfile"}):
        soundfile.write(path := f"{folder}/hour.{form.lower()}", sound(3600 * 16_000), 16_000)
        scp.write_text(f"hour {path}\n")
        times = [(start, start + RNG.integers(2, 16)) for start in RNG.integers(0, 3500, count)]
        segments.write_text("".join(f"s{i} hour {start} {end}\n" for i, (start, end) in enumerate(times)))
        places = {f"s{i}": (path, 16_000 * start, 16_000 * end) for i, (start, end) in enumerate(times)}
        ours = partial(feeders.open, f"scp:{scp}", segments=segments)
        yield audio_case(f"segments of an hour of {form}", ours, places, **options)


def cases(folder: Path) -> Iterator[Case]:
    for group in kaldi_cases, archive_cases, hdf5_cases, audio_cases:
        yield from group(folder)
