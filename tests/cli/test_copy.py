import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import kaldi_program

import feeders


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_compression_has_kaldis_bytes(cli, table):
    table()
    for source, flags, theirs in [
        ("a", ["--compress"], ["--compress"]),
        ("a", ["--method=5"], ["--compress", "--compression-method=5"]),
        ("ours", [], []),
    ]:
        subprocess.run(
            [kaldi_program("copy-feats"), *theirs, f"ark:{source}.ark", "ark:kaldi.ark"], check=True
        )
        assert cli("copy", f"{source}.ark", "new.ark", *flags) == (0, "", "")
        assert Path("new.ark").replace("ours.ark").read_bytes() == Path("kaldi.ark").read_bytes()


def test_through_hdf5_and_text(cli, table):
    pytest.importorskip("h5py")
    table()
    steps = [("a.scp", "ark,scp:b.h5,b.scp", "--compress"), ("b.scp", "ark,t:c.gz"), ("c.gz", "d.ark")]
    assert [cli("copy", *step).status for step in steps] == [0, 0, 0]
    assert Path("d.ark").read_bytes() == Path("a.ark").read_bytes()


@pytest.mark.parametrize("format", ["wav", "flac", "kaldi", "hdf5", "sound.hdf5"])
def test_audio(cli, train, format):
    if "hdf5" in format:
        pytest.importorskip("h5py")
    assert cli("copy", "train/wav.scp", "out", "--segments=train/segments", f"--format={format}").status == 0
    copied = feeders.open("out/wav.scp" if os.path.isdir("out") else "out")
    np.testing.assert_equal(dict(copied), dict(feeders.open_dir(train, audio=True)["audio"]))


def test_finer_audio_is_not_rounded_in_silence(cli):
    soundfile.write("a.wav", np.linspace(-0.5, 0.5, 99), 8000, "PCM_24")
    Path("wav.scp").write_text("a a.wav\n")
    status, _, err = cli("copy", "wav.scp", "b.ark")
    assert (status, os.path.exists("b.ark")) == (1, False)
    assert "--dtype int16" in err
    assert cli("copy", "wav.scp", "b.ark", "--dtype=int16").status == 0


@pytest.mark.parametrize("spec", ["a.ark", "a.scp", "ark:cat a.ark |"])
def test_filters(cli, table, spec):
    items = table()
    Path("some").write_text("\ufeffu3 and more\r\n\r\nu1\r\nu1\r\nu4")
    Path("more").write_text("u1\nu9\n")
    for given, keys in {
        "--keys some": "134",
        "--exclude-keys some": "02",
        "--match u[01] --match *4": "014",
        "--keys some --exclude-keys more --match u[0-3]": "3",
        "--keys more --skip-missing": "1",
        "--match x": "",
    }.items():
        counts = cli("copy", spec, "b.ark", *given.split(), "--json").json
        assert counts == {"copied": len(keys), "left_out": 5 - len(keys)}
        np.testing.assert_equal(list(feeders.read("b.ark")), [(f"u{i}", items[f"u{i}"]) for i in keys])
    status, _, err = cli("copy", spec, "c.ark", "--keys=more")
    assert (status, os.path.exists("c.ark")) == (1, False)
    assert "lacks 'u9'" in err


def test_an_item_that_is_left_out_is_not_read(cli, table):
    table()
    Path("b.scp").write_text("bad lost.ark:3\n" + Path("a.scp").read_text())
    assert cli("copy", "scp:b.scp", "b.ark", "--match=u*").status == 0
    assert Path("b.ark").read_bytes() == Path("a.ark").read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.ark", "./a.ark"],
        ["ark:a.ark:0", "a.ark"],
        ["a.ark", "soft"],
        ["soft", "a.ark"],
        ["a.ark", "hard"],
        ["scp:a.scp", "ark:a.ark"],
        ["scp:a.scp", "ark,t:hard", "--match=none"],
        ["scp,p:a.scp", "ark:soft"],
        ["scp:a.scp", "ark,scp:b.ark,a.scp"],
        ["scp:a.scp", "ark,scp:b.ark,a.ark"],
        ["scp:cat a.scp |", "a.ark"],
        ["ark:cat <'a.ark' |", "a.ark"],
        ["scp:run.scp", "a.ark", "--commands"],
        ["a.ark", "ark:| gzip >a.ark"],
        ["a.ark", "scp:places"],
        ["a.ark", "keys", "--keys=keys"],
        ["train", "train/feats.ark"],
        ["train", "train/text"],
        ["train/wav.scp", "train/segments", "--segments=train/segments"],
        ["train/wav.scp", "ark:train/wav/spk0.wav", "--segments=train/segments"],
        ["train/wav.scp", "train/wav", "--format=wav"],
        ["train/wav.scp", "train", "--format=flac"],
        ["list", "ark:train/wav/spk1.wav", "--columns=key|path"],
    ],
    ids=" ".join,
)
def test_it_spares_its_input(cli, table, train, arguments):
    table()
    os.symlink("a.ark", "soft")
    os.link("a.ark", "hard")
    Path("keys").write_text("u0\n")
    Path("places").write_text("u0 hard\n")
    Path("run.scp").write_text("u0 tail -c +4 a.ark |\n")
    Path("list").write_text("k|train/wav/spk1.wav\n")
    before = contents()
    status, _, err = cli("copy", *arguments)
    assert (status, contents()) == (2, before)
    assert "would destroy the input" in err


def test_it_spares_a_redirected_input(shell, table):
    table()
    before = contents()
    for line in ("feeders copy ark:- a.ark < a.ark", "feeders copy a.scp ark:- >> a.ark"):
        assert (shell(line).status, contents()) == (2, before)


def test_it_replaces_what_is_no_input(cli, table, train):
    table()
    for _ in range(2):
        assert cli("copy", "ark:cat a.ark |", "ark:| cat > b.ark").status == 0
        assert cli("copy", "a.scp", "ark,scp:c.ark,c.scp").status == 0
        assert cli("copy", "train", "train/plain.ark").status == 0
    assert Path("b.ark").read_bytes() == Path("c.ark").read_bytes() == Path("a.ark").read_bytes()
