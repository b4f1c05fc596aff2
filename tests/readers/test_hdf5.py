import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import feeders
from feeders import DataError
from feeders.kernels import record

h5py = pytest.importorskip("h5py")

STORAGES = [
    {},
    {"track_times": True},
    {"chunks": True},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True, "chunks": 2},
    {"compression": "gzip", "fletcher32": True},
    {"compression": "lzf"},
]
FILES = [{}, {"libver": "latest"}, {"track_order": True}, {"userblock_size": 512}]


def same(table, wanted):
    assert list(table) == list(wanted)
    assert table.lengths.tolist() == [len(value) for value in wanted.values()]
    for (key, value), expected in zip(table.items(), wanted.values(), strict=True):
        native = expected.astype(expected.dtype.newbyteorder("="))
        for found in (value, table[key], table.take([key])[0]):
            np.testing.assert_array_equal(found.astype(found.dtype.newbyteorder("=")), native, strict=True)


@given(
    st.sampled_from(FILES),
    st.lists(
        st.tuples(
            st.sampled_from([*"fdilhbBHILe?", ">f4", ">i2"]),
            st.lists(st.integers(2, 7), min_size=1, max_size=3),
            st.sampled_from(STORAGES),
            st.sampled_from(["", "g/", "g/h/"]),
        ),
        min_size=1,
        max_size=12,
    ),
)
def test_every_storage_reads_as_h5py_reads_it(tmp_path_factory, options, datasets):
    folder, rng = tmp_path_factory.mktemp("h5"), np.random.default_rng(0)
    with h5py.File(folder / "a:b.data", "w", **options) as file:
        for i, (dtype, shape, storage, group) in enumerate(datasets):
            storage = storage | ({"chunks": (2,) * len(shape)} if storage.get("chunks") == 2 else {})
            made = file.create_dataset(
                f"{group}{99 - i}", data=rng.integers(0, 99, shape).astype(dtype), **storage
            )
            made.attrs["note"] = "x" * 40 * i

    def walked(group, prefix=""):
        for name, child in group.items():
            is_group = isinstance(child, h5py.Group)
            yield from walked(child, f"{prefix}{name}/") if is_group else [(prefix + name, child[()])]

    with h5py.File(folder / "a:b.data") as file:
        wanted = dict(walked(file))
    (folder / "list").write_text("".join(f"{key} a:b.data:{key}\n" for key in wanted))
    for spec in (f"ark:{folder}/a:b.data", f"scp:{folder}/list"):
        same(feeders.open(spec, root=folder), wanted)
        same(pickle.loads(pickle.dumps(feeders.open(spec, root=folder))), wanted)


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"], file["b"] = np.ones((3, 2), "f"), np.arange(8.0, dtype="f").reshape(4, 2)
    return tmp_path / "a.h5"


@pytest.mark.parametrize("options", FILES[:3])
def test_plain_datasets_are_described_without_opening_them(tmp_path, options):
    with h5py.File(tmp_path / "a.h5", "w", **options) as file:
        file.update({code: np.ones((3, 2), code) for code in "fdilhbBHILe"})
    source = feeders.open(tmp_path / "a.h5")._open
    assert (source.locate(np.arange(11))["codec"] == record.RAW).all()


def test_a_group_is_listed_under_each_of_its_names(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["real/x"], file["alias"], file["twin"] = (
            np.ones(2),
            h5py.SoftLink("/real"),
            h5py.SoftLink("/real"),
        )
    assert list(feeders.open(tmp_path / "a.h5")) == ["alias/x", "real/x", "twin/x"]
    with h5py.File(tmp_path / "b.h5", "w") as file:
        group = file
        for _ in range(40):
            group["b"] = inner = group.create_group("a")
            group = inner
    with pytest.raises(feeders.DataError, match="limit of 100 names"):
        feeders.open(tmp_path / "b.h5")


def test_an_empty_file_is_not_an_empty_table(tmp_path):
    (tmp_path / "a.h5").touch()
    with pytest.raises(feeders.DataError, match=r"a\.h5 has no bytes"):
        feeders.open(f"ark:{tmp_path}/a.h5")


def test_threads_read_inside_a_loop_that_holds_the_lock_of_h5py(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for i in range(40):
            file.create_dataset(f"k{i:02}", data=np.full((3, 2), i), compression="gzip")
    code = """if True:
        import feeders, h5py
        table = feeders.open("a.h5")
        loader = feeders.Loader({"x": table}, batch_size=1, threads=2)
        with h5py.File("a.h5") as file:
            rows = zip(file.items(), table.values(), loader)
            print(sum((d[()] == a).all() and (a == b["x"].values).all() for (_, d), a, b in rows))
            del rows
            pairs = ((key, dataset[()]) for key, dataset in file.items())
            batches = feeders.stream({"x": pairs}, batch_size=2, buffer=4)
            print(sum(len(file[key]) for batch in batches for key in batch.ids))
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, timeout=300)
    assert done.stdout == b"40\n120\n", done.stderr


def test_links_and_unwritten_parts(path, tmp_path):
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["own"] = np.full((3, 2), 7, "f")
        file.update(soft=h5py.SoftLink("/own"), far=h5py.ExternalLink(path, "/b"), loop=h5py.SoftLink("/"))
        file["group"] = h5py.ExternalLink(path, "/")
        file.create_dataset("blank", (2, 2), "f", fillvalue=3)
        file.create_dataset("holes", (4, 2), "f", chunks=(2, 2), compression="gzip", fillvalue=5)[:2] = 1
        file["none"] = np.zeros((0, 2), "f")
    with h5py.File(tmp_path / "b.h5") as file:
        wanted = {
            name: file[name][()]
            for name in ["blank", "far", "group/a", "group/b", "holes", "none", "own", "soft"]
        }
    (tmp_path / "list").write_text("".join(f"{key} {tmp_path}/b.h5:{key}\n" for key in wanted))
    same(feeders.open(tmp_path / "b.h5"), wanted)
    same(feeders.open(tmp_path / "list"), wanted)


def test_chunks_of_a_gzipped_dataset(tmp_path):
    values = np.arange(70.0).reshape(14, 5)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        offset = file.create_dataset("a", data=values, chunks=(4, 3), compression="gzip").id.get_chunk_info(
            1
        )[2]
    [batch] = feeders.Loader({"x": feeders.open(tmp_path / "a.h5")}, batch_size=9, chunk=3)
    np.testing.assert_array_equal(batch["x"].values, values)
    with open(tmp_path / "a.h5", "r+b") as file:
        os.pwrite(file.fileno(), b"damage", offset + 9)
    with pytest.raises(DataError, match=f"key 'a'.*offset {offset} is damaged"):
        feeders.open(tmp_path / "a.h5")["a"]


def test_from_stdin(path):
    program = "import feeders; print({k: v.sum().item() for k, v in feeders.read('ark:-')})"
    said = subprocess.run(
        [sys.executable, "-c", program], input=path.read_bytes(), capture_output=True, check=True
    )
    assert said.stdout == b"{'a': 6.0, 'b': 28.0}\n"


@pytest.mark.parametrize("container", ["WAV", "FLAC"])
def test_audio_inside(tmp_path, container):
    samples = np.arange(-400, 400, dtype=np.int16)
    soundfile.write(stream := io.BytesIO(), samples, 8000, format=container)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a"] = file["b"] = np.void(stream.getvalue())
    table = feeders.open(tmp_path / "a.h5", dtype="int16")
    assert (table.kind, table["b"].rate) == ("audio", 8000)
    np.testing.assert_array_equal(table.take(["a", "b"]).padded(), [samples] * 2)


def test_bad_input_is_named(path, tmp_path):
    (tmp_path / "list").write_text(f"a {path}:a\nb {path}:lost\n")
    with pytest.raises(DataError, match=r"line 2, key 'b'.*'lost'"):
        feeders.open(tmp_path / "list")["b"]
    with pytest.raises(DataError, match="of kind 'matrix'"):
        feeders.open(path, kind="int-vector")["a"]
    table = feeders.open(path)
    os.truncate(path, path.stat().st_size - 4)
    with pytest.raises(DataError, match=r"key 'b'.*shrunk"):
        table["b"]
    del table
    with pytest.raises(DataError, match=r"a\.h5"):
        dict(feeders.open(path))


def test_a_list_whose_first_file_is_lost(path, tmp_path):
    (tmp_path / "list").write_text(f"x {tmp_path}/lost.h5:a\nb {path}:b\n")
    assert list(feeders.open(f"scp,p:{tmp_path}/list")) == ["b"]
