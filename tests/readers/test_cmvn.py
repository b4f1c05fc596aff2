import pickle
import subprocess

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st

import feeders
from feeders.readers.kaldi import cmvn as module


def kaldi(program, *arguments, cwd):
    subprocess.run([support.kaldi_program(program), *arguments], cwd=cwd, check=True, capture_output=True)


def statistics(feats):
    feats = np.asarray(feats, np.float64)
    return np.array([[*feats.sum(0), len(feats)], [*(feats**2).sum(0), 0]])


def on_disk(folder, arrays):
    for key, array in arrays.items():
        np.save(folder / f"{key}.npy", array)
    (folder / "feats.scp").write_text("".join(f"{key} {key}.npy\n" for key in arrays))
    return feeders.open(f"scp:{folder}/feats.scp", root=folder)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("norm_vars", [False, True])
@pytest.mark.parametrize("scope", ["speaker", "utterance", "text by utterance", "global", "global text"])
def test_digits_equal_apply_cmvn_to_the_bit(tmp_path, scope, norm_vars, reverse):
    folder = support.outside("digits") / "test"
    options = [f"--norm-vars={norm_vars}".lower(), f"--reverse={reverse}".lower()]
    if scope == "speaker":
        name, options = "scp:cmvn.scp", [*options, "--utt2spk=ark:utt2spk"]
        stats = feeders.open(folder / "cmvn.scp", root=folder).via(folder / "utt2spk")
    else:
        prefix = {"utterance": "ark:", "text by utterance": "ark,t:"}.get(scope, "")
        stats = name = f"{prefix}{tmp_path}/stats"
        kaldi(
            "compute-cmvn-stats", f"--binary={scope == 'global'}".lower(), "scp:feats.scp", name, cwd=folder
        )
    kaldi("apply-cmvn", *options, name, "scp:feats.scp", f"ark:{tmp_path}/out.ark", cwd=folder)
    wanted = feeders.open(tmp_path / "out.ark")
    got = feeders.cmvn(
        feeders.open(folder / "feats.scp", root=folder), stats, norm_vars=norm_vars, reverse=reverse
    )
    assert list(got) == list(wanted)
    assert [item.tobytes() for item in got.values()] == [item.tobytes() for item in wanted.values()]
    for ids, padded in feeders.Loader(
        {"x": got}, batch_size=16, shuffle=True, feed=lambda batch: (batch.ids, batch["x"].padded())
    ):
        assert padded.tobytes() == wanted.take(ids).padded().tobytes()


@given(
    st.lists(st.integers(0, 6), min_size=1, max_size=4), st.sampled_from("fdeh"), st.booleans(), st.booleans()
)
def test_every_way_of_reading_agrees(tmp_path_factory, lengths, dtype, norm_vars, stored):
    rng = np.random.default_rng(lengths)
    arrays = {f"k{i}": rng.normal(9, 5, (length, 3)).astype(dtype) for i, length in enumerate(lengths)}
    samples = {key: rng.normal(9, 5, (20, 3)) for key in reversed(arrays)}
    stats = {key: statistics(sample) for key, sample in samples.items()}
    feats = on_disk(tmp_path_factory.getbasetemp(), arrays) if stored else arrays
    table = pickle.loads(pickle.dumps(feeders.cmvn(feats, stats, norm_vars=norm_vars)))
    items = [table[key] for key in arrays]
    for (key, array), item in zip(arrays.items(), items, strict=True):
        wanted = (array - samples[key].mean(0)) / (samples[key].std(0) if norm_vars else 1)
        assert item.dtype == ("d" if dtype == "d" else "f")
        np.testing.assert_allclose(item, wanted, 0, 1e-12 if dtype == "d" else 1e-5)
    assert table.lengths.tolist() == lengths
    assert table.take(arrays) == feeders.Ragged.from_list(items)
    [padded] = feeders.Loader({"x": table}, batch_size=9, feed=lambda batch: batch["x"].padded(7))
    assert np.array_equal(padded, feeders.Ragged.from_list(items).padded(7))
    undone = feeders.cmvn(table, stats, norm_vars=norm_vars, reverse=True)
    np.testing.assert_allclose(undone.take(arrays).values, np.concatenate(list(arrays.values())), atol=1e-4)


def test_cropping_leaves_the_padding_zero(tmp_path):
    feats = on_disk(tmp_path, {"a": np.arange(5.0)[:, None], "b": np.arange(10.0, 14)[:, None]})

    def crop(batch):
        return batch["x"]._crop(np.array([1, 3]), np.array([3, 1])).padded()

    [padded] = feeders.Loader({"x": feeders.cmvn(feats, [[200, 2]])}, batch_size=2, feed=crop)
    assert padded[..., 0].tolist() == [[-99, -98, -97], [-87, 0, 0]]


def test_dense_fields_are_normalised_and_the_input_is_kept():
    feats = {"a": np.ones((2, 1), np.float32)}
    assert feeders.dense(feeders.cmvn(feats, [[8, 2]])).take(["a"]).tolist() == [[[-3], [-3]]]
    assert feats["a"].tolist() == [[1], [1]]


def test_many_statistics_are_read_with_each_batch(monkeypatch):
    monkeypatch.setattr(module, "_HELD", 1)
    feats = dict.fromkeys("abc", np.zeros((1, 1)))
    table = feeders.cmvn(feats, {"c": [[0, 0]], "b": [[6, 2]], "a": [[1, 1]]})
    assert table.take(["b", "a"]).values.tolist() == [[-3], [-1]]
    with pytest.raises(feeders.DataError, match="key 'c': the statistics have a count of 0"):
        table["c"]


@pytest.mark.parametrize(
    ("stats", "message"),
    [
        ({"a": np.ones((2, 3))}, "no CMVN statistics for 'b'"),
        ({"a": np.ones((2, 3)), "b": np.zeros((2, 3))}, "key 'b': the statistics have a count of 0"),
        (np.ones((1, 3)), "only one row"),
        (np.ones(3), r"2 x \(columns \+ 1\)"),
        (np.ones((3, 3)), r"2 x \(columns \+ 1\)"),
        (np.full((2, 3), np.nan), "NaN"),
        (np.ones((2, 4)), r"key 'a': the features have shape \(5, 2\).*for 3 columns"),
    ],
)
def test_bad_statistics(tmp_path, stats, message):
    feats = on_disk(tmp_path, dict.fromkeys("ab", np.ones((5, 2), np.float32)))
    with pytest.raises(feeders.DataError, match=message):
        feeders.cmvn(feats, stats, norm_vars=True).take(feats)
