"""Fluid's CTC loss and greedy decoder, on PyTorch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from feeders.port import rows
from feeders.port.lod import LoDTensor, Sequences, as_matrix, as_tokens, check_counts, check_ids
from feeders.port.sequence import sequence_pad


def _scores(input: Sequences | Tensor, blank: int, input_length: Any) -> LoDTensor:
    x = as_matrix(input, "input", None, input_length)
    if not 0 <= blank < x.values.shape[1]:
        raise ValueError(f"blank is {blank}, but the input has {x.values.shape[1]} classes")
    return x


def warpctc(
    input: Sequences | Tensor,
    label: Sequences | Tensor,
    blank: int = 0,
    norm_by_times: bool = False,
    input_length: Any = None,
    label_length: Any = None,
) -> Tensor:
    """The CTC negative log-likelihood of each item from raw logits, `[batch, 1]`.

    `norm_by_times` leaves the loss alone and divides each item's gradient by its frames. An item
    with too few frames for its label gives 0. With `input_length`, `input` is padded and, as in
    Fluid, time major; the pair `(padded, lengths)` is batch major.
    """
    if input_length is not None and isinstance(input, Tensor):
        input = input.transpose(0, 1)
    x, labels = _scores(input, blank, input_length), as_tokens(label, "label", label_length)
    frames = x.lengths
    check_counts(input=len(frames), label=len(labels.lengths))
    check_ids(labels, "label", x.values.shape[1], blank)
    if not frames.any():
        return rows.sum_items(x.values[:, :1], x.levels[-1])
    precise = torch.promote_types(x.values.dtype, torch.float32)
    log_probs = x.with_values(x.values.log_softmax(1, dtype=precise)).padded().transpose(0, 1)
    targets = labels.padded().to(log_probs.device)
    lengths = torch.from_numpy(frames), torch.from_numpy(labels.lengths)
    loss = F.ctc_loss(log_probs, targets, *lengths, blank, reduction="none", zero_infinity=True)
    if norm_by_times:
        loss = loss.detach() + (loss - loss.detach()) / rows.beside(loss, np.maximum(frames, 1))
    return loss.unsqueeze(1)


def ctc_greedy_decoder(
    input: Sequences | Tensor, blank: int, input_length: Any = None, padding_value: int = 0
) -> Any:
    """The best class of each frame, with repeats merged and blanks dropped: `[total, 1]` ids.

    If nothing at all is decoded there are no rows, where Fluid gave a -1 that no sequence owned.
    With `input_length`, `input` is padded, and the result is `[batch, time]` and `[batch, 1]` lengths.
    """
    x = _scores(input, blank, input_length)
    best = x.values.detach().max(1).indices
    ids, offsets = best.numpy(force=True), x.levels[-1]
    changed = np.diff(ids, prepend=-1) != 0
    changed[offsets[:-1][x.lengths > 0]] = True
    kept = np.flatnonzero(changed & (ids != blank))
    out = LoDTensor._of(rows.take(best, kept), np.searchsorted(kept, offsets))
    if isinstance(input, Tensor):
        padded, lengths = sequence_pad(out, padding_value, input.shape[1])
        return padded, lengths.unsqueeze(1)
    return out.with_values(out.values.unsqueeze(1))
