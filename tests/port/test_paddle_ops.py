"""The Paddle wrappers against what Fluid computed."""

import inspect
import re

import numpy as np
import pytest
from support import ROOT

from feeders import port

from .recorded import BEAM, Case, cases

paddle = pytest.importorskip("paddle")
ops = port.paddle

EAGER = cases(
    "sequence_pool",
    "sequence_conv",
    "im2sequence",
    "dynamic_gru",
    "gru_unit",
    "dynamic_lstm",
    "warpctc",
    "ctc_greedy_decoder",
    "edit_distance",
    "linear_chain_crf + crf_decoding",
)


def dense(array, lod=()):
    tensor = paddle.base.core.DenseTensor()
    tensor.set(array, paddle.CPUPlace())
    tensor.set_lod(lod)
    return tensor


def declare(static, case, names):
    values, feed = {}, {}
    for name in names:
        array, lod = case.arrays[name], case.lod(name)
        rows = None if name in case.named("input") else len(array)
        values[name] = static.data(name, [rows, *array.shape[1:]], array.dtype, lod_level=len(lod))
        values[name].stop_gradient = f"{name}.grad" not in case.arrays
        feed[name] = dense(array, lod)
    return values, feed


def run_and_check(static, case, feed, fetches):
    got = static.Executor("cpu").run(feed=feed, fetch_list=list(fetches.values()), return_numpy=False)
    for name, tensor in zip(fetches, got, strict=True):
        array = np.array(tensor) if 0 not in tensor.shape() else np.zeros(0, "int64")
        case.check(name, array, () if name.endswith(".grad") else tensor.lod())


@pytest.mark.parametrize("name", EAGER + cases("sequence_softmax", "sequence_expand"))
def test_static(name, static):
    case = Case(name)
    values, feed = declare(static, case, case.named("input", "parameter"))
    fetches = case.call(ops, values)
    if "out" in fetches and (names := case.named("gradient")):
        weights, more = declare(static, case, ["loss_weights"])
        loss = (fetches["out"] * weights["loss_weights"]).sum()
        gradients = static.gradients(loss, [values[name.removesuffix(".grad")] for name in names])
        fetches |= zip(names, gradients, strict=True)
        feed |= more
    run_and_check(static, case, feed, fetches)


@pytest.mark.parametrize("name", EAGER)
def test_eager(name):
    case = Case(name)
    values = {
        n: ops.to_eager(dense(case.arrays[n], case.lod(n)), stop_gradient=f"{n}.grad" not in case.arrays)
        for n in case.named("input", "parameter")
    }
    outputs = case.call(ops, values)
    for output, tensor in outputs.items():
        case.check(output, tensor.numpy(), tensor.get_tensor().lod())
    if "out" in outputs and case.named("gradient"):
        (outputs["out"] * paddle.to_tensor(case.arrays["loss_weights"])).sum().backward()
        for gradient in case.named("gradient"):
            case.check(gradient, values[gradient.removesuffix(".grad")].grad.numpy())


@pytest.mark.parametrize("name", cases(BEAM))
def test_beam_steps(name, static):
    case, feed, fetches = Case(name), {}, {}
    for step in range(case.attrs["steps_run"]):
        names = [f"step{step}.{name}" for name in ("pre_ids", "pre_scores", "ids", "scores")]
        values, more = declare(static, case, names)
        options = case.attrs["beam_size"], case.attrs["end_id"]
        out = ops.beam_search(*values.values(), *options, return_parent_idx=True)
        names = [f"step{step}.{name}" for name in ("selected_ids", "selected_scores", "parent_idx")]
        fetches |= zip(names, out, strict=True)
        feed |= more
    run_and_check(static, case, feed, fetches)


def test_a_requested_activation_applies():
    rng = np.random.default_rng(0)
    x, hidden, weight = (rng.normal(size=shape).astype("float32") for shape in [(5, 6), (5, 2), (2, 6)])
    got = ops.gru_unit(*map(paddle.to_tensor, (x, 0 * hidden, weight)), activation="relu").numpy()
    np.testing.assert_allclose(got, np.maximum(x[:, 4:], 0) / (1 + np.exp(-x[:, :2])), atol=1e-6)


@pytest.mark.parametrize("size", [8, 9, 32])
@pytest.mark.parametrize(("name", "gates", "biases"), [("dynamic_gru", 3, 3), ("dynamic_lstm", 4, 7)])
def test_sizes_that_take_paddles_vector_kernels(name, gates, biases, size):
    torch = pytest.importorskip("torch")
    rng, lod = np.random.default_rng(0), [[0, 3, 4, 9]]
    shapes = (9, gates * size), (size, gates * size), (1, biases * size)
    arrays = [rng.uniform(-0.5, 0.5, shape).astype("float32") for shape in shapes]
    ours = [ops.to_eager(dense(a, lod if a is arrays[0] else ()), stop_gradient=False) for a in arrays]
    theirs = [torch.tensor(array, requires_grad=True) for array in arrays]
    got, expected = (
        getattr(ops, name)(*ours),
        getattr(port, name)(port.LoDTensor(theirs[0], lod), *theirs[1:]),
    )
    if name == "dynamic_lstm":
        got, expected = got[0], expected[0]
    assert got.get_tensor().lod() == lod
    assert got.dtype == paddle.float32
    got.square().sum().backward()
    expected.values.square().sum().backward()
    for a, b in [(got, expected.values), *((a.grad, b.grad) for a, b in zip(ours, theirs, strict=True))]:
        np.testing.assert_allclose(a.numpy(), b.numpy(force=True), atol=1e-5)


def test_lod_feeds_of_changing_shape_train(static):
    paddle.seed(0)
    words, label = static.data("words", [None, 1], "int64", lod_level=1), static.data("y", [None, 1], "int64")
    projected = paddle.nn.Embedding(6, 32)(words).reshape([-1, 32])
    weight, bias = (paddle.create_parameter(shape, "float32") for shape in ([8, 32], [1, 56]))
    logits = paddle.nn.Linear(8, 2)(ops.sequence_last_step(ops.dynamic_lstm(projected, weight, bias)[0]))
    loss = paddle.nn.functional.cross_entropy(logits, label)
    paddle.optimizer.Adam(0.05).minimize(loss)
    executor, rng, losses = static.Executor("cpu"), np.random.default_rng(0), []
    executor.run(static.default_startup_program())
    for _ in range(60):
        offsets = np.r_[0, rng.integers(1, 5, rng.integers(8, 16)).cumsum()]
        ids = rng.integers(0, 6, (offsets[-1], 1))
        feed = {"words": dense(ids, [offsets.tolist()]), "y": ids[offsets[1:] - 1] % 2}
        losses += executor.run(feed=feed, fetch_list=[loss])
    assert losses[-1] < losses[0] / 100


def test_the_wrong_mode_is_named():
    with pytest.raises(RuntimeError, match="enable_static"):
        ops.sequence_softmax(paddle.ones([2, 1]))


def test_signatures_start_as_the_pytorch_ones_do():
    pytest.importorskip("torch")
    shared = [name for name in vars(ops) if name in port.__all__]
    assert "dynamic_lstm" in shared
    for name in shared:
        ours, theirs = (inspect.signature(getattr(side, name)).parameters.values() for side in (ops, port))
        assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs][: len(ours)]


def test_one_module_touches_the_private_operators():
    sources = [path for folder in ("feeders", "compat", "examples") for path in (ROOT / folder).rglob("*.py")]
    assert [path for path in sources if re.search(r"\b_C_ops\b", path.read_text())] == [
        ROOT / "feeders/port/paddle.py"
    ]
