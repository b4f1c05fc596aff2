"""Fluid's `edit_distance`, on PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feeders.core.errors import DataError
from feeders.port import rows
from feeders.port.lod import LoDTensor, Sequences, as_tokens, check_counts


def _without(tokens: LoDTensor, ignored: Sequence[int]) -> LoDTensor:
    kept = np.flatnonzero(~np.isin(np.asarray(tokens), ignored))
    return LoDTensor._of(rows.take(tokens.values, kept), np.searchsorted(kept, tokens.levels[-1]))


def edit_distance(
    input: Sequences | Tensor,
    label: Sequences | Tensor,
    normalized: bool = True,
    ignored_tokens: Sequence[int] | None = None,
    input_length: Any = None,
    label_length: Any = None,
) -> tuple[Tensor, Tensor]:
    """The Levenshtein distance of each item, float32 `[batch, 1]`, and the number of items, `[1]`.

    `normalized` divides by the length of the label after `ignored_tokens` are removed from both.
    """
    guess, truth = as_tokens(input, "input", input_length), as_tokens(label, "label", label_length)
    check_counts(input=len(guess.lengths), label=len(truth.lengths))
    if ignored_tokens is not None:
        guess, truth = _without(guess, ignored_tokens), _without(truth, ignored_tokens)
    if normalized and not truth.lengths.all():
        raise DataError(
            f"the label of item {truth.lengths.argmin()} is empty, so its distance cannot be normalized: "
            "pass normalized=False"
        )
    # The distance is symmetric, so the loop goes over the shorter side.
    short, long = sorted((guess, truth.to(guess.values.device)), key=lambda side: side.lengths.max(initial=0))
    steps, others, count = short.padded(), long.padded(), len(guess.lengths)
    # A row holds distance[i, j] - i - j. Insertions and deletions then cost nothing, a substitution
    # gains 1 and a match 2, and the dependence along the row is one running minimum.
    row = steps.new_zeros(count, others.shape[1] + 1)
    before, after = row[:, :-1], row[:, 1:]
    live = rows.beside(row, np.arange(steps.shape[1])[:, None, None] < short.lengths[:, None]).long()
    for tokens, going in zip(steps.T.unsqueeze(2), live, strict=True):
        gains = going + going * (tokens == others)
        after.copy_(torch.minimum(after, before - gains).cummin(1).values)
    lengths = rows.per_row(row, long.lengths)
    distance = (row.gather(1, lengths) + lengths + rows.per_row(row, short.lengths)).float()
    return distance / rows.per_row(row, truth.lengths) if normalized else distance, row.new_tensor([count])
