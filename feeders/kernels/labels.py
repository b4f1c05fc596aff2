"""Label sequences, as CTC and attention models need them."""

import numpy as np

from feeders.kernels.jit import Array, brief


@brief
def steps_needed(values: Array, offsets: Array, blank: int) -> Array:
    """The frames that CTC needs for each label sequence: -1 if it holds the blank, -2 a negative id."""
    needed = np.empty(len(offsets) - 1, np.int64)
    for i in range(len(needed)):
        label = values[offsets[i] : offsets[i + 1]]
        repeats, blanks, negatives = 0, False, False
        for j in range(len(label)):
            repeats += j > 0 and label[j] == label[j - 1]
            blanks, negatives = blanks | (label[j] == blank), negatives | (label[j] < 0)
        needed[i] = -2 if negatives else -1 if blanks else len(label) + repeats
    return needed


@brief
def shift(values: Array, offsets: Array, sos: int, eos: int) -> tuple[Array, Array, Array]:
    """The sequences with `sos` first, the same with `eos` last, and the offsets of either."""
    count = len(offsets) - 1
    ins, outs = np.empty(len(values) + count, np.int64), np.empty(len(values) + count, np.int64)
    for i in range(count):
        ins[offsets[i] + i], outs[offsets[i + 1] + i] = sos, eos
        for at in range(offsets[i], offsets[i + 1]):
            ins[at + i + 1] = outs[at + i] = values[at]
    return ins, outs, offsets + np.arange(count + 1)
