"""The plan: its padding beside lhotse's sampler, and its cost and balance at scale."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Case, cost
from feeders.loading.plan import Plan, Planner, Settings


def log_normal(count: int) -> Any:
    return np.random.default_rng(0).lognormal(6.3, 0.5, count).astype(np.int64) + 1


def planned(lengths: Any, cap: int, world: int = 1, epoch: int = 0) -> Plan:
    return Planner(lengths, {}, Settings(max_frames=cap, shuffle=True, bucket=True), world).plan(epoch)


def ours(lengths: Any, cap: int, epoch: int = 0) -> list[Any]:
    plan = planned(lengths, cap, 1, epoch)
    return [plan.batch(step, 0) for step in range(len(plan.steps))]


def by_lhotse(cuts: Any, cap: int, buckets: int, epoch: int = 0) -> list[Any]:
    from lhotse.dataset import DynamicBucketingSampler

    sampler = DynamicBucketingSampler(cuts, max_duration=cap / 100, num_buckets=buckets, shuffle=True)
    sampler.set_epoch(epoch)
    return [[int(cut.id) for cut in batch] for batch in sampler]


def same_items(*sides: list[Any]) -> None:
    np.testing.assert_equal(*(np.sort(np.concatenate(batches)) for batches in sides))


def cases(_: Path) -> Iterator[Case | str]:
    from lhotse import CutSet, MonoCut

    lengths = log_normal(20_000)
    cap = int(30 * lengths.mean())
    cuts = CutSet.from_cuts(MonoCut(str(i), 0, length / 100, 0) for i, length in enumerate(lengths.tolist()))
    peers = {
        f"lhotse, {buckets} buckets": partial(by_lhotse, cuts, cap, buckets) for buckets in (10, 30, 100)
    }
    yield Case("plan 20,000 items", partial(ours, lengths, cap), peers, same_items)
    for name, side in ({"feeders": partial(ours, lengths, cap)} | peers).items():
        first, second = side(0), side(1)
        padding = 1 - lengths.sum() / sum(len(batch) * lengths[batch].max() for batch in first)
        again = len(set(map(frozenset, first)) & set(map(frozenset, second))) / len(first)
        yield f"{name}: {len(first)} batches, {padding:.1%} padding, {again:.1%} recur in the next epoch"
    for count in (1_000_000, 10_000_000):
        lengths = log_normal(count)
        spent = cost(partial(planned, lengths, cap, 1024))
        tracemalloc.start()  # The resident size would not show memory that the heap already had.
        order, offsets, steps = planned(lengths, cap, 1024)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        work = (np.diff(offsets) * np.maximum.reduceat(lengths[order], offsets[:-1]))[steps]
        waiting = work.max(1).sum() / work.mean(1).sum() - 1
        yield (
            f"plan {count:,} items for 1,024 ranks: {spent.wall:.2f} s, {peak:.0f} MB; "
            f"{len(steps)} steps on every rank; waiting for the slowest adds {waiting:.2%}"
        )
