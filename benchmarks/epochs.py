"""Contests of one whole epoch, from opening the files to shuffled padded tensors with masks."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import feeders
import feeders.torch
from benchmarks.harness import Case, streamed

type Opener = Callable[[], Any]  # gives something that takes `[key]`

RNG = np.random.default_rng(0)
warnings.filterwarnings("ignore", ".*(not writable|fork|worker processes)")


def matrices(
    count: int, shortest: int, longest: int, cols: int, dtype: str = "float32"
) -> Iterator[tuple[str, Any]]:
    for i, rows in enumerate(RNG.integers(shortest, longest + 1, count)):
        yield f"speaker{i % 97:03}-utterance{i:07}", RNG.standard_normal((rows, cols), dtype)


def written(stem: Path, pairs: Any, options: str = "", **more: Any) -> str:
    """Write `STEM.ark` and `STEM.scp`, in key order as Kaldi wants, and give the list's path."""
    with feeders.write(f"ark,scp{options}:{stem}.ark,{stem}.scp", **more) as writer:
        writer.update(sorted(pairs, key=lambda pair: pair[0]))
    return f"{stem}.scp"


class Lookup:
    """`[key]` through a function."""

    def __init__(self, get: Callable[[str], Any]) -> None:
        self.get = get

    def __getitem__(self, key: str) -> Any:
        return self.get(key)


class _Dataset:
    """Opens its table in the process that reads it."""

    def __init__(self, opener: Opener) -> None:
        self.opener, self.table = opener, None

    def __getitem__(self, key: str) -> torch.Tensor:
        if self.table is None:
            self.table = self.opener()
        return torch.as_tensor(self.table[key])


def padded(items: list[torch.Tensor], time_major: bool = False) -> dict[str, torch.Tensor]:
    lengths = torch.tensor([item.shape[0] for item in items])
    values = pad_sequence(items, batch_first=not time_major)
    steps = torch.arange(values.shape[0 if time_major else 1])
    return {
        "x": values,
        "x_lengths": lengths,
        "x_mask": steps[:, None] < lengths if time_major else steps < lengths[:, None],
    }


def peer_epoch(opener: Opener, batches: list[list[str]], workers: int) -> Iterator[Any]:
    dataset = _Dataset(opener)
    if not workers:  # A plain loop is quicker than a DataLoader with no workers.
        return (padded([dataset[key] for key in batch]) for batch in batches)
    options = {"num_workers": workers, "multiprocessing_context": "fork"}
    return iter(torch.utils.data.DataLoader(dataset, batch_sampler=batches, collate_fn=padded, **options))


def our_epoch(opener: Opener, size: int, feed: Any = feeders.torch.feed) -> feeders.Loader:
    return feeders.Loader({"x": opener()}, batch_size=size, shuffle=True, feed=feed)


def same_feed(ours: Any, theirs: Any, atol: float = 0) -> None:
    assert list(ours) == list(theirs)
    for name, tensor in ours.items():
        assert tensor.equal(theirs[name].to(tensor.dtype)) or (tensor - theirs[name]).abs().max() <= atol, (
            name
        )


def epoch_case(
    name: str,
    ours: Opener,
    peers: Mapping[str, Opener],
    size: int,
    workers: tuple[int, ...] = (0, 2),
    atol: float = 0,
    **options: Any,
) -> Case:
    """Each peer is given our batches for nothing, so it pads no more than we do and plans nothing."""
    batches = list(our_epoch(ours, size, lambda batch: batch.ids))
    sides = {
        f"{peer}, {count} workers" if count else peer: partial(peer_epoch, opener, batches, count)
        for peer, opener in peers.items()
        for count in workers
    }
    return streamed(name, partial(our_epoch, ours, size), sides, partial(same_feed, atol=atol), **options)


def kaldi_peers(scp: str, reader: str = "FloatMatrix", every: bool = False) -> dict[str, Opener]:
    """kaldi_native_io gives a view of a buffer that its next read overwrites, so that must be copied."""
    import kaldi_native_io
    import kaldiio

    def native() -> Lookup:
        table = getattr(kaldi_native_io, f"RandomAccess{reader}Reader")(f"scp:{scp}")
        return Lookup(lambda key: np.array(table[key]))

    peers = {"kaldi_native_io": native, "kaldiio": partial(kaldiio.load_scp, scp, max_cache_fd=16)}
    if every:
        import lhotse.features.io
        import omniio.kaldi

        def by_lhotse() -> Lookup:
            lhotse.features.io.lookup_reader_cache_or_open.cache_clear()  # Or forks share one file position.
            return Lookup(lhotse.features.io.KaldiReader(scp).read)

        peers["omniio"] = partial(omniio.kaldi.load_scp, scp, max_cache_fd=16)
        peers["lhotse"] = by_lhotse
    return peers
