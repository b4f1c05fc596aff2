import gzip
import re
from pathlib import Path

import numpy as np
import pytest
from cases import CASES
from support import DATA, outside

import feeders
from feeders.cli import salvage


@pytest.fixture
def faults(cli):
    """Check that the faults are exactly these, each given as its key and some of its words."""

    def expect(arguments, *expected):
        result = cli("check", *arguments.split(), "--json")
        assert (result.status, result.err, result.json["ok"]) == (bool(expected), "", not expected)
        left = [(f["key"], f"{f['file']}:{f['line']}: {f['message']}") for f in result.json["faults"]]
        for key, words in expected:
            fitting = [fault for fault in left if fault[0] == key and words in fault[1]]
            assert fitting, (key, words, left)
            left.remove(fitting[0])
        assert not left
        assert not re.search(r"feeders-\w+/", result.out)  # no temporary copy is named
        return result.json

    return expect


def edit(path, old, new):
    text, count = re.subn(old, new, Path(path).read_text(), count=1, flags=re.MULTILINE)
    assert count
    Path(path).write_text(text)


def damage(name, key):
    offset = int(re.search(rf"^{key} .*:(\d+)$", Path(f"{name}.scp").read_text(), re.MULTILINE)[1])
    with open(f"{name}.ark", "r+b") as file:
        file.seek(offset + 2)
        file.write(b"??")


def test_real_speech_passes(faults):
    report = faults(f"{outside('digits/train')} --blank 10 --subsample 2")
    assert len(report["checked"]) == 9


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" in case])
def test_every_bad_reference_table(cli, monkeypatch, name):
    case = CASES[name]
    monkeypatch.chdir(DATA / "tables" / name)
    given = [f"--{option}={case[option]}" for option in ("kind", "segments") if option in case]
    status, out, err = cli("check", case["spec"], *given, *["--commands"] * case.get("commands", False))
    assert (status, "feeders" in err) == (1, False)
    for words in case["error"]["mentions"]:
        assert words.replace("commands=True", "--commands") in out


@pytest.mark.parametrize("spec", ["scp:a.scp", "scp,p:a.scp", "a.scp", "a.scp.gz"])
def test_every_fault_of_a_list(faults, table, spec):
    items = {f"u{i}": np.ones((4, 3), "f") for i in range(200)}
    items["u3"][2, 1], items["u150"][:, 0], items["u0"] = np.nan, -np.inf, np.ones((4, 5), "f")
    table(items=items)
    damage("a", "u7")
    edit("a.scp", r"^u20 .*", "u20")
    edit("a.scp", r"^u21 .*", r"\g<0>[3:x]")
    edit("a.scp", r"^u22 .*", r"\g<0>[0:40]")
    edit("a.scp", r"^u90 a", "u90 lost")
    edit("a.scp", r"^u120 a", "u120 \x01a")
    edit("a.scp", r"^u199 ", "u1 ")
    Path("a.scp.gz").write_bytes(gzip.compress(Path("a.scp").read_bytes()))
    faults(
        spec,
        ("u0", ":1: it has 5 columns, but 192 other items have 3 columns"),
        ("u3", ":4: it holds 1 NaN, first at [2, 1]"),
        ("u7", "no matrix record"),
        ("u20", ":21: the key has no file"),
        ("u21", ":22: "),
        ("u22", "does not fit"),
        ("u90", "lost.ark can't be opened"),
        ("u120", ":121: the line holds a control code"),
        ("u150", ":151: it holds 4 inf"),
        ("u1", ":200: duplicate key, first seen on line 2"),
    )


def test_any_lines_may_be_bad(faults, table):
    table()
    rng, place = np.random.default_rng(0), Path("a.scp").read_text().split()[1]
    for share in (0.02, 0.5, 1):
        bad = rng.random(150) < share
        lines = [f"k{i} {place * (not bad[i])}\r\n\r\n" for i in range(150)]
        Path("b.scp").write_text("\ufeff" + "".join(lines))
        faults("scp:b.scp", *((f"k{i}", f"b.scp:{2 * i + 1}: ") for i in np.flatnonzero(bad)))


def test_a_file_of_nothing_but_bad_lines_is_given_up(cli, monkeypatch):
    monkeypatch.setattr(salvage, "MOST_BAD_LINES", 5)
    Path("a.scp").write_text("".join(f"k{i}\n" for i in range(99)))
    out = cli("check", "scp:a.scp").out
    assert "more than 5 bad lines" in out
    assert "note: a.scp could not be checked to its end" in out


def test_an_archive_is_checked_up_to_its_first_damage(faults, table, cli):
    table(items={f"u{i}": np.full((2, 2), np.nan if i in (1, 4) else 0) for i in range(5)})
    damage("a", "u3")
    report = faults("a.ark", ("u1", "4 NaN"), ("u3", "no matrix record"))
    assert "only up to its first damage, after item 3" in report["notes"][0]
    piped = cli("check", "ark:cat a.ark |").out
    assert "key 'u1'" in piped
    assert "only up to its first damage" in piped


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_duplicates_in_an_archive_hide_nothing(faults, mode):
    pairs = [("a", 0), ("b", 0), ("a", 0), ("c", np.inf), ("c", 0), ("b", 0), ("d", np.nan)]
    with open("all.ark", "wb") as archive:
        for key, value in pairs:
            with feeders.write(f"{mode}:one.ark") as writer:
                writer[key] = np.full((2, 2), value, "f")
            archive.write(Path("one.ark").read_bytes())
    faults("all.ark", *((key, "duplicate") for key in "acb"), ("c", "inf"), ("d", "NaN"))


@pytest.mark.parametrize("given", ["", "--kind int-vector"])
def test_a_text_archive_is_checked_past_bad_lines(faults, given):
    Path("ali").write_text("a 1 2\nb 1 x\nc 3\na 4\nd 99999999999\ne 1\n")
    expected = [("b", "ali:2: 'x'"), ("a", "ali:4: duplicate"), ("d", "ali:5:")]
    faults(f"ark:ali {given}", *(expected if given else expected[1:2]))


def test_a_stream_that_fails_is_checked_as_far_as_it_went(cli, table):
    table(items={"a": np.full(3, np.nan)})
    status, out, _ = cli("check", "ark:cat a.ark; exit 3 |")
    assert status == 1
    assert "exited with status 3" in out
    assert "key 'a': it holds 3 NaN" in out


def test_hdf5(faults):
    h5py = pytest.importorskip("h5py")
    with h5py.File("a.h5", "w") as file:
        file["a"], file["b"], file["c"], file["d"] = np.ones((2, 3)), "words", np.ones((2, 3)), np.ones(2)
        file.create_dataset("e", data=np.full((2, 3), np.inf), compression="gzip")
    faults("a.h5", ("b", "a.h5"), ("d", "one value a step"), ("e", "6 inf"))


def test_audio_and_segments(faults):
    with feeders.write("wav", format="flac") as writer:
        for key in "abcd":
            writer[key] = 16_000 if key == "c" else 8000, np.arange(16_000, dtype="h")
    Path("wav/d.flac").write_bytes(b"fLaC" + bytes(50))
    faults("wav/wav.scp", ("c", "16000 Hz"), ("d", "d.flac"))
    Path("cuts").write_text("s1 a 0 1\ns2 a 5 6\ns3 x 0 1\ns4 b 2 1\ns5 c 0 1\ns6 d 0 1\ns7 b 0 1\ns8 b\n")
    faults(
        "wav/wav.scp --segments cuts",
        ("d", "d.flac"),
        ("s2", "outside the recording 'a'"),
        ("s3", "'x' is not in wav/wav.scp"),
        ("s4", "end after"),
        ("s5", "16000 Hz"),
        ("s6", "d.flac"),
        ("s8", "expected RECORDING"),
    )


def test_every_fault_of_a_directory(faults, train, monkeypatch):
    faults("train --blank 10")
    damage("train/feats", "spk0-001")
    edit("train/text", r"^spk0-002 .*\n", "stray one\n")
    edit("train/text.int", r"^spk0-003 .*", "spk0-003 1 10")
    edit("train/text.int", r"^spk1-004 .*", "spk1-004" + " 1" * 200)
    edit("train/text.int", r"^spk1-005 .*", "spk1-005 one")
    edit("train/utt2num_frames", r"^spk1-006 .*", "spk1-006 7")
    edit("train/utt2spk", r"^spk1-007 .*", "spk1-007 spk2")
    edit("train/segments", r"^spk2-008 .*", "spk2-008 spk2 100 101")
    edit("train/spk2utt", r"spk2-009", "spk2-010")
    edit("train/cmvn.scp", r"^spk1 .*\n", "")
    edit("train/wav.scp", r"^spk0( .*\n)", r"\g<0>spare\1")
    expected = [
        ("spk0-001", "feats.scp:2: "),
        ("spk0-002", "missing from text, but in feats.scp"),
        ("stray", "missing from feats.scp, text.int"),
        ("spk0-003", "holds the blank, 10"),
        ("spk1-004", "need 399 frames"),
        ("spk1-005", "text.int:6: "),
        ("spk1-006", "it says 7 frames"),
        ("spk1", "it lists 'spk1-007', whose speaker in utt2spk is 'spk2'"),
        ("spk2-008", "outside the recording"),
        ("spk2-009", "missing from spk2utt"),
        ("spk2", "it lists 'spk2-010' again"),
        ("spk1", "missing from cmvn.scp"),
        ("spare", "missing from segments, but in wav.scp"),
    ]
    faults("train --blank 10", *expected)
    monkeypatch.chdir(train)
    faults(". --blank 10 --root ..", *expected)


def test_a_file_that_is_lost_hides_no_other(faults, train, table):
    for name in ("wav.scp", "text"):
        (train / name).unlink()
        (train / name).symlink_to("lost")
    table("train/cmvn", {"spk0": np.ones((2, 41)), "spk1": np.zeros((2, 41)), "spk2": np.ones((2, 41))})
    edit("train/utt2spk", r"^spk1-007 .*", "spk1-007 spk1 spk2")
    expected = [(None, "wav.scp can't be"), (None, "text can't be"), ("spk1", "count of 0")]
    faults("train", *expected, ("spk1-007", "expected one speaker"))


def test_statistics_of_another_width(faults, train, table):
    table("train/cmvn", {f"spk{i}": np.ones((2, 14)) for i in range(3)})
    faults("train", *((f"spk{i}", "for 13 columns") for i in range(3)))


def test_paths_beside_the_lists_when_the_first_is_lost(faults, train):
    (train / "feats.scp").write_text((train / "feats.scp").read_text().replace("train/", ""))
    faults("train")
    edit("train/feats.scp", "feats.ark", "lost.ark")
    faults("train", ("spk0-000", "lost.ark"))


def test_ctc(faults, table):
    table(items={key: np.ones((9, 2), "f") for key in "abcd"})
    Path("ids").write_text("a 1 2 3\nb 1 1 2\nc 0\nz 1\n")
    lost = [("d", "missing from ids"), ("z", "missing from a.scp")]
    faults("a.scp --labels ids", *lost)
    faults(
        "a.scp --labels ids --subsample 4 --blank 0", *lost, ("b", "has 3 after --subsample"), ("c", "blank")
    )
    Path("units").write_text("x 1\ny 2\n")
    Path("text").write_text("a xy\nb xxxxxx\nc xq\nd y\n")
    given = "a.scp --labels text --symbols units --by char"
    faults(given, ("b", "need 11 frames"), ("c", "'q'"))
    faults(f"{given} --unknown y", ("b", "need 11 frames"))


def test_a_file_list(faults):
    for name, value in (("a", 0), ("b", np.nan)):
        np.save(name, np.full((3, 2), value))
    lines = ["id|file|n", "1|a.npy|1", "2|a.npy|1|x", "3|lost.npy|1", "4|b.npy|1", "5|a.npy|x", "1|a.npy|1"]
    Path("list").write_text("\n".join(lines))
    faults(
        "list --columns key|path|n:int --header",
        ("2", "list:3: an extra separator"),
        ("3", "lost.npy"),
        ("4", "6 NaN"),
        ("5", "list:6: "),
        ("1", "list:7: duplicate '1', first seen on line 2"),
    )


def test_an_image_list(faults):
    for name, height in (("a.png", 4), ("b.png", 5)):
        pytest.importorskip("PIL.Image").new("L", (8, height)).save(name)
    Path("list").write_text("8 4 a.png 1\n8 4 lost.png 1\nx 4 a.png 1\n8 4 a.png 1,1,1,1,1\n8 5 b.png 1\n")
    expected = [("lost.png", "list:2:"), ("a.png", "list:3:"), ("a.png#4", "need 9"), ("b.png", "(1, 5)")]
    faults("list --images", *expected)


def test_no_damage_gives_a_traceback_or_hides_a_fault(cli, train):
    rng = np.random.default_rng(0)
    for path in sorted(path for path in train.iterdir() if path.is_file()) * 4:
        whole = path.read_bytes()
        data = bytearray(whole[: rng.integers(len(whole))] if rng.random() < 0.3 else whole)
        for at in rng.integers(min(len(data), 400), size=3) if data else ():
            data[at] = rng.choice(list(b"\0\n\r\xff :[|-9x"))
        path.write_bytes(data)
        status, _, err = cli("check", train, "--blank", 10)
        assert status in (0, 1)
        assert not err
        if not status:
            for field in feeders.open_dir(train, cmvn=True).values():
                assert len(list(field.values())) == 12
        path.write_bytes(whole)


def test_an_empty_table_is_noted(faults):
    Path("a.scp").touch()
    assert faults("scp:a.scp")["notes"] == ["a.scp holds no items"]


def test_kind_is_advised_only_where_it_applies(cli, train):
    def first(*arguments):
        return cli("check", *arguments, "--json").json["faults"][0]["message"]

    Path("words").write_text("spk0-000 x\n")
    fault = "'x' is not a 32-bit integer"
    assert first("words", "--kind", "int-vector") == f"{fault}. If these are words, pass --kind token"
    assert first(train, "--labels", "words") == f"{fault}. If these are words, pass --symbols"
    Path("words").replace(train / "text.int")
    assert first(train) == fault


def test_text_in_another_encoding_has_its_place_once(cli):
    Path("text").write_bytes(b"a tea\nb caf\xe9\n")
    [fault] = cli("check", "text", "--kind", "token", "--json").json["faults"]
    assert (fault["key"], fault["offset"]) == ("b", 8)
    assert fault["message"] == "b'caf\\xe9' is not UTF-8. Save the file as UTF-8"
