from functools import partial

import numpy as np
import pytest
from corpus import frames, ids, speech
from hypothesis import given
from hypothesis import strategies as st

import feeders
from feeders import DataError, Loader


def keys(loader):
    return sorted(key for batch in ids(loader) for key in batch)


def test_missing_keys():
    fields = speech(20)
    fields["label"] = dict(reversed(list(fields["label"].items())[7:])) | {"other": [1]}
    with pytest.raises(DataError, match=r"7 of 20 items have no 'label'.*'u0000', .* and 2 more"):
        Loader(fields, batch_size=4)
    loader = Loader(fields, batch_size=4, missing="skip")
    assert loader.stats.dropped == 7
    assert keys(loader) == list(fields["feats"])[7:]
    assert all(np.array_equal(b["label"][0], fields["label"][b.ids[0]]) for b in loader)


def test_items_over_a_cap():
    fields = {"feats": frames([5, 11, 10]), "label": frames([9, 1, 1])}
    with pytest.raises(DataError, match=r"1 of 3 items has .*max_frames, 10 \(up to 11\): 'u0001'"):
        Loader(fields, max_frames=10)
    with pytest.raises(DataError, match=r"'label' longer than its cap.*'u0000'"):
        Loader(fields, max_frames=20, caps={"label": 8})
    assert keys(Loader(fields, max_frames=10, caps={"label": 8}, too_long="skip")) == ["u0002"]


def test_aligned_fields_are_clipped_within_the_tolerance():
    fields = {"feats": frames([5, 6, 7, 8]), "ali": frames([5, 8, 6, 4])}
    with pytest.raises(DataError, match=r"3 of 4 .*'u0001'.*The first has 6 and 8"):
        Loader(fields, batch_size=4, aligned=["ali"])
    [batch] = Loader(fields, batch_size=4, aligned=["ali"], tolerance=2, misaligned="skip")
    assert batch["feats"] == batch["ali"] == feeders.Ragged.from_list(frames([5, 6, 6]).values())


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_ctc_problems_surface_when_planning(framework):
    verbs = pytest.importorskip(f"feeders.{framework}")
    labels = dict(zip(frames([0] * 5), [[1, 2], [1, 1], [9], [], [1, 1]], strict=True))
    fields = {"feats": frames([4, 4, 4, 4, 6]), "label": labels}
    feed = partial(verbs.ctc, blank=9, output_lengths=lambda lengths: lengths // 2)
    with pytest.raises(DataError, match=r"2 of 5 .*'u0001', 'u0002'.*need 3 frames, but it has 2"):
        Loader(fields, batch_size=2, feed=feed)
    assert keys(Loader(fields, batch_size=2, feed=feed, unalignable="skip")) == ["u0000", "u0003", "u0004"]
    assert len(keys(Loader(fields, batch_size=2, ctc={"blank": 9}, unalignable="skip"))) == 4
    if framework == "paddle":
        padded = partial(feed, layout="padded")
        assert keys(Loader(fields, batch_size=2, feed=padded, unalignable="skip")) == ["u0000", "u0004"]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.integers(1, 20), st.integers(0, 7))
def test_chunks_cover_every_frame_once_and_cut_aligned_fields_alike(tmp_path_factory, lengths, size, method):
    folder, feats = tmp_path_factory.mktemp("chunks"), frames(lengths, 17)
    for name, items, compress in [
        ("a", feats, method),
        ("b", {k: np.arange(len(v) + 1) for k, v in feats.items()}, 0),
    ]:
        with feeders.write(f"ark:{folder}/{name}", compress=compress or False) as writer:
            writer.update(items)
    table = feeders.open(f"ark:{folder}/a")
    speaker = feeders.dense({key: item[0, :1] for key, item in feats.items()})
    fields = {"feats": table, "ali": feeders.open(f"ark:{folder}/b"), "speaker": speaker}
    seen = []
    for batch in Loader(fields, max_frames=20, shuffle=True, chunk=size, aligned="ali", tolerance=1):
        for name, chunk, ali, vector in zip(batch.ids, *batch.values(), strict=True):
            key = name.partition("[")[0]
            assert name == f"{key}[{ali[0]}:{ali[-1] + 1}]"
            assert len(ali) == size or ali[-1] == len(feats[key]) - 1
            np.testing.assert_array_equal(chunk, table[key][ali])
            assert vector == feats[key][0, 0]
            seen += [(key, frame) for frame in ali]
    assert sorted(seen) == [(key, frame) for key, item in feats.items() for frame in range(len(item))]


def test_a_chunk_never_comes_with_the_whole_items_label():
    with pytest.raises(ValueError, match="how to cut the field 'label'"):
        Loader(speech(), batch_size=2, chunk=5)


def noisy(item, rng):
    item["feats"] += rng.normal(size=item["feats"].shape)
    return item | {"label": item["label"][:1], "gain": rng.random()}


def test_a_transform_depends_on_seed_epoch_and_key_alone():
    def gains(epoch=0, **options):
        loader = Loader(fields, transform=noisy, **options)
        loader.set_epoch(epoch)
        return {key: gain for batch in loader for key, gain in zip(batch.ids, batch["gain"], strict=True)}

    fields = speech()
    first = gains(batch_size=3)
    assert first == gains(max_frames=200, shuffle=True, threads=3)
    assert (
        len({*first.values(), *gains(1, batch_size=3).values(), *gains(seed=1, batch_size=3).values()}) == 180
    )
    np.testing.assert_equal(fields, speech())


def test_a_transform_keeps_a_fields_ragged_axis():
    images = feeders.ragged({"a": np.ones((1, 2, 3)), "b": np.ones((1, 2, 5))}, axis=-1)
    [batch] = Loader({"pixel": images}, batch_size=2, transform=lambda item, _: {"pixel": item["pixel"][0]})
    assert batch["pixel"].padded().shape == (2, 2, 5)


def test_mistakes_are_not_passed_over():
    with pytest.raises(DataError, match="60 of 60 items have no 'label'"):
        Loader(speech() | {"label": {"other": [1]}}, batch_size=2, missing="skip")
    with pytest.raises(TypeError, match="output_length"):
        Loader(speech(), batch_size=2, ctc={"blank": 9, "output_length": abs})
    with pytest.raises(ValueError, match="blank must be"):
        Loader(speech(), batch_size=2, ctc={"blank": -1})
    fields = {"x": frames([4]), "y": frames([4])}
    with pytest.raises(DataError, match="key 'u0000' with unaligned lengths"):
        list(
            Loader(fields, batch_size=2, aligned="y", transform=lambda item, _: item | {"x": item["x"][::2]})
        )


def test_labels_that_are_all_empty_lists_stay_integers():
    assert Loader({"label": {"a": [], "b": []}}, batch_size=2).peek()["label"].dtype == np.int64
