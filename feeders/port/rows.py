"""Differentiable moves of rows, planned on the host and run on the tensor's device.

Autograd would undo each of these gathers with a scatter-add into zeros. Each has a cheaper
transpose, which is given here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feeders.core.offsets import offsets_of, spans
from feeders.core.types import Array, Ints

type Move = Callable[[Tensor], Tensor]

_BULKY_BYTES = 1 << 15


class _Linear(torch.autograd.Function):
    """A linear map given with its transpose, and so differentiable any number of times."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, move: Move, transpose: Move) -> Tensor:
        ctx.moves = transpose, move
        return move(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _linear(grad, *ctx.moves), None, None


def _linear(x: Tensor, move: Move, transpose: Move) -> Tensor:
    if x.requires_grad and torch.is_grad_enabled():
        return _Linear.apply(x, move, transpose)  # type: ignore[no-any-return]
    return move(x)


def beside(x: Tensor, array: Array) -> Tensor:
    """A host array on the device of `x`."""
    return torch.from_numpy(array if array.flags.writeable else array.copy()).to(x.device)


def per_row(x: Tensor, array: Array) -> Tensor:
    """One host value a row, shaped to broadcast against `x`."""
    return beside(x, array.reshape(-1, *[1] * (x.ndim - 1)))


def owners(lengths: Ints) -> Ints:
    """The item that each row belongs to."""
    return np.repeat(np.arange(len(lengths)), lengths)


def slots(lengths: Ints, width: int) -> Ints:
    """Where each row stands once every item is padded to `width` rows."""
    return spans(np.arange(len(lengths)) * width, lengths)


def bulky(x: Tensor, items: int) -> bool:
    """Whether the items of `x` are so large that one copy of each beats a gather of their rows."""
    return x.is_cpu and x.nbytes > items * _BULKY_BYTES


def take(x: Tensor, rows: Ints) -> Tensor:
    """These rows of `x`, in any number and order."""
    return x.index_select(0, beside(x, rows))


def place(x: Tensor, rows: Ints, total: int) -> Tensor:
    """`total` rows, where row `rows[i]` is `x[i]` and the others are zero. No row is named twice."""
    return _linear(x, lambda x: _place(x, rows, total), lambda grad: take(grad, rows))


def pick(x: Tensor, rows: Ints) -> Tensor:
    """`take`, where no row is named twice."""
    total = len(x)
    return _linear(x, lambda x: take(x, rows), lambda grad: _place(grad, rows, total))


def _place(x: Tensor, rows: Ints, total: int) -> Tensor:
    if total == len(rows):
        sources = np.empty(total, np.int64)
        sources[rows] = np.arange(total)
        return take(x, sources)
    return _add_at(x, rows, total)


def _bags(x: Tensor, rows: Ints, offsets: Ints, mode: str = "sum") -> Tensor:
    """For each stretch of `rows`, those rows of `x` reduced in one pass. An empty one gives zeros."""
    out_shape = len(offsets) - 1, *x.shape[1:]
    if not x.numel() or not out_shape[0]:
        return x.new_zeros(out_shape)
    table = x.reshape(len(x), -1).contiguous()
    bags = F.embedding_bag(beside(x, rows), table, beside(x, offsets), mode=mode, include_last_offset=True)
    return bags if x.ndim == 2 else bags.view(out_shape).clone()


def _sum(x: Tensor, offsets: Ints) -> Tensor:
    if x.is_floating_point():
        return _bags(x, np.arange(len(x)), offsets)
    return _add_at(x, owners(np.diff(offsets)), len(offsets) - 1)


def _repeat(x: Tensor, offsets: Ints) -> Tensor:
    return take(x, owners(np.diff(offsets)))


def sum_items(x: Tensor, offsets: Ints) -> Tensor:
    """The sum of each item's rows."""
    return _linear(x, lambda x: _sum(x, offsets), lambda grad: _repeat(grad, offsets))


def repeat_items(x: Tensor, offsets: Ints) -> Tensor:
    """Row `i` of `x`, once for each row of item `i`."""
    return _linear(x, lambda x: _repeat(x, offsets), lambda grad: _sum(grad, offsets))


def _add_at(x: Tensor, targets: Ints, total: int) -> Tensor:
    """`total` rows of zeros, with each `x[i]` added to row `targets[i]`."""
    if not x.is_floating_point():
        return x.new_zeros(total, *x.shape[1:]).index_add_(0, beside(x, targets), x)
    in_order = (targets[1:] >= targets[:-1]).all()
    sources = np.arange(len(x)) if in_order else np.argsort(targets, kind="stable")
    return _bags(x, sources, offsets_of(np.bincount(targets, minlength=total)))


def max_items(x: Tensor, offsets: Ints) -> Tensor:
    """The largest of each item's rows, or zeros. The first of tied rows gets the gradient."""
    if x.is_floating_point():
        return _bags(x, np.arange(len(x)), offsets, "max")
    items = per_row(x, owners(np.diff(offsets))).expand_as(x)
    return x.new_zeros(len(offsets) - 1, *x.shape[1:]).scatter_reduce(0, items, x, "amax", include_self=False)
