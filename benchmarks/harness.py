"""How a case is checked, timed and reported. A suite is a module with `cases(folder)`."""

import gc
import operator
import resource
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

type Run = Callable[[], Any]
type Stream = Callable[[], Iterable[Any]]

ROUNDS, SHORTEST, QUICK = 5, 0.05, 0.3


def same(ours: Any, theirs: Any) -> None:
    """Equal arrays, or lists, tuples and dicts of them."""
    np.testing.assert_equal(ours, theirs)


@dataclass(frozen=True)
class Case:
    """One job done by us and by each peer.

    `check(ours(), peer())` raises unless the two did the same. `target` is the ratio to the fastest peer
    that we must reach, or None for a figure that is only shown. `limit` says what binds both sides.
    `before` runs untimed before every run. `result` gives what is checked of a side, if not all its run.
    """

    name: str
    ours: Run
    peers: Mapping[str, Run]
    check: Callable[[Any, Any], object] = same
    target: float | None = 2
    limit: str = ""
    before: Run | None = None
    result: Callable[[Any], Any] = operator.call


@dataclass(frozen=True)
class Cost:
    """Medians for one run: seconds, CPU seconds (with children), and the most memory that it added."""

    wall: float
    cpu: float
    peak_mb: float


def _drained(stream: Stream) -> None:
    deque(stream(), 0)


def streamed(
    name: str,
    ours: Stream,
    peers: Mapping[str, Stream],
    check: Callable[[Any, Any], object] = same,
    **options: Any,
) -> Case:
    """A case whose sides each give a series of results, too many to keep. `check` takes one of each."""

    def check_all(mine: Stream, theirs: Stream) -> None:
        for pair in zip(mine(), theirs(), strict=True):
            check(*pair)

    runs = {peer: partial(_drained, stream) for peer, stream in peers.items()}
    return Case(name, partial(_drained, ours), runs, check_all, result=lambda run: run.args[0], **options)


def _cpu() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def memory_mb(field: str) -> float:
    """A line of Linux's process status, such as VmRSS or VmHWM; NaN elsewhere."""
    with suppress(OSError):
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024
    return float("nan")


def cost(run: Run, repeats: int = 1) -> Cost:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    resident, cpu, start = memory_mb("VmRSS"), _cpu(), time.perf_counter()
    for _ in range(repeats):
        run()
    wall = time.perf_counter() - start
    return Cost(wall / repeats, (_cpu() - cpu) / repeats, memory_mb("VmHWM") - resident)


def measure(case: Case) -> dict[str, Cost]:
    """Check every peer against us, which also warms up, then time all sides in turn."""
    ours = case.result(case.ours)
    for peer in case.peers.values():
        case.check(ours, case.result(peer))
    del ours
    sides, costs, repeats = {"feeders": case.ours, **case.peers}, {}, {}
    for turn in range(ROUNDS):
        gc.collect()
        for name, run in sides.items():
            if turn and name != "feeders" and _out_of_reach(name, costs):
                continue
            if case.before:
                case.before()
            elif turn and costs[name][-1].wall < QUICK:
                run()  # Or it would pay for the last side's forks, and for the threads that it left spinning.
            costs.setdefault(name, []).append(cost(run, repeats.get(name, 1)))
            repeats[name] = 1 if case.before else max(1, round(SHORTEST / costs[name][-1].wall))
    return {
        name: Cost(*(statistics.median(getattr(c, part) for c in runs) for part in Cost.__annotations__))
        for name, runs in costs.items()
    }


def _out_of_reach(name: str, costs: dict[str, list[Cost]]) -> bool:
    """A slow peer that is far behind another is not worth more rounds."""
    best = {side: min(c.wall for c in runs) for side, runs in costs.items() if side != "feeders"}
    return best[name] > max(QUICK, 1.5 * min(best.values()))


def report(case: Case, costs: dict[str, Cost]) -> dict[str, Any]:
    """Print one case, and give its figures."""
    ours = costs["feeders"]
    peer = min(case.peers, key=lambda name: costs[name].wall, default=None)
    ratio = costs[peer].wall / ours.wall if peer else None
    verdict = "" if ratio is None else f": {ratio:.2f}x {peer}"
    if ratio and case.target:
        verdict += f" (target {case.target:g}x{', MISSED' * (ratio < case.target)})"
    print(f"{case.name}{verdict}{f'  [{case.limit}]' * bool(case.limit)}")
    for name, c in costs.items():
        print(
            f"    {name:<38}{c.wall * 1e3:11.3f} ms {c.cpu:9.4f} CPU s {c.peak_mb:7.0f} MB peak", flush=True
        )
    sides = {name: vars(c) for name, c in costs.items()}
    return {
        "name": case.name,
        "peer": peer,
        "ratio": ratio,
        "target": case.target,
        "limit": case.limit,
        **sides,
    }
