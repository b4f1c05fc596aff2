"""Kaldi's objects: read back, read by Kaldi, and equal to Kaldi's own bytes."""

import gzip
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from writers.tables import KINDS, assert_holds, save, table

import feeders

PROGRAMS = {
    "matrix": "copy-feats",
    "vector": "copy-vector",
    "int-vector": "copy-int-vector",
    "posterior": "copy-post",
    "audio": "wav-copy",
}


@pytest.mark.parametrize("mode", "bt")
@pytest.mark.parametrize("kind", KINDS)
def test_round_trip(kind, mode):
    save(f"ark,scp,{mode}:a.ark,a.scp", items := table(kind))
    assert_holds("ark:a.ark", items, kind=kind)
    assert_holds("scp:a.scp", items, kind=kind)
    assert sorted(os.listdir()) == ["a.ark", "a.scp"]


@pytest.mark.parametrize("kind", PROGRAMS)
def test_kaldi_reads_both_modes_and_writes_the_same_bytes(kind, kaldi):
    save("ark,scp:a.ark,a.scp", table(kind))
    specs = ["ark:a.ark", "scp:a.scp"]
    if kind != "audio":
        save("ark,t,scp:t.ark,t.scp", table(kind))
        specs += ["ark:t.ark", "scp:t.scp"]
    for spec in specs:
        kaldi(PROGRAMS[kind], spec, "ark,scp:k.ark,k.scp")
        assert Path("k.ark").read_bytes() == Path("a.ark").read_bytes()
        assert Path("k.scp").read_text().replace("k.ark", "a.ark") == Path("a.scp").read_text()


def test_kaldi_reads_tokens(kaldi):
    save("ark:spk2utt", {"s1": "a  b\n", "s2": ["c"]})
    save("ark:a.ark", {key: np.ones((n, 2)) for key, n in zip("abc", (1, 2, 4), strict=True)})
    kaldi("compute-cmvn-stats", "--spk2utt=ark:spk2utt", "ark:a.ark", "ark:stats")
    assert {key: stats[0, -1] for key, stats in feeders.read("ark:stats")} == {"s1": 3, "s2": 4}


@pytest.mark.parametrize("mode", "bt")
@pytest.mark.parametrize("kind", ["matrix", "vector"])
def test_doubles(kind, mode, kaldi):
    save(f"ark,{mode}:a.ark", items := table(kind, dtype=np.float64))
    assert_holds("ark:a.ark", items, kind=kind, dtype="float64")
    kaldi(PROGRAMS[kind], "ark:a.ark", "ark:k.ark")
    assert_holds("ark:k.ark", {key: item.astype(np.float32) for key, item in items.items()})


def test_text_is_kaldis_where_seven_digits_are_enough(kaldi):
    row = [0, -0.0, 1, -2.5, 0.1, 1e-4, 1e-5, 1.234567e-4, 1234567, 1e7, 1e6, 1.5e20, 100, 0.001, 1e-30, 1e38]
    matrix = np.array([row, row[::-1]], np.float32)
    tables = {"matrix": {"a": matrix, "e": matrix[:0]}, "vector": {"a": matrix[0], "e": matrix[0, :0]}}
    tables |= {"int-vector": table("int-vector"), "posterior": {"a": [[(1, 0.5), (2, 0.25)], []], "e": []}}
    for kind, items in tables.items():
        save("ark:a.ark", items, kind=kind)
        save("ark,t:t.ark", items, kind=kind)
        assert Path("t.ark").read_bytes() == kaldi(PROGRAMS[kind], "ark:a.ark", "ark,t:-")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_text_loses_no_bit(dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    twos = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp))
    tens = [float(f"1e{n}") for n in range(int(np.log10(twos[0])), int(np.log10(info.max)) + 1)]
    edges = np.concatenate([twos, tens, [0, 7.038531e-26, np.inf], rng.normal(size=10_000)]).astype(dtype)
    near = [np.nextafter(edges, dtype(toward)) for toward in (0, np.inf)]
    values = np.frombuffer(rng.bytes(1_200_000), dtype)
    values = np.concatenate([values[~np.isnan(values)], edges, -edges, *near])
    save("ark,t:t.ark", {"a": values, "n": dtype([np.nan, -np.nan, 0.1])})
    assert dict(feeders.read("ark:t.ark", dtype=dtype))["a"].tobytes() == values.tobytes()
    words = Path("t.ark").read_text().split()
    assert np.array(list(map(float, words[2:-7])), dtype).tobytes() == values.tobytes()
    assert words[-4:-1] == ["nan", "nan", "0.1"]


def awkward_matrices():
    rng = np.random.default_rng(1)
    for rows in [*range(1, 13), 31, 127, 128, 129, 700]:
        for cols in (1, 3, 16, 17, 40):
            noise = rng.normal(size=(rows, cols))
            yield from (noise * 10.0 ** rng.integers(-30, 30), 1000 + noise * 1e-4, rng.random((rows, cols)))
            yield from (np.rint(noise), np.rint(noise * 200), np.rint(noise * 30000), np.maximum(noise, 0))
            yield np.full((rows, cols), rng.choice([0, -0.0, -1, 3.7, 1e30]))
            yield noise * 10.0 ** rng.integers(-6, 6, cols) + rng.integers(-2, 3, cols)
            yield rng.choice([0.0, -0.0, 1.0], (rows, cols))
    yield from (rng.normal(size=(70_001, 2)), rng.normal(size=(9, 3000)), rng.normal(size=(20, 4)) * 1e-41)


@pytest.mark.parametrize("method", [True, 1, 2, 3, 4, 5, 6, 7])
def test_compressed_bytes_are_kaldis(method, kaldi):
    items = {f"m{i}": matrix for i, matrix in enumerate(awkward_matrices())}
    save("ark:plain.ark", items)
    save("ark,scp:a.ark,a.scp", items, compress=method)
    kaldi(
        "copy-feats", "--compress", f"--compression-method={method:d}", "ark:plain.ark", "ark,scp:k.ark,k.scp"
    )
    assert Path("k.scp").read_text().replace("k.ark", "a.ark") == Path("a.scp").read_text()
    assert Path("a.ark").read_bytes() == Path("k.ark").read_bytes()


def test_every_code_decodes_as_in_kaldi_on_every_scale(kaldi):
    rng, codes = np.random.default_rng(2), bytes(range(256)) * 11
    with open("a.ark", "wb") as ark:
        for i, scale in enumerate(10.0 ** np.arange(-44, 37, 0.25)):
            marks = np.sort(rng.integers(0, rng.choice([9, 1 << 16]), (11, 4), np.uint16)).tobytes()
            head = struct.pack("<ffii", rng.normal() * scale * (i % 3), scale, 256, 11)
            ark.write(b"m%d \0BCM " % i + head + marks + codes)
    kaldi("copy-feats", "ark:a.ark", "ark:k.ark")
    for (key, ours), (_, theirs) in zip(feeders.read("ark:a.ark"), feeders.read("ark:k.ark"), strict=True):
        assert ours.tobytes() == theirs.tobytes(), key


def test_an_empty_matrix_is_not_compressed(kaldi):
    save(
        "ark:a.ark",
        {"e": np.zeros((0, 3), np.float32), "f": np.zeros((2, 0)), "a": [[1.0, 2]]},
        compress=True,
    )
    assert Path("a.ark").read_bytes().startswith(b"e \0BFM \4\0\0\0\0\4\0\0\0\0f \0BFM ")
    assert kaldi("feat-to-len", "ark:a.ark", "ark,t:-").split() == b"e 0 f 0 a 1".split()


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("wspec", ["ark,scp:a.ark,a.scp", "ark:| cat > a.ark", "ark:a.ark.gz"])
def test_many_blocks_keep_their_order_though_the_caller_reuses_its_array(wspec, compress, monkeypatch):
    rng, room = np.random.default_rng(2), np.empty((300, 13), np.float32)
    items = {f"u{i}": rng.random((n, 13), np.float32) for i, n in enumerate(rng.integers(1, 300, 400))}
    save("ark:whole.ark", items, compress=compress)

    def reusing():
        for key, item in items.items():
            room[: len(item)] = item
            yield key, room[: len(item)]

    monkeypatch.setattr("feeders.writers.blocks.BLOCK", 12_000)
    save(wspec, reusing(), compress=compress)
    for name in set(os.listdir()) - {"whole.ark"}:
        assert_holds(name, dict(feeders.read("ark:whole.ark")))


KEYS = st.text(st.characters(min_codepoint=33, exclude_characters="\x7f\ufeff", codec="utf-8"), min_size=1)
MATRICES = hnp.arrays(np.float32, hnp.array_shapes(min_dims=2, max_dims=2))


@given(st.dictionaries(KEYS, MATRICES, max_size=4), st.sampled_from("bt"))
def test_any_keys_and_floats(tmp_path_factory, items, mode):
    path = tmp_path_factory.mktemp("any") / "a"
    save(f"ark,scp,{mode}:{path}.ark,{path}.scp", items)
    assert_holds(f"ark:{path}.ark", items, kind="matrix")
    assert_holds(f"scp:{path}.scp", items, kind="matrix")


@pytest.mark.parametrize("kind", ["matrix", "vector", "int-vector", "audio"])
def test_kaldiio_in_both_directions(kind):
    kaldiio = pytest.importorskip("kaldiio")
    items = {key: item for key, item in table(kind).items() if key != "empty"}
    theirs, options = items, {}
    if kind == "audio":
        items = {key: feeders.Audio((a.samples * 32768).astype(np.int16), a.rate) for key, a in items.items()}
        theirs, options = {key: (a.rate, a.samples) for key, a in items.items()}, {"dtype": "int16"}
    save("ark,scp:a.ark,a.scp", theirs)
    np.testing.assert_equal(dict(kaldiio.load_ark("a.ark")), theirs)
    np.testing.assert_equal(dict(kaldiio.load_scp("a.scp")), theirs)
    kaldiio.save_ark("k.ark", theirs, scp="k.scp")
    assert_holds("scp:k.scp", items, **options)
    if kind == "matrix":
        save("ark,t:t.ark", items)
        np.testing.assert_equal(dict(kaldiio.load_ark("t.ark")), items)
        for method in (2, 3, 5):
            save("ark:c.ark", items, compress=method)
            kaldiio.save_ark("k.ark", items, compression_method=method)
            for found in (kaldiio.load_ark("c.ark"), feeders.read("ark:k.ark")):
                np.testing.assert_allclose(
                    np.vstack([m for _, m in found]), np.vstack([*items.values()]), atol=0.03
                )


@pytest.mark.parametrize(("dtype", "compress"), [("f", False), ("d", False), ("f", 2), ("f", 3)])
@pytest.mark.parametrize("wspec", ["ark,scp:{0}.ark,{0}.scp", "ark:{0}.ark.gz"])
def test_a_whole_table_is_written_as_its_items_are(dtype, compress, wspec, monkeypatch):
    monkeypatch.setattr("feeders.writers.runs._VALUES", 2000)
    rng = np.random.default_rng(3)
    items = {f"é{i}": rng.normal(size=(rng.integers(1, 90), 7)).astype(dtype) for i in range(300)}
    save("ark,scp:in.ark,in.scp", items, compress=compress)
    table = feeders.open("scp:in.scp")
    with feeders.write(wspec.format("a")) as writer:
        writer.update(table)
        writer["last"] = last = np.ones((2, 7), dtype)
    save(wspec.format("b"), dict(table.items()) | {"last": last})
    if "gz" in wspec:
        assert gzip.decompress(Path("a.ark.gz").read_bytes()) == gzip.decompress(
            Path("b.ark.gz").read_bytes()
        )
    else:
        assert Path("a.ark").read_bytes() == Path("b.ark").read_bytes()
        assert Path("a.scp").read_text() == Path("b.scp").read_text().replace("b.ark", "a.ark")


def test_a_whole_table_stops_at_its_first_duplicate(monkeypatch):
    monkeypatch.setattr("feeders.writers.runs._VALUES", 100)
    save("ark:in.ark", {f"k{i}": np.full((2, 3), i, "f") for i in range(99)})
    with feeders.write("ark:a.ark") as writer:
        writer["k40"] = np.ones((1, 3), "f")
        with pytest.raises(feeders.DataError, match="key 'k40': duplicate"):
            writer.update(feeders.open("ark:in.ark"))
    assert list(feeders.open("ark:a.ark")) == ["k40", *(f"k{i}" for i in range(40))]
