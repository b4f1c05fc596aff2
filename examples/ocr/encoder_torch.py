"""The encoder of both OCR models in PyTorch: eight convolutions and two GRUs.

Layers carry their Fluid names, so `port.load_into` finds their variables by itself.
"""

from itertools import pairwise

import torch
from architecture import CHANNELS, HEIGHT, HIDDEN, POOLED_BLOCKS, ROWS
from torch import Tensor, nn

from feeders import DataError, port


class Columns(nn.Module):
    """Each column of a feature map as one step."""

    def forward(self, maps: Tensor, widths: Tensor) -> port.LoDTensor:
        """One sequence an image, without the padding."""
        return port.im2sequence(maps, filter_size=[ROWS, 1], widths=widths)


class Encoder(nn.Module):
    """Images to the states of a forward and a backward GRU. Only the CTC model has `bias`."""

    def __init__(self, *, bias: bool) -> None:
        super().__init__()
        for i, (before, after) in enumerate(pairwise(CHANNELS)):
            self.add_module(f"conv2d_{i}", nn.Conv2d(before, after, 3, padding=1, bias=bias))
            self.add_module(f"batch_norm_{i}", nn.BatchNorm2d(after))
            if i in POOLED_BLOCKS:
                self.add_module(f"pool_{i}", nn.MaxPool2d(2, ceil_mode=True))
        self.columns = Columns()
        self.fc_0 = port.FC(CHANNELS[-1] * ROWS, 3 * HIDDEN, bias=bias)
        self.fc_1 = port.FC(CHANNELS[-1] * ROWS, 3 * HIDDEN, bias=bias)
        self.gru_0 = port.DynamicGRU(HIDDEN, candidate_activation="relu")
        self.gru_1 = port.DynamicGRU(HIDDEN, candidate_activation="relu", is_reverse=True)

    def forward(self, pixel: Tensor, widths: Tensor) -> tuple[port.LoDTensor, port.LoDTensor]:
        """The two GRUs' states for `[batch, 1, 48, width]` images, padded on the right with 0."""
        if pixel.shape[2] != HEIGHT:
            raise DataError(f"the images are {pixel.shape[2]} pixels high, but the model reads {HEIGHT}")
        maps, layer = pixel, self.get_submodule
        for i in range(len(CHANNELS) - 1):
            maps = torch.relu(layer(f"batch_norm_{i}")(layer(f"conv2d_{i}")(maps)))
            # Batch norm shifts the padding away from 0, and the next convolution would read it.
            maps = maps * port.sequence_mask(widths, maps.shape[3], maps.dtype)[:, None, None]
            if i in POOLED_BLOCKS:
                maps, widths = layer(f"pool_{i}")(maps), (widths + 1) // 2
        columns = self.columns(maps, widths)
        return self.gru_0(self.fc_0(columns)), self.gru_1(self.fc_1(columns))
