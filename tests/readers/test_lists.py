import csv
import fractions
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import feeders


def listed(folder, text, columns, **options):
    (folder / "list.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return feeders.open_list(folder / "list.txt", columns, root=folder, **options)


def plain(fields):
    return {name: [np.asarray(value).tolist() for value in table.values()] for name, table in fields.items()}


def only(folder, name):
    return listed(folder, name, "path")["path"]


def test_fields_are_ready_for_a_loader(tmp_path):
    mels = [np.full((rows, 2), rows, np.float32) for rows in (3, 1)]
    for i, mel in enumerate(mels):
        np.save(tmp_path / f"{i}.npy", mel)
    text = '7|0.npy|He said "née".|0.5|1 2 3|x\n-8|1.npy||1e-2|4, 5|y\n'
    fields = listed(tmp_path, text, "speaker:int|mel:path|text|weight:float|ids:ints|_")
    assert list(fields) == ["mel", "speaker", "text", "weight", "ids"]
    assert fields["text"].lengths.tolist() == [14, 0]
    [batch] = feeders.Loader(pickle.loads(pickle.dumps(fields)), batch_size=2)
    assert batch.ids == ["0.npy", "1.npy"]
    assert batch["mel"] == feeders.Ragged.from_list(mels)
    assert batch["text"].tolist() == ['He said "née".', ""]
    assert batch["ids"] == feeders.Ragged.from_list([[1, 2, 3], [4, 5]])
    np.testing.assert_array_equal(batch["speaker"], np.array([7, -8]), strict=True)
    np.testing.assert_array_equal(batch["weight"], np.array([0.5, 0.01], np.float32), strict=True)


def test_audio_to_a_feed(tmp_path):
    pytest.importorskip("torch")
    import feeders.torch

    samples = np.arange(-50, 50, dtype=np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 8000)
    soundfile.write(tmp_path / "b c.flac", samples[:60], 8000)
    fields = listed(tmp_path, "a.wav|one|1\nb c.flac|two|2", "path|text|speaker:int")
    assert fields["path"].rate("b c.flac") == 8000
    [feed] = feeders.Loader(fields, batch_size=2, feed=feeders.torch.feed)
    assert (feed["path"] * 32768).tolist() == [samples.tolist(), samples[:60].tolist() + [0] * 40]
    assert (feed["speaker"].tolist(), feed.meta["text"]) == ([1, 2], ["one", "two"])
    assert np.array_equal(listed(tmp_path, "a.wav", "path", dtype="int16")["path"]["a.wav"].samples, samples)
    with pytest.raises(ValueError, match="audio is read as"):
        listed(tmp_path, "a.wav", "path", dtype="int32")


def test_keys(tmp_path):
    assert list(listed(tmp_path, "a|x\nb|y\n\na|z", "path|text")["text"]) == ["a", "b", "a#4"]
    assert list(listed(tmp_path, "x\n\ny", "text")["text"]) == ["1", "3"]
    assert dict(listed(tmp_path, "x|a\ny|b", "text|id:key")["text"]) == {"a": "x", "b": "y"}
    with pytest.raises(feeders.DataError, match="line 3: duplicate 'a', first seen on line 1"):
        listed(tmp_path, "a|x\nb|y\na|z", "key|text")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeffa|b c|1\r\n\r\n||2\r\n||\r\n", {}),
        (" a | b c | 1 \n| |+2", {}),
        ("One|Two|N\na|b c|1\n||2\n", {}),
        ("Some title\na|b c|1\n||2\n", {"header": True}),
        ("a\tb c\t1\r\n\t\t2\r\n", {"separator": "\t"}),
        ("\ufeffa¦¦b c¦¦1\n¦¦¦¦2", {"separator": "¦¦"}),
    ],
)
def test_as_people_save_them(tmp_path, text, options):
    fields = listed(tmp_path, text, "one|two|n:int", **options)
    assert plain(fields) == {"one": ["a", ""], "two": ["b c", ""], "n": [1, 2]}


@given(
    st.lists(st.lists(st.text('a",|\t', max_size=4), min_size=3, max_size=3), max_size=3),
    st.sampled_from(",|\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_csv_quoting(tmp_path_factory, rows, separator, quoting):
    csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting).writerows(rows)
    got = listed(tmp_path_factory.getbasetemp(), text.getvalue(), "x|y|z", separator=separator, quoted=True)
    wanted = [tuple(map(str.strip, row)) for row in rows]
    assert list(zip(*plain(got).values(), strict=True)) == list(filter(any, wanted))


def test_quotes_are_text_unless_they_look_like_csv(tmp_path):
    literal = ['"No"', '"No," he said, "no."', '"Unclosed']
    assert plain(listed(tmp_path, "".join(f"k|{text}\n" for text in literal), "_|text"))["text"] == literal
    for line in 'k|"He said ""no""."', '"k"|"No"', 'k|"a|b"':
        with pytest.raises(feeders.DataError, match=r"line 1: .*quoted=True"):
            listed(tmp_path, line, "key|text")
    assert plain(listed(tmp_path, 'k|"a""b"', "key|text", quoted=False)) == {"text": ['"a""b"']}
    with pytest.raises(feeders.DataError, match="line 1: the quoting is not CSV's"):
        listed(tmp_path, 'k|"a\nb"', "key|text", quoted=True)


def test_a_header_in_another_order_is_refused(tmp_path):
    with pytest.raises(feeders.DataError, match="line 1: the header has the columns"):
        listed(tmp_path, "speaker|text\nAnn|Hello", "text|speaker")


def test_a_long_line_without_spaces(tmp_path):
    assert plain(listed(tmp_path, "a|" + "字" * 5000, "key|text")) == {"text": ["字" * 5000]}


@given(
    st.lists(
        st.tuples(*[st.text("aé字\"' ,:[]\u3000", max_size=4)] * 2, st.integers(-(10**17), 10**17)),
        max_size=5,
    ),
    st.sampled_from(["|", "\t", ";;"]),
    st.permutations(range(3)),
)
def test_columns_round_trip(tmp_path_factory, rows, separator, order):
    text = "".join(separator.join(str(row[i]) for i in order) + "\n" for row in rows)
    columns = [("x", "y", "n:int")[i] for i in order]
    got = plain(listed(tmp_path_factory.getbasetemp(), text, columns, separator=separator))
    x, y, n = ([row[i] for row in rows] for i in range(3))
    assert got == {"x": [s.strip(" ") for s in x], "y": [s.strip(" ") for s in y], "n": n}


def test_a_list_of_several_blocks(tmp_path):
    fields = listed(tmp_path, "".join(f"{'x' * 50}{i}|{i}\n" for i in range(50_000)), "text|n:int")
    assert (fields["text"]["50000"], fields["n"]["50000"]) == ("x" * 50 + "49999", 49_999)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"b|x|y|1|1", r"an extra separator '\|' gives 5 columns, not 4"),
        (b"b|x|1|1|", "an extra separator"),
        (b"b|x|1", r"a missing separator '\|' gives 3 columns, not 4"),
        (b"|x|1|1", "'path' must be the name of a file"),
        (b"b|\xe9|1|1", "'text' is not UTF-8"),
        *[
            (b"b|x|%b|1" % n, "'n' must be a whole number")
            for n in (b"", b"1.0", b"1,000", b"1-2", b"9" * 19)
        ],
        *[(b"b|x|1|%b" % w, "'w' must be a number") for w in (b"", b"0,5", b"1e39", b"nan", b"1 2", b"-")],
    ],
)
def test_bad_lines_are_named(tmp_path, line, message):
    with pytest.raises(feeders.DataError, match=f"list.txt, line 3: .*{message}"):
        listed(tmp_path, b"a|x|1|1\n\n" + line, "path|text|n:int|w:float")


@pytest.mark.parametrize("columns", ["a|a", "a:str", "a||b", "key", "_", "key|b:key|c", []])
def test_bad_declarations(tmp_path, columns):
    with pytest.raises(ValueError, match="the column"):
        listed(tmp_path, "", columns)


def test_an_entry_is_only_ever_a_path(tmp_path):
    for name in ("touch ran |", "a:12", "a[0:1]"):
        table = listed(tmp_path, name, "path", separator="\t")["path"]
        with pytest.raises(feeders.DataError, match=r"line 1.*No such file"):
            table[name]
        with (tmp_path / name).open("wb") as stream:
            np.save(stream, [1, 2, 3])
        assert listed(tmp_path, name, "path", separator="\t")["path"][name].tolist() == [1, 2, 3]
    assert not (tmp_path / "ran").exists()


@given(
    st.sampled_from([*"?bBhHiIlLefdF", ">f4", ">i2"]),
    st.lists(st.integers(1, 12), max_size=2),
    st.lists(st.integers(0, 11), min_size=1, max_size=3),
    st.sampled_from("CF"),
)
def test_npy_files_equal_numpy(tmp_path_factory, dtype, step, lengths, order):
    folder, rng = tmp_path_factory.getbasetemp(), np.random.default_rng(0)
    arrays = [rng.integers(0, 100, (length, *step)).astype(dtype, order) for length in lengths]
    for i, array in enumerate(arrays):
        np.save(folder / f"{i}.npy", array)
    table = listed(folder, "\n".join(f"{i}.npy" for i in range(len(arrays))), "path")["path"]
    for got, array in zip(table.values(), arrays, strict=True):
        np.testing.assert_array_equal(got, array.astype(array.dtype.newbyteorder("=")), strict=True)
    assert table.lengths.tolist() == lengths
    assert np.array_equal(table.take(table).values, np.concatenate(arrays))


def test_bad_npy_files(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((3, 2), np.float32))
    data = (tmp_path / "a.npy").read_bytes()
    for size in range(1, len(data)):
        (tmp_path / "a.npy").write_bytes(data[:size])
        with pytest.raises(feeders.DataError, match="line 1"):
            only(tmp_path, "a.npy")["a.npy"]
    (tmp_path / "a.npy").write_bytes(data[:7] + b"\x08" + data[8:])
    with pytest.raises(feeders.DataError, match=r"a\.npy has a damaged .* version is \(1, 8\)"):
        feeders.load(tmp_path / "a.npy")
    np.save(tmp_path / "a.npy", np.ones((4, 0)))
    with pytest.raises(feeders.DataError, match=r"a\.npy: the item has shape \(4, 0\)"):
        feeders.load(tmp_path / "a.npy")
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(feeders.DataError, match="pickled objects"):
        only(tmp_path, "a.npy")["a.npy"]
    np.savez(tmp_path / "a.npz", [1])
    with pytest.raises(feeders.DataError, match="npz archive"):
        only(tmp_path, "a.npz")["a.npz"]


def test_a_file_that_grew_after_indexing_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((3, 2)))
    table = only(tmp_path, "a.npy")
    assert table.lengths.tolist() == [3]
    np.save(tmp_path / "a.npy", np.ones((4, 2)))
    with pytest.raises(feeders.DataError, match="changed"):
        table["a.npy"]


def tensors(torch):
    base = torch.arange(70_000 * 3).reshape(-1, 3) % 100
    yield from (
        base[:300].to(getattr(torch, name)) for name in ("float16", "float64", "int8", "bool", "complex64")
    )
    base = base.float()
    yield from (base, base[113:200], base[:9].T, base[::7, 1], base[:0], base[1, 1], base[:1].expand(5, 3))
    yield from (base[:8].reshape(2, 2, 3, 2), base[:4].clone().requires_grad_())


def test_ordinary_pt_files_are_read_without_pytorch(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.delattr(torch, "load")
    for tensor in tensors(torch):
        torch.save(tensor, tmp_path / "a.pt")
        table, wanted = only(tmp_path, "a.pt"), tensor.numpy(force=True)
        np.testing.assert_array_equal(table["a.pt"], wanted, strict=True)
        assert not wanted.ndim or np.array_equal(table.take(["a.pt"]).values, wanted)
    code = (
        f"import feeders, sys; print(feeders.load({str(tmp_path / 'a.pt')!r}).shape, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(4, 3) False\n"


def test_other_pt_files_go_through_pytorch(tmp_path):
    torch = pytest.importorskip("torch")
    base = torch.arange(6.0).reshape(3, 2)
    for tensor in base.bfloat16(), torch.nn.Parameter(base), torch.complex(base, -base).conj().imag:
        torch.save(tensor, tmp_path / "a.pt")
        np.testing.assert_array_equal(only(tmp_path, "a.pt").take(["a.pt"]).values, base.numpy(), strict=True)


def test_bad_pt_files(tmp_path):
    torch = pytest.importorskip("torch")
    for value, message in [
        (fractions.Fraction(1, 2), "more than weights"),
        ({"mel": torch.ones(2)}, "holds a dict"),
        (torch.ones(1).expand(1 << 20, 1 << 20), "claims shape"),
        (torch.ones(1).bfloat16().expand(1 << 20, 1 << 20), "claims shape"),
    ]:
        torch.save(value, tmp_path / "a.pt")
        with pytest.raises(feeders.DataError, match=f"line 1.*{message}"):
            only(tmp_path, "a.pt")["a.pt"]
    torch.save(torch.ones(2), tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(feeders.DataError, match=r"PyTorch before 1\.6"):
        only(tmp_path, "a.pt")["a.pt"]
    torch.save(torch.ones(200, 3), tmp_path / "a.pt")
    data = (tmp_path / "a.pt").read_bytes()
    assert data.count(b"K\xc8K\3\x86") == 1
    for damaged in data[:2000], data[:1500] + data[1600:], data.replace(b"K\xc8K\3\x86", b"K\xc9K\3\x86"):
        (tmp_path / "a.pt").write_bytes(damaged)
        with pytest.raises(feeders.DataError, match="line 1"):
            only(tmp_path, "a.pt")["a.pt"]
