import tracemalloc
from pathlib import Path

import numpy as np

from feeders import Batch, Ragged, parity


def test_tables(cli, table):
    items = table()
    table("b", dict(reversed(items.items())))
    assert cli("diff", "a.ark", "b.scp") == (0, "match: 5 arrays compared, largest error 0\n", "")
    items["u1"][4, 2], items["u2"][0, 0] = np.nan, items["u2"][0, 0] + 0.01
    items["u3"], items["new"] = items["u3"][1:], items.pop("u4")
    table("b", items)
    result = cli("diff", "b.ark", "a.ark", "--json")
    found = {each["key"]: each for each in result.json["differences"]}
    kinds = {"new": "missing", "u4": "missing", "u1": "values", "u2": "values", "u3": "shape"}
    assert (result.status, {key: each["kind"] for key, each in found.items()}) == (1, kinds)
    assert [found["u1"][name] for name in ("frame", "column", "a")] == [[4], [2], "nan"]
    assert (result.json["match"], result.json["max_error"]) == (False, "inf")
    limited = cli("diff", "b.ark", "a.ark", "--limit=1").out.splitlines()
    assert limited[:2] == ["key 'new': missing from b", "and 4 more, which --limit 0 lists"]
    for given, status in {"": 1, "--atol=0.02": 0, "--peak-tol=0.1": 0, "--atol=1 --only=x": 1}.items():
        assert cli("diff", "b.ark", "a.ark", "--only=u[02]", *given.split()).status == status


def test_what_proves_nothing(cli, table):
    table(items={})
    assert cli("diff", "a.ark", "a.ark") == (1, "no match: there is nothing to compare\n", "")
    table(items={"a": np.zeros(3)})
    assert "a match of 'a' proves nothing" in cli("diff", "a.ark", "a.ark").out


def test_keys_that_mean_something_in_a_feed(cli, table):
    table("a", {"x": np.ones(2), "x_lengths": np.ones(1), "__ids__": np.ones(2)})
    table("b", {"x": np.arange(1.0, 3), "x_lengths": np.ones(1), "__ids__": np.ones(2)})
    assert [each["key"] for each in cli("diff", "a.ark", "b.ark", "--json").json["differences"]] == ["x"]


def test_rates_count(cli, table):
    for name, rate in (("a", 8000), ("b", 16_000)):
        table(name, {"k": (rate, np.ones(9, "h"))})
    assert "8000 against 16000" in cli("diff", "a.ark", "b.ark").out


def test_saved_feeds(cli, table):
    feats = Ragged.from_list([np.ones((2, 3)), np.ones((4, 3))])
    parity.save("a.npz", Batch({"feats": feats}, ids=["ann", "bob"]))
    padded = feats.padded(fill=7)
    np.savez("b.npz", feats=padded, feats_lengths=feats.lengths)
    assert cli("diff", "a.npz", "b.npz").status == 0
    padded[1, 3, 2] = 2
    np.savez("b.npz", feats=padded, feats_lengths=feats.lengths)
    status, out, _ = cli("diff", "a.npz", "b.npz")
    assert status == 1
    assert "field 'feats', key 'bob', item 1, frame 3, column 2: 1.0 against 2.0" in out
    table()
    assert cli("diff", "a.ark", "b.npz").status == 2
    Path("b.npz").write_bytes(Path("b.npz").read_bytes()[:99])
    assert cli("diff", "a.npz", "b.npz").status == 1


def test_directories_and_keyless_files(cli, train):
    assert cli("diff", train, "scp:train/feats.scp").status == 0
    Path("other").mkdir()
    for name in ("feats.scp", "text", "utt2spk"):
        Path("other", name).write_text((train / name).read_text().replace("spk0-001 spk0", "spk0-001 spk9"))
    found = cli("diff", train, "other", "--json").json["differences"]
    assert [(each["field"], each["key"]) for each in found] == [
        ("label", None),
        ("speaker/spk0-001", "spk0-001"),
    ]
    assert cli("diff", "train/wav/spk0.wav", "train/wav/spk0.wav", "--keyless").status == 0
    assert cli("diff", "train/wav/spk0.wav", "train/wav/spk1.wav", "--keyless").status == 1


def test_memory_holds_no_values_and_no_reports(cli, table, monkeypatch):
    # How far the threads have read ahead differs from run to run, so each step of theirs must be small.
    monkeypatch.setattr("feeders.readers.records._BLOCK", 1 << 13)
    peaks = []
    for count in (10, 2100, 4200):  # a warm-up, then two sizes that both fill a block of rows
        table("a", {f"u{i}": np.zeros((64, 32), "f") for i in range(count)})
        table("b", {f"u{i}": np.ones((64, 32), "f") for i in reversed(range(count))})
        tracemalloc.start()
        assert cli("diff", "a.scp", "b.scp", "--json").json["differing"] == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2100 * 400  # the two indexes, where an item has 8 KiB
