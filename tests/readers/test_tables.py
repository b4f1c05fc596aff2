"""Tables against Kaldi on generated data, and under threads, processes and changing files."""

import gzip
import multiprocessing
import os
import pickle
import resource
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from corpus import frames
from support import kaldi_program

import feeders
from feeders import DataError

ITEMS = frames(range(1, 41))


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return stored(ITEMS)


def stored(items, stem="a", **options):
    with feeders.write(f"ark,scp:{stem}.ark,{stem}.scp", **options) as writer:
        writer.update(items)
    return feeders.open(f"scp:{stem}.scp")


@pytest.mark.parametrize("method", range(1, 8))
def test_compressed_matrices_and_their_ranges_decode_as_in_kaldi(method):
    rng, copy = np.random.default_rng(method), kaldi_program("copy-feats")
    shapes = [*rng.integers(1, 50, (60, 2)), (6000, 19), (16, 16), (700, 80)]
    stored(
        {
            f"m{i:02}": (rng.normal(size=s) * 10 ** rng.uniform(-3, 4)).astype("f")
            for i, s in enumerate(shapes)
        }
    )
    subprocess.run(
        [copy, "--compress", f"--compression-method={method}", "ark:a.ark", "ark,scp:c.ark,c.scp"], check=True
    )
    with open("r.scp", "w") as ranges:
        for line, (rows, cols) in zip(Path("c.scp").read_text().splitlines(), shapes, strict=True):
            (top, bottom), (left, right) = np.sort(rng.integers(0, [[rows], [cols]], (2, 2)))
            print(f"{line}[{top}:{min(bottom, top + 99)},{left}:{right}]", file=ranges)
    for spec in ("scp:c.scp", "scp:r.scp"):
        subprocess.run([copy, spec, "ark:plain.ark"], check=True)
        for (_, ours), (key, kaldis) in zip(feeders.read(spec), feeders.read("ark:plain.ark"), strict=True):
            assert (ours.shape, ours.tobytes()) == (kaldis.shape, kaldis.tobytes()), key


def test_threads_share_a_table(table):
    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_equal(list(pool.map(table.__getitem__, [*ITEMS] * 20)), [*ITEMS.values()] * 20)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_processes_share_a_table_wherever_they_work(table, start):
    tables = [table, feeders.open("ark:a.ark"), feeders.open("ark:cat a.ark |")]
    with ProcessPoolExecutor(1, multiprocessing.get_context(start), os.chdir, ("/",)) as pool:
        np.testing.assert_equal(list(pool.map(getitem, tables, ["u0007"] * 3)), [ITEMS["u0007"]] * 3)


def test_more_files_than_descriptors():
    for key, item in (items := frames([2] * 300)).items():
        stored({key: item}, key)
    Path("all.scp").write_text("".join(Path(f"{key}.scp").read_text() for key in items))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    try:
        found = [feeders.open("scp:all.scp") for _ in range(5)][-1].take(items)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found == feeders.Ragged.from_list(items.values())


def test_closing_lets_go_of_the_files():
    before = len(os.listdir("/dev/fd"))
    for spec in ("scp:a.scp", "ark:a.ark", "ark:cat a.ark |"):
        with feeders.open(spec) as opened:
            opened.take(["u0001"])
        next(feeders.read(spec))
        assert len(os.listdir("/dev/fd")) <= before
    with pytest.raises(ValueError, match="closed"):
        opened["u0001"]


def test_an_open_table_outlives_its_replacement_but_a_pickle_does_not(table):
    kept = pickle.dumps(table)
    stored(frames([5] * 40))
    np.testing.assert_equal(dict(table), ITEMS)
    with pytest.raises(DataError, match="changed"):
        pickle.loads(kept)


def test_an_archive_rewritten_in_place_is_never_misread(table):
    assert table.lengths.tolist() == list(range(1, 41))
    stored(frames(range(40, 0, -1)), "b")
    Path("a.ark").write_bytes(Path("b.ark").read_bytes())
    for opened in (table, feeders.open("scp:a.scp")):
        with pytest.raises(DataError, match=r"line 8, key 'u0007'.*(changed|rewritten)"):
            opened["u0007"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"a PKL" + pickle.dumps([1]), "key 'a'.*pickle"),
        (b"a \0B<Nnet3Eg> <NumIo> ", "key 'a'.*nnet3"),
        (b"a \0BFM \4\xff\xff\xff\x7f\4\xff\xff\xff\x7f", "key 'a'.*(claims too much|limit)"),
        (b"k" * 5000 + b" [ 1 ]\n", "limit of 4096"),
        (b"a " + b"1 " * (9 << 20) + b"\n", "limit of 16 MiB"),
        ("a 1 2\n".encode("utf-16"), "UTF-16"),
        (b"a 1 2\rb 3\r", "CR alone"),
        (gzip.compress(b"a 1 2\n" * 1)[:-6], "to its end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("spec", ["ark:bad", "ark:cat bad |"])
def test_bad_archives_name_their_cause(content, said, spec):
    Path("bad").write_bytes(content)
    with pytest.raises(DataError, match=said):
        list(feeders.read(spec))


def test_via(table):
    Path("utt2spk").write_bytes(b"\xef\xbb\xbfx u0003\r\n\r\ny\tu0001 \r\nz u0003")
    for mapping in ("ark:utt2spk", Path("utt2spk"), {"x": "u0003", "y": "u0001", "z": "u0003"}):
        assert (list(table.via(mapping)), table.via(mapping).lengths.tolist()) == (["x", "y", "z"], [4, 2, 4])
    with pytest.raises(DataError, match=r"key 'y'.*'nobody'"):
        table.via({"x": "u0003", "y": "nobody"})


def test_a_list_of_lengths_is_checked_as_items_are_read():
    Path("lengths").write_text(
        "".join(f"{key} {len(item) + (key == 'u0009')}\n" for key, item in ITEMS.items())
    )
    with pytest.raises(DataError, match="key 'u0009': the length is 10, but lengths says 11"):
        list(feeders.Loader({"x": feeders.open("scp:a.scp", lengths="lengths")}, max_frames=99))


def test_text_integers_in_brackets():
    Path("ids").write_text("a  [ 7 8 ]\nb [ ]\nc 9\n")
    np.testing.assert_equal(
        dict(feeders.read("ark:ids", kind="int-vector")), {"a": [7, 8], "b": [], "c": [9]}
    )


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_long_read_goes_on_after_a_fork_and_gives_the_items_before_a_fault():
    stored(items := frames([2000] * 100, 20))
    pairs = feeders.read("scp:a.scp")
    next(pairs)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(len(list(pairs))))
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == len(list(pairs)) == 99
    table, seen = feeders.open("ark:a.ark"), []
    os.truncate("a.ark", os.path.getsize("a.ark") - 200_000)
    with pytest.raises(DataError, match="key 'u0098'"):
        seen.extend(table.values())
    np.testing.assert_equal(seen, list(items.values())[:98])


def test_records_of_one_size_are_never_taken_for_each_other():
    vectors = {f"utt{i}": np.full(4, i, "f") for i in range(5)}
    opened = stored(vectors, "x")
    for items, table in (
        (reversed(vectors.items()), None),
        (zip("abcde", vectors.values(), strict=True), opened),
    ):
        stored({key.rjust(4, "_"): value for key, value in items}, "y")
        Path("x.ark").write_bytes(Path("y.ark").read_bytes())
        os.utime("x.ark", (2e9, 2e9))
        with pytest.raises(DataError, match=r"key 'utt0'.*(rewritten|changed)"):
            (table or feeders.open("scp:x.scp"))["utt0"]


def test_a_list_may_rename_and_repeat_items():
    lines = Path("a.scp").read_text()
    Path("b.scp").write_text(lines + lines.replace("u0", "copy"))
    os.utime("a.ark", (2e9, 2e9))
    np.testing.assert_equal(list(feeders.open("scp:b.scp").values()), [*ITEMS.values()] * 2)


def test_numbers_in_text():
    Path("utt2dur").write_text("a 2\nb 1.5\nc -.25 1e1\n")
    for kind in (None, "vector"):
        np.testing.assert_equal(
            dict(feeders.read("ark:utt2dur", kind=kind)), {"a": [2], "b": [1.5], "c": [-0.25, 10]}
        )
    Path("ids").write_text("a [ 16777217 2 ]\n")
    table = feeders.open("ark:ids", dtype="int32")
    assert table["a"].tolist() == table.take(["a"]).values.tolist() == [16777217, 2]
    Path("text").write_text("a one 1.5\n")
    with pytest.raises(DataError, match="words, not numbers"):
        feeders.open("ark:text", dtype="float32")


@pytest.mark.parametrize(
    ("content", "said"),
    [(b"1\n2\n3\n", "more than one line"), (b"", "empty"), (b"a \0BFV \4\0\0\0\0", "with keys")],
)
def test_a_keyless_file_is_read_whole_or_refused(content, said):
    Path("item").write_bytes(content)
    Path("list").write_text("a item\n")
    for read in (lambda: feeders.load("item"), lambda: feeders.open("scp:list")["a"]):
        with pytest.raises(DataError, match=said):
            read()


def test_the_permissive_option_does_not_hide_a_command_that_was_not_allowed():
    Path("list").write_text("a head a.ark |\n")
    with pytest.raises(DataError, match="commands=True"):
        feeders.open("scp,p:list")


@pytest.mark.parametrize("name", ["", "a\0.ark:3"])
def test_load_refuses_a_name_that_no_file_has(name):
    with pytest.raises(feeders.DataError):
        feeders.load(name)


def test_an_empty_table_has_nothing_to_convert(tmp_path):
    (tmp_path / "text").touch()
    assert len(feeders.open(tmp_path / "text", kind="token", dtype="f")) == 0
