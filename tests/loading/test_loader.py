import gc
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest
from corpus import frames, ids, speech, workers
from support import DATA

import feeders
from feeders import DataError, Loader


@pytest.fixture
def archive(tmp_path):
    with feeders.write(f"ark,scp:{tmp_path}/a.ark,{tmp_path}/a.scp") as writer:
        writer.update(speech()["feats"])
    return feeders.open(f"scp:{tmp_path}/a.scp")


@pytest.mark.parametrize("threads", [0, 1, 3, None])
@pytest.mark.parametrize("size", [{"batch_size": 1}, {"batch_size": 7}, {"max_frames": 150}])
def test_batches_hold_their_items_in_one_order_on_any_threads(archive, threads, size):
    fields = speech()
    loader = Loader(fields | {"feats": archive}, **size, shuffle=True, threads=threads)
    batches = list(loader)
    assert [batch.ids for batch in batches] == ids(Loader(fields, **size, shuffle=True, threads=0))
    assert len(batches) == len(loader)
    for batch in batches:
        for name, table in fields.items():
            assert batch[name] == feeders.Ragged.from_list([table[key] for key in batch.ids])


def test_without_shuffling_the_order_is_the_files():
    fields = speech()
    assert [key for batch in ids(Loader(fields, max_frames=100)) for key in batch] == list(fields["feats"])


def test_each_pass_is_the_next_epoch_and_starts_at_next():
    loader = Loader(speech(), batch_size=8, shuffle=True)
    iter(loader)
    passes = [ids(loader) for _ in range(3)]
    assert passes[0] != passes[1] != passes[2]
    waiting = iter(loader)
    loader.set_epoch(1)
    assert ids(waiting) == passes[1]
    loader.set_epoch(0)
    assert next(iter(loader)).ids == passes[0][0]
    assert ids(loader) == passes[1]
    loader.set_epoch(2)
    next(iter(loader))
    loader.set_epoch(2)
    assert ids(loader) == passes[2]


@pytest.mark.parametrize("feed", [None, lambda batch: {"feats": batch["feats"].astype("float64")}, dict])
def test_what_is_yielded_is_already_read(archive, tmp_path, feed):
    batches = list(Loader({"feats": archive}, batch_size=9, feed=feed))
    os.truncate(tmp_path / "a.ark", 0)
    values = np.concatenate([batch["feats"].values for batch in batches])
    np.testing.assert_array_equal(values, np.concatenate(list(speech()["feats"].values())))


def test_a_bad_record_reaches_the_loop_in_its_turn_with_its_key(archive, tmp_path):
    loader, seen = Loader({"feats": archive}, batch_size=10, max_frames=1000), []
    os.truncate(tmp_path / "a.ark", os.path.getsize(tmp_path / "a.ark") - 1)
    with pytest.raises(DataError, match=r"line 60, key 'u0059'.*shrunk"):
        seen.extend(loader)
    assert len(seen) == loader.state_dict()["position"] == 5
    assert not workers()


def test_errors_of_the_users_code_keep_their_type_and_gain_the_key():
    class Failing(dict):
        def __getitem__(self, key):
            if key == "u0013":
                raise OSError("disk on fire")
            return super().__getitem__(key)

    fields = speech()
    with pytest.raises(OSError, match=r"disk on fire .*u0013"):
        list(Loader(fields | {"label": Failing(fields["label"])}, batch_size=4))
    with pytest.raises(ZeroDivisionError, match="u0013"):
        list(Loader(fields, batch_size=4, feed=lambda batch: 1 / ("u0013" not in batch.ids)))
    with pytest.raises(KeyError, match="transform of key 'u0000'"):
        list(Loader(fields, batch_size=4, transform=lambda item, rng: item["nope"]))


def test_threads_read_a_bounded_way_ahead_and_end_with_the_loop():
    made = []
    for _ in Loader(
        speech(200), batch_size=1, threads=2, feed=lambda b: made.append(threading.current_thread())
    ):
        time.sleep(0.05)
        assert len(workers()) == 2
        break
    assert 1 <= len(made) <= 5
    assert threading.current_thread() not in made
    assert not workers()


def test_a_thousand_epochs_leak_nothing(archive):
    def held():
        gc.collect()
        return len(os.listdir("/dev/fd")), threading.active_count(), sys.getallocatedblocks()

    loader = Loader({"feats": archive}, max_frames=800, shuffle=True)
    for epoch in range(1100):
        if epoch == 100:
            before = held()
        for _ in loader:
            if epoch % 2:
                break
    after = held()
    assert after[:2] == before[:2]
    assert after[2] - before[2] < 500


def test_ctrl_c_does_not_wait_for_a_stuck_worker():
    """The worker would sleep for an hour."""
    program = """
import numpy, signal, time, feeders
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
def stuck(batch):
    print(flush=True)
    time.sleep(3600)
list(feeders.Loader({"x": {key: numpy.zeros(3) for key in "abcdef"}}, batch_size=2, feed=stuck))
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_stats():
    fields = {"feats": frames([2, 4, 3, 9]), "label": dict.fromkeys(["u0000", "u0001", "u0002"], (1,))}
    loader = Loader(fields, batch_size=2, missing="skip", threads=0, feed=lambda batch: time.sleep(0.01))
    list(loader)
    stats = loader.stats
    assert (stats.batches, stats.items, stats.dropped, stats.reasons) == (2, 3, 1, {"missing": 1})
    assert stats.padding == pytest.approx(2 / 11)
    assert stats.wait >= 0.02


def test_posteriors_text_and_dense_fields(monkeypatch):
    monkeypatch.chdir(DATA / "tables" / "posterior_binary")
    post = feeders.open("ark:data.ark")
    words, speaker = dict.fromkeys(post, ("a", "b")), feeders.dense(dict.fromkeys(post, np.arange(2.0)))
    fields = {"post": post, "words": words, "speaker": speaker, "raw": dict.fromkeys(post, "a b")}
    for transform in (None, lambda item, rng: item):
        [batch] = Loader(fields, batch_size=99, transform=transform)
        assert (batch["post"], batch["post_weights"]) == post.take(post)
        assert batch["speaker"].shape == (len(post), 2)
        assert (list(batch["words"][0]), batch["raw"][0]) == (["a", "b"], "a b")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 0},
        {"max_frames": 1.5},
        {"batch_size": 2, "missing": "drop"},
        {"batch_size": 2, "rank": 1},
    ],
)
def test_wrong_options(options):
    with pytest.raises((ValueError, TypeError), match=r"batch_size|max_frames|missing|world_size"):
        Loader(speech(), **options)


def test_an_empty_table_gives_no_batches():
    loader = Loader({"feats": {}}, max_frames=10, shuffle=True, shortest_first=True, rank=0, world_size=2)
    assert (len(loader), list(loader)) == (0, [])


def test_reader_convention():
    fields = speech(5)
    reader = Loader(fields, batch_size=3, feed=partial(pytest.fail, "unused")).reader
    assert [len(samples) for samples in reader()] == [3, 2]
    np.testing.assert_equal(next(reader())[1], (fields["feats"]["u0001"], fields["label"]["u0001"]))


def test_memory_is_reused_only_after_the_last_view_of_it_is_gone():
    torch, verbs = pytest.importorskip("torch"), pytest.importorskip("feeders.torch")
    kept, places = [], set()
    for step, feed in enumerate(
        Loader({"x": frames([500] * 200, 80)}, batch_size=2, feed=verbs.feed, threads=2)
    ):
        places.add(feed["x"].data_ptr())
        if step % 10 == 0:
            kept.append(feed["x"][1, -1] if step % 20 else feed["x"].numpy()[1, -1])
    assert len(places) < 25
    assert [int(torch.as_tensor(row)[0]) for row in kept] == list(range(2, 200, 20))
