"""Each feeder verb in each framework and layout, on a batch that is already in memory.

We start from a `Batch` and the peer from a list of arrays, as each side's reader leaves them.
"""

import importlib.util
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import feeders
import feeders.torch
from benchmarks.epochs import RNG, matrices, padded
from benchmarks.harness import Case, same

VERBS = {"feed": {}, "ctc": {"blank": 0}, "attention": {"sos": 1, "eos": 2}, "beam_init": {"sos": 1}}


def prepared(verb: str, fields: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """A verb's own work, item by item."""
    feats, labels = fields.values()
    if verb == "ctc":
        for frames, label in zip(feats, labels, strict=True):
            assert label.all() and len(frames) >= len(label) + np.count_nonzero(label[1:] == label[:-1])
    if verb != "attention":
        return fields
    ins, outs = [np.concatenate([[1], y]) for y in labels], [np.concatenate([y, [2]]) for y in labels]
    return {"feats": feats, "label_in": ins, "label_out": outs}


def started(verb: str, count: int) -> dict[str, Any]:
    starts = {"init_ids": np.ones((count, 1), np.int64), "init_scores": np.zeros((count, 1), np.float32)}
    return starts if verb == "beam_init" else {}


def by_torch(verb: str, fields: dict[str, list[Any]], time_major: bool = False) -> dict[str, Any]:
    feed = {}
    for name, items in prepared(verb, fields).items():
        parts = padded(list(map(torch.from_numpy, items)), time_major)
        feed |= {name + made[1:]: tensor for made, tensor in parts.items()}
    return feed | {
        name: torch.from_numpy(array) for name, array in started(verb, len(fields["feats"])).items()
    }


def by_paddle(verb: str, fields: dict[str, list[Any]], layout: str) -> dict[str, Any]:
    import paddle

    feed, count = {}, len(fields["feats"])
    for name, items in prepared(verb, fields).items():
        lengths = [len(item) for item in items]
        if layout == "lod":
            values = np.concatenate(items)
            feed[name] = paddle.base.create_lod_tensor(
                values.reshape(len(values), -1), [lengths], paddle.CPUPlace()
            )
            continue
        values = np.zeros((count, max(lengths), *items[0].shape[1:]), items[0].dtype)
        for slot, item in zip(values, items, strict=True):
            slot[: len(item)] = item
        parts = {"": values, "_lengths": np.array(lengths), "_mask": np.arange(max(lengths)) < np.c_[lengths]}
        feed |= {name + suffix: paddle.to_tensor(array) for suffix, array in parts.items()}
    make = partial(
        paddle.base.create_lod_tensor, recursive_seq_lens=[[1] * count] * 2, place=paddle.CPUPlace()
    )
    return feed | {
        name: (make if layout == "lod" else paddle.to_tensor)(a) for name, a in started(verb, count).items()
    }


def check(ours: Any, theirs: Any) -> None:
    same(*({name: np.asarray(tensor) for name, tensor in feed.items()} for feed in (ours, theirs)))


def cases(_: Path) -> Iterator[Case]:
    for size, shape in {
        "one": (1, 300, 300, 80),
        "short": (128, 40, 120, 40),
        "long": (32, 200, 1600, 80),
    }.items():
        feats = [matrix for _, matrix in matrices(*shape)]
        fields = {"feats": feats, "label": [RNG.integers(3, 500, len(item) // 8) for item in feats]}
        batch = feeders.Batch({name: feeders.Ragged.from_list(items) for name, items in fields.items()})
        options = {"check": check, "limit": "each side copies every byte once" * (size == "long")}
        ours, peer = (
            partial(feeders.torch.feed, batch, time_major=True),
            partial(by_torch, "feed", fields, True),
        )
        yield Case(f"torch.feed, time-major, {size}", ours, {"pad_sequence": peer}, **options)
        for verb, given in VERBS.items():
            ours = partial(getattr(feeders.torch, verb), batch, **given)
            yield Case(
                f"torch.{verb}, {size}", ours, {"pad_sequence": partial(by_torch, verb, fields)}, **options
            )
            for layout in ("lod", "padded") if importlib.util.find_spec("paddle") else ():
                ours = partial(
                    getattr(importlib.import_module("feeders.paddle"), verb), batch, layout=layout, **given
                )
                peers = {"NumPy and Paddle": partial(by_paddle, verb, fields, layout)}
                yield Case(f"paddle.{verb}, {layout}, {size}", ours, peers, check)
