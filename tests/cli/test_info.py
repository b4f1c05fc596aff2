from pathlib import Path

import numpy as np
import pytest
from cases import CASES
from support import DATA

import feeders

GOOD = [name for name, case in CASES.items() if "keys" in case and case["kind"] != "object"]


@pytest.mark.parametrize("name", GOOD)
def test_every_reference_table(cli, monkeypatch, tmp_path, name):
    """Each command takes it, and a copy matches."""
    case, copy = CASES[name], tmp_path / "copy.ark"
    monkeypatch.chdir(DATA / "tables" / name)
    given = [f"--{option}={case[option]}" for option in ("kind", "segments") if option in case]
    given += ["--commands"] * case.get("commands", False) + ["--dtype=int16"] * (case["kind"] == "audio")
    facts = cli("info", case["spec"], *given, "--json").json
    assert (facts["count"], facts["kind"]) == (len(case["keys"]), case["kind"] if case["keys"] else None)
    assert sum(each["count"] for each in facts["histogram"]) == facts["count"]
    assert cli("info", case["spec"], *given).status == 0
    assert cli("copy", case["spec"], copy, *given).status == 0
    assert cli("diff", case["spec"], copy, *given, "--atol=0", "--rtol=0").status == (not case["keys"])
    for key in case["keys"][-1:]:
        assert cli("show", case["spec"], key, *given).out.startswith(f"# {key}: {case['kind']}")
        assert cli("show", case["spec"], key, *given, "--json").json["key"] == key


def test_features(cli, table):
    table(
        items={"a": np.ones((2, 3)), "b": np.ones((0, 0)), "c": np.ones((25, 3), "f"), "d": np.ones((2, 4))}
    )
    facts = cli("info", "a.ark", "--json").json
    assert facts == cli("info", "a.scp", "--json").json == cli("info", "ark:cat a.ark |", "--json").json
    assert (facts["count"], facts["empty"], facts["frames"]) == (4, 1, 29)
    assert facts["dtypes"] == {"float64": 2, "float32": 1}
    assert [(each["shape"], each["count"]) for each in facts["dimensions"]] == [([3], 2), ([4], 1)]
    assert facts["lengths"] == {"min": 0, "median": 2, "mean": 7.25, "max": 25}
    assert facts["histogram"][0] == {"from": 0, "to": 2, "count": 3}
    assert facts["histogram"][-1] == {"from": 24, "to": 26, "count": 1}
    assert "dimensions  3 (2 items), 4 (1 item)\n" in cli("info", "a.ark").out


def test_hours_of_mixed_rates(cli, table):
    table(items={"a": (8000, np.zeros(72_000, "h")), "b": (16_000, np.zeros((144_000, 2), "h"))})
    assert cli("info", "a.scp", "--json").json["hours"] == 0.005
    assert "8000 Hz, 1 channel (1 item), 16000 Hz, 2 channels (1 item)" in cli("info", "a.scp").out


@pytest.mark.parametrize(
    "sizes", [{"max_frames": 300}, {"batch_size": 7}, {"max_frames": 900, "batch_size": 9}]
)
def test_padding_is_the_loaders(cli, table, sizes):
    lengths = np.random.default_rng(1).lognormal(4, 0.8, 3000).astype(int)
    table(items={f"u{i}": np.zeros(length, "f") for i, length in enumerate(lengths)})
    given = [f"--{name.replace('_', '-')}={value}" for name, value in sizes.items()]
    facts = cli("info", "a.scp", *given, "--json").json["padding"]
    for name, shuffle in (("shuffled", True), ("in_order", False)):
        loader = feeders.Loader({"x": feeders.open("a.scp")}, shuffle=shuffle, too_long="skip", **sizes)
        assert facts[name] == {"batches": len(list(loader)), "padding": loader.stats.padding}
        assert facts["too_long"] == loader.stats.dropped


def test_a_cap_that_nothing_fits(cli, table):
    table()
    assert "too long    5 items" in cli("info", "a.ark", "--max-frames", 2).out


def test_a_directory(cli, train):
    fields = cli("info", train, "--json").json["fields"]
    kinds = {"feats": "matrix", "label": "int-vector", "text": "token", "speaker": "text"}
    assert {name: facts["kind"] for name, facts in fields.items()} == kinds
    audio = cli("info", train, "--field", "audio", "--json").json["fields"]["audio"]
    assert audio["frames"] == 80 * fields["feats"]["frames"]
    assert fields["feats"]["compressed"] == 12


def test_lists(cli):
    image = pytest.importorskip("PIL.Image")
    Path("files").mkdir()
    for width in (20, 30):
        np.save(f"files/{width}.npy", np.ones((width, 4), "e"))
        image.new("L", (width, 8)).save(f"files/{width}.png")
    Path("list").write_text("mel,what,who\n20.npy,hello,1\n30.npy,hi,2\n")
    given = ["list", "--columns=path,text,n:int", "--separator=,", "--header", "--root=files"]
    fields = cli("info", *given, "--json").json["fields"]
    assert [(facts["kind"], facts["frames"]) for facts in fields.values()][:2] == [
        ("matrix", 50),
        ("text", 7),
    ]
    assert fields["path"]["dtypes"] == {"float16": 2}
    assert "kind        number" in cli("info", *given).out
    assert cli("check", *given).status == 0
    Path("ocr").write_text("20 8 20.png 1,2\n30 8 30.png 3\n")
    pixel = cli("info", "ocr", "--images", "--root=files", "--batch-size=2", "--json").json["fields"]["pixel"]
    assert (pixel["frames"], pixel["dimensions"][0]["shape"]) == (50, [1, 8])
    assert pixel["padding"]["in_order"]["padding"] == pytest.approx(1 / 6)
    assert cli("info", "files/20.npy", "--keyless", "--json").json["frames"] == 20
