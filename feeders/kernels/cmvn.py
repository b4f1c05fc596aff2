"""Kaldi's mean and variance normalisation, with its rounding."""

import numpy as np

from feeders.kernels.jit import Array, kernel


@kernel
def apply(out: Array, starts: Array, counts: Array, stats: Array, variances: bool, reverse: bool) -> None:
    """Normalise `counts[i]` rows from `starts[i]` in place, by `stats[i]`: sums and count, sums of squares."""
    cols = out.shape[1]
    scales, shifts = np.ones(cols, out.dtype), np.empty(cols, out.dtype)
    for i in range(len(starts)):
        frames = stats[i, 0, cols]
        for col in range(cols):
            mean = stats[i, 0, col] / frames
            if variances:
                variance = max(stats[i, 1, col] / frames - mean * mean, 1e-20)
                scale = np.sqrt(variance) if reverse else 1 / np.sqrt(variance)
                scales[col], shifts[col] = scale, mean if reverse else -mean * scale
            else:
                shifts[col] = mean if reverse else np.float64(np.float32(-1 / frames)) * stats[i, 0, col]
        for at in range(starts[i], starts[i] + counts[i]):
            row = out[at]
            for col in range(cols):
                row[col] = row[col] * scales[col] + shifts[col]
