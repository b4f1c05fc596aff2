"""Kaldi's cepstral mean and variance normalisation, with the rounding of `apply-cmvn`."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feeders import kernels
from feeders.core.deferred import Fill, Unread, Window
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints, PathLike
from feeders.readers.opening import load
from feeders.readers.source import Source
from feeders.readers.sources import open_source, request
from feeders.readers.table import Table, source_of
from feeders.readers.views import InMapping, View, rows_of

_HELD = 1 << 14  # Up to this many statistics are read once; more are read with each batch.
_VARIANCE_FLOOR = 1e-20
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def _checked(source: Source, rows: Ints, norm_vars: bool) -> Array:
    """These statistics, as `[len(rows), 1 or 2, columns + 1]`."""
    stats = source.stack(rows)
    if stats.dtype.kind not in "iuf" or stats.ndim != 3 or stats.shape[1] not in (1, 2) or stats.shape[2] < 2:
        found = f"{stats.dtype} of shape {stats.shape[1:]}"
        raise source.error(rows[0], f"CMVN statistics are a matrix of 2 x (columns + 1), not {found}")
    if norm_vars and stats.shape[1] < 2:
        raise source.error(
            rows[0], "norm_vars needs the sums of squares, but the statistics have only one row"
        )
    stats = stats[:, : 1 + norm_vars].astype(np.float64)
    if not (finite := np.isfinite(stats).all((1, 2))).all():
        raise source.error(rows[finite.argmin()], "the statistics hold NaN or inf")
    if (counts := stats[:, 0, -1]).min() < 1:
        raise source.error(rows[counts.argmin()], f"the statistics have a count of {counts.min():g} frames")
    return stats


def _factors(stats: Array, reverse: bool, dtype: np.dtype[Any]) -> Array:
    """The scales and shifts of checked statistics, as `[len(stats), 2, columns]`."""
    sums, counts = stats[:, 0, :-1], stats[:, 0, -1:]
    means = sums / counts
    if stats.shape[1] == 2:
        deviations = np.sqrt(np.maximum(stats[:, 1, :-1] / counts - means * means, _VARIANCE_FLOOR))
        parts = (deviations, means) if reverse else (1 / deviations, -means * (1 / deviations))
    else:
        parts = np.ones_like(means), means if reverse else (-1 / counts).astype(dtype) * sums
    return np.stack(parts, 1).astype(dtype)


class _Normalised(View):
    """Features, each normalised by the statistics in its row of `chosen`."""

    def __init__(self, feats: Source, stats: Source, chosen: Ints, norm_vars: bool, reverse: bool) -> None:
        super().__init__(feats)
        self._stats, self._chosen, self._norm_vars, self._reverse = stats, chosen, norm_vars, reverse
        used, self._numbers = np.unique(chosen, return_inverse=True)
        self._held = {}
        if 0 < len(used) <= _HELD:
            checked = _checked(stats, used, norm_vars)
            self._held = {dtype: _factors(checked, reverse, dtype) for dtype in _FLOATS}

    def _apply(self, rows: Ints, out: Array, starts: Ints, counts: Ints) -> None:
        if self._held:
            factors, numbers = self._held[out.dtype], self._numbers[rows]
        else:
            checked = _checked(self._stats, self._chosen[rows], self._norm_vars)
            factors, numbers = _factors(checked, self._reverse, out.dtype), np.arange(len(rows))
        if out.shape[1:] == factors.shape[2:]:
            kernels.cmvn.apply(out, starts, counts, factors, numbers)
        elif counts.any():
            row = rows[counts.argmax()]
            wanted = (
                f"the statistics ({self._stats.where(self._chosen[row])}) are for {factors.shape[2]} columns"
            )
            raise self.error(row, f"the features have shape {self.shape(row)}, but {wanted}")

    def item(self, row: int) -> Array:
        return self._changed(row, self.inner.item(row))

    def items(self) -> Iterator[Array]:
        return map(self._changed, range(len(self.keys)), self.inner.items())

    def _changed(self, row: int, feats: Any) -> Array:
        out = _float_copy(np.asarray(feats))
        self._apply(np.array([row]), out, np.zeros(1, np.int64), np.array(out.shape[:1] or [1]))
        return out

    def gather(self, rows: Ints) -> Ragged:
        field = self.inner.gather(rows)
        if not isinstance(field, Ragged) or field.axis or len(field.levels) > 1:
            raise TypeError(
                "cmvn needs plain features: put feeders.dense or feeders.ragged around its result"
            )
        if isinstance(field, Unread) and field.fill and field.dtype in _FLOATS:
            fill = partial(self._fill, field.fill, rows, field.lengths)
            return Unread(field.offsets, field.dtype, field.step_shape, fill)
        values = _float_copy(field.values)
        if len(rows):
            self._apply(rows, values, field.offsets[:-1].copy(), field.lengths)
        return Ragged._of(values, field.levels)

    def _fill(
        self, fill: Fill, rows: Ints, lengths: Ints, out: Array, starts: Ints, stops: Ints, window: Window
    ) -> None:
        fill(out, starts, stops, window)
        self._apply(rows, out, starts, window[1] if window else lengths)

    def stack(self, rows: Ints) -> Array:
        return Source.stack(self, rows)


def _float_copy(values: Array) -> Array:
    return values.astype(np.float64 if values.dtype == np.float64 else np.float32, "C")


class _Global(InMapping):
    def __init__(self, name: str, stats: Any) -> None:
        super().__init__({"": stats}, name)

    def where(self, row: int) -> str:
        return self.name


def _statistics(stats: Any) -> Source:
    if isinstance(stats, Mapping):
        return source_of(stats, "the statistics")
    if not isinstance(stats, str | os.PathLike):
        return _Global("the given array", stats)
    # As doubles, because that is how Kaldi reads statistics that are written as text.
    asked = request(stats, "matrix", dtype=np.float64)
    if asked.spec.tables:
        return open_source(asked)
    return _Global(os.fsdecode(stats), load(stats, kind="matrix", dtype=np.float64))


def cmvn(
    feats: Mapping[str, Any],
    stats: ArrayLike | PathLike | Mapping[str, Any],
    *,
    norm_vars: bool = False,
    reverse: bool = False,
) -> Table:
    """The features with their means taken off, as by Kaldi's `apply-cmvn`, and exactly so for float32.

    `stats` is one matrix for all (an array, or the path of a keyless file), or a table or specifier with
    one for each key of `feats`. For statistics by speaker, pass `stats.via("ark:utt2spk")`. `norm_vars`
    also scales to unit variance, and `reverse` undoes the normalisation.
    """
    features, source = source_of(feats, "the features"), _statistics(stats)
    if features.kind in ("audio", "token", "posterior"):
        raise TypeError(f"cmvn needs matrices of features, but {features.name} is of kind {features.kind!r}")
    if isinstance(source, _Global):
        chosen = np.zeros(len(features.keys), np.int64)
    else:
        chosen = rows_of(features.keys, source, "CMVN statistics")
    while type(source) is View:  # Utterances that share a speaker then share one read.
        chosen = source._at(chosen)
        source = source.inner
    return Table(_Normalised(features, source, chosen, bool(norm_vars), bool(reverse)))
