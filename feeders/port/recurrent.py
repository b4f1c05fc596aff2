"""Fluid's GRU and LSTM, on PyTorch. Inputs are already projected, and weights keep Fluid's layout."""

from collections.abc import Callable

import torch
from torch import Tensor

from feeders.core.errors import DataError
from feeders.port.activations import activation as named
from feeders.port.arguments import check_size
from feeders.port.lod import LoDTensor, Sequences, as_matrix
from feeders.port.steps import Steps, running


def _hidden_size(weight: Tensor, gates: int) -> int:
    if weight.ndim != 2 or weight.shape[1] != gates * len(weight):
        raise ValueError(f"the weight must be [H, {gates}H], not {list(weight.shape)}")
    return len(weight)


def _flat_bias(bias: Tensor, count: int, hint: str = "") -> Tensor:
    if bias.numel() != count:
        raise ValueError(f"the bias must be [1, {count}], not {list(bias.shape)}{hint}")
    return bias.flatten()


def _check_state(what: str, state: Tensor, count: int, size: int) -> None:
    if state.shape != (count, size):
        raise DataError(f"{what} must be [{count}, {size}], one row an item, not {list(state.shape)}")


def _initial(what: str, given: Tensor | None, x: LoDTensor, steps: Steps, size: int) -> Tensor:
    if given is None:
        return x.values.new_zeros(len(x.lengths), size)
    _check_state(what, given, len(x.lengths), size)
    return steps.sort(given)


def _gru_cell(
    weight: Tensor, gate_activation: str, activation: str, origin_mode: bool
) -> Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor, Tensor]]:
    """A step from biased input and state to new state, reset state, gates and candidate."""
    size, gate, act = len(weight), named(gate_activation), named(activation)
    # Declared [H, 3H], but in memory an [H, 2H] block and then an [H, H] block.
    for_gates, for_candidate = weight.flatten().split_with_sizes([2 * size * size, size * size])
    for_gates, for_candidate = for_gates.view(size, 2 * size), for_candidate.view(size, size)

    def step(x: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        x_gates, x_candidate = x.split_with_sizes([2 * size, size], 1)
        gates = gate(torch.addmm(x_gates, state, for_gates))
        update, reset = gates.chunk(2, 1)
        reset_state = reset * state
        candidate = act(torch.addmm(x_candidate, reset_state, for_candidate))
        start, end = (candidate, state) if origin_mode else (state, candidate)
        return torch.addcmul(start, update, end - start), reset_state, gates, candidate

    return step


def dynamic_gru(
    input: Sequences,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    size: int | None = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Tensor | None = None,
    origin_mode: bool = False,
) -> LoDTensor:
    """The state at every step, `[total, H]`. `input` has `3H` columns: update, reset, candidate.

    The reset gate applies before the product with the weight, which `nn.GRU` cannot express.
    The new state is `(1 - u) * h + u * c`, or with `origin_mode` `u * h + (1 - u) * c`.
    """
    hidden = _hidden_size(weight, 3)
    check_size(size, hidden)
    x = as_matrix(input, "input", 3 * hidden)
    cell, steps = _gru_cell(weight, gate_activation, candidate_activation, origin_mode), Steps(x, is_reverse)
    state, states = _initial("h_0", h_0, x, steps, hidden), []
    for step in steps.split(x.values if bias is None else x.values + _flat_bias(bias, 3 * hidden)):
        state = cell(step, running(state, step))[0]
        states.append(state)
    return steps.join(states)


def gru_unit(
    input: Tensor,
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    size: int | None = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """One step of `dynamic_gru`: the new state, the reset state, and update, reset and candidate.

    The activations apply here. Fluid's layer ignored them, so a port of it keeps the defaults.
    """
    width = _hidden_size(weight, 3)
    check_size(size, 3 * width)
    _check_state("input", input, len(input), 3 * width)
    _check_state("hidden", hidden, len(input), width)
    biased = input if bias is None else input + _flat_bias(bias, 3 * width)
    state, reset_state, *gates = _gru_cell(weight, gate_activation, activation, origin_mode)(biased, hidden)
    return state, reset_state, torch.cat(gates, 1)


def dynamic_lstm(
    input: Sequences,
    weight: Tensor,
    bias: Tensor,
    *,
    size: int | None = None,
    h_0: Tensor | None = None,
    c_0: Tensor | None = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[LoDTensor, LoDTensor]:
    """The state and the cell at every step. `input` has `4H` columns: candidate, input, forget, output.

    `bias` is `[1, 4H]`, followed with `use_peepholes` by the input, forget and output peepholes.
    """
    hidden = _hidden_size(weight, 4)
    check_size(size, 4 * hidden)
    x = as_matrix(input, "input", 4 * hidden)
    bias = _flat_bias(bias, (7 if use_peepholes else 4) * hidden, f", as use_peepholes={use_peepholes}")
    gate, cell_act, candidate_act = map(named, (gate_activation, cell_activation, candidate_activation))
    peepholes, steps = bias.view(-1, hidden)[4:].unbind(), Steps(x, is_reverse)
    state, cell = _initial("h_0", h_0, x, steps, hidden), _initial("c_0", c_0, x, steps, hidden)

    def gated(total: Tensor, cell: Tensor, which: int) -> Tensor:
        return gate(torch.addcmul(total, cell, peepholes[which]) if use_peepholes else total)

    states, cells = [], []
    for step in steps.split(x.values + bias[: 4 * hidden]):
        candidate, admit, forget, emit = torch.addmm(step, running(state, step), weight).chunk(4, 1)
        cell = running(cell, step)
        # Activations are vectorised only over contiguous memory.
        candidate = candidate_act(candidate.contiguous())
        cell = torch.addcmul(gated(forget, cell, 1) * cell, gated(admit, cell, 0), candidate)
        state = gated(emit, cell, 2) * cell_act(cell)
        states.append(state)
        cells.append(cell)
    return steps.join(states), steps.join(cells)
