"""Fluid's activations by name, on PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor

from feeders.port.arguments import ACTIVATIONS, one_of

type Activation = Callable[[Tensor], Tensor]


def activation(name: str) -> Activation:
    """The function that Fluid calls `name`."""
    name = one_of("the activation", name, ACTIVATIONS)
    function: Activation = (lambda x: x) if name == "identity" else getattr(torch, name)
    return function
