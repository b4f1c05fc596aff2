"""What a key leads to, for programs that look up one utterance at a time."""

import numpy as np

from feeders import kernels
from feeders.core.keys import Keys
from feeders.core.ragged import Ragged
from feeders.core.types import Array
from feeders.readers.table import Table, source_of


def target_keys(mapping: Table) -> dict[str, str]:
    """The first word for each key of a table such as `utt2spk`; empty where there is none."""
    source, targets = source_of(mapping), Keys()
    buf, offsets = source.words(np.arange(len(source.keys)))
    numbers = targets.add(buf, *kernels.lines.first_words(buf, offsets))
    return dict(zip(source.keys, targets.names(numbers), strict=True))


def target_matrix(posteriors: Table, key: str) -> Array | None:
    """A posterior's ids as float32 `[frames, entries]`, filled with -1; None if the key is absent."""
    source = source_of(posteriors)
    if (row := source.keys.find(key)) < 0:
        return None
    ids = source.gather(np.array([row])).ids
    values, offsets = ids.values.astype(np.float32), ids.levels[1]
    if len(values) and offsets.tobytes() == np.arange(len(values) + 1).tobytes():  # One a frame, as is usual.
        return values[:, None]  # type: ignore[no-any-return]
    return Ragged._of(values, (offsets,)).padded(-1)
