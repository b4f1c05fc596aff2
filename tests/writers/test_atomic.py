"""Old files survive exceptions, kills and full disks, and no list points into the wrong archive."""

import errno
import gc
import itertools
import json
import os
import random
import re
import resource
import signal
import stat
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from writers.tables import assert_holds, save

import feeders

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

WAYS = {
    "kaldi": ("ark,scp:data,list", {}),
    "compressed": ("ark,scp:data,list", {"compress": 4}),
    "hdf5": ("ark,scp:data,list", {"format": "hdf5"}),
    "wav": ("ark,scp:data,list", {"format": "wav"}),
}
STEPS = ("link", "replace", "rename", "fsync", "unlink")


class Scene:
    """Versions of a table with the same keys and sizes, so that a stale offset reads without complaint."""

    def __init__(self, way):
        if way == "hdf5":
            pytest.importorskip("h5py")
        self.audio, (self.wspec, self.options) = way == "wav", WAYS[way]

    def write(self, version, rows=4):
        keys = "abc" if version % 2 else "cab"
        values = [np.full((rows, 2), version * 1000 + ord(key), np.int16) for key in keys]
        values = [feeders.Audio(value, 8000) for value in values] if self.audio else values
        save(self.wspec, zip(keys, values, strict=True), **self.options)

    def version(self, spec="scp:list"):
        """The one version that the whole table holds."""
        found = dict(feeders.read(spec, dtype="int16"))
        assert sorted(found) == list("abc")
        values = [np.unique(item.samples if self.audio else item) - ord(key) for key, item in found.items()]
        (value,) = np.unique(np.concatenate(values))
        assert value % 1000 == 0
        return value // 1000


@pytest.fixture(params=WAYS)
def scene(request):
    scene = Scene(request.param)
    scene.write(1)
    return scene


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def fork(run):
    if pid := os.fork():
        return pid
    try:
        os._exit(run() or 0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(99)


def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def at_step(patch, step, act, after=False):
    """Call `act` at the `step`th change that the writer makes to the file system."""
    count = itertools.count()

    def stepping(real):
        def call(*args, **options):
            due = next(count) == step
            if due and not after:
                act()
            result = real(*args, **options)
            if due and after:
                act()
            return result

        return call

    for name in STEPS:
        patch.setattr(os, name, stepping(getattr(os, name)))
    return count


@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_an_exception_changes_nothing(scene, error):
    before, value = files(), np.ones((1 << 20, 2), np.int16)
    with pytest.raises(error), feeders.write(scene.wspec, **scene.options) as writer:
        writer["a"] = feeders.Audio(value, 8000) if scene.audio else value
        raise error
    assert files() == before


def test_a_kill_at_every_step(scene, monkeypatch):
    def doomed(step):
        at_step(monkeypatch, step, lambda: os.kill(os.getpid(), signal.SIGKILL))
        scene.write(2)

    seen = []
    while code := status(fork(lambda: doomed(len(seen)))):
        assert code == -signal.SIGKILL
        seen.append(scene.version())
        assert scene.audio or scene.version("ark:data") <= seen[-1]
        scene.write(1)
    assert seen == sorted(seen) and set(seen) == {1, 2}


def test_kills_at_random_moments(scene):
    def forever():
        for version in itertools.cycle(range(2, 30)):
            scene.write(version, rows=5000)

    rng = random.Random(0)
    for _ in range(15):
        pid = fork(forever)
        time.sleep(rng.random() * 0.08)
        os.kill(pid, signal.SIGKILL)
        assert status(pid) == -signal.SIGKILL
        assert scene.version() >= 1
        assert scene.audio or scene.version("ark:data") >= 1


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failure_at_every_step_is_taken_back(scene, error, links, monkeypatch):
    def fail(*_, error=error, **__):
        raise error

    if not links:
        monkeypatch.setattr(os, "link", lambda *_, **__: fail(error=OSError(errno.EPERM, "no links")))
    before, taken_back = files(), 0
    for step in itertools.count():
        with monkeypatch.context() as patch:
            count = at_step(patch, step, fail, after=isinstance(error, KeyboardInterrupt))
            try:
                scene.write(2)
            except type(error):
                if files() == before:
                    taken_back += 1
                    continue
        assert scene.version() == 2 and ".tmp" not in Path("list").read_text()
        assert scene.audio or scene.version("ark:data") == 2
        if next(count) <= step:
            break
        scene.write(1)
        before = files()
    assert taken_back >= 5


def test_a_full_disk(scene):
    def limited(size, rows):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        with pytest.raises(OSError, match=r"'(data|list)") as caught:
            scene.write(2, rows)
        return caught.value.errno

    before = files()
    for size, rows in [(0, 4), (50, 4), (3000, 1000), (100_000, 400_000), (5 << 20, 1_500_000)]:
        assert status(fork(lambda: limited(size, rows))) == errno.EFBIG  # noqa: B023
        assert files() == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_device(scene):
    before = files()
    for wspec in ["ark,scp:data,/dev/full", *["ark,scp:/dev/full,list"] * (not scene.audio)]:
        scene.wspec = wspec
        with pytest.raises(OSError, match=r"No space.*'/dev/full'"):
            scene.write(2)
        assert files() == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_swallowed_failure_does_not_pass_for_success():
    with pytest.raises(ValueError, match=r"given up.*No space"), feeders.write("ark,f:/dev/full") as writer:  # noqa: SIM117
        with pytest.raises(OSError, match="No space"):
            writer["a"] = [1]


def test_writers_of_one_table_do_not_mix():
    scene = Scene("kaldi")
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            list(pool.map(scene.write, range(1, 5)))
            assert scene.version() == scene.version("ark:data")
    assert sorted(os.listdir()) == ["data", "list"]


def test_links_are_followed_and_modes_kept():
    scene, umask = Scene("kaldi"), os.umask(0o027)
    try:
        os.mkdir("store")
        for name in ("data", "list"):
            os.symlink(f"store/{name}", name)
        scene.write(1)
        os.chmod("data", 0o604)
        scene.write(2)
    finally:
        os.umask(umask)
    assert scene.version() == 2 and os.path.islink("data") and os.path.islink("list")
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path("store").iterdir()} == {
        "data": 0o604,
        "list": 0o640,
    }


def test_only_replacing_waits_for_the_disk(monkeypatch):
    synced, scene = set(), Scene("kaldi")
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    scene.write(1)
    assert not synced
    scene.write(2)
    assert {os.stat(name).st_ino for name in ("data", "list", ".")} <= synced


def test_a_change_of_directory_moves_nothing():
    os.mkdir("elsewhere")
    with feeders.write("ark,scp:data,list") as writer:
        os.chdir("elsewhere")
        writer["a"] = [1]
    os.chdir("..")
    assert_holds("scp:list", {"a": np.int32([1])})


@pytest.mark.parametrize("name", ["a.ark", "a.h5"])
def test_a_writer_that_is_never_closed_keeps_its_items_and_says_where(name):
    if name == "a.h5":
        pytest.importorskip("h5py")
    save(name, old := {"old": np.ones(2)})
    code = f"import feeders; w = feeders.write({name!r}); w['new'] = [2.0]"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    with pytest.warns(RuntimeWarning, match="never closed") as caught:
        feeders.write(name)["new"] = [2.0]
        gc.collect()
    for message in (said, str(caught[0].message)):
        assert_holds(re.search("items are in '(.*?)'", message)[1], {"new": np.float64([2])})
    assert_holds(name, old)


@pytest.mark.parametrize(
    ("wspec", "format"), [("ark:a", "kaldi"), ("ark:| cat > a", "kaldi"), ("ark:a", "hdf5")]
)
def test_a_forked_child_can_neither_write_nor_spoil(wspec, format):
    if format == "hdf5":
        pytest.importorskip("h5py")
    code = f"""if True:
        import os, sys, feeders
        with feeders.write({json.dumps(wspec)}, format={format!r}) as writer:
            writer["a"] = [1.0]
            go, sent = os.pipe()
            if not os.fork():
                os.close(sent)
                os.read(go, 1)
                try:
                    writer["child"] = [3.0]
                except ValueError as error:
                    sys.exit(str(error))
            writer["b"] = [2.0]
        os.close(sent)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
    """
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, timeout=60
    )
    assert "belongs to the process that opened it" in done.stderr
    assert_holds("a", {"a": np.float64([1]), "b": np.float64([2])})


def test_a_forked_child_cannot_add_a_whole_table():
    code = """if True:
        import os, numpy, feeders
        with feeders.write("in.ark") as writer:
            writer.update({f"k{i}": numpy.ones((300, 40), "f") for i in range(99)})
        with feeders.write("out.ark") as writer:
            writer["z"] = numpy.ones((1, 40), "f")
            if not os.fork():
                try:
                    writer.update(feeders.open("in.ark"))
                except ValueError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "belongs to the process that opened it" in done.stdout
    assert list(feeders.open("out.ark")) == ["z"]
