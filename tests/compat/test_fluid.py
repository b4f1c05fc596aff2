"""The expected tensors are those that Fluid 1.8.5 gives, except where it crashes or loses a value."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import feeders

pytest.importorskip("paddle")
from feeders.compat import fluid
from feeders.port.paddle import sequence_pool

PLACE = fluid.CPUPlace()


def assert_tensor(tensor, values, lod):
    assert isinstance(tensor, fluid.LoDTensor)
    assert_array_equal(np.array(tensor), values, strict=True)
    assert tensor.lod() == lod


def test_lod_tensors_run(paddle, run):
    assert (fluid.CPUPlace, fluid.CUDAPlace) == (paddle.CPUPlace, paddle.CUDAPlace)
    sums = sequence_pool(paddle.static.data("x", [None, 1], "float32", lod_level=1), "sum")
    values, by_hand = np.float32([[1], [2], [4]]), fluid.LoDTensor()
    by_hand.set(values, PLACE)
    by_hand.set_lod([[0, 2, 3]])
    for tensor in by_hand, fluid.create_lod_tensor(values, [[2, 1]], PLACE):
        assert_tensor(*run({"x": tensor}, sums), np.float32([[3], [4]]), [])


@pytest.mark.parametrize(
    ("data", "lengths", "values", "lod"),
    [
        ([[1, 2], [], [3]], [[2, 0, 1]], np.c_[[1, 2, 3]], [[0, 2, 2, 3]]),
        ([[1, 2.5], [3]], [[2, 1]], np.c_[[1, 2.5, 3]], [[0, 2, 3]]),
        ([np.ones((2, 3), "f"), np.ones((1, 3), "f")], [[2, 1]], np.ones((3, 3, 1), "f"), [[0, 2, 3]]),
        ([[[1, 2], [3]], [[4]]], [[2, 1], [2, 1, 1]], np.c_[[1, 2, 3, 4]], [[0, 2, 3], [0, 2, 3, 4]]),
        (np.arange(3), [[1, 2]], np.arange(3), [[0, 1, 3]]),
        (np.arange(3), [], np.arange(3), []),
        (np.eye(3)[::-1].T, [[2], [1, 2]], np.eye(3)[::-1].T, [[0, 2], [0, 1, 3]]),
    ],
)
def test_create_lod_tensor(data, lengths, values, lod):
    assert_tensor(fluid.create_lod_tensor(data, lengths, PLACE), values, lod)


def test_create_lod_tensor_copies():
    values = np.arange(3)
    first = fluid.create_lod_tensor(values, [[1, 2]], PLACE)
    second = fluid.create_lod_tensor(first, [[2, 1]], PLACE)
    values[:] = 0
    assert_tensor(first, np.arange(3), [[0, 1, 3]])
    assert_tensor(second, np.arange(3), [[0, 2, 3]])


@pytest.mark.parametrize(
    ("data", "lengths", "words"),
    [
        (np.arange(3), [[1, 1]], "do not add up"),
        (np.arange(3), [[4, -1]], "never decrease"),
        (np.arange(3), [1, 2], "a list of integers for each level"),
        ([[1, 2], [3]], [[1, 2]], r"have the lengths \[2, 1\]"),
    ],
)
def test_lengths_that_do_not_fit(data, lengths, words):
    with pytest.raises(feeders.DataError, match=words):
        fluid.create_lod_tensor(data, lengths, PLACE)


def fed(variable, column):
    return fluid.DataFeeder([variable], PLACE).feed((entry,) for entry in column)[variable.name]


@pytest.mark.parametrize(
    ("step", "column", "shape", "lod"),
    [
        ([1], [[1, 2], [3]], (3, 1), [[0, 2, 3]]),
        ([1], [[1], [2, 3]], (3, 1), [[0, 1, 3]]),
        ([1], [[], [1, 2]], (2, 1), [[0, 0, 2]]),
        ([1], [[1, 2], [3, 4]], (4, 1), [[0, 2, 4]]),
        ([1], [np.array([1]), np.array([2, 3])], (3, 1), [[0, 1, 3]]),
        ([1], [np.c_[[1, 2]], np.c_[[3]]], (3, 1), [[0, 2, 3]]),
        ([1], [[], []], (0, 1), [[0, 0, 0]]),
        ([1], [], (0, 1), []),
        ([1], [1, 2], (2, 1), []),
        ([1], [[1], [2]], (2, 1), []),
        ([1], [[[1, 2], [3]], [[4]]], (4, 1), [[0, 2, 3], [0, 2, 3, 4]]),
        ([1], [[[1], [2, 3]], [[4]]], (4, 1), [[0, 2, 3], [0, 1, 3, 4]]),
        ([], [[1, 2], [3]], (3,), [[0, 2, 3]]),
        ([], [1, 2], (2,), []),
        ([2], [[1, 2], [3, 4]], (2, 2), []),
        ([2], [[[1, 2], [3, 4]], [[5, 6]]], (3, 2), [[0, 2, 3]]),
        ([2], [np.zeros((0, 2)), np.array([[1, 2]])], (1, 2), [[0, 0, 1]]),
        ([2, 2], [[1, 2, 3, 4], [5, 6, 7, 8]], (2, 2, 2), []),
        ([4], [[[1, 2], [3, 4]]], (1, 4), []),
        ([2, 2], [[[1, 2, 3, 4], [5, 6, 7, 8]]], (2, 2, 2), [[0, 2]]),
        ([None, 2], [[[1, 2], [3, 4]]], (1, 2, 2), []),
    ],
)
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_data_feeder_finds_the_lod(paddle, step, column, shape, lod, dtype):
    variable = paddle.static.data("x", [None, *step], dtype, lod_level=len(lod))
    assert_tensor(fed(variable, column), np.arange(1, np.prod(shape) + 1, dtype=dtype).reshape(shape), lod)


def test_data_feeder_trains_a_sequence_model(paddle, run):
    """Words of one step and labels look alike, but only the words reach a sequence operator."""
    words = paddle.static.data("words", [None, 1], "int64", lod_level=1)
    label = paddle.static.data("label", [None, 1], "int64")
    pooled = sequence_pool(paddle.nn.Embedding(9, 8)(words).reshape([-1, 8]), "average")
    loss = paddle.nn.functional.cross_entropy(paddle.static.nn.fc(pooled, 2), label, reduction="none").mean()
    paddle.optimizer.Adam(0.1).minimize(loss)
    paddle.static.Executor(PLACE).run(paddle.static.default_startup_program())

    @given(st.lists(st.lists(st.integers(0, 8), max_size=3), min_size=1, max_size=3))
    def keeps_the_lod(sentences):
        feed = fluid.DataFeeder([words, "label"], PLACE).feed([(sentence, [1]) for sentence in sentences])
        assert feed["words"].lod() == [np.cumsum([0, *map(len, sentences)]).tolist()]
        assert feed["label"].lod() == []

    keeps_the_lod()
    feeder = fluid.DataFeeder([words, label], PLACE)
    batches = [([1], [0]), ([5], [1])], [([1, 2, 3], 0), ([5, 6], 1), ([2], 0)]
    losses = [np.array(*run(feeder.feed(batch), loss)) for batch in batches * 20]
    assert max(losses[-2:]) < 0.01


def test_data_feeder_remembers_a_lod(paddle):
    feeder = fluid.DataFeeder([paddle.static.data("x", [None, 1], "int64", lod_level=2)], PLACE)
    feeder.feed([([[1, 2], [3]],)])
    assert feeder.feed([([[1], [2]],)])["x"].lod() == [[0, 2], [0, 1, 2]]


def test_data_feeder_refuses_bad_samples(paddle):
    ids, rows = (
        paddle.static.data("ids", [None, 1], "int32"),
        paddle.static.data("rows", [None, 2], "float32"),
    )
    with pytest.raises(feeders.DataError, match="variable 'ids': sample 1 holds 1099511627776"):
        fed(ids, [[1, 2], [2**40]])
    with pytest.raises(feeders.DataError, match=r"variable 'rows': rows of shape \(3,\) do not fit"):
        fed(rows, [np.ones((4, 3))])
    with pytest.raises(feeders.DataError, match="variable 'rows': item 1 has steps of shape"):
        fed(rows, [np.ones((4, 2)), np.ones((4, 3))])
    with pytest.raises(feeders.DataError, match="sample 1 has 1 entries, but there are 2"):
        fluid.DataFeeder([ids, rows], PLACE).feed([(1, [1, 2]), (1,)])
    with pytest.raises(ValueError, match="no data variable 'other'"):
        fluid.DataFeeder(["other"], PLACE)


def test_data_feeder_in_the_old_ir():
    script = """
import numpy as np, paddle
from feeders.compat import fluid
paddle.enable_static()
x, y = paddle.static.data("x", [None, 1], "float32", lod_level=1), paddle.static.data("y", [None, 1], "int64")
feed = fluid.DataFeeder([x, "y"], fluid.CPUPlace()).feed([([1], [0]), ([2], [1])])
print(feed["x"].lod(), feed["y"].lod())
sums = paddle.static.nn.sequence_pool(x, "sum")
print(paddle.static.Executor(fluid.CPUPlace()).run(feed=feed, fetch_list=[sums])[0].tolist())
"""
    env = os.environ | {"FLAGS_enable_pir_api": "0"}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines()[-2:] == ["[[0, 1, 2]] []", "[[1.0], [2.0]]"], done.stderr
