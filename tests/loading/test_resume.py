import json

import numpy as np
import pytest
from corpus import frames, speech
from hypothesis import given, settings
from hypothesis import strategies as st

from feeders import DataError, Loader


def noisy(item, rng):
    return item | {"noise": rng.random(2)}


def seen(batch):
    return batch.ids, batch["noise"].values.tolist()


@settings(max_examples=15)
@given(st.integers(6, 30), st.integers(0, 99), st.integers(1, 3), st.booleans())
def test_resuming_from_every_step_gives_the_rest(count, seed, world, rising):
    def made():
        place = {"rank": seed % world, "world_size": world, "shortest_first": rising}
        return Loader(
            speech(count), max_frames=160, shuffle=True, seed=seed, transform=noisy, feed=seen, **place
        )

    loader, whole, states = made(), [], []
    for _ in range(2):
        states.append((len(whole), json.dumps(loader.state_dict())))
        for batch in loader:
            whole.append(batch)
            states.append((len(whole), json.dumps(loader.state_dict())))
    for done, state in states:
        for with_set_epoch in (False, True):
            resumed, rest = made(), []
            resumed.load_state_dict(json.loads(state))
            assert json.dumps(resumed.state_dict()) == state
            for epoch in range(resumed.epoch, 2):
                if with_set_epoch:
                    resumed.set_epoch(epoch)
                rest += resumed
            assert rest == whole[done:]


def test_after_a_break_the_state_points_at_the_next_batch():
    loader, other = (Loader(speech(), batch_size=4, shuffle=True, feed=lambda b: b.ids) for _ in range(2))
    whole = list(other)
    for step, _ in enumerate(loader):
        if step == 2:
            break
    other.load_state_dict(loader.state_dict())
    assert list(other) == whole[3:]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed was 0 and is 1"),
        ({"batch_size": 5}, "batch_size"),
        ({"shuffle": True}, "shuffle"),
        ({"rank": 0, "world_size": 2}, "world_size"),
        ({"fields": {"feats": frames([3] * 9)}}, "items"),
        ({"fields": {"feats": frames([3] * 7 + [4])}}, "data"),
        ({"fields": {"feats": dict(reversed(frames([3] * 8).items()))}}, "data"),
    ],
)
def test_a_state_is_refused_for_other_data_or_settings(change, named):
    options = {"fields": {"feats": frames([3] * 8)}, "batch_size": 4}
    with pytest.raises(DataError, match=f"settings: .*{named}"):
        Loader(**options | change).load_state_dict(Loader(**options).state_dict())


@pytest.mark.parametrize("damage", [{"version": 2}, {"position": 16}, {"epoch": -1}, {"position": "1"}])
def test_a_damaged_state_is_refused(damage):
    loader = Loader(speech(), batch_size=np.int64(4), seed=np.int32(0))
    with pytest.raises(DataError, match=r"version|damaged"):
        loader.load_state_dict(json.loads(json.dumps(loader.state_dict())) | damage)


def test_a_stored_state_of_version_1_still_resumes():
    loader = Loader({"feats": frames([9, 3, 12, 7, 7, 20, 5, 8, 11])}, max_frames=30, shuffle=True, seed=3)
    stored = """
        {"version": 1, "epoch": 2, "position": 1, "fields": ["feats"], "items": 9, "data":
        "5850ac77617b097a", "batch_size": null, "max_frames": 30, "shuffle": true, "seed": 3, "bucket":
        true, "quadratic": null, "caps": {}, "shortest_first": false, "chunk": null, "world_size": 1}
    """
    loader.load_state_dict(json.loads(stored))
    assert [batch.ids for batch in loader] == [["u0000", "u0007", "u0004"], ["u0002", "u0008"], ["u0005"]]


def test_a_peek_moves_nothing():
    loader = Loader(speech(), batch_size=4, shuffle=True, feed=lambda batch: batch.ids)
    state, first = loader.state_dict(), loader.peek()
    assert (loader.state_dict(), next(iter(loader))) == (state, first)
