"""What every feeder gives, in every layout."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feeders import Batch, DataError, Ragged

FEATS = Ragged(np.arange(1, 15, dtype=np.float32).reshape(7, 2), [0, 3, 4, 7])


def batch(label=([1, 1], [2], [3]), **more):
    labels = Ragged.from_list(label).astype("int32")
    return Batch({"feats": FEATS, "label": labels, **more}, ["a", "b", "c"])


class Padded:
    """A feeder whose verbs give padded NumPy arrays."""

    def __init__(self, name):
        self.module = pytest.importorskip(f"feeders.{name}")
        self.options = {"layout": "padded"} if name == "paddle" else {}

    def __getattr__(self, verb):
        def call(*args, **options):
            feed = getattr(self.module, verb)(*args, **options, **self.options)
            feed.update({name: tensor.numpy() for name, tensor in feed.items()})
            return feed

        return call


@pytest.fixture(params=["torch", "paddle"], scope="module")
def feeder(request):
    return Padded(request.param)


def equal(found, wanted, dtype):
    np.testing.assert_array_equal(found, np.array(wanted, dtype), strict=True)


def test_feed(feeder):
    words = Ragged.from_list([("x", "y"), (), ("z",)])
    feed = feeder.feed(batch(speaker=np.array([4, 5, 6], ">i2"), words=words))
    assert " ".join(feed) == "feats feats_lengths feats_mask label label_lengths label_mask speaker"
    assert (feed.ids, feed.meta) == (["a", "b", "c"], {"words": [("x", "y"), (), ("z",)]})
    equal(feed["feats"][..., 0], [[1, 3, 5], [7, 0, 0], [9, 11, 13]], "float32")
    equal(feed["feats_lengths"], [3, 1, 3], "int64")
    equal(feed["feats_mask"], [[1, 1, 1], [1, 0, 0], [1, 1, 1]], bool)
    equal(feed["label"], [[1, 1], [2, 0], [3, 0]], "int64")
    equal(feed["speaker"], [4, 5, 6], "int64")


def test_time_major_and_multiple(feeder):
    feed = feeder.ctc(batch(), blank=0, time_major=True, multiple=4)
    equal(feed["feats"][..., 0], [[1, 7, 9], [3, 0, 11], [5, 0, 13], [0, 0, 0]], "float32")
    equal(feed["feats_mask"], feed["feats"][..., 0], bool)
    equal(feed["label"][:, :2], [[1, 1], [2, 0], [3, 0]], "int32" if feeder.options else "int64")


def test_attention(feeder):
    feed = feeder.attention(batch([[4, 5], [], [6]]), sos=1, eos=2)
    assert "label" not in feed
    equal(feed["label_in"], [[1, 4, 5], [1, 0, 0], [1, 6, 0]], "int64")
    equal(feed["label_out"], [[4, 5, 2], [2, 0, 0], [6, 2, 0]], "int64")
    equal(feed["label_out_lengths"], [3, 1, 2], "int64")


def test_beam_init(feeder):
    feed = feeder.beam_init({"feats": FEATS}, sos=7, score=1.0)
    assert list(feed)[3:] == ["init_ids", "init_scores"]
    equal(feed["init_ids"], [[7]] * 3, "int64")
    equal(feed["init_scores"], [[1]] * 3, "float32")


@pytest.mark.parametrize(
    ("label", "options", "said"),
    [
        ([[1], [2, 3], [3]], {}, "key 'b' .* need 2 frames, but it has 1"),
        ([[1], [2], [3, 3, 4]], {}, "key 'c' .* 1 adjacent repeats need 4"),
        ([[1], [2], [0]], {}, "key 'c' .* holds the blank, 0"),
        ([[-1], [2], [-1]], {}, "key 'a' .* negative id. Nor can 'c'"),
        ([[1], [2], [3]], {"output_lengths": lambda n: n // 2}, "key 'b' .* 0 after output_lengths"),
        ([[1], [2], [3]], {"label": "text"}, "no field 'text', only 'feats', 'label'"),
        ([[1], [2], [3]], {"label": "feats"}, "one sequence of integers"),
    ],
)
def test_ctc_names_what_it_cannot_align(feeder, label, options, said):
    with pytest.raises(DataError, match=said):
        feeder.module.ctc(batch(label), blank=0, **options)


def test_names_never_collide_and_integers_never_wrap(feeder):
    with pytest.raises(DataError, match="'feats_mask' collides"):
        feeder.feed(batch(feats_mask=np.ones(3)))
    with pytest.raises(DataError, match="'label_in'"):
        feeder.attention(batch(label_in=np.ones(3)), sos=0, eos=1)
    with pytest.raises(DataError, match="'big' holds 9223372036854775808"):
        feeder.feed(batch(big=np.full(3, 1 << 63, np.uint64)))


@given(
    st.lists(st.integers(0, 5), min_size=1, max_size=5), st.sampled_from([(), (1,), (2, 3)]), st.booleans()
)
def test_padding_there_and_back(feeder, lengths, step, time_major):
    values = np.random.default_rng(0).normal(size=(sum(lengths), *step))
    ragged, verbs = Ragged(values, np.cumsum([0, *lengths])), feeder.module
    assert verbs.from_padded(*verbs.to_padded(ragged, time_major=time_major), time_major=time_major) == ragged


def test_both_feeders_have_the_same_signatures():
    torch, paddle = (pytest.importorskip(f"feeders.{name}") for name in ("torch", "paddle"))
    assert set(paddle.__all__) - set(torch.__all__) == {"to_lod", "from_lod"}
    for verb in torch.__all__:
        both = [inspect.signature(getattr(module, verb)).parameters.values() for module in (torch, paddle)]
        own = ("device", "place", "layout")
        ours, theirs = ([(p.name, p.kind, p.default) for p in found if p.name not in own] for found in both)
        assert ours == theirs


def test_pytorch_moves_a_feed_to_a_device():
    feed = pytest.importorskip("feeders.torch").feed(batch(), device="meta")
    assert ({tensor.device.type for tensor in feed.values()}, feed.ids) == ({"meta"}, ["a", "b", "c"])


def test_casting_a_feed_spares_its_integers_and_masks():
    torch, verbs = pytest.importorskip("torch"), pytest.importorskip("feeders.torch")
    dtypes = [tensor.dtype for tensor in verbs.feed(batch()).to(torch.half).values()]
    assert dtypes[:4] == [torch.half, torch.int64, torch.bool, torch.int64]


def test_unsigned_integers_are_not_taken_for_bfloat16():
    verbs = pytest.importorskip("feeders.paddle")
    equal(np.array(verbs.to_lod(Ragged(np.array([7, 65535], "u2"), [0, 2]))), [[7], [65535]], "int64")
