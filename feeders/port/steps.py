"""A batch of sequences in the order in which a recurrence visits it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from feeders.core.offsets import spans
from feeders.port import rows
from feeders.port.lod import LoDTensor


class Steps:
    """Rows regrouped by time step, longest item first, so that padding is never computed.

    The items still running at a step are then the first of those that ran at the step before.
    """

    def __init__(self, x: LoDTensor, reverse: bool = False) -> None:
        lengths, offsets = x.lengths, x.levels[-1]
        self._x = x
        self._order = np.argsort(-lengths, kind="stable")
        self._sizes = len(lengths) - np.bincount(lengths).cumsum()[:-1]
        times, items = rows.owners(self._sizes), self._order[spans(np.zeros_like(self._sizes), self._sizes)]
        self._rows = offsets[items + 1] - 1 - times if reverse else offsets[items] + times

    def split(self, values: Tensor) -> Sequence[Tensor]:
        """The rows of each step in turn. With no rows at all, one empty step keeps the graph whole."""
        return rows.pick(values, self._rows).split_with_sizes(self._sizes.tolist() or [0])

    def sort(self, state: Tensor) -> Tensor:
        """One row an item, from batch order to the order of the steps."""
        return rows.pick(state, self._order)

    def join(self, steps: Sequence[Tensor]) -> LoDTensor:
        """The inverse of `split`."""
        return self._x.with_values(rows.place(torch.cat(list(steps)), self._rows, len(self._rows)))


def running(state: Tensor, step: Tensor) -> Tensor:
    """The rows of `state` whose items take part in `step`."""
    return state if len(state) == len(step) else state[: len(step)]
