"""Fluid's `sequence_*` operators and `im2sequence`, on PyTorch."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feeders.core.errors import DataError
from feeders.core.offsets import offsets_of, spans
from feeders.port import rows
from feeders.port.activations import activation
from feeders.port.arguments import POOL_TYPES, Sizes, check_size, one_of, patch_geometry, window_start
from feeders.port.lod import LoDTensor, Sequences, as_lod, as_matrix, check_counts, host_integers, values_of

_LARGE_PRODUCT = 1 << 28  # Multiplications.


def sequence_pool(input: Sequences, pool_type: str, is_test: bool = False, pad_value: float = 0.0) -> Any:
    """One row for each innermost sequence: its sum, average, sqrt, max, first or last.

    The result is a tensor, or a `LoDTensor` with the outer levels if there are any. An empty sequence
    gives `pad_value`. Among tied maxima the first gets the gradient. `is_test` has no effect.
    """
    x, kind = as_lod(input, "input"), one_of("pool_type", pool_type, POOL_TYPES)
    *outer, offsets = x.levels
    lengths = x.lengths
    if kind == "max":
        out = rows.max_items(x.values, offsets)
    elif kind in ("first", "last"):
        filled = np.flatnonzero(lengths)
        out = rows.pick(x.values, offsets[filled] if kind == "first" else offsets[filled + 1] - 1)
        if len(filled) < len(lengths):
            out = rows.place(out, filled, len(lengths))
    else:
        out = rows.sum_items(x.values, offsets)
        if kind != "sum":
            counts = rows.per_row(out, np.maximum(lengths, 1))
            out = out / (counts if kind == "average" else counts.to(out.dtype).sqrt())
    if pad_value and not lengths.all():
        out = out.masked_fill(rows.per_row(out, lengths == 0), pad_value)
    return LoDTensor._of(out, *outer) if outer else out


def sequence_first_step(input: Sequences) -> Any:
    """`sequence_pool(input, "first")`."""
    return sequence_pool(input, "first")


def sequence_last_step(input: Sequences) -> Any:
    """`sequence_pool(input, "last")`."""
    return sequence_pool(input, "last")


def sequence_softmax(input: Sequences) -> LoDTensor:
    """The softmax over the steps of each sequence, for each column by itself."""
    x = as_lod(input, "input")
    lengths, (_, *shape) = x.lengths, x.values.shape
    lengths = lengths[lengths.nonzero()]
    longest = int(lengths.max(initial=0))
    if len(lengths) * longest > 4 * len(x.values):  # A few long items: padding would dwarf the rows.
        offsets = x.levels[-1]
        powers = (x.values - rows.repeat_items(rows.max_items(x.values.detach(), offsets), offsets)).exp()
        return x.with_values(powers / rows.repeat_items(rows.sum_items(powers, offsets), offsets))
    slots = rows.beside(x.values, rows.slots(lengths, longest))
    # A softmax along the last axis is several times as fast.
    values, shape = (x.values.squeeze(1), []) if shape == [1] else (x.values, shape)
    padded = values.new_full((len(lengths) * longest, *shape), -torch.inf).index_copy_(0, slots, values)
    shares = padded.view(len(lengths), longest, *shape).softmax(1)
    return LoDTensor._of(shares.flatten(0, 1).index_select(0, slots).view_as(x.values), *x.levels)


def sequence_reverse(x: Sequences) -> LoDTensor:
    """Each innermost sequence, last step first."""
    x = as_lod(x, "x")
    offsets = x.levels[-1]
    mirrored = np.repeat(offsets[:-1] + offsets[1:] - 1, x.lengths) - np.arange(offsets[-1])
    return x.with_values(rows.pick(x.values, mirrored))


def sequence_concat(input: Sequence[Sequences]) -> LoDTensor:
    """For each item, its sequence from each of the inputs in turn."""
    parts = [as_lod(part, f"input[{i}]") for i, part in enumerate(input)]
    if not parts:
        raise ValueError("sequence_concat needs at least one input")
    check_counts(**{f"input[{i}]": len(part.lengths) for i, part in enumerate(parts)})
    lengths = np.array([part.lengths for part in parts])
    if any(rows.bulky(part.values, lengths.shape[1]) for part in parts):
        pieces = (part.values.split_with_sizes(part.lengths.tolist()) for part in parts)
        joined = torch.cat(list(chain.from_iterable(zip(*pieces, strict=True))))
    else:
        starts = offsets_of(lengths.ravel())[:-1].reshape(lengths.shape)
        order = spans(starts.T.ravel(), lengths.T.ravel())
        joined = rows.pick(torch.cat([part.values for part in parts]), order)
    return LoDTensor._of(joined, *parts[0].levels[:-1], offsets_of(lengths.sum(0)))


def sequence_expand(x: Sequences | Tensor, y: Sequences, ref_level: int = -1) -> Any:
    """Item `i` of `x`, as many times as the `i`th length of `y` at `ref_level`.

    Sequences are repeated whole and give a `LoDTensor`. The items of a plain tensor are its rows,
    and it gives a plain tensor.
    """
    levels = as_lod(y, "y").levels
    if not -len(levels) <= ref_level < len(levels):
        raise ValueError(f"ref_level is {ref_level}, but y has {len(levels)} LoD levels")
    offsets = levels[ref_level]
    if isinstance(x, Tensor):
        check_counts(x=len(x), y=len(offsets) - 1)
        return rows.repeat_items(x, offsets)
    x = as_lod(x, "x")
    check_counts(x=len(x.lengths), y=len(offsets) - 1)
    return x.take(rows.owners(np.diff(offsets)))


def sequence_expand_as(x: Tensor | LoDTensor, y: Sequences) -> LoDTensor:
    """Row `i` of `x` at every step of sequence `i` of `y`."""
    y = as_lod(y, "y")
    return y.with_values(sequence_expand(values_of(x), y))


def _convolve(x: Tensor, taps: Tensor) -> Tensor:
    """One row for each whole window of `x`. `taps` is `[filter_size, columns, num_filters]`."""
    count = len(x) - len(taps) + 1
    # oneDNN is faster on a job that repays its set-up for each new shape. cuDNN would round to TF32.
    if x.is_cpu and x.dtype == torch.float32 and count * taps.numel() > _LARGE_PRODUCT:
        image, kernel = x[None, None].permute(0, 3, 1, 2), taps[None].permute(3, 2, 0, 1)
        return F.conv2d(image, kernel).permute(0, 2, 3, 1).flatten(0, 2)
    first, *rest = taps
    out: Tensor = x[:count] @ first
    for shift, tap in enumerate(rest, 1):
        out = torch.addmm(out, x[shift : shift + count], tap)
    return out


def sequence_conv(
    input: Sequences,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    num_filters: int | None = None,
    filter_size: int = 3,
    padding_start: int | None = None,
    act: str | None = None,
) -> LoDTensor:
    """A convolution along each sequence, which is zero-padded by itself.

    `weight` is `[filter_size * columns, num_filters]`, window position major. The window starts
    `padding_start` steps from its own, by default `-(filter_size // 2)`.
    """
    x = as_matrix(input, "input", None)
    total, columns = x.values.shape
    if filter_size < 1 or weight.ndim != 2 or len(weight) != filter_size * columns:
        raise ValueError(
            f"a filter_size of {filter_size} over {columns} columns needs a weight of shape "
            f"[{filter_size * columns}, num_filters], not {list(weight.shape)}"
        )
    check_size(num_filters, weight.shape[1], "num_filters")
    lengths = x.lengths
    longest = int(lengths.max(initial=0))
    start = min(max(window_start(filter_size, padding_start), -longest - filter_size), longest)
    # With enough zeros between them, the items are convolved as one sequence.
    gap = max(-start, start + filter_size - 1)
    slots = spans(x.levels[-1][:-1] + gap * np.arange(1, len(lengths) + 1), lengths)
    spaced = rows.place(x.values, slots, max(total + gap * (len(lengths) + 1), filter_size))
    out = rows.pick(_convolve(spaced, torch.unflatten(weight, 0, (filter_size, columns))), slots + start)
    out = out if bias is None else out + bias.flatten().to(out.dtype)
    return x.with_values(activation(act or "identity")(out))


def sequence_pad(
    x: Sequences, pad_value: float | Tensor = 0.0, maxlen: int | None = None
) -> tuple[Tensor, Tensor]:
    """`[batch, maxlen, ...]` and the lengths. `pad_value` is a number or one whole row."""
    x = as_lod(x, "x")
    out = x.padded(maxlen)
    lengths = rows.beside(out, x.lengths)
    if isinstance(pad_value, Tensor) or pad_value:
        real = sequence_mask(lengths, out.shape[1], torch.bool)
        fill = torch.as_tensor(pad_value, dtype=out.dtype, device=out.device)
        out = torch.where(real.view(*real.shape, *[1] * (out.ndim - 2)), out, fill)
    return out, lengths


def sequence_unpad(x: Tensor, length: Any) -> LoDTensor:
    """The first `length[i]` steps of each item of a `[batch, time, ...]` tensor."""
    return LoDTensor.from_padded(x, length)


def sequence_mask(x: Tensor, maxlen: int | None = None, dtype: str | torch.dtype = "int64") -> Tensor:
    """For the lengths `x`, `[*x.shape, maxlen]`: 1 on real steps and 0 on padding."""
    kind = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
    if not isinstance(kind, torch.dtype):
        raise ValueError(f"dtype is {dtype!r}, which PyTorch does not have")
    if maxlen is None:
        maxlen = int(x.max()) if x.numel() else 0
    return (torch.arange(maxlen, device=x.device) < x.unsqueeze(-1)).to(kind)


def _windows(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    """`x.unfold`, whose slow backward pass is not needed where the windows tile the axis."""
    if x.shape[axis] == size or (step == size and x.shape[axis] % size == 0):
        return torch.unflatten(x, axis, (x.shape[axis] // size, size)).movedim(axis + 1, -1)
    return x.unfold(axis, size, step)


def im2sequence(
    input: Tensor, filter_size: Sizes = 1, stride: Sizes = 1, padding: Sizes = 0, *, widths: Any = None
) -> LoDTensor:
    """One sequence for each `[channels, height, width]` image, with one row a patch, line by line.

    `padding` is top, left, bottom, right. `widths` are the real widths of images that were padded
    on the right: each then gives the patches that it would give alone.
    """
    size, step, (top, left, bottom, right) = patch_geometry(filter_size, stride, padding)
    if input.ndim != 4:
        raise DataError(f"input must be [batch, channels, height, width], not {list(input.shape)}")
    count, width = len(input), input.shape[3]
    if widths is not None:
        widths = host_integers(widths, "widths")
        if len(widths) != count or ((widths < 0) | (widths > width)).any():
            raise DataError(f"the widths {widths} do not fit images of shape {list(input.shape)}")
        if right:
            input = input.masked_fill(rows.beside(input, np.arange(width) >= widths[:, None, None, None]), 0)
    if top or left or bottom or right:
        input = F.pad(input, (left, right, top, bottom))
    if input.shape[2] < size[0] or input.shape[3] < size[1]:
        raise DataError(f"a patch of {size} does not fit padded images of {list(input.shape[2:])}")
    # Windows are views, so the patches are copied once: [batch, lines, across, channel, row, column].
    patches = _windows(_windows(input, 2, size[0], step[0]), 3, size[1], step[1]).permute(0, 2, 3, 1, 4, 5)
    lines, across = patches.shape[1:3]
    flat = patches.flatten(3).flatten(0, 2)
    if widths is None or (widths == width).all():
        return LoDTensor._of(flat, np.arange(count + 1) * lines * across)
    kept = np.maximum((widths + left + right - size[1]) // step[1] + 1, 0)
    picked = spans(np.arange(count * lines) * across, np.repeat(kept, lines))
    return LoDTensor._of(rows.pick(flat, picked), offsets_of(kept * lines))
