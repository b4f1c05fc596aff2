"""Generated tables of every kind, and how two are compared."""

import numpy as np
from cases import arrays

import feeders

KINDS = ("matrix", "vector", "int-vector", "posterior", "token", "audio")


def value(kind, length, rng, dtype=np.float32):
    if kind == "matrix":
        return rng.normal(size=(length, 5 if length else 0)).astype(dtype)
    if kind == "vector":
        return rng.normal(size=length).astype(dtype)
    if kind == "int-vector":
        return rng.integers(-(2**31), 2**31, length, np.int32) >> rng.integers(0, 31, length, np.int32)
    if kind == "token":
        return tuple(rng.choice(["a", "été", "全\u3000角", "<unk>", "7"], length).tolist())
    if kind == "audio":
        shape = (length * 50 + 1, 2) if length % 2 else length * 50 + 1
        return feeders.Audio((rng.integers(-32768, 32768, shape) / 32768).astype(np.float32), 16000)
    offsets = np.cumsum([0, *rng.integers(0, 4, length)])
    ids, weights = rng.integers(0, 9000, offsets[-1], np.int32), rng.random(offsets[-1], np.float32)
    return feeders.Posterior(feeders.Ragged(ids, offsets), feeders.Ragged(weights, offsets))


def table(kind, seed=0, dtype=np.float32):
    """Keys in no sorted order, with an empty item among them."""
    rng, keys = np.random.default_rng(seed), ["z-1", "spk/ü:2", "a%s", "empty", "m[0]", "b"]
    return {key: value(kind, n, rng, dtype) for key, n in zip(keys, [9, 1, 40, 0, 3, 12], strict=True)}


def save(wspec, items, **options):
    with feeders.write(wspec, **options) as writer:
        writer.update(items)


def assert_holds(spec, items, **options):
    found = list(feeders.read(spec, **options))
    assert [key for key, _ in found] == list(items)
    for key, item in found:
        got, wanted = arrays(key, item), arrays(key, items[key])
        assert list(got) == list(wanted)
        for name in got:
            np.testing.assert_array_equal(got[name], wanted[name], strict=True, err_msg=name)
