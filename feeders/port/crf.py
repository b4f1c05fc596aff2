"""Fluid's linear-chain CRF, on PyTorch. A transition is `[K + 2, K]`: start, end, then `[from, to]`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from feeders.core.errors import DataError
from feeders.port import rows
from feeders.port.lod import LoDTensor, Sequences, as_matrix, as_tokens, check_counts, check_ids
from feeders.port.steps import Steps, running


def _emissions(input: Sequences | Tensor, transition: Tensor, length: Any) -> LoDTensor:
    if transition.ndim != 2 or len(transition) != transition.shape[1] + 2:
        raise ValueError(f"the transition must be [K + 2, K], not {list(transition.shape)}")
    return as_matrix(input, "input", transition.shape[1], length)


def _tags(label: Sequences | Tensor, x: LoDTensor, length: Any) -> Tensor:
    tags = as_tokens(label, "label", length)
    check_counts(input=len(x.lengths), label=len(tags.lengths))
    if (wrong := np.flatnonzero(x.lengths != tags.lengths)).size:
        item = wrong[0]
        raise DataError(f"item {item} has {x.lengths[item]} steps, but {tags.lengths[item]} tags")
    check_ids(tags, "label", x.values.shape[1])
    return tags.values.to(x.values.device)


def linear_chain_crf(
    input: Sequences | Tensor, label: Sequences | Tensor, transition: Tensor, *, length: Any = None
) -> Tensor:
    """The negative log-likelihood of each item's tags, `[batch, 1]`; 0 for an empty item.

    With `length`, `input` and `label` are padded tensors.
    """
    x = _emissions(input, transition, length)
    tags, offsets, filled = _tags(label, x, length), x.levels[-1], x.lengths > 0
    start, end, moves = transition[0], transition[1], transition[2:]

    steps = Steps(x)
    first, *rest = steps.split(x.values)
    totals = [first + start]
    for step in rest:
        totals.append((running(totals[-1], step).unsqueeze(2) + moves).logsumexp(1) + step)
    last = offsets[1:][filled] - 1
    all_paths = (rows.pick(steps.join(totals).values, last) + end).logsumexp(1)

    # Each tag is entered from the transition's row of the tag before it, or from the start row.
    entered_from = (tags.roll(1) + 2).index_fill(0, rows.beside(tags, offsets[:-1][filled]), 0)
    scores = x.values.gather(1, tags.unsqueeze(1)).squeeze(1) + transition[entered_from, tags]
    unfinished = rows.place(all_paths - end[rows.take(tags, last)], np.flatnonzero(filled), len(filled))
    return (unfinished - rows.sum_items(scores, offsets)).unsqueeze(1)


@torch.no_grad()
def crf_decoding(
    input: Sequences | Tensor,
    transition: Tensor,
    label: Sequences | Tensor | None = None,
    *,
    length: Any = None,
) -> Any:
    """The best tags, as a `LoDTensor` of `[total, 1]`. Given `label`: 1 where they equal it, else 0.

    With `length`, the arguments are padded tensors and the result is `[batch, time]`.
    """
    x = _emissions(input, transition, length)
    start, end, moves = transition[0], transition[1], transition[2:]
    steps = Steps(x)
    first, *rest = steps.split(x.values)
    bests, pointers = [first + start], []
    for step in rest:
        best, pointer = (running(bests[-1], step).unsqueeze(2) + moves).max(1)
        bests.append(best + step)
        pointers.append(pointer)
    # Each step starts with the tags that would be best if its items ended there.
    path = (torch.cat(bests) + end).argmax(1, keepdim=True).split_with_sizes([len(best) for best in bests])
    for time, pointer in reversed(list(enumerate(pointers))):
        running(path[time], pointer).copy_(pointer.gather(1, path[time + 1]))
    out = steps.join(path)
    if label is not None:
        out = out.with_values((out.values == _tags(label, x, length).unsqueeze(1)).long())
    return out.padded(input.shape[1]).squeeze(2) if isinstance(input, Tensor) else out
