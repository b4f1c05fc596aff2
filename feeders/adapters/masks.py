"""PyTorch masks from lengths that are already a tensor."""

from typing import TYPE_CHECKING

import numpy as np

from feeders import kernels
from feeders.core.errors import require

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

_WHOLE = (torch.int64, torch.int32)


def _is_concrete(lengths: torch.Tensor) -> bool:
    """Whether a kernel may read it. A tracer or transform would not see what the kernel does."""
    return not (
        torch.compiler.is_compiling()
        or type(lengths) is not torch.Tensor
        or not lengths.is_cpu
        or torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
    )


def length_mask(lengths: torch.Tensor, width: int | torch.Tensor | None = None) -> torch.Tensor:
    """Bool `[batch, width]` on the device of `lengths`, true on real steps. The default is the longest."""
    if _is_concrete(lengths) and lengths.ndim == 1 and lengths.dtype in _WHOLE:
        counts = lengths.numpy()
        mask = np.empty(
            (len(counts), kernels.masks.longest(counts) if width is None else int(width)), np.bool_
        )
        kernels.masks.leading(counts, mask)
        return torch.from_numpy(mask)
    if width is None:
        width = lengths.max() if lengths.numel() else 0
    # Steps are counted in int64, as narrow lengths would wrap.
    return torch.arange(width, device=lengths.device) < lengths.unsqueeze(1)  # type: ignore[arg-type]
