"""Saved files: their layout, atomic writes, and damage."""

import io
import re
import tracemalloc
import zipfile

import numpy as np
import pytest
from support import DATA, outside

from feeders import Batch, DataError, Feed, Ragged
from feeders.parity import compare, load, save

WORDS = Ragged([3, 1, 4], [[0, 1, 2], [0, 2, 3]])
IMAGES = Ragged.from_list([np.ones((1, 3, 2)), np.ones((1, 3, 3))], axis=-1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.npz"


def test_the_file_is_plain_npz(path):
    save(path, Batch({"file": WORDS, "allow_pickle": np.eye(2)}, ["ann", "bób"]))
    with np.load(path, allow_pickle=False) as saved:
        assert {name: array.tolist() for name, array in saved.items()} == {
            "__ids__": ["ann", "bób"],
            "file": [3, 1, 4],
            "file.lod0": [0, 1, 2],
            "file.lod1": [0, 2, 3],
            "allow_pickle": [[1, 0], [0, 1]],
        }
        assert compare(saved, load(path))
    assert load(path).ids == ["ann", "bób"]
    assert load(path)["allow_pickle"].flags.writeable


@pytest.mark.parametrize(
    "value", [WORDS, IMAGES, np.asfortranarray(np.arange(6).reshape(2, 3)), np.float32(2)]
)
def test_a_lone_value_comes_back_alone(path, value):
    save(path, value)
    assert np.all(load(path) == value)


def test_nested_feeds_keep_ids_and_text(path):
    def made(last):
        return {"dev": Feed({"x": IMAGES}, ["ann", last], {"text": [("a", "b"), ()]}), "step": 3}

    save(path, made("bob"))
    assert compare(load(path), made("bob"))
    assert compare(load(path), made("cy")).first.kind == "ids"


def test_a_field_that_only_looks_like_lengths_stays_a_field(path):
    fields = {"word": np.array([[1, 2]]), "word_lengths": np.array([1])}
    save(path, Batch(fields))
    assert load(path)["word"].tolist() == [[1, 2]]
    np.savez(path, **fields)
    assert load(path) == {"word": Ragged([1], [0, 1])}


@pytest.mark.parametrize(
    "bad",
    [{"y": None}, {"y.lod0": [0]}, {"__layout__": 1}, {"y\0": 1}]
    + [{"y": IMAGES, name: [9, 9]} for name in ("y_lengths", "y_mask")],
)
def test_a_failed_save_leaves_the_old_file(path, bad):
    save(path, {"old": 1})
    with pytest.raises(DataError):
        save(path, {"x": np.ones(9)} | bad)
    assert list(load(path)) == ["old"]
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_file_or_folder_is_named(path):
    for call in (load, lambda path: save(path, 1)):
        with pytest.raises(FileNotFoundError, match=r"saved\.npz/inner"):
            call(path / "inner")


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_no_cut_or_changed_byte_passes_for_other_data(path, write):
    write(path, **{"x": np.arange(3.0), "x.lod0": [0, 1, 3], "__ids__": ["a", "b"]})
    whole, expected = path.read_bytes(), load(path)
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        with pytest.raises(DataError, match=re.escape(str(path))):
            load(path)
        for bits in (0x01, 0xFF):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :])
            try:
                loaded = load(path)
            except DataError:
                continue
            assert (loaded, loaded.ids) == (expected, expected.ids)


def header(shape, descr="<f8"):
    out = io.BytesIO()
    np.lib.format.write_array_header_1_0(out, {"descr": descr, "fortran_order": False, "shape": shape})
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "claim"),
    [
        (header((10**12,)) + bytes(8), 0),
        (header((2**24,)), 8 * 2**24),
        (header((2**28,)), 8 * 2**28),
        (header((10**12, 0)), 0),
        (header((10**6,), "<U0"), 0),
        (header((-1, -1)) + bytes(8), 0),
        (header((1,)) + bytes(9), 0),
        (header((1,), "|O") + bytes(8), 0),
        (header((1,), "<U1") + b"\xff" * 4, 0),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", 0),
        (b"text", 0),
    ],
    ids=range(11),
)
def test_false_claims_allocate_nothing(path, content, claim):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", content)
        archive.getinfo("x.npy").file_size += claim
    tracemalloc.start()
    with pytest.raises(DataError, match=re.escape(str(path))):
        load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"x.lod0": [0, 2]}, "do not add up"),
        ({"x.lod0": [0.0, 3.0]}, "integers"),
        ({"x.lod1": [0, 3]}, "belongs to no array"),
        ({"y.lod0": [0, 3]}, "belongs to no array"),
        ({"__layout__": "[" * 10**5}, "not a layout"),
        ({"__layout__": '{"bare": false, "axes": {"x": 2}}'}, "no lengths"),
        ({"__layout__": '{"bare": true, "axes": {}}'}, "one field"),
    ],
)
def test_entries_that_contradict_each_other_are_refused(path, entries, words):
    np.savez(path, x=np.ones(3), **entries)
    with pytest.raises(DataError, match=rf"saved\.npz: .*{words}"):
        load(path)


@pytest.mark.parametrize("folder", ["ops", "ocr"])
def test_fluid_recordings_load(folder):
    paths = sorted((outside("fluid/ocr") if folder == "ocr" else DATA / "fluid/ops").rglob("*.npz"))
    assert paths
    for path in paths:
        loaded = load(path)
        with np.load(path) as raw:
            assert list(loaded) == [name for name in raw if ".lod" not in name]
            for name, value in loaded.items():
                if f"{name}.lod0" in raw:
                    assert value.lod == [raw[key].tolist() for key in raw if key.startswith(f"{name}.lod")]
                    assert np.array_equal(value.values, raw[name][: value.lod[-1][-1]])
                else:
                    assert np.array_equal(value, raw[name])
