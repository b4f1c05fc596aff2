"""What both frameworks build: four convolutions with layer norm and ReLU, then one that scores classes."""

from typing import NamedTuple

import numpy as np

CHANNELS = 96


class Layer(NamedTuple):
    """A convolution's starting weight, `[outputs, inputs, kernel]`, and its settings."""

    weight: np.ndarray
    stride: int
    padding: int
    dilation: int


def layers(columns, classes, seed):
    rng = np.random.default_rng(seed)

    def layer(inputs, outputs, kernel, stride=1, dilation=1):
        weight = rng.normal(0, (inputs * kernel) ** -0.5, (outputs, inputs, kernel))
        return Layer(weight.astype(np.float32), stride, kernel // 2 * dilation, dilation)

    return [
        layer(columns, CHANNELS, 5, stride=2),
        layer(CHANNELS, CHANNELS, 5, stride=2),
        layer(CHANNELS, CHANNELS, 5),
        layer(CHANNELS, CHANNELS, 5, dilation=2),
        layer(CHANNELS, classes, 1),
    ]


def output_lengths(lengths):
    """The frames that are left after both strides."""
    return (lengths + 3) // 4
