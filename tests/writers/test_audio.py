"""Audio as a folder of files with a wav.scp."""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from writers.tables import assert_holds, save, table

import feeders
from feeders import Audio, DataError

ITEMS = table("audio")


@pytest.mark.parametrize("format", ["wav", "flac", "aiff", "au", "caf", "w64", "sph"])
def test_lossless_containers(format):
    save("new/audio", ITEMS, format=format)
    assert_holds("scp:new/audio/wav.scp", ITEMS)
    assert len(os.listdir("new/audio")) == len(ITEMS) + 1
    np.testing.assert_array_equal(soundfile.read(f"new/audio/b.{format}")[0], ITEMS["b"].samples)


@pytest.mark.parametrize("format", ["ogg", "mp3"])
def test_lossy_containers(format):
    tone = np.sin(np.arange(80_000) / 9).astype(np.float32) / 2
    save("out", {"a": Audio(tone, 16000)}, format=format)
    found = feeders.open("scp:out/wav.scp")["a"]
    assert found.rate == 16000 and np.abs(found.samples - tone).mean() < 0.03


@pytest.mark.parametrize(
    ("wspec", "listing"),
    [("ark:out/", "out/wav.scp"), ("ark,scp:out,list", "list"), ("scp:out/list", "out/list")],
)
def test_kaldi_reads_the_list(wspec, listing, kaldi):
    save(wspec, ITEMS, format="wav")
    assert Path(listing).read_text().startswith("z-1 out/z-1.wav\n")
    save("ark:a.ark", ITEMS)
    assert kaldi("wav-copy", f"scp:{listing}", "ark:-") == Path("a.ark").read_bytes()


def test_no_key_leaves_the_folder_or_takes_the_file_of_another():
    keys = [
        "../up",
        os.path.abspath("abs"),
        "..",
        ".",
        "a/b",
        "a%2Fb",
        "A",
        "a",
        "é",
        "e\u0301",
        "link",
        "wav.scp",
    ]
    keys += ["x" * 4096, "x" * 4095, "😀" * 1024, "\udce9", "$(x);|", "a:12"]
    items = {key: Audio(np.float32([i / 32]), 8000) for i, key in enumerate(keys)}
    os.mkdir("out")
    Path("original").write_text("kept")
    os.symlink("../original", "out/link.wav")
    save("out", items, format="wav")
    assert_holds("scp:out/wav.scp", items)
    assert sorted(os.listdir()) == ["original", "out"] and Path("original").read_text() == "kept"
    assert len({name.lower() for name in os.listdir("out") if name[0] != "."}) == len(keys) + 1


def test_what_a_container_cannot_hold_is_refused_at_once():
    with feeders.write("out", format="flac") as writer:
        with pytest.raises(DataError, match="key 'a': flac can't hold 9 channels"):
            writer["a"] = Audio(np.zeros((100, 9)), 8000)
        writer.update(ITEMS)
    assert_holds("scp:out/wav.scp", ITEMS)


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_many_files_keep_their_order_though_the_caller_reuses_its_array(format):
    room = np.empty(100_000, np.int16)
    with feeders.write("out", format=format) as writer:
        for i in range(40):
            room[:] = i
            writer[str(i)] = Audio(room, 8000)
    assert_holds(
        "scp:out/wav.scp", {str(i): Audio(np.full_like(room, i), 8000) for i in range(40)}, dtype="int16"
    )


def test_an_exception_leaves_no_new_folder():
    with pytest.raises(KeyError), feeders.write("ark,f:new/out", format="wav") as writer:
        writer.update(ITEMS)
        raise KeyError
    assert not os.listdir()
