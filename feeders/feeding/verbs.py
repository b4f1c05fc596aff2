"""What `ctc`, `attention` and `beam_init` make of a batch."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from feeders import kernels
from feeders.core.batch import Batch
from feeders.core.errors import DataError, some
from feeders.core.labels import CTC, check_fields, label_ids
from feeders.core.ragged import Ragged


def as_batch(batch: Mapping[str, Any]) -> Batch:
    return batch if isinstance(batch, Batch) else Batch(batch)


def _replaced(batch: Batch, old: str | None, new: dict[str, Any]) -> Batch:
    """The batch with `new` fields where `old` stood, or else at the end."""
    for name in new:
        if name in batch and name != old:
            raise DataError(f"the batch has a field {name!r}, but the feed needs that name. Rename the field")
    fields: dict[str, Any] = {}
    for name, field in batch.items():
        fields |= new if name == old else {name: field}
    return Batch._of(fields | new, batch.ids, batch.size)


def ctc(batch: Batch, rule: CTC) -> Batch:
    inputs = batch[name := rule.input_field(batch)]
    if isinstance(inputs, Ragged):
        frames = inputs.lengths
    elif inputs.ndim > 1:
        frames = np.full(batch.size, inputs.shape[1])
    else:
        raise DataError(f"the field {name!r} has no frames. Name the one that has with inputs=")
    values, offsets = label_ids(batch[rule.label], rule.label)
    bad, reason = rule.faults(frames, values, offsets)
    if len(bad):
        names = [batch.ids[i] if batch.ids else f"item {i}" for i in bad]
        first = f"key {names[0]!r}" if batch.ids else names[0]
        others = f". Nor can {some(names[1:])}" * (len(bad) > 1)
        raise DataError(f"{first} can't be aligned by CTC: {reason}{others}")
    return _replaced(batch, rule.label, {rule.label: Ragged._of(values, (offsets,))})


def attention(batch: Batch, sos: int, eos: int, label: str) -> Batch:
    check_fields([label], batch)
    ids = label_ids(batch[label], label)
    ins, outs, offsets = kernels.labels.shift(*ids, operator.index(sos), operator.index(eos))
    shifted = {f"{label}_in": Ragged._of(ins, (offsets,)), f"{label}_out": Ragged._of(outs, (offsets,))}
    return _replaced(batch, label, shifted)


def beam_init(batch: Batch, sos: int, score: float, lod: bool) -> Batch:
    """With `lod`, each source has one prefix of one token, as Fluid's beam search starts."""
    shape, ones = (batch.size, 1), np.arange(batch.size + 1)
    start = {
        "init_ids": np.full(shape, operator.index(sos)),
        "init_scores": np.full(shape, score, np.float32),
    }
    return _replaced(batch, None, {n: Ragged._of(a, (ones, ones)) if lod else a for n, a in start.items()})
