"""Small data for the loader's tests."""

import threading

import numpy as np


def frames(lengths, cols=3):
    """Item `i` holds `i + 1` in its first column and its frame numbers in the second."""
    items = {f"u{i:04}": np.full((length, cols), i + 1, np.float32) for i, length in enumerate(lengths)}
    for item in items.values():
        item[:, 1] = np.arange(len(item))
    return items


def speech(count=60, seed=0):
    rng = np.random.default_rng(seed)
    feats = frames(rng.integers(8, 40, count))
    return {"feats": feats, "label": {key: rng.integers(0, 9, rng.integers(1, 4)) for key in feats}}


def ids(loader):
    return [batch.ids for batch in loader]


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "feeders"]
