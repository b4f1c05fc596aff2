"""The command line beside Kaldi's programs. Every time includes the start of the process."""

import filecmp
import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import feeders
from benchmarks.harness import Case, cost

PLAIN_BYTES = 1 << 30
SIZES = {"long": (200, 1600, 80), "short": (20, 120, 40)}  # least and most rows, and columns
HELP_SECONDS = 0.2


def run(*command: object, environment: dict[str, str] | None = None) -> bytes:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment).stdout


def write_features(folder: Path, least: int, most: int, columns: int) -> None:
    """The same features as a plain archive of 1 GiB, and as a compressed one."""
    rng = np.random.default_rng(0)
    pool = rng.standard_normal((100_000, columns), np.float32)
    count = PLAIN_BYTES // (2 * (least + most) * columns)
    spans = list(
        zip(rng.integers(len(pool) - most, size=count), rng.integers(least, most + 1, count), strict=True)
    )
    for name in ("plain", "compressed"):
        wspec = f"ark,scp:{folder / name}.ark,{folder / name}.scp"
        with feeders.write(wspec, compress=name == "compressed") as writer:
            writer.update((f"utt{i:07}", pool[start : start + rows]) for i, (start, rows) in enumerate(spans))


def copy_case(folder: Path, name: str, source: str, ours: partial[bytes], program: str) -> Case:
    compress, outputs = source == "plain", (folder / "ours.ark", folder / "theirs.ark")
    spec = f"ark:{folder / source}.ark"

    def clear() -> None:
        for path in outputs:
            path.unlink(missing_ok=True)

    def check(*_: bytes) -> None:
        assert filecmp.cmp(*outputs, shallow=False)

    return Case(
        f"copy 1 GiB, {name}, {source} to {'compressed' if compress else 'plain'}",
        partial(ours, "copy", spec, f"ark:{outputs[0]}", *["--compress"] * compress),
        {
            "copy-feats": partial(
                run, program, f"--compress={str(compress).lower()}", spec, f"ark:{outputs[1]}"
            )
        },
        check,
        before=clear,
    )


def same_lengths(ours: bytes, theirs: bytes) -> None:
    facts, lengths = json.loads(ours), list(map(int, theirs.split()[1::2]))
    assert (facts["count"], facts["frames"], facts["lengths"]["max"]) == (
        len(lengths),
        sum(lengths),
        max(lengths),
    )


def cases(folder: Path) -> Iterator[Case | str]:
    # An installed package has its bytecode, so it is cached here even where that is switched off.
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    ours = partial(run, sys.executable, "-m", "feeders", environment=environment)
    for command in ([], ["info"], ["check"], ["copy"], ["diff"], ["show"]):
        seconds = statistics.median(cost(partial(ours, *command, "--help")).wall for _ in range(7))
        verdict = f"target {HELP_SECONDS} s{', MISSED' * (seconds > HELP_SECONDS)}"
        yield f"{' '.join(['feeders', *command])} --help: {seconds:.3f} s ({verdict})"
    copier, counter = (
        shutil.which(name, path=os.environ.get("FEEDERS_KALDI_BIN")) for name in ("copy-feats", "feat-to-len")
    )
    if not (copier and counter):
        yield "copy and info are skipped: Kaldi is neither on PATH nor in the folder FEEDERS_KALDI_BIN"
        return
    for name, sizes in SIZES.items():
        write_features(folder, *sizes)
        yield from (copy_case(folder, name, source, ours, copier) for source in ("compressed", "plain"))
        spec = f"scp:{folder / 'plain.scp'}"
        yield Case(
            f"info on 1 GiB, {name}",
            partial(ours, "info", "--json", spec),
            {"feat-to-len": partial(run, counter, spec, "ark,t:-")},
            same_lengths,
            limit="starting NumPy and Numba",
        )
