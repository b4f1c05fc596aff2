"""Time and memory as the data grows. Memory is measured in a fresh process."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import kaldi_native_io
import numpy as np

import feeders
from benchmarks.epochs import RNG, matrices
from benchmarks.harness import Case
from benchmarks.kaldi import first_batch

MEASURED = """
import json, sys
from collections import deque
import feeders
from benchmarks.harness import cost
def epoch(spec):
    fields = {"x": feeders.open(spec)}
    deque(feeders.Loader(fields, max_frames=25_000, shuffle=True, feed=lambda b: b["x"].padded()), 0)
def lookup(spec):
    table = feeders.open(spec)
    table[next(iter(table))]
job, small, spec = sys.argv[1:]
globals()[job](small)
print(json.dumps(vars(cost(lambda: globals()[job](spec)))))
"""


def corpus(stem: Path, count: int, shortest: int, longest: int, cols: int) -> str:
    pool = [matrix for _, matrix in matrices(500, shortest, longest, cols)]
    with feeders.write(f"ark,scp:{stem}.ark,{stem}.scp") as writer:
        picks = RNG.integers(0, len(pool), count).tolist()
        writer.update((f"speaker{i // 300:05}-utterance{i:07}", pool[pick]) for i, pick in enumerate(picks))
    return f"{stem}.scp"


def cases(folder: Path) -> Iterator[Case | str]:
    def measured(job: str, scp: str) -> dict[str, float]:
        command = [sys.executable, "-c", MEASURED, job, f"scp:{small}", f"scp:{scp}"]
        return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent.parent))

    small = corpus(folder / "small", 10, 5, 20, 4)
    for counts, shape in ((1500, 15_000), (200, 1600, 80)), ((100_000, 1_000_000), (5, 30, 13)):
        for count in counts:
            scp = corpus(folder / "feats", count, *shape)
            os.sync()
            measured("epoch", scp)  # brings back what has left the page cache
            spent, size = measured("epoch", scp), (folder / "feats.ark").stat().st_size / 1e6
            yield f"{count:,} items, {size:,.0f} MB: {spent['wall']:.2f} s, {spent['peak_mb']:.0f} MB peak"
    yield f"the first batch of {count:,} items comes {first_batch(scp):.2f} s after `import feeders`"
    each = measured("lookup", scp)["peak_mb"] * 2**20 / count
    yield f"opening an scp of {count:,} lines peaks at {each:.0f} bytes a key"
    key, spec = "speaker01666-utterance0500000", f"scp:{scp}"
    peers = {
        "kaldi_native_io": lambda: np.array((_ := kaldi_native_io.RandomAccessFloatMatrixReader(spec))[key])
    }
    yield Case("open a million-line scp and read one key", lambda: feeders.open(spec)[key], peers, target=4)
