"""Applying mean and variance normalisation."""

from feeders.kernels.jit import Array, kernel


@kernel
def apply(out: Array, starts: Array, counts: Array, factors: Array, chosen: Array) -> None:
    """Scale, then shift, `counts[i]` rows from `starts[i]` in place, by the two rows of `factors[chosen[i]]`.

    The product is rounded before the sum, as in Kaldi.
    """
    for i in range(len(starts)):
        scales, shifts = factors[chosen[i], 0], factors[chosen[i], 1]
        for at in range(starts[i], starts[i] + counts[i]):
            row = out[at]
            for col in range(len(row)):
                row[col] = row[col] * scales[col] + shifts[col]
