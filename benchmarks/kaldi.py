"""The main job: Kaldi features in the page cache to shuffled padded tensors with masks."""

import importlib.util
import os
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import feeders
from benchmarks.epochs import epoch_case, kaldi_peers, matrices, our_epoch, peer_epoch, written
from benchmarks.harness import Case, cost, streamed

SHAPES = {"long": ((200, 1600, 80), 32), "short": ((20, 120, 40), 128)}
COUNTS = {"plain, long": 6000, "plain, short": 30_000, "compressed, long": 1500, "compressed, short": 30_000}
TARGETS = {"plain, long": 4, "plain, short": 10, "compressed, long": 15, "compressed, short": 20}
FIRST_BATCH = """
import sys, time
start = time.perf_counter()
import feeders
next(iter(feeders.Loader({"x": feeders.open(sys.argv[1])}, max_frames=20_000, shuffle=True)))["x"].padded()
print(time.perf_counter() - start)
"""


def best(run: Any) -> float:
    return min(cost(run).wall for _ in range(5))


def bare_pread(scp: str) -> float:
    """Seconds for one thread to read every record into one reused buffer, in order."""
    offsets = [int(line.rpartition(":")[2]) for line in Path(scp).read_text().splitlines()]
    with open(scp.replace(".scp", ".ark"), "rb") as ark:
        spans = list(pairwise([*offsets, os.fstat(ark.fileno()).st_size]))
        room = memoryview(bytearray(max(stop - start for start, stop in spans)))
        return best(lambda: [os.preadv(ark.fileno(), [room[: stop - start]], start) for start, stop in spans])


def wait_behind_busy_loop(batches: Any) -> float:
    """Mean milliseconds spent in `next`, when each step holds the GIL for 20 ms."""
    waits, start = [], time.perf_counter()
    for _ in islice(batches, 40):
        waits.append(time.perf_counter() - start)
        end = time.perf_counter() + 0.02
        while (start := time.perf_counter()) < end:
            pass
    return 1e3 * statistics.mean(waits[1:])


def first_batch(scp: str) -> float:
    command = [sys.executable, "-c", FIRST_BATCH, f"scp:{scp}"]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def lod_case(name: str, table: Any, size: int) -> Case:
    import feeders.paddle

    def check(lod: Any, padded: Any) -> None:
        assert feeders.paddle.from_lod(lod["x"]) == feeders.torch.from_padded(
            padded["x"], padded["x_lengths"]
        )

    ours = partial(our_epoch, table, size, feeders.paddle.feed)
    return streamed(f"{name}, LoD", ours, {"our padded": partial(our_epoch, table, size)}, check, target=1)


def cases(folder: Path) -> Iterator[Case | str]:
    for name, target in TARGETS.items():
        form, length = name.split(", ")
        shape, size = SHAPES[length]
        scp = written(folder / "feats", matrices(COUNTS[name], *shape), compress=form == "compressed")
        table, peers = partial(feeders.open, f"scp:{scp}"), kaldi_peers(scp, every=True)
        # kaldiio rounds compressed values differently from Kaldi.
        yield epoch_case(name, table, peers, size, (0, 1, 2), 1e-5 * (form == "compressed"), target=target)
        if importlib.util.find_spec("paddle"):
            yield lod_case(name, table, size)
        share = bare_pread(scp) / best(lambda: deque(our_epoch(table, size), 0))  # noqa: B023
        yield f"{name}: a bare one-thread pread of the same bytes takes {share:.0%} of our time"
        batches = list(our_epoch(table, size, lambda batch: batch.ids))
        waits = map(
            wait_behind_busy_loop, [our_epoch(table, size), peer_epoch(peers["kaldi_native_io"], batches, 1)]
        )
        yield "{}: {:.2f} ms wait a batch behind a busy loop; kaldi_native_io, 1 worker: {:.2f} ms".format(
            name, *waits
        )
        yield f"{name}: the first batch comes {first_batch(scp):.2f} s after `import feeders`"
