"""FastPitch's `common/utils.py`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from feeders.adapters.masks import length_mask
from feeders.core.errors import require
from feeders.core.types import PathLike
from feeders.readers.chunks import read_chunk
from feeders.readers.unscaled import load_unscaled

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = [
    "load_filepaths_and_text", "load_wav_to_torch", "mask_from_lens", "stats_filename", "to_device_async",
    "to_gpu", "to_numpy",
]  # fmt: skip


def mask_from_lens(lens: torch.Tensor, max_len: int | None = None) -> torch.Tensor:
    """Bool `[batch, max_len]` on the device of `lens`, true on real steps. It works under `torch.compile`."""
    return length_mask(lens, max_len)


def load_wav_to_torch(full_path: PathLike) -> tuple[torch.Tensor, int]:
    """Float32 samples on the 16-bit scale, whatever the encoding, and their rate."""
    samples, rate = load_unscaled(full_path)
    return torch.from_numpy(samples), rate


def load_filepaths_and_text(
    dataset_path: PathLike, filename: PathLike, split: str = "|"
) -> list[tuple[str, ...]]:
    """A tuple for each line that is not blank: its paths joined to `dataset_path`, then its last column."""
    root, rows = os.path.join(dataset_path, ""), []
    for line in filter(None, map(str.strip, read_chunk(filename))):
        row = line.split(split)
        for i in range(len(row) - 1):
            if row[i][:1] != "/":  # What `os.path.join` does, several times as fast.
                row[i] = root + row[i]
        rows.append(tuple(row))
    return rows


def stats_filename(dataset_path: PathLike, filelist_path: PathLike, feature_name: str) -> Path:
    """Where the statistics of a feature over a file list are kept."""
    return Path(dataset_path, f"{feature_name}_stats__{Path(filelist_path).stem}.json")


def to_gpu(x: torch.Tensor) -> torch.Tensor:
    """`x` made contiguous, and sent to the GPU without blocking if there is one."""
    return x.contiguous().cuda(non_blocking=True) if torch.cuda.is_available() else x.contiguous()


def to_device_async(tensor: torch.Tensor, device: torch.device | str | int) -> torch.Tensor:
    """Send a tensor to a device without blocking."""
    return tensor.to(device, non_blocking=True)


def to_numpy(x: Any) -> Any:
    """A tensor as an array, from any device and without its gradient. Anything else passes through."""
    if not isinstance(x, torch.Tensor):
        return x
    return (x.float() if x.dtype is torch.bfloat16 else x).numpy(force=True)
