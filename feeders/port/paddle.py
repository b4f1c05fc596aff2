"""Fluid's LoD operators on today's Paddle, in its default IR (PIR).

They survive only in the private `paddle._C_ops`, which no other module touches. Names, arguments
and layouts are those of the PyTorch versions in `feeders.port`. Sequences are values that carry a
LoD, fed as `feeders.paddle` and `feeders.compat` make them. All run in static programs; Paddle
has eager versions of only some.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feeders.core.errors import require
from feeders.port.arguments import (
    ACTIVATIONS,
    POOL_TYPES,
    Sizes,
    check_level,
    check_size,
    one_of,
    patch_geometry,
    window_start,
)

paddle = require("paddle", "paddle")

type Value = Any

_STATIC_ONLY = ("sequence_softmax", "sequence_expand", "beam_search")


def _run(operator: str, *arguments: Any) -> Any:
    if paddle.in_dynamic_mode():
        if operator in _STATIC_ONLY:
            raise RuntimeError(f"Paddle has {operator} only in static programs: call paddle.enable_static()")
    elif not paddle.framework.in_pir_mode():
        raise RuntimeError(f"this {operator} needs Paddle's default IR: unset FLAGS_enable_pir_api")
    return getattr(paddle._C_ops, operator)(*arguments)


def _activations(*names: str) -> list[str]:
    return [one_of("the activation", name, ACTIVATIONS) for name in names]


def to_eager(tensor: Any, *, stop_gradient: bool = True) -> Value:
    """A copy of a feed's `DenseTensor` as a `paddle.Tensor` with the same LoD, for eager mode."""
    if not paddle.in_dynamic_mode():
        raise RuntimeError("to_eager is for eager mode: a static program takes the feed as it is")
    eager = paddle.to_tensor(np.asarray(tensor), stop_gradient=stop_gradient)
    if lod := tensor.lod():
        eager.get_tensor().set_lod(lod)
    return eager


def sequence_pool(input: Value, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Value:
    """One row for each innermost sequence: its sum, average, sqrt, max, first or last."""
    kind = one_of("pool_type", pool_type, POOL_TYPES).upper()
    return _run("sequence_pool", input, is_test, kind, float(pad_value))


def sequence_first_step(input: Value) -> Value:
    """`sequence_pool(input, "first")`."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Value) -> Value:
    """`sequence_pool(input, "last")`."""
    return sequence_pool(input, "last")


def sequence_softmax(input: Value) -> Value:
    """The softmax within each sequence of a `[total, 1]` value."""
    return _run("sequence_softmax", input)


def sequence_expand(x: Value, y: Value, ref_level: int = -1) -> Value:
    """Item `i` of `x`, as many times as the `i`th length of `y` at `ref_level`."""
    return _run("sequence_expand", x, y, ref_level)


def sequence_conv(
    input: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    num_filters: int | None = None,
    filter_size: int = 3,
    padding_start: int | None = None,
    act: str | None = None,
) -> Value:
    """A convolution along each sequence. `weight` is `[filter_size * columns, num_filters]`."""
    check_size(num_filters, weight.shape[1], "num_filters")
    [act], start = _activations(act or "identity"), window_start(filter_size, padding_start)
    out = _run("sequence_conv", input, None, weight, filter_size, False, start, 1)
    out = out if bias is None else out + bias
    return out if act == "identity" else getattr(paddle.nn.functional, act)(out)


def im2sequence(input: Value, filter_size: Sizes = 1, stride: Sizes = 1, padding: Sizes = 0) -> Value:
    """One sequence of patches for each image. `padding` is top, left, bottom, right."""
    return _run("im2sequence", input, None, *patch_geometry(filter_size, stride, padding), [1, 1])


def dynamic_gru(
    input: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    size: int | None = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Value | None = None,
    origin_mode: bool = False,
) -> Value:
    """The state at every step, from an `input` that is already projected to `3H` columns."""
    check_size(size, weight.shape[0])
    activations = _activations(candidate_activation, gate_activation)
    return _run("gru", input, h_0, weight, bias, *activations, is_reverse, origin_mode, False)


def gru_unit(
    input: Value,
    hidden: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    size: int | None = None,
    activation: str = "tanh",
    gate_activation: str = "sigmoid",
    origin_mode: bool = False,
) -> Value:
    """One GRU step. Paddle gives only the new state. The activations apply, unlike in Fluid's layer."""
    check_size(size, weight.shape[1])
    codes = map(ACTIVATIONS.index, _activations(activation, gate_activation))
    return _run("gru_unit", input, hidden, weight, bias, *codes, origin_mode)


def dynamic_lstm(
    input: Value,
    weight: Value,
    bias: Value,
    *,
    size: int | None = None,
    h_0: Value | None = None,
    c_0: Value | None = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
) -> tuple[Value, Value]:
    """The state and the cell at every step, from an `input` that is already projected to `4H` columns."""
    check_size(size, weight.shape[1])
    if h_0 is None or c_0 is None:  # Without both, Paddle has no backward pass.
        zeros = paddle.zeros_like(sequence_first_step(input)[:, : weight.shape[0]])
        h_0, c_0 = (zeros if state is None else state for state in (h_0, c_0))
    activations = _activations(gate_activation, cell_activation, candidate_activation)
    values, dtype = [input, h_0, c_0, weight, bias], input.dtype
    # Paddle's float32 backward pass on the CPU is wrong when H is a multiple of 8 (its AVX kernel).
    if weight.shape[0] % 8 == 0:
        values = [value.astype("float64") for value in values]
    state, cell = _run("lstm", *values, use_peepholes, is_reverse, False, *activations)
    return state.astype(dtype), cell.astype(dtype)


def warpctc(input: Value, label: Value, blank: int = 0, norm_by_times: bool = False) -> Value:
    """The CTC negative log-likelihood of each item from raw logits, `[batch, 1]`."""
    return _run("warpctc", input, label.astype("int32"), None, None, blank, norm_by_times)


def _drop(ids: Value, token: int, *, merge_repeats: bool) -> Value:
    return _run("ctc_align", ids, None, token, merge_repeats, 0)[0]


def ctc_greedy_decoder(input: Value, blank: int) -> Value:
    """The best class of each frame, with repeats merged and blanks dropped.

    As in Fluid, if nothing at all is decoded there is one row, -1, that no sequence owns.
    """
    return _drop(paddle.topk(input, 1)[1], blank, merge_repeats=True)  # `argmax` would lose the LoD.


def _without(ids: Value, ignored: Sequence[int]) -> Value:
    """Paddle can drop only one token, so the others become that one first."""
    first, *others = ignored
    for token in others:
        ids = ids + (ids == token).astype("int64") * (first - token)
    return _drop(ids, first, merge_repeats=False)


def edit_distance(
    input: Value, label: Value, normalized: bool = True, ignored_tokens: Sequence[int] | None = None
) -> tuple[Value, Value]:
    """The Levenshtein distance of each item, `[batch, 1]`, and the number of items."""
    sides = [side.astype("int64") for side in (input, label)]
    if ignored_tokens:
        sides = [_without(side, ignored_tokens) for side in sides]
    count, distance = _run("edit_distance", *sides, None, None, normalized)
    return distance, count


def crf_decoding(input: Value, transition: Value, label: Value | None = None) -> Value:
    """The best tags. Given `label`: 1 where they equal it, else 0."""
    return _run("crf_decoding", input, transition, label, None)


def beam_search(
    pre_ids: Value,
    pre_scores: Value,
    ids: Value | None,
    scores: Value,
    beam_size: int,
    end_id: int,
    level: int = 0,
    *,
    is_accumulated: bool = True,
    return_parent_idx: bool = False,
) -> tuple[Value, ...]:
    """One step: the `beam_size` best extensions of each source, as ids and scores grouped by parent."""
    check_level(level)
    out = _run("beam_search", pre_ids, pre_scores, ids, scores, level, beam_size, end_id, is_accumulated)
    return tuple(out if return_parent_idx else out[:2])
