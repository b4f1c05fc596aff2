import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from cases import CASES, assert_exact
from support import DATA, outside

import feeders
from feeders.compat import cli_readers
from feeders.compat.cli_readers import HDF5Reader, KaldiReader, SoundReader, file_reader_helper

RNG = np.random.default_rng(0)
ARRAYS = {"a": RNG.random((5, 3), np.float32), "spk/b": RNG.random((2, 3), np.float32)}
SOUNDS = {"a": RNG.integers(-32768, 32768, 800, "h"), "spk/b": RNG.integers(-32768, 32768, (400, 2), "h")}
AUDIO = [
    ("mat", "scp:wav.scp"),
    ("mat", "ark:wav.ark"),
    ("mat", "ark:cat wav.ark |"),
    ("mat", "scp,p:wav.scp"),
]
AUDIO += [("sound", "scp:wav.scp"), ("sound.hdf5", "ark:v:1.h5"), ("sound.hdf5", "scp:h5.scp")]
FEATURES = [("mat", "ark:x.ark"), ("mat", "scp:x.scp"), ("hdf5", "ark:v:1.h5"), ("hdf5", "scp:h5.scp")]

pytestmark = pytest.mark.usefixtures("open_files")


def write_hdf5(items):
    with pytest.importorskip("h5py").File("v:1.h5", "w") as file:
        file.update(items)
    Path("h5.scp").write_text("".join(f"{key} v:1.h5:{key}\n" for key in items))


def write_features(filetype):
    if filetype == "hdf5":
        write_hdf5(ARRAYS)
        return
    with feeders.write("ark,scp:x.ark,x.scp") as writer:
        for key, array in ARRAYS.items():
            writer[key] = array


def write_audio(filetype, form="WAV", subtype="PCM_16"):
    files = {}
    for i, (key, samples) in enumerate(SOUNDS.items()):
        soundfile.write(
            f"v:{i}.snd", samples / 32768 if subtype == "FLOAT" else samples, 8000, subtype, format=form
        )
        files[key] = Path(f"v:{i}.snd").read_bytes()
    Path("wav.scp").write_text("a v:0.snd\nspk/b v:1.snd\n")
    Path("wav.ark").write_bytes(b"".join(f"{key} ".encode() + data for key, data in files.items()))
    if filetype == "sound.hdf5":
        write_hdf5({key: np.void(data) for key, data in files.items()})


def assert_pairs(found, wanted):
    found = list(found)
    assert [key for key, _ in found] == list(wanted)
    for key, value in found:
        if isinstance(wanted[key], tuple):
            assert type(value) is tuple and repr(value[0]) == repr(wanted[key][0])
            np.testing.assert_array_equal(value[1], wanted[key][1], strict=True)
        else:
            np.testing.assert_array_equal(value, wanted[key], strict=True)


@pytest.mark.parametrize(("filetype", "spec"), FEATURES)
def test_arrays(filetype, spec):
    write_features(filetype)
    reader = file_reader_helper(spec, filetype)
    for _ in range(2):
        assert_pairs(reader, ARRAYS)
    assert list(file_reader_helper(spec, filetype, True)) == [("a", (5, 3)), ("spk/b", (2, 3))]


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize(("filetype", "spec"), AUDIO)
def test_audio(filetype, spec, subtype):
    write_audio(filetype, subtype=subtype)
    reader = file_reader_helper(spec, filetype)
    for _ in range(2):
        assert_pairs(reader, {key: (8000, samples) for key, samples in SOUNDS.items()})
    assert list(file_reader_helper(spec, filetype, True)) == [
        ("a", (8000, (800,))),
        ("spk/b", (8000, (400, 2))),
    ]


@pytest.mark.parametrize(("filetype", "spec"), [pair for pair in AUDIO if "wav.ark" not in pair[1]])
def test_flac(filetype, spec):
    write_audio(filetype, "FLAC")
    assert_pairs(
        file_reader_helper(spec, filetype), {key: (8000, samples) for key, samples in SOUNDS.items()}
    )
    assert dict(file_reader_helper(spec, filetype, True))["spk/b"] == (8000, (400, 2))


def test_a_permissive_list_skips_what_is_missing():
    write_audio("mat")
    Path("v:0.snd").unlink()
    assert_pairs(KaldiReader("scp,p:wav.scp"), {"spk/b": (8000, SOUNDS["spk/b"])})
    assert list(KaldiReader("scp,p:wav.scp", True)) == [("spk/b", (8000, (400, 2)))]


@pytest.mark.parametrize(("filetype", "spec"), AUDIO)
def test_segments(filetype, spec):
    write_audio(filetype)
    Path("segments").write_text("x spk/b 0.01 0.02\ny a 0.05 -1\n")
    wanted = {"x": (8000, SOUNDS["spk/b"][80:160]), "y": (8000, SOUNDS["a"][400:])}
    assert_pairs(file_reader_helper(spec, filetype, segments="segments"), wanted)
    assert dict(file_reader_helper(spec, filetype, True, "segments")) == {
        "x": (8000, (80, 2)),
        "y": (8000, (400,)),
    }


@pytest.mark.parametrize(("filetype", "spec"), AUDIO + FEATURES)
def test_files_close_when_iteration_stops_early(filetype, spec, open_files):
    (write_audio if (filetype, spec) in AUDIO else write_features)(filetype)
    reader = file_reader_helper(spec, filetype)
    for key, _ in reader:
        assert key == "a"
        break
    assert not open_files()


def give_stdin(monkeypatch, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))


def test_hdf5_from_stdin_can_be_read_twice(monkeypatch):
    write_features("hdf5")
    give_stdin(monkeypatch, "v:1.h5")
    reader = HDF5Reader("ark:-")
    for _ in range(2):
        assert_pairs(reader, ARRAYS)


def test_an_archive_from_stdin_is_never_empty_the_second_time(monkeypatch):
    write_features("mat")
    give_stdin(monkeypatch, "x.ark")
    assert_pairs(reader := KaldiReader("ark:-"), ARRAYS)
    with pytest.raises(ValueError, match="can't be read twice"):
        list(reader)


def test_sound_hdf5_from_a_real_pipe():
    write_audio("sound.hdf5")
    script = "import feeders.compat.cli_readers as c; print(dict(c.SoundHDF5Reader('ark:-', True))['a'])"
    done = subprocess.run(
        [sys.executable, "-c", script], input=Path("v:1.h5").read_bytes(), capture_output=True
    )
    assert done.stdout == b"(8000, (800,))\n", done.stderr


def test_classes_and_specifiers():
    names = {"mat": "Kaldi", "hdf5": "HDF5", "sound.hdf5": "SoundHDF5", "sound": "Sound"}
    for filetype, name in names.items():
        assert type(file_reader_helper("scp:x", filetype)) is getattr(cli_readers, f"{name}Reader")
        for spec in "x.ark", "other:x", "ark,scp:x,y":
            with pytest.raises(ValueError, match="needs a specifier"):
                file_reader_helper(spec, filetype)
    with pytest.raises(ValueError, match="such as scp:FILE"):
        SoundReader("ark:x")
    with pytest.raises(NotImplementedError, match="npy"):
        file_reader_helper("scp:x", "npy")


def test_commands_need_leave_and_duplicates_are_errors(monkeypatch):
    write_audio("mat")
    Path("commands.scp").write_text("a cat v:0.snd | cat |\n")
    with pytest.raises(feeders.DataError, match="FEEDERS_ALLOW_COMMANDS"):
        list(KaldiReader("scp:commands.scp"))
    monkeypatch.setenv("FEEDERS_ALLOW_COMMANDS", "1")
    assert_pairs(KaldiReader("scp:commands.scp"), {"a": (8000, SOUNDS["a"])})
    Path("twice.scp").write_text("a v:0.snd\na v:1.snd\n")
    with pytest.raises(feeders.DataError, match="line 2, key 'a': duplicate"):
        list(SoundReader("scp:twice.scp"))


GOOD = [
    name for name, case in CASES.items() if "keys" in case and case["kind"] in ("matrix", "vector", "audio")
]


@pytest.mark.parametrize("name", GOOD)
def test_tables_that_kaldi_wrote(name, monkeypatch):
    monkeypatch.chdir(DATA / "tables" / name)
    monkeypatch.setenv("FEEDERS_ALLOW_COMMANDS", "1")
    spec, segments, audio = CASES[name]["spec"], CASES[name].get("segments"), CASES[name]["kind"] == "audio"
    pairs = list(KaldiReader(spec, segments=segments))
    assert_exact(name, [(key, feeders.Audio(*value[::-1]) if audio else value) for key, value in pairs])
    shapes = [(key, (value[0], value[1].shape) if audio else value.shape) for key, value in pairs]
    assert list(KaldiReader(spec, True, segments)) == shapes


@pytest.mark.parametrize("options", ["ark,scp", "ark,scp,t"])
@pytest.mark.parametrize("spec", ["ark:k.ark", "scp:k.scp", "ark:cat k.ark |"])
@pytest.mark.parametrize(
    "value", [np.eye(3, dtype="f") / 4, np.eye(2) / 2, np.float32([0.5, 2]), np.int32([7, 8])]
)
def test_beside_kaldiio(options, spec, value):
    kaldiio = pytest.importorskip("kaldiio")
    with kaldiio.WriteHelper(f"{options}:k.ark,k.scp") as writer:
        writer("a", value)
        writer("b", value + value)
    with kaldiio.ReadHelper(spec) as peer:
        wanted = dict(peer)
    if options.endswith(",t") and value.dtype.kind == "i":  # `[ 7 8 ]` is how Kaldi writes floats.
        wanted = {key: array.astype(np.float32) for key, array in wanted.items()}
    assert_pairs(KaldiReader(spec), wanted)


@pytest.mark.parametrize(
    ("spec", "segments"), [("scp:wav.scp", None), ("scp:wav.scp", "segments"), ("scp:feats.scp", None)]
)
def test_real_speech_beside_kaldiio(spec, segments, monkeypatch):
    kaldiio = pytest.importorskip("kaldiio")
    monkeypatch.chdir(outside("digits/test"))
    with kaldiio.ReadHelper(spec, segments=segments) as peer:
        wanted = dict(peer)
    if "wav" in spec:
        assert_pairs(KaldiReader(spec, segments=segments), wanted)
        return
    found = dict(KaldiReader(spec))
    assert list(found) == list(wanted)
    for key, matrix in found.items():  # Ours are Kaldi's to the bit, and kaldiio rounds otherwise.
        np.testing.assert_allclose(matrix, wanted[key], atol=1e-5, strict=True)
