"""What a writer takes, and what it refuses without harm."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from writers.tables import assert_holds, save, table

import feeders
from feeders import Audio, DataError, Posterior, Ragged

MATRIX = np.arange(12, dtype=np.float32).reshape(4, 3)
SOUND = Audio(np.float32([0, 0.5, -1]), 8000)
GOOD = {
    "matrix": MATRIX,
    "vector": MATRIX[0],
    "int-vector": np.int32([1, 2]),
    "token": ("a",),
    "audio": SOUND,
}
GOOD["posterior"] = table("posterior")["b"]


@pytest.mark.parametrize("wspec", ["ark:a.ark", "ark,t:a.ark", "a.h5"])
def test_any_layout_of_an_array(wspec):
    if wspec == "a.h5":
        pytest.importorskip("h5py")
    forms = [
        np.asfortranarray(MATRIX),
        np.repeat(MATRIX, 2, 1)[:, ::2],
        MATRIX[::-1].copy()[::-1],
        MATRIX.astype(">f4"),
        MATRIX.astype(">i8"),
        MATRIX.astype(np.float16),
        MATRIX.astype(np.uint8),
        MATRIX.tolist(),
        np.frombuffer(b"\0" + MATRIX.tobytes(), np.float32, offset=1).reshape(4, 3),
    ]
    save(wspec, items := {f"k{i}": form for i, form in enumerate(forms)})
    assert_holds(wspec, dict.fromkeys(items, MATRIX), dtype="float32")


def test_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(MATRIX)
    items = {"a": tensor.T.contiguous().T, "b": tensor.clone().requires_grad_(), "c": tensor.bfloat16()}
    save("ark:a.ark", items)
    assert_holds("ark:a.ark", dict.fromkeys(items, MATRIX))
    save("ark:i.ark", {"a": torch.tensor([3, 4])})
    assert_holds("ark:i.ark", {"a": np.int32([3, 4])})


@pytest.mark.parametrize(
    ("kind", "given", "stored"),
    [
        (None, [], np.int32([])),
        (None, [True, False], np.int32([1, 0])),
        (None, np.uint64([2**31 - 1]), np.int32([2**31 - 1])),
        (None, [[2**24 + 1]], np.float64([[2**24 + 1]])),
        ("vector", [1, 2], np.float32([1, 2])),
        ("vector", [], np.float32([])),
        ("matrix", [], np.zeros((0, 0), np.float32)),
        ("int-vector", [1.0, -2.0], np.int32([1, -2])),
        ("token", np.array(["a", "b"]), ("a", "b")),
        ("token", [], ()),
        ("token", " a\tb\u00a0c\n", ("a", "b\u00a0c")),
        ("audio", (8000, np.int16([0, 16384, -32768])), SOUND),
        ("audio", (SOUND.samples.astype(">f8"), 8000), SOUND),
        ("audio", Audio([1.0], 8000.0), Audio(np.float32([32767 / 32768]), 8000)),
    ],
)
def test_conversions(kind, given, stored):
    save("ark:a.ark", {"k": given}, kind=kind)
    assert_holds("ark:a.ark", {"k": stored}, kind=kind)


def test_one_number_a_key_in_text():
    save("ark,t:utt2num_frames", {"a": 120, "b": np.int64(7)})
    assert Path("utt2num_frames").read_text() == "a 120 \nb 7 \n"


def refused(wspec, good, key, value, words, **options):
    """The item is refused by name, and the file is as if it had never been offered."""
    with feeders.write(wspec, **options) as writer:
        writer["first"] = good
        with pytest.raises(DataError, match=words) as caught:
            writer[key] = value
        writer["bad"] = good
    assert f"key {key!r}"[:60] in str(caught.value) and len(str(caught.value)) < 400
    written = Path("a.ark").read_bytes()
    save(wspec, {"first": good, "bad": good}, **options)
    assert written == Path("a.ark").read_bytes()


@pytest.mark.parametrize(
    ("key", "words"),
    [
        *((key, "white space") for key in ("a b", "a\n", "\ta", "a\0", "a\x7f", "a\rb")),
        ("", "empty"),
        pytest.param("é" * 2049, "limit of 4096", id="long"),
        ("\ufeffa", "byte order mark"),
        ("\ud800", "Unicode"),
        (3, "must be a str"),
        (b"a", "must be a str"),
        ("first", "duplicate"),
    ],
)
def test_bad_keys(key, words):
    refused("ark:a.ark", MATRIX, key, MATRIX, words)


def test_the_longest_key():
    save("ark,scp:a.ark,a.scp", items := {"é" * 2048: MATRIX})
    assert_holds("ark:a.ark", items)
    assert_holds("scp:a.scp", items)


@pytest.mark.parametrize("mode", "bt")
@pytest.mark.parametrize(
    ("kind", "value", "words"),
    [
        ("matrix", np.zeros((2, 2, 2)), "HDF5 takes any shape"),
        ("matrix", [[1, 2], [3]], "not an array"),
        ("matrix", MATRIX * 1j, "not real numbers"),
        ("matrix", None, "not real numbers"),
        ("matrix", [[2**62 + 1]], "too large"),
        ("matrix", np.ma.masked_less(MATRIX, 2), "masked"),
        ("matrix", np.broadcast_to(np.float32(0), (1 << 20, 1 << 20)), "limit of 4 GiB"),
        ("vector", 1.5, r"shape \(\)"),
        ("int-vector", [1, 2**31], "2147483648 is not an int32"),
        ("int-vector", [-(2**31) - 1], "not an int32"),
        ("int-vector", np.uint32([2**31]), "not an int32"),
        ("int-vector", np.uint64([2**64 - 1]), "not an int32"),
        ("int-vector", [1.5], "1.5 is not an int32"),
        ("int-vector", [np.nan], "not an int32"),
        ("token", ["a b"], "not a token"),
        ("token", ["a", ""], "not a token"),
        ("token", ["a", 1], "not a token"),
        ("token", ["a" * (17 << 20)], "limit of 16 MiB"),
        ("posterior", [[1, 0.5]], "pairs"),
        ("posterior", [[(2**31, 0.5)]], "not an int32"),
        ("posterior", [[(1, 1e39)]], "too large"),
        ("posterior", Posterior(Ragged([1], [0, 1]), Ragged([0.5], [0, 0, 1])), "differ"),
        ("audio", SOUND.samples, r"feeders.Audio\("),
        ("audio", Audio(np.float32([12000]), 8000), "reach 12000"),
        ("audio", Audio(np.float32([np.nan]), 8000), "reach nan"),
        ("audio", Audio(np.int32([40000]), 8000), "16-bit scale"),
        ("audio", Audio(np.zeros((2, 8000)), 8000), "channels"),
        ("audio", Audio(np.zeros(0), 8000), "at least one sample"),
        ("audio", Audio(np.zeros(3), 0), "rate"),
    ],
)
def test_bad_values(kind, value, words, mode):
    refused(f"ark,{mode}:a.ark", GOOD[kind], "bad", value, words, kind=kind)


def test_a_line_that_no_reader_would_take():
    refused("ark,t:a.ark", MATRIX[0], "bad", np.full(2 << 20, 1 / 3, np.float32), "limit of 16 MiB")


@pytest.mark.parametrize("method", range(1, 8))
def test_what_cannot_be_compressed(method):
    for odd in (np.inf, -np.inf, np.nan, -np.nan):
        refused("ark:a.ark", MATRIX, "bad", [[1.0, odd]], "inf and nan", compress=method)
    refused("ark:a.ark", MATRIX, "bad", [[1.0, 1e39]], "too large", compress=method)
    if method in (1, 2, 3, 5):
        refused("ark:a.ark", MATRIX, "bad", [[-3e38, 3e38]], "range past float32", compress=method)
    with (
        feeders.write("ark:a.ark", compress=method) as writer,
        pytest.raises(DataError, match="only matrices"),
    ):
        writer["a"] = [1.0]


@pytest.mark.parametrize("kind", GOOD)
def test_mixed_kinds(kind):
    for other in GOOD.keys() - {kind}:
        refused(
            "ark:a.ark",
            GOOD[kind],
            "bad",
            GOOD[other],
            f"of kind '{other}', but the table is of kind '{kind}'",
        )


def test_a_refused_first_value_does_not_set_the_kind():
    with feeders.write("ark:a.ark") as writer:
        with pytest.raises(DataError):
            writer["a"] = [2**40]
        writer["a"] = MATRIX
    assert_holds("ark:a.ark", {"a": MATRIX})


def test_update_stops_at_the_first_bad_item():
    with (
        feeders.write("ark:a.ark", compress=6) as writer,
        pytest.raises(DataError, match="key 'a': duplicate"),
    ):
        writer.update([("a", MATRIX), ("a", MATRIX + 1), ("c", MATRIX)])
    assert_holds("ark:a.ark", {"a": MATRIX})


def test_a_table_can_be_rewritten_from_itself():
    save("ark,scp:a.ark,a.scp", items := table("matrix"))
    save("ark,scp,t:a.ark,a.scp", feeders.open("scp:a.scp"))
    assert_holds("scp:a.scp", items)


def test_threads_share_a_writer(monkeypatch):
    monkeypatch.setattr("feeders.writers.blocks.BLOCK", 2000)
    with feeders.write("ark,scp:a.ark,a.scp", compress=4) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: writer.update({str(i): MATRIX + i}), range(500)))
    with feeders.open("scp:a.scp") as found:
        assert_holds("scp:a.scp", {key: MATRIX + int(key) for key in found})
        assert len(found) == 500


def test_a_closed_writer():
    writer = feeders.write("ark:a.ark")
    with pytest.raises(TypeError, match="another process"):
        pickle.dumps(writer)
    writer.close()
    writer.close()
    with pytest.raises(ValueError, match="closed"):
        writer["a"] = MATRIX
    assert os.listdir() == ["a.ark"]
    assert_holds("ark:a.ark", {})
