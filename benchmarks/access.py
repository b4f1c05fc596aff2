"""Reading without a loader: `table[key]`, `read`, `take` and `load`. Opening is part of every time."""

from collections.abc import Iterator
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import h5py
import kaldi_native_io
import kaldiio
import numpy as np

import feeders
from benchmarks.epochs import RNG, kaldi_peers, matrices, written
from benchmarks.harness import Case, same, streamed

COPY = "each side copies every byte once, from the page cache"


def close(ours: Any, theirs: Any) -> None:
    """kaldiio rounds compressed values differently from Kaldi."""
    assert ours.shape == np.shape(theirs) and abs(ours - theirs).max() < 1e-5


def same_pair(ours: Any, theirs: Any) -> None:
    assert ours[0] == theirs[0]
    close(ours[1], theirs[1])


def by_key(opener: Any, keys: list[str]) -> Iterator[Any]:
    return map(opener().__getitem__, keys)


def taken(opener: Any, keys: list[str]) -> Iterator[Any]:
    table = opener()
    for some in batched(keys, 32, strict=False):
        ours = isinstance(table, feeders.Table)
        yield table.take(some).values if ours else np.concatenate([table[key] for key in some])


def in_order(spec: str, reader: str = "FloatMatrix") -> Iterator[Any]:
    """Its value is a view that the next read overwrites, so that must be copied."""
    with getattr(kaldi_native_io, f"Sequential{reader}Reader")(spec) as table:
        for key, value in table:
            yield key, np.array(value)


def table_cases(name: str, scp: str, limit: str) -> Iterator[Case]:
    ours, peers = partial(feeders.open, f"scp:{scp}"), kaldi_peers(scp)
    keys = RNG.permutation(list(ours())).tolist()
    for verb, way in ("table[key]", by_key), ("take", taken):
        sides = {peer: partial(way, opener, keys) for peer, opener in peers.items()}
        yield streamed(
            f"{verb}, {name}", partial(way, ours, keys), sides, close, limit=limit * (way is by_key)
        )
    ark = scp.replace(".scp", ".ark")
    for form, spec in ("scp", f"scp:{scp}"), ("ark", f"ark:{ark}"), ("pipe", f"ark:cat {ark} |"):
        sides = {"kaldi_native_io": partial(in_order, spec), "kaldiio": partial(kaldiio.ReadHelper, spec)}
        bound = "the pipe, and starting a process" if form == "pipe" else limit
        yield streamed(f"read {form}, {name}", partial(feeders.read, spec), sides, same_pair, limit=bound)


def other_cases(folder: Path) -> Iterator[Case]:
    ids = {f"utterance{i:06}": RNG.integers(0, 5000, RNG.integers(5, 60), np.int32) for i in range(30_000)}
    for form, options in ("binary", ""), ("text", ",t"):
        spec = "ark:" + written(folder / "ids", ids.items(), options).replace(".scp", ".ark")
        peers = {"kaldi_native_io": partial(in_order, spec, "Int32Vector")}
        yield streamed(f"read, {form} labels", partial(feeders.read, spec), peers, same_pair)
    peers = {"kaldi_native_io": partial(kaldi_native_io.SequentialTokenVectorReader, spec)}
    yield streamed("read, tokens", partial(feeders.read, spec, kind="token"), peers)

    def datasets() -> Iterator[Any]:
        with h5py.File(path) as file:
            yield from ((key, dataset[()]) for key, dataset in file.items())

    with feeders.write(path := folder / "feats.h5") as writer:
        writer.update(matrices(5000, 20, 120, 40))
    yield streamed("read, HDF5", partial(feeders.read, path), {"h5py": datasets}, same_pair)
    kaldiio.save_mat(stats := f"{folder}/cmvn", RNG.random((2, 81)))
    yield Case("load", partial(feeders.load, stats), {"kaldiio": partial(kaldiio.load_mat, stats)}, same)


def cases(folder: Path) -> Iterator[Case]:
    for name, shape, compress, limit in (
        ("one item", (1, 500, 500, 80), False, ""),
        ("plain, long", (500, 200, 1600, 80), False, COPY),
        ("plain, short", (10_000, 20, 120, 40), False, ""),
        ("compressed, long", (300, 200, 1600, 80), True, ""),
        ("compressed, short", (10_000, 20, 120, 40), True, ""),
    ):
        yield from table_cases(name, written(folder / "feats", matrices(*shape), compress=compress), limit)
    yield from other_cases(folder)
