import shutil
import subprocess

import numpy as np
import pytest
import soundfile
import support

import feeders


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A directory whose lists hold paths relative to itself, seen from its parent."""
    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    for name, array in {"a": [[1], [3]], "b": [[8]], "stats": [[12, 3], [74, 0]]}.items():
        np.save(folder / f"{name}.npy", np.array(array, np.float32))
    soundfile.write(folder / "r.wav", np.arange(100, dtype=np.int16), 100)
    for name, text in {
        "feats.scp": "a a.npy\nb b.npy\n",
        "cmvn.scp": "7 stats.npy\n",
        "wav.scp": "r cat r.wav |\n",
        "segments": "a r 0 0.02\nb r 0.5 0.53\n",
        "text": "b no\na yes no\n",
        "text.int": "a 5 6\nb 6\n",
        "utt2spk": "a 7\nb 7\n",
        "utt2num_frames": "a 2\nb 1\n",
        "words.txt": "no 1\nyes 2\n",
    }.items():
        (folder / name).write_text(text)
    return folder


def whole(fields):
    [batch] = feeders.Loader(fields, batch_size=9999)
    return batch


def kaldi(folder, tmp_path, program, *arguments):
    command = [support.kaldi_program(program), *arguments, f"ark:{tmp_path}/out.ark"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return tmp_path / "out.ark"


@pytest.mark.parametrize("part", ["train", "test"])
def test_digits_audio_equals_extract_segments(tmp_path, part):
    folder = support.outside("digits") / part
    wanted = feeders.open(
        kaldi(folder, tmp_path, "extract-segments", "scp:wav.scp", "segments"), dtype="int16"
    )
    fields = feeders.open_dir(folder, audio=True, dtype="int16")
    assert list(fields["audio"]) == list(wanted)
    assert whole(fields)["audio"] == wanted.take(wanted)
    assert {fields["audio"].rate(key) for key in wanted} == {wanted.rate(key) for key in wanted}


@pytest.mark.parametrize("norm_vars", [False, True])
def test_digits_features_equal_apply_cmvn(tmp_path, norm_vars):
    folder = support.outside("digits") / "train"
    options = f"--norm-vars={norm_vars}".lower(), "--utt2spk=ark:utt2spk"
    wanted = feeders.open(kaldi(folder, tmp_path, "apply-cmvn", *options, "scp:cmvn.scp", "scp:feats.scp"))
    batch = whole(feeders.open_dir(folder, cmvn=True, norm_vars=norm_vars))
    assert batch.ids == list(wanted)
    assert batch["feats"].values.tobytes() == wanted.take(wanted).values.tobytes()


def test_fields(data):
    batch = whole(feeders.open_dir("data"))
    assert list(batch) == ["feats", "label", "text", "speaker"]
    assert batch["feats"].values.tolist() == [[1], [3], [8]]
    assert batch["label"] == feeders.Ragged([5, 6, 6], [0, 2, 3])
    assert [list(words) for words in batch["text"]] == [["yes", "no"], ["no"]]
    assert batch["speaker"].tolist() == ["7", "7"]
    assert feeders.open_dir(data, symbols=data / "words.txt")["label"]["a"].tolist() == [2, 1]


def test_without_features_there_is_audio(data):
    for name in ("feats.scp", "text", "text.int", "utt2spk"):
        (data / name).unlink()
    batch = whole(feeders.open_dir(data, dtype="int16"))
    assert dict(batch) == {"audio": feeders.Ragged([0, 1, 50, 51, 52], [0, 2, 5])}
    (data / "segments").unlink()
    assert list(feeders.open_dir(data)["audio"]) == ["r"]
    with pytest.raises(ValueError, match="`cmvn` needs features"):
        feeders.open_dir(data, cmvn=True)


def test_cmvn(data):
    assert feeders.open_dir(data, cmvn=True)["feats"]["b"].tolist() == [[4]]
    assert feeders.open_dir(data, cmvn=np.array([[2, 2]]))["feats"]["b"].tolist() == [[7]]
    assert feeders.open_dir(data, cmvn=None)["feats"]["b"].tolist() == [[8]]
    (data / "utt2spk").write_text("a 7\nb 8\n")
    with pytest.raises(feeders.DataError, match=r"utt2spk.*key 'b'.*cmvn.scp does not hold its target '8'"):
        feeders.open_dir(data, cmvn=True)
    (data / "utt2spk").unlink()
    (data / "cmvn.scp").write_text("a stats.npy\nb stats.npy\n")
    assert feeders.open_dir(data, cmvn=True)["feats"]["b"].tolist() == [[4]]


def test_where_relative_paths_start(data, tmp_path):
    np.save(tmp_path / "b.npy", [[20.0]])
    assert feeders.open_dir(data)["feats"]["b"].tolist() == [[8]]
    shutil.copy(data / "a.npy", tmp_path)
    assert feeders.open_dir(data)["feats"]["b"].tolist() == [[8]]
    assert feeders.open_dir(data, root=tmp_path)["feats"]["b"].tolist() == [[20]]
    for name in ("a.npy", "b.npy"):
        (data / name).unlink()
    assert feeders.open_dir(data)["feats"]["b"].tolist() == [[20]]


def test_a_neighbouring_directory_never_lends_its_files(data, tmp_path, monkeypatch):
    other = shutil.copytree(data, tmp_path / "other")
    np.save(other / "b.npy", [[20.0]])
    monkeypatch.chdir(data)
    assert feeders.open_dir("../other")["feats"]["b"].tolist() == [[20]]
    for name in ("a.npy", "b.npy"):
        (other / name).unlink()
    with pytest.raises(feeders.DataError, match=r"other/b\.npy can't be opened"):
        feeders.open_dir("../other")["feats"]["b"]
    split = shutil.copytree(other, data / "split2" / "1")
    assert feeders.open_dir(split)["feats"]["b"].tolist() == [[8]]


def test_listed_lengths_are_used_and_checked(data):
    (data / "utt2num_frames").write_text("a 2\nb 9\n")
    fields = feeders.open_dir(data)
    assert fields["feats"].lengths.tolist() == [2, 9]
    with pytest.raises(feeders.DataError, match="utt2num_frames says 9"):
        whole(fields)


def test_commands_need_consent(data):
    (data / "wav.scp").write_text("r head -c 9999 r.wav |\n")
    with pytest.raises(feeders.DataError, match="commands=True"):
        feeders.open_dir(data, audio=True)["audio"]["a"]
    assert feeders.open_dir(data, audio=True, commands=True)["audio"].lengths.tolist() == [2, 3]


def test_bad_directories(data, tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a directory"):
        feeders.open_dir(data / "text")
    with pytest.raises(feeders.DataError, match=r"neither feats\.scp nor wav\.scp"):
        feeders.open_dir(tmp_path)
    (data / "utt2spk").write_text("a 7\nb Ann Lee\n")
    with pytest.raises(feeders.DataError, match=r"utt2spk.*key 'b': expected one speaker, not 2"):
        feeders.open_dir(data)
    (data / "feats.scp").unlink()
    (data / "feats.scp").symlink_to("gone")
    with pytest.raises(feeders.DataError, match=r"feats\.scp can't be opened"):
        feeders.open_dir(data)
