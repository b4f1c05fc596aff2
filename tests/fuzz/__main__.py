"""Feed damaged input to every parser. Each must give a value or a `DataError`, within the caps.

    python tests/fuzz --inputs 1000000 --seed 7     all targets, each with its share of the inputs
    python tests/fuzz scp_lists --first 412 --inputs 1 --keep FOLDER     one input again, with its files

An input depends on its target, seed and number alone. Kernels run with Numba's bounds checks on.
"""

import argparse
import faulthandler
import mmap
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zlib
from contextlib import chdir
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).resolve().parent / "__pycache__" / "numba"))
os.environ.pop("FEEDERS_ALLOW_COMMANDS", None)

import others
import tables
from numba.core import event

from feeders.core import shell

CPU_SECONDS, WALL_SECONDS, MEMORY_BYTES = 5, 120, 1 << 30  # for one input
# In thousandths. Quick targets get more.
SHARES = {
    tables.archive_kernels: 300,
    tables.binary_archives: 40,
    tables.text_archives: 30,
    tables.gzipped_archives: 3,
    tables.keyless_files: 50,
    tables.wav_headers: 50,
    tables.npy_headers: 30,
    tables.scp_lists: 25,
    tables.segments: 10,
    tables.specifiers: 30,
    others.hdf5_headers: 150,
    others.hdf5_chunks: 3,
    others.hdf5_lists: 3,
    others.pt_files: 10,
    others.file_lists: 20,
    others.image_lists: 15,
    others.png_rows: 15,
    others.symbol_tables: 20,
    others.text_chunks: 50,
    others.loader_states: 40,
    others.fluid_checkpoints: 70,
    others.parity_files: 20,
}
# These hand damaged bytes to libhdf5, libsndfile or Pillow, which may crash or hang on their own.
LIBRARIES = {others.hdf5_files: 4, tables.other_audio: 6, others.image_files: 6}
AT, VALUES, FAILURES = range(3)


class Compiling(event.Listener):
    """Lifts the caps on time for an input that is the first to need a kernel."""

    def on_start(self, event):
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.alarm(1800)

    def on_end(self, event):
        pass


def no_command(command, **_):
    raise AssertionError(f"the command {command!r} was about to run")


def set_caps():
    if sys.platform == "linux":
        held = int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_DATA, (held + MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    for number in (signal.SIGPROF, signal.SIGALRM):  # They end the process, even inside a kernel.
        faulthandler.register(number, chain=True)
    event.register("numba:compile", Compiling())


def work(name, run, seed, stop, tally):
    """Run inputs from `tally[AT]` on, and print the first failure at each place in the code."""
    set_caps()
    rng, seen, base = random.Random(), set(), (seed << 32 | zlib.crc32(name.encode())) << 40
    while tally[AT] < stop:
        rng.seed(base + tally[AT])
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        try:
            tally[VALUES] += run(rng)
        except Exception as error:
            tally[FAILURES] += 1
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := (type(error), frame.filename, frame.lineno)) not in seen:
                seen.add(place)
                print(
                    f"FAILED {name} --seed {seed} --first {tally[AT]}\n{traceback.format_exc(-3)}", flush=True
                )
        tally[AT] += 1


def fuzz(target, seed, first, count):
    """The counts of values and failures. A child does the work, and another takes over if it dies."""
    name, run, tally = target.__name__, target(), memoryview(mmap.mmap(-1, 24)).cast("q")
    tally[AT] = first
    while tally[AT] < first + count:
        if not (child := os.fork()):
            try:
                work(name, run, seed, first + count, tally)
                os._exit(0)
            finally:
                os._exit(1)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            print(f"FAILED {name} --seed {seed} --first {tally[AT]}: {how}", flush=True)
            tally[AT], tally[FAILURES] = tally[AT] + 1, tally[FAILURES] + 1
    return tally[VALUES], tally[FAILURES]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    known = {target.__name__: target for target in SHARES | LIBRARIES}
    parser.add_argument("targets", nargs="*", choices=known, metavar="TARGET", help=" ".join(known))
    parser.add_argument("--inputs", type=int, default=100_000, help="in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of each target's first input")
    parser.add_argument("--ours", action="store_true", help="leave out the targets that test other libraries")
    parser.add_argument("--keep", type=os.path.abspath, help="leave the scratch folders in this one")
    given = parser.parse_args()
    shares = SHARES if given.ours else SHARES | LIBRARIES
    chosen = [known[name] for name in given.targets] or list(shares)
    total, failed = sum((SHARES | LIBRARIES)[target] for target in chosen), 0
    shell.start = no_command
    warnings.simplefilter("ignore")
    for target in chosen:
        name, start = target.__name__, time.perf_counter()
        count = -(-given.inputs * (SHARES | LIBRARIES)[target] // total)
        with (
            tempfile.TemporaryDirectory(prefix=name, dir=given.keep, delete=not given.keep) as path,
            chdir(path),
        ):
            try:
                values, failures = fuzz(target, given.seed, given.first, count)
            except ModuleNotFoundError as error:
                print(f"{name:18} left out: it needs {error.name}", flush=True)
                continue
        counts = (
            f"{count:9} inputs {values:9} values {count - values - failures:9} refused {failures:5} failures"
        )
        print(f"{name:18} {counts} {time.perf_counter() - start:7.1f} s", flush=True)
        failed += failures
    return bool(failed)


sys.exit(main())
