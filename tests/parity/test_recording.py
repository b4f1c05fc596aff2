"""Tensors, activations and gradients from PyTorch and Paddle."""

import numpy as np
import pytest

from feeders import DataError, Feed, Ragged
from feeders.parity import compare, fetch, record

torch = pytest.importorskip("torch")
nn = torch.nn

RNG = np.random.default_rng(0)
X = Ragged(RNG.normal(size=(6, 3)).astype("float32"), [0, 2, 6])
W = RNG.normal(size=(3, 3)).astype("float32")


@pytest.fixture
def paddle():
    paddle = pytest.importorskip("paddle")
    yield paddle
    paddle.disable_static()


def lod_tensor(paddle, ragged):
    tensor = paddle.base.core.DenseTensor()
    tensor.set(ragged.values, paddle.CPUPlace())
    tensor.set_lod(ragged.lod)
    return tensor


def torch_recording(activation=nn.Tanh, twice=False):
    linear = nn.Linear(3, 3, bias=False)
    linear.weight.data = torch.from_numpy(W.T)
    model = nn.Sequential(linear, activation())
    names = {"0": "fc", "1": "act", "0.weight": "w"}
    with record(model, names, lengths={"*": X.lengths}, ids=["ann", "bob"]) as recording:
        out = model(torch.from_numpy(X.padded(5)))
        (model(out) if twice else out)[torch.from_numpy(X.mask())].square().sum().backward()
    recording["w.grad"] = recording["w.grad"].T
    return recording


def test_torch_tensors_convert_exactly():
    tensor = torch.tensor([1.5, 3e38, 0])
    for made in (tensor.bfloat16(), tensor.clone().requires_grad_(), tensor.double()):
        assert compare(made, made.tolist(), atol=0, rtol=0)
    assert compare(tensor.to_sparse(), tensor)
    assert not compare(torch.tensor([1.0]).bfloat16(), torch.tensor([1.01]).bfloat16())
    items = [torch.from_numpy(item) for item in X]
    assert compare(nn.utils.rnn.pack_sequence(items, enforce_sorted=False), X)
    assert compare(torch.nested.nested_tensor(items, layout=torch.jagged), X)


def test_paddle_tensors_convert_exactly(paddle):
    half = paddle.to_tensor([1.5, -256.0]).astype("bfloat16")
    eager = paddle.to_tensor(X.values)
    eager.get_tensor().set_lod(X.lod)
    for tensor, expected in [(half, [1.5, -256.0]), (eager, X)]:
        assert compare(tensor, expected, atol=0, rtol=0)
        assert compare(tensor.get_tensor(), expected, atol=0, rtol=0)
    assert compare(paddle.to_tensor(W).T, W.T)
    empty = Ragged(np.empty((0, 1), "int64"), [0, 0])
    assert compare(lod_tensor(paddle, empty), empty)
    hollow = paddle.base.core.DenseTensor()
    hollow._set_dims([2])
    with pytest.raises(DataError, match="no data"):
        compare(hollow, [0.0, 0.0])


def test_a_recording_holds_what_was_computed_in_order():
    fc = X.values @ W
    act = np.tanh(fc)
    fc_grad = 2 * act * (1 - act**2)
    expected = {"fc": fc, "act": act, "act.grad": 2 * act, "fc.grad": fc_grad}
    expected = {name: Ragged(values, X.lod) for name, values in expected.items()}
    recording = torch_recording()
    assert list(recording) == [*expected, "w.grad"]
    assert compare(recording, expected | {"w.grad": X.values.T @ fc_grad})


def test_the_first_divergence_is_named_forward_and_backward():
    class SteepTanh(nn.Module):
        def forward(self, x):
            return 13 * x.tanh() - 12 * x.tanh().detach()

    first = compare(torch_recording(nn.Sigmoid), torch_recording()).first
    assert (first.field, first.key) == ("act", "ann")
    assert compare(torch_recording(SteepTanh), torch_recording(), atol=1e-4).first.field == "fc.grad"


@pytest.mark.parametrize("between", [nn.Identity(), nn.Unflatten(2, (3, 1))])
def test_an_in_place_layer_changes_nothing(between):
    linear, recordings = nn.Linear(3, 3), []
    for inplace in (False, True):
        model = nn.Sequential(linear, between, nn.ReLU(inplace))
        with record(model, lengths={"*": X.lengths}) as recording:
            model(torch.from_numpy(X.padded())).sum().backward()
        recordings.append(recording)
    assert "1.grad" in recordings[0]
    assert compare(*recordings)


def test_tuples_repeated_calls_and_summed_gradients():
    model, x = nn.GRU(3, 2, batch_first=True), torch.from_numpy(X.padded())
    with record(model, ["output", "bias_ih_l0"], lengths={"*/0": X.lengths}) as recording:
        for _ in range(2):
            model(x)[0].sum().backward()
    assert recording["output#1/0"].lengths.tolist() == [2, 4]
    assert recording["output/1"].shape == (1, 2, 2)
    assert compare(recording["bias_ih_l0.grad"], model.bias_ih_l0.grad)


def test_time_major_and_dict_outputs_give_ragged_gradients():
    x = torch.from_numpy(X.padded()).requires_grad_()
    with record(nn.Identity()) as recording:
        steps = recording.add("steps", x.transpose(0, 1), X.lengths, axes=(1, 0))
        recording.add("out", {"x": x, "x_lengths": X.lengths, "cache": None})
        (steps.square().sum() / 2).backward()
    assert recording == dict.fromkeys(["steps", "out/x", "steps.grad", "out/x.grad"], X)


def test_a_port_tensor_keeps_its_lod_and_gives_its_gradient():
    from feeders.port.lod import LoDTensor

    x = LoDTensor(torch.from_numpy(X.values).requires_grad_(), X.lod)
    with record(model := nn.Identity()) as recording:
        (model(x).values.square().sum() / 2).backward()
    assert recording == {"output": X, "output.grad": X}


def test_hooks_are_removed_even_after_an_error():
    model = nn.Linear(3, 3)
    with (
        pytest.raises(DataError, match="activation 'output'"),
        record(model, lengths={"*": [9]}) as recording,
    ):
        model(torch.ones(1, 3))
    model(torch.ones(1, 3)).sum().backward()
    assert not recording


@pytest.mark.parametrize(
    ("names", "words"),
    [(["2"], "no layer or parameter '2'"), ({"0": "a", "1": "a"}, "more than one"), (["1"], "never ran")],
)
def test_names_that_would_record_nothing_are_refused(names, words):
    model = nn.Sequential(nn.Tanh(), nn.Tanh())
    with pytest.raises(ValueError, match=words), record(model, names):
        model[0](torch.ones(1))


@pytest.mark.parametrize("twice", [False, True])
def test_a_paddle_layer_matches_pytorch(paddle, twice):
    model = paddle.nn.Sequential(paddle.nn.Linear(3, 3, bias_attr=False), paddle.nn.Tanh())
    model[0].weight.set_value(W)
    with record(model, {"0": "fc", "1": "act", "0.weight": "w"}, lengths={"*": X.lengths}) as recording:
        out = model(paddle.to_tensor(X.padded()))
        (model(out) if twice else out).square().sum().backward()
    assert compare(recording, torch_recording(twice=twice), atol=1e-5)
    assert compare(recording["w.grad"], model[0].weight.grad)


@pytest.mark.filterwarnings("ignore::UserWarning:paddle")
def test_static_programs_match_pytorch(paddle):
    paddle.enable_static()
    # In this order, as Paddle would hand the first program's LoD to the second.
    for padded in (False, True):
        check_static_program(paddle, padded)


def check_static_program(paddle, padded):
    program = paddle.static.Program()
    with paddle.static.program_guard(program, paddle.static.Program()):
        x = paddle.static.data("x", [None] * (1 + padded) + [3], "float32", lod_level=int(not padded))
        w = paddle.static.data("w", [3, 3], "float32")
        w.stop_gradient = False
        fc = paddle.matmul(x, w)
        act = paddle.tanh(fc)
        grads = paddle.static.gradients(paddle.sum(paddle.square(act)), [act, fc, w])
    fetches = {"fc": fc, "act": act} | dict(zip(["act.grad", "fc.grad", "w.grad"], grads, strict=True))
    feed = Feed({"x": X.padded() if padded else lod_tensor(paddle, X), "w": W, "unused": W}, ["ann", "bob"])
    lengths = dict.fromkeys(["fc", "act"], X.lengths) if padded else None
    recording = fetch(paddle.static.Executor(paddle.CPUPlace()), program, feed, fetches, lengths=lengths)
    assert compare(recording, torch_recording(), atol=1e-5)
    assert (recording.ids, len(feed)) == (feed.ids, 3)


def test_a_layer_inside_map_is_recorded_with_the_lod():
    from feeders import port

    model = nn.ModuleDict({"mapped": nn.Tanh(), "plain": nn.Tanh()})
    rows = torch.tensor(X.values, requires_grad=True)
    with record(model, ["mapped", "plain"]) as recording:
        out = port.LoDTensor(rows, X.levels).map(model["mapped"])
        model["plain"](out.values).sum().backward()
    twice = np.tanh(np.tanh(X.values))
    expected = {
        "mapped": Ragged(np.tanh(X.values), X.levels),
        "mapped.grad": Ragged(1 - twice**2, X.levels),
        "plain": twice,
        "plain.grad": np.ones_like(twice),
    }
    assert compare(recording, expected)


def test_lengths_without_names_are_refused():
    with (
        pytest.raises(TypeError, match="lengths maps names"),
        record(nn.Tanh(), lengths=torch.tensor([2, 4])),
    ):
        pass
