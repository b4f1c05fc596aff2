"""The Numba kernels. Each module is imported on first use, so that `import feeders` needs no Numba.

Kernels have no bounds checks: each checks what it read from a file before it uses it as an index.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feeders.kernels import layout as layout


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
