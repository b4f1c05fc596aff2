"""The operators that have parameters, as PyTorch modules. All but `FC` keep Fluid's layouts."""

from typing import Any

import torch
from torch import Tensor, nn

from feeders.core.ragged import Ragged
from feeders.port.activations import activation
from feeders.port.arguments import ACTIVATIONS, one_of
from feeders.port.crf import crf_decoding, linear_chain_crf
from feeders.port.lod import LoDTensor, Sequences, as_lod, values_of
from feeders.port.recurrent import dynamic_gru, dynamic_lstm, gru_unit
from feeders.port.sequence import sequence_conv


class FC(nn.Linear):
    """Fluid's `fc`: an `nn.Linear` over its inputs side by side, that keeps the LoD of the first.

    `columns` is the inputs' columns added up. The weight has PyTorch's layout. `act` is `relu`, `tanh`,
    `sigmoid` or `softmax`.
    """

    def __init__(self, columns: int, size: int, *, bias: bool = True, act: str | None = None) -> None:
        super().__init__(columns, size, bias)
        self.act = one_of("act", act or "identity", (*ACTIVATIONS, "softmax"))

    def forward(self, input: Any, *more: Tensor | Sequences) -> Any:
        """A `LoDTensor` if `input` is sequences, or else a tensor."""
        inputs = [as_lod(x, "input") if isinstance(x, tuple | Ragged) else x for x in (input, *more)]
        first = inputs[0]
        out = super().forward(torch.cat([values_of(x) for x in inputs], -1) if more else values_of(first))
        out = out.softmax(-1) if self.act == "softmax" else activation(self.act)(out)
        return first.with_values(out) if isinstance(first, LoDTensor) else out


class _Layer(nn.Module):
    """A weight and a bias that start as Fluid's do, and the operator's options."""

    def __init__(self, shape: tuple[int, int], bias: tuple[int, ...] | None, options: dict[str, Any]) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape)))
        self.bias: Any = None if bias is None else nn.Parameter(torch.zeros(bias))
        self.options = options

    def extra_repr(self) -> str:
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return ", ".join([f"weight={list(self.weight.shape)}", *options])


def _per_gate(size: int, gates: int) -> int:
    if size % gates:
        raise ValueError(f"as in Fluid, size is {gates} times the hidden size: {size} is not")
    return size // gates


class DynamicGRU(_Layer):
    """`dynamic_gru` with `size` hidden units. `options` are that function's."""

    def __init__(self, size: int, **options: Any) -> None:
        super().__init__((size, 3 * size), (1, 3 * size), options)

    def forward(self, input: Sequences, h_0: Tensor | None = None) -> LoDTensor:
        """The state at every step."""
        return dynamic_gru(input, self.weight, self.bias, h_0=h_0, **self.options)


class GRUUnit(_Layer):
    """`gru_unit`. As in Fluid, `size` is three times the hidden size."""

    def __init__(self, size: int, **options: Any) -> None:
        super().__init__((_per_gate(size, 3), size), (1, size), options)

    def forward(self, input: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The new state, the reset state and the gates."""
        return gru_unit(input, hidden, self.weight, self.bias, **self.options)


class DynamicLSTM(_Layer):
    """`dynamic_lstm`. As in Fluid, `size` is four times the hidden size."""

    def __init__(self, size: int, *, use_peepholes: bool = True, **options: Any) -> None:
        hidden = _per_gate(size, 4)
        bias = 1, 7 * hidden if use_peepholes else size
        super().__init__((hidden, size), bias, {"use_peepholes": use_peepholes, **options})

    def forward(
        self, input: Sequences, h_0: Tensor | None = None, c_0: Tensor | None = None
    ) -> tuple[LoDTensor, LoDTensor]:
        """The state and the cell at every step."""
        return dynamic_lstm(input, self.weight, self.bias, h_0=h_0, c_0=c_0, **self.options)


class SequenceConv(_Layer):
    """`sequence_conv` from `columns` to `num_filters` columns."""

    def __init__(
        self, columns: int, num_filters: int, filter_size: int = 3, *, bias: bool = True, **options: Any
    ) -> None:
        shape = filter_size * columns, num_filters
        super().__init__(shape, (num_filters,) if bias else None, {"filter_size": filter_size, **options})

    def forward(self, input: Sequences) -> LoDTensor:
        """The convolved sequences."""
        return sequence_conv(input, self.weight, self.bias, **self.options)


class LinearChainCRF(_Layer):
    """`linear_chain_crf` and `crf_decoding` over `size` tags. `weight` is the transition."""

    def __init__(self, size: int) -> None:
        super().__init__((size + 2, size), None, {})

    def forward(self, input: Sequences, label: Sequences) -> Tensor:
        """The negative log-likelihood of each item."""
        return linear_chain_crf(input, label, self.weight)

    def decode(self, input: Sequences) -> LoDTensor:
        """The best tags."""
        tags: LoDTensor = crf_decoding(input, self.weight)
        return tags
