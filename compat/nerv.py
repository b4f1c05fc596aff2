"""NERV's Kaldi repositories: a cursor over features, and tables that are looked up by the cursor's key."""

from typing import Any, Self

import numpy as np

import feeders
from feeders.core.types import Array, PathLike
from feeders.readers.targets import target_keys, target_matrix

__all__ = ["KaldiFeatureRepo", "KaldiLabelRepo", "KaldiLookupFeatureRepo"]


class _Repo:
    _input: Any

    def close(self) -> None:
        """Let go of the files."""
        self._input.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class KaldiFeatureRepo(_Repo):
    """A cursor over a table of matrices. It starts on the first."""

    def __init__(self, feature_rspecifier: PathLike) -> None:
        self._input, self._key = feeders.read(feature_rspecifier, kind="matrix", dtype=np.float32), ""
        self.next()

    def read_utterance(self) -> Array:
        """The float32 matrix under the cursor, which does not move."""
        if self._current is None:
            raise ValueError("there is no utterance to read: the repository is closed or at its end")
        self._key, matrix = self._current
        return matrix

    def next(self) -> None:
        """Move to the next utterance."""
        self._current: tuple[str, Array] | None = None  # A fault must not leave the old one in place.
        self._current = next(self._input, None)

    def is_end(self) -> bool:
        """Whether the cursor has passed the last utterance."""
        return self._current is None

    def key(self) -> str:
        """The key of the last utterance that was read; empty before the first."""
        return self._key

    def close(self) -> None:
        """Let go of the files, and stop a pipe."""
        super().close()
        self._current = None


class KaldiLookupFeatureRepo(_Repo):
    """Matrices that utterances share through a map, such as `utt2spk`."""

    def __init__(self, feature_rspecifier: PathLike, map_rspecifier: PathLike) -> None:
        self._input = feeders.open(feature_rspecifier, kind="matrix", dtype=np.float32)
        self._map = target_keys(feeders.open(map_rspecifier, kind="token"))
        self._names = feature_rspecifier, map_rspecifier
        self._last: tuple[str, Array] | None = None

    def read_utterance(self, frepo: KaldiFeatureRepo, nframes: int) -> Array:
        """The first `nframes` rows of the matrix that `frepo.key()` maps to."""
        if not (target := self._map.get(key := frepo.key())):
            raise feeders.DataError(f"{self._names[1]} has no entry for key {key!r}")
        if self._last is None or self._last[0] != target:
            if (matrix := self._input.get(target)) is None:
                raise feeders.DataError(f"{self._names[0]} has no key {target!r}, which {key!r} maps to")
            self._last = target, matrix
        return self._last[1][:nframes].copy()

    def close(self) -> None:
        """Let go of the files."""
        super().close()
        self._last = None


class KaldiLabelRepo(_Repo):
    """Targets, from a table of posteriors."""

    def __init__(self, targets_rspecifier: PathLike) -> None:
        self._input = feeders.open(targets_rspecifier, kind="posterior")

    def read_utterance(self, frepo: KaldiFeatureRepo, nframes: int) -> Array | None:
        """The ids of `frepo.key()` as float32 `[frames, entries]`, filled with -1; None if it has none."""
        ids = target_matrix(self._input, frepo.key())
        return None if ids is None else ids[:nframes]
