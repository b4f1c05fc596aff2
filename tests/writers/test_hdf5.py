"""HDF5, as h5py and our readers see it."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from writers.tables import assert_holds, save, table

import feeders
from feeders import DataError

h5py = pytest.importorskip("h5py")


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("kind", ["matrix", "vector", "int-vector", "audio"])
def test_round_trip_in_order(kind, compress):
    save("ark,scp:a.h5,a.scp", items := table(kind), compress=compress)
    assert_holds("ark:a.h5", items)
    assert_holds("scp:a.scp", items)
    assert Path("a.scp").read_text().startswith("z-1 a.h5:z-1\nspk/ü:2 a.h5:spk/ü:2\n")


def test_any_shape_and_dtype_is_stored_contiguously():
    items = {f"g/h/{code}": np.arange(24).reshape(2, 3, 4).astype(code) for code in "?bBhHiIlLefd"}
    save("a.hdf5", items)
    save("scalars", {"a": 1.5}, format="hdf5")
    with h5py.File("a.hdf5") as file, h5py.File("scalars") as scalars:
        assert scalars["a"][()] == 1.5
        for key, item in items.items():
            np.testing.assert_array_equal(file[key][()], item, strict=True)
            assert Path("a.hdf5").read_bytes()[file[key].id.get_offset() :].startswith(item.tobytes())


@pytest.mark.parametrize("wspec", ["ark:a.h5", "ark:| cat > a.h5"])
def test_a_file_larger_than_the_caches(wspec):
    rng = np.random.default_rng(0)
    items = {f"u{i}-{'x' * 200}": rng.random((9000 if i % 400 == 0 else 3, 40)) for i in range(6000)}
    save(wspec, items, format="hdf5")
    with h5py.File("a.h5") as file:
        assert list(file) == list(items)
        assert all(np.array_equal(file[key][()], items[key]) for key in list(items)[::50])


def test_gzip():
    save("a.h5.gz", items := table("matrix"), format="hdf5")
    assert_holds("a.h5.gz", items)


@pytest.mark.parametrize(("compress", "container"), [(False, "WAV"), (True, "FLAC")])
def test_audio_is_a_whole_file_in_an_opaque_scalar(compress, container):
    save("ark:a", items := table("audio"), format="sound.hdf5", compress=compress)
    with h5py.File("a") as file:
        for key, item in items.items():
            with soundfile.SoundFile(io.BytesIO(file[key][()].tobytes())) as sound:
                assert (sound.format, sound.samplerate) == (container, item.rate)
                np.testing.assert_array_equal(sound.read(), item.samples)


def test_keys_and_values_that_hdf5_cannot_hold():
    with feeders.write("a.h5") as writer:
        with pytest.raises(DataError, match="not kind 'token'"):
            writer["a"] = "words"
        writer.update(items := {"a/b": np.ones(2), "c": np.ones(3), "..": np.ones(1)})
        for key in ["a", "a/b/c", "c/d", "/c", "a//b", "d/", ".", "a/./b", "x/" * 100 + "y"]:
            with pytest.raises(DataError, match=f"key '{key[:40]}"):
                writer[key] = np.ones(1)
    assert_holds("a.h5", items)
    assert os.listdir() == ["a.h5"]
