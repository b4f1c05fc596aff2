"""Specifiers, and the places that they name."""

import gzip
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from writers.tables import assert_holds, save, table

import feeders
from feeders import DataError

ITEMS = table("matrix")
ONE = b"a \0B\4\1\0\0\0\4\7\0\0\0"


@pytest.mark.parametrize(
    "wspec", ["x", Path("x"), "ark:x", "ark,t,b:x", "b,ark,f:x", "ark,nf,p:x", "ark: | cat >x"]
)
def test_ways_to_name_a_binary_archive(wspec):
    save(wspec, {"a": [7]})
    assert Path("x").read_bytes() == ONE


@pytest.mark.parametrize("name", ["-", "| x", "ark:x", "x |"])
def test_a_path_object_is_always_a_file(name):
    save(Path(name), {"a": [7]})
    assert Path(name).read_bytes() == ONE


def test_odd_names_in_a_list(kaldi):
    os.mkdir("my 100%d: é")
    save("ark,scp:my 100%d: é/a.ark,a,b.scp", ITEMS)
    assert_holds("scp:a,b.scp", ITEMS)
    assert kaldi("copy-feats", "scp:a,b.scp", "ark:-") == Path("my 100%d: é/a.ark").read_bytes()


@pytest.mark.parametrize(
    ("wspec", "options", "words"),
    [
        ("scp,ark:a.scp,a.ark", {}, "in that order"),
        ("ark,scp:a.ark", {}, "two names"),
        ("ark,scp:a,./a", {}, "both the archive and its list"),
        ("ark,scp:-,a.scp", {}, "can't point into"),
        ("ark,scp:| cat >x,a.scp", {}, "can't point into"),
        ("ark,scp:a.gz,a.scp", {}, "can't point into"),
        ("ark,scp:a\nb,a.scp", {}, "control code"),
        ("ark,scp:a.ark,cat x |", {}, "to read from"),
        ("ark,cs:a", {}, "not one of the options"),
        ("ark:|", {}, "no command"),
        ("a.scp", {}, "looks like a list"),
        ("", {}, "empty"),
        ("ark,t:a", {"compress": True}, "text mode"),
        ("ark,t:a.h5", {}, "no text mode"),
        ("a", {"compress": 8}, "1 to 7"),
        ("a", {"compress": True, "kind": "vector"}, "takes matrix"),
        ("a.h5", {"compress": 2}, "compress=True"),
        ("a.h5", {"kind": "token"}, "arrays and audio"),
        ("scp:a", {"format": "hdf5"}, "no HDF5 file"),
        ("a", {"kind": "tensor"}, "not one of"),
        ("a", {"format": "csv"}, "not one of"),
        ("a", {"format": "wav", "kind": "matrix"}, "takes audio"),
        ("ark:-", {"format": "wav"}, "needs a folder"),
        ("a.WAV", {}, "can't be one .wav file"),
        ("a.npz", {}, "can't be one .npz file"),
    ],
)
def test_misuse_is_refused_and_leaves_nothing(wspec, options, words):
    with pytest.raises(ValueError, match=words):
        feeders.write(wspec, **options)
    assert not os.listdir()


def test_a_missing_folder_is_named_at_once():
    with pytest.raises(FileNotFoundError, match=r"'lost/a\.scp'"):
        feeders.write("ark,scp:a.ark,lost/a.scp")
    with pytest.raises(IsADirectoryError):
        feeders.write(".")
    assert not os.listdir()


def test_gzip(kaldi):
    save("ark:a.ark.gz", ITEMS)
    save("ark,scp:a.ark,a.scp.gz", ITEMS)
    assert kaldi("copy-feats", "ark:gunzip -c a.ark.gz |", "ark:-") == Path("a.ark").read_bytes()
    assert_holds("scp:a.scp.gz", ITEMS)
    save("ark,scp:e.ark,e.scp.gz", {})
    save("e.gz", {})
    subprocess.run(["gzip", "-t", "e.gz", "e.scp.gz"], check=True)
    assert gzip.decompress(Path("e.gz").read_bytes()) == b""


@pytest.mark.parametrize("wspec", ["ark:-", "ark:", "-", "/dev/stdout"])
def test_stdout_keeps_its_place_and_stays_open(wspec):
    Path("log").write_bytes(b"0")
    code = f"import feeders\nprint(end='1', flush={wspec != '-'})\n"
    code += f"with feeders.write({wspec!r}) as w: w['a'] = 'b'\nprint(2)"
    with open("log", "ab") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert Path("log").read_bytes() == b"01a b \n2\n"


def test_f_passes_on_each_item(capfdbinary):
    for options, at_once in [("f", ONE), ("f,nf", b"")]:
        with feeders.write(f"ark,{options}:-") as writer:
            writer["a"] = [7]
            assert capfdbinary.readouterr().out == at_once
    assert capfdbinary.readouterr().out == ONE


def test_a_stream_gets_the_items_before_an_exception():
    with pytest.raises(KeyError), feeders.write("ark:| cat > x") as writer:
        writer["a"] = [7]
        raise KeyError
    assert Path("x").read_bytes() == ONE


def test_a_list_to_a_stream(capfd):
    save("ark,scp:a.ark,-", {"a": [7]})
    assert capfd.readouterr().out == "a a.ark:2\n"
    save("ark,scp:a.ark,| sort > a.scp", {"b": [7], "a": [8]})
    assert Path("a.scp").read_text() == "a a.ark:16\nb a.ark:2\n"
    with pytest.raises(DataError, match="status 3"):
        save("ark,scp:a.ark,| cat > /dev/null; exit 3", ITEMS)
    assert_holds("scp:a.scp", {"a": np.int32([8]), "b": np.int32([7])})


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("cat > /dev/null; exit 3", "exited with status 3"),
        ("exit 4", "exited with status 4"),
        ("(cat; false) | cat > /dev/null", "exited with status 1"),
        ("head -c 5 > /dev/null", "stopped reading"),
        ("cat | head -c 5 > /dev/null", "stopped reading"),
    ],
)
def test_a_failed_command_is_an_error(command, words):
    with pytest.raises(DataError, match=words):
        save(f"ark:| {command}", {str(i): np.zeros(100_000) for i in range(12)})


def test_a_fifo_is_written_directly():
    os.mkfifo("fifo")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(Path("fifo").read_bytes)
        save("ark:fifo", {"a": [7]})
    assert read.result() == ONE and Path("fifo").is_fifo()


@pytest.mark.parametrize(("options", "compress"), [("b", False), ("t", False), ("b", True)])
def test_files_that_a_list_names(options, compress, kaldi):
    listed = "".join(f"{key} item {i}.mat\n" for i, key in enumerate(ITEMS))
    items = {key: np.rint(item * 9) + 1 for key, item in ITEMS.items() if item.size}
    Path("list").write_text("\ufeff\r\n" + listed.replace("\n", "\r\n"))
    save(f"scp,{options}:list", items, compress=compress)
    ours = {path: path.read_bytes() for path in Path().glob("*.mat")}
    Path("list").write_text("".join(sorted(listed.splitlines(keepends=True))))
    save("ark:a.ark", items)
    kaldi("copy-feats", f"--compress={str(compress).lower()}", "ark:a.ark", f"scp,{options}:list")
    assert len(ours) == len(items)
    assert ours == {path: path.read_bytes() for path in Path().glob("*.mat")}


def test_keys_that_a_list_lacks_or_doubles():
    Path("list").write_text("a x\nb ./x\nc list\n")
    with feeders.write("scp:list") as writer:
        writer["a"] = [7]
        for key, words in [("z", "names no file"), ("b", "another key"), ("c", "list itself")]:
            with pytest.raises(DataError, match=f"key '{key}'.*{words}"):
                writer[key] = [8]
    save("scp,p:list", {"z": [9]})
    assert Path("x").read_bytes() == ONE[2:] and sorted(os.listdir()) == ["list", "x"]


def test_a_list_of_offsets_or_commands_is_not_written_to(monkeypatch):
    Path("list").write_text("a a.ark:12\n")
    with pytest.raises(DataError, match=r"line 1, key 'a'.*ark,scp:"):
        feeders.write("scp:list")
    Path("list").write_text("a | cat > x\n")
    with pytest.raises(DataError, match="FEEDERS_ALLOW_COMMANDS"):
        feeders.write("scp:list")
    monkeypatch.setenv("FEEDERS_ALLOW_COMMANDS", "1")
    save("scp:list", {"a": [7]})
    assert Path("x").read_bytes() == ONE[2:]
