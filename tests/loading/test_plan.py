from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feeders import DataError
from feeders.loading.plan import Planner, Settings


def batches(plan):
    return [
        [plan.batch(step, rank) for rank in range(plan.steps.shape[1])] for step in range(len(plan.steps))
    ]


def log_normal(count, seed=0, sigma=0.5):
    return np.random.default_rng(seed).lognormal(6.3, sigma, count).astype(np.int64) + 1


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), max_size=80),
    st.sampled_from([(1, None), (4, None), (7, 90), (None, 40), (None, 200)]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.sampled_from([None, 20]),
    st.sampled_from([{}, {"label": 18}]),
    st.integers(1, 5),
    st.integers(-2, 5),
)
def test_every_plan_keeps_its_promises(sizes, size, shuffle, bucket, rising, quadratic, caps, world, seed):
    lengths, labels = np.array(sizes, np.int64).reshape(-1, 2).T
    count, frames = size
    chosen = Settings(count, frames, shuffle, seed, bucket, frames and quadratic, caps, rising)
    planner = Planner(lengths, {"label": labels}, chosen, world)
    try:
        steps = planner.steps
    except DataError as error:
        assert "too few" in str(error)
        assert Planner(lengths, {"label": labels}, chosen, 1).steps > len(lengths) // world * world
        return
    for epoch in range(3):
        plan = batches(planner.plan(epoch))
        flat = [batch for step in plan for batch in step]
        assert len(plan) == steps
        assert sorted(item for batch in flat for item in batch) == list(range(len(lengths)))
        for batch in flat:
            assert 1 <= len(batch) <= (count or len(batch))
            assert len(batch) * lengths[batch].max() <= (frames or np.inf)
            assert len(batch) * labels[batch].max() <= caps.get("label", np.inf)
            assert len(batch) == 1 or len(batch) * chosen.cost(lengths[batch]).max() <= (frames or np.inf)
        if rising and not epoch:
            longest = [max(lengths[batch].max() for batch in step) for step in plan]
            assert longest == sorted(longest)


@pytest.mark.parametrize("sigma", [0.3, 0.5, 0.8])
@pytest.mark.parametrize("by_frames", [True, False])
def test_little_padding_and_new_batches_every_epoch(sigma, by_frames):
    lengths = log_normal(20_000, sigma=sigma)
    size = {"max_frames": int(30 * lengths.mean())} if by_frames else {"batch_size": 30}
    lengths = np.minimum(lengths, size.get("max_frames", np.inf)).astype(np.int64)
    planner = Planner(lengths, {}, Settings(**size, shuffle=True, bucket=True), 1)
    epochs = [[step[0] for step in batches(planner.plan(epoch))] for epoch in range(3)]
    for first, second in pairwise(epochs):
        assert 1 - lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in first) <= 0.03
        assert len(set(map(frozenset, first)) & set(map(frozenset, second))) <= 0.05 * len(first)


def test_a_thousand_ranks_take_equal_steps_of_like_work():
    lengths = log_normal(200_000)
    plan = Planner(lengths, {}, Settings(None, 20_000, True, 0, True), 1024).plan(0)
    work = np.array([[len(batch) * lengths[batch].max() for batch in step] for step in batches(plan)])
    assert work.shape[1] == 1024
    assert work.max(1).sum() / work.mean(1).sum() < 1.03
    assert work.sum(0).max() / work.sum(0).min() < 1.1


def test_the_last_step_is_shared_evenly():
    plan = Planner(np.ones(100, np.int64), {}, Settings(32), 2).plan(0)
    assert [sorted(map(len, step)) for step in batches(plan)] == [[32, 32], [18, 18]]


def test_seeds_and_epochs_never_share_an_order():
    lengths = log_normal(200)
    planners = [Planner(lengths, {}, Settings(8, None, True, seed, True), 1) for seed in range(4)]
    plans = [batches(planner.plan(epoch)) for planner in planners for epoch in range(4)]
    assert len({np.concatenate([step[0] for step in plan]).tobytes() for plan in plans}) == 16


@pytest.mark.parametrize(
    ("chosen", "world", "order"),
    [
        (Settings(None, 40, True, 7, True), 1, [[4, 6, 12, 1], [0, 3, 10, 9], [5, 8], [2, 11, 7]]),
        (Settings(3, None, True, 7, False), 1, [[9, 0, 10], [2, 6, 7], [4, 3, 8], [1], [5, 12, 11]]),
        (Settings(None, 40, True, 7, True), 2, [[0, 3, 10], [9, 4, 6, 12, 1], [5, 8], [2, 11, 7]]),
        (Settings(3, None, True, 7, True), 1, [[11, 2, 8], [3, 0, 7], [1, 12, 6], [5], [4, 9, 10]]),
    ],
)
def test_the_order_of_one_seed_is_pinned(chosen, world, order):
    """Saved states depend on it."""
    plan = Planner(np.array([9, 3, 12, 7, 7, 20, 5, 8, 11, 6, 7, 10, 4]), {}, chosen, world).plan(1)
    assert [batch.tolist() for step in batches(plan) for batch in step] == order
