"""Feeds in real programs: Paddle's executor, and each framework's CTC loss."""

import gc
from functools import partial

import numpy as np
import pytest
from corpus import speech

from feeders import Batch, DataError, Loader, Ragged


@pytest.fixture
def paddle():
    module = pytest.importorskip("paddle")
    yield module
    module.disable_static()


@pytest.fixture
def verbs(paddle):
    return pytest.importorskip("feeders.paddle")


@pytest.fixture
def program(paddle):
    paddle.enable_static()
    with paddle.static.program_guard(main := paddle.static.Program(), paddle.static.Program()):
        yield main


def logits():
    fields, rng = speech(5), np.random.default_rng(1)
    fields["feats"] = {
        key: rng.normal(size=(len(v), 10)).astype("float32") for key, v in fields["feats"].items()
    }
    return next(iter(Loader(fields, batch_size=5)))


def torch_ctc():
    torch, verbs = pytest.importorskip("torch"), pytest.importorskip("feeders.torch")
    feed = verbs.ctc(logits(), blank=9, time_major=True)
    x, lengths = feed["feats"].requires_grad_(), feed["feats_lengths"]
    loss = torch.nn.functional.ctc_loss(
        x.log_softmax(2), feed["label"], lengths, feed["label_lengths"], 9, "none"
    )
    loss.sum().backward()
    return loss.detach().numpy(), verbs.from_padded(x.grad, lengths, time_major=True)


def test_lod_ctc_runs_forward_and_backward_and_equals_pytorchs(paddle, verbs, program):
    x = paddle.static.data("feats", [None, 10], "float32", lod_level=1)
    x.stop_gradient = False
    label = paddle.static.data("label", [None, 1], "int32", lod_level=1)
    loss = paddle._C_ops.warpctc(x, label, None, None, 9, False)
    [gradient] = paddle.static.gradients(loss.sum(), x)
    feed = verbs.ctc(logits(), blank=9)
    found = paddle.static.Executor().run(feed=feed, fetch_list=[loss, gradient], return_numpy=False)
    wanted, gradients = torch_ctc()
    np.testing.assert_allclose(np.array(found[0])[:, 0], wanted, rtol=1e-5)
    np.testing.assert_allclose(np.array(found[1]), gradients.values, atol=1e-4)


def test_padded_ctc_needs_no_cast_and_equals_pytorchs(paddle, verbs):
    feed = verbs.ctc(logits(), blank=9, layout="padded", time_major=True)
    names = "feats", "label", "feats_lengths", "label_lengths"
    loss = paddle.nn.functional.ctc_loss(*map(feed.get, names), 9, "none")
    np.testing.assert_allclose(loss.numpy(), torch_ctc()[0], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*not found in program")
def test_padded_feeds_add_nothing_to_a_static_program(paddle, verbs, program):
    total = paddle.static.data("feats", [None, None, 3], "float32").sum()
    operators, fields = len(program.global_block().ops), speech()
    feeds = list(Loader(fields, batch_size=30, feed=partial(verbs.feed, layout="padded", place="cpu")))
    assert len(program.global_block().ops) == operators
    sums = [paddle.static.Executor().run(feed=feed, fetch_list=[total])[0] for feed in feeds]
    assert sum(sums) == sum(item.sum() for item in fields["feats"].values())


def test_lod_there_and_back_through_a_program(paddle, verbs, program):
    nested = Ragged.from_list([[[1, 2], []], [], [[3]]], levels=2)
    doubled = paddle.static.data("x", [None, 1], "int64", lod_level=2) * 2
    [found] = paddle.static.Executor().run(
        feed=verbs.feed({"x": nested}), fetch_list=[doubled], return_numpy=False
    )
    assert verbs.from_lod(found) == Ragged(nested.values * 2, nested.lod)


def test_tensors_share_the_batchs_memory_and_keep_it_alive(verbs):
    values, speaker = np.ones((1 << 20, 1), np.float32), np.ones((2, 1 << 20), np.float32)
    tensor = verbs.to_lod(Ragged(values, [0, 0, len(values)]))
    eager = verbs.feed({"speaker": speaker}, layout="padded")["speaker"]
    values[0] = speaker[0, 0] = 5
    del values, speaker
    gc.collect()
    assert np.array(tensor)[:2, 0].tolist() == eager.numpy()[0, :2].tolist() == [5, 1]


def test_beam_init_has_two_levels(verbs):
    feed = verbs.beam_init({"x": np.ones((2, 3))}, sos=4)
    assert feed["init_ids"].lod() == feed["init_scores"].lod() == [[0, 1, 2]] * 2
    assert np.array(feed["init_ids"]).tolist() == [[4], [4]]


def test_labels_that_paddle_would_get_wrong(verbs):
    def batch(*labels):
        return Batch({"x": Ragged.from_list([[0.0]] * 2), "label": Ragged.from_list(labels)}, "ab")

    assert verbs.ctc(batch([], []), blank=0)["label"].lod() == [[0, 0, 0]]
    with pytest.raises(DataError, match=r"key 'b'.*empty"):
        verbs.ctc(batch([1], []), blank=0, layout="padded")
    with pytest.raises(DataError, match="does not fit int32"):
        verbs.ctc(batch([1], [1 << 31]), blank=0)


def test_copies_to_a_gpu_equal_the_cpus_feeds():
    torch, verbs = pytest.importorskip("torch"), pytest.importorskip("feeders.torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    loaders = [Loader(speech(500), batch_size=4, feed=partial(verbs.feed, device=d)) for d in ("cuda", None)]
    for moved, plain in zip(*loaders, strict=True):
        assert all(moved[name].is_cuda and moved[name].cpu().equal(plain[name]) for name in plain)
