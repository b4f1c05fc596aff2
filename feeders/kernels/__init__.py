"""The Numba kernels. Each module is imported on first use, so that `import feeders` needs no Numba.

Kernels have no bounds checks: each checks what it read from a file before it uses it as an index.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feeders.kernels import cmvn as cmvn
    from feeders.kernels import columns as columns
    from feeders.kernels import compressed as compressed
    from feeders.kernels import encode as encode
    from feeders.kernels import hdf5 as hdf5
    from feeders.kernels import index as index
    from feeders.kernels import keys as keys
    from feeders.kernels import labels as labels
    from feeders.kernels import layout as layout
    from feeders.kernels import lines as lines
    from feeders.kernels import masks as masks
    from feeders.kernels import pcm as pcm
    from feeders.kernels import pixels as pixels
    from feeders.kernels import plain as plain
    from feeders.kernels import plan as plan
    from feeders.kernels import png as png
    from feeders.kernels import symbols as symbols
    from feeders.kernels import wave as wave
    from feeders.kernels import windows as windows


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
