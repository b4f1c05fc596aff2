"""The facts that `info` shows."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from feeders.cli import inputs, terminal
from feeders.cli.survey import Layout, Survey
from feeders.core.types import Ints
from feeders.readers.source import Source

_BINS = 10
_UNITS = {
    "audio": "samples",
    "token": "tokens",
    "text": "characters",
    "image": "columns",
    "vector": "values",
    "int-vector": "values",
    "number": "values",
}


def summarise(
    parts: Iterator[Source], title: str, max_frames: int | None, batch_size: int | None
) -> dict[str, Any]:
    """One table, as `--json` prints it."""
    kind, measured, seconds, compressed = None, [np.zeros(0, np.int64)], 0.0, 0
    layouts, dtypes = Counter[Layout](), Counter[str]()
    first = next(parts, None)
    with terminal.progress(title, inputs.total(first)) as advance:
        for part in chain([first] if first else [], parts):
            kind = inputs.kind_of(part)
            for rows in inputs.blocks(len(part.keys)):
                survey = Survey(part, rows)
                measured.append(survey.lengths)
                dtypes += survey.dtypes()
                compressed += survey.compressed()
                for layout, group in survey.layouts.items():
                    layouts[layout] += len(group)
                    seconds += int(survey.lengths[group].sum()) / layout.rate if layout.rate else 0
                advance(len(rows))
    lengths = np.concatenate(measured)
    return {
        "count": len(lengths),
        "empty": int(np.count_nonzero(lengths == 0)),
        "kind": kind,
        "dtypes": dict(dtypes.most_common()),
        "compressed": compressed,
        "dimensions": [
            {"shape": list(step), "rate": rate or None, "count": count}
            for (step, rate), count in layouts.most_common()
        ],
        "unit": _UNITS.get(kind or "", "frames"),
        "frames": int(lengths.sum()),
        "hours": seconds / 3600 if kind == "audio" else None,
        "lengths": _spread(lengths) if len(lengths) else None,
        "histogram": _histogram(lengths) if len(lengths) else [],
        "padding": _padding(lengths, max_frames, batch_size) if max_frames or batch_size else None,
    }


def _spread(lengths: Ints) -> dict[str, float]:
    least, median, most = np.quantile(lengths, [0, 0.5, 1], method="lower").tolist()
    return {"min": least, "median": median, "mean": float(lengths.mean()), "max": most}


def _histogram(lengths: Ints) -> list[dict[str, int]]:
    least = int(lengths.min())
    width = (int(lengths.max()) - least) // _BINS + 1
    return [
        {"from": least + i * width, "to": least + (i + 1) * width - 1, "count": count}
        for i, count in enumerate(np.bincount((lengths - least) // width).tolist())
    ]


def _padding(lengths: Ints, max_frames: int | None, batch_size: int | None) -> dict[str, Any]:
    """The first epoch of a `Loader` with these sizes and `too_long="skip"`, with and without `shuffle`."""
    from feeders.loading.plan import Planner, Settings
    from feeders.loading.progress import Stats

    kept = lengths[lengths <= max_frames] if max_frames else lengths
    facts: dict[str, Any] = {"too_long": len(lengths) - len(kept)}
    for name, shuffle in (("shuffled", True), ("in_order", False)):
        settings = Settings(batch_size, max_frames, shuffle=shuffle, bucket=shuffle)
        plan, stats = Planner(kept, {}, settings, 1).plan(0), Stats(frames=int(kept.sum()))
        if len(kept):
            longest = np.maximum.reduceat(kept[plan.order], plan.offsets[:-1])
            stats.padded_frames = int(longest @ np.diff(plan.offsets))
        facts[name] = {"batches": len(plan.steps), "padding": stats.padding}
    return facts
