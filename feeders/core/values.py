"""The values of a table that are not plain arrays."""

from typing import NamedTuple

from feeders.core.ragged import Ragged
from feeders.core.types import Array


class Audio(NamedTuple):
    """`samples` as `[time]` or `[time, channels]`, and their `rate` a second."""

    samples: Array
    rate: int


class Posterior(NamedTuple):
    """`ids` and their `weights`: two `Ragged` with one item a frame."""

    ids: Ragged
    weights: Ragged
