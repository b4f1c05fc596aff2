"""Kaldi, HDF5, audio and image data as ragged batches for Paddle and PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feeders.core.batch import Batch, Feed
    from feeders.core.errors import DataError
    from feeders.core.ragged import Ragged
    from feeders.core.values import Audio, Posterior
    from feeders.loading.loader import Loader
    from feeders.loading.streaming import stream
    from feeders.readers.chunks import chunk_offsets, read_chunk
    from feeders.readers.kaldi.cmvn import cmvn
    from feeders.readers.kaldi.directory import open_dir
    from feeders.readers.lists import open_image_list, open_list
    from feeders.readers.opening import load, open, read
    from feeders.readers.symbols import Symbols
    from feeders.readers.table import Table, dense, ragged
    from feeders.writers.opening import Writer, write

# Each name is imported on first use, so that the command line starts without NumPy.
_HOMES = {
    "core.batch": ("Batch", "Feed"),
    "core.errors": ("DataError",),
    "core.ragged": ("Ragged",),
    "core.values": ("Audio", "Posterior"),
    "loading.loader": ("Loader",),
    "loading.streaming": ("stream",),
    "readers.chunks": ("chunk_offsets", "read_chunk"),
    "readers.kaldi.cmvn": ("cmvn",),
    "readers.kaldi.directory": ("open_dir",),
    "readers.lists": ("open_image_list", "open_list"),
    "readers.opening": ("load", "open", "read"),
    "readers.symbols": ("Symbols",),
    "readers.table": ("Table", "dense", "ragged"),
    "writers.opening": ("Writer", "write"),
}
__all__ = [
    "Audio", "Batch", "DataError", "Feed", "Loader", "Posterior", "Ragged", "Symbols", "Table", "Writer",
    "chunk_offsets", "cmvn", "dense", "load", "open", "open_dir", "open_image_list", "open_list", "ragged",
    "read", "read_chunk", "stream", "write",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
