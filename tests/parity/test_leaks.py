"""`check_padding` passes models that respect lengths, and catches those that don't."""

import numpy as np
import pytest

from feeders import Batch, DataError, Ragged
from feeders.parity import check_padding, record

X = Ragged(np.random.default_rng(0).normal(size=(9, 2)).astype("float32"), [0, 4, 6, 9])
BATCH = Batch({"x": X, "gain": np.arange(1.0, 4)}, ["long", "short", "middle"])


def pad(batch):
    return {"x": batch["x"].padded(), "x_lengths": batch["x"].lengths, "gain": batch["gain"]}


def backward_sum(x):
    return x[:, ::-1].cumsum(1)[:, ::-1]


def doubled_in_place(feed):
    feed["gain"] *= 2
    return feed["gain"]


@pytest.mark.parametrize(
    "model",
    [
        lambda feed: (feed["x"] + 1).cumsum(1),
        lambda feed: (feed["x"] + 1).transpose(0, 2, 1),
        lambda feed: (feed["x"] + 1)[:, ::2],
        lambda feed: feed["x"] @ feed["x"].transpose(0, 2, 1) + 1,
        lambda feed: {"y": feed["x"] + 1, "y_lengths": feed["x_lengths"]},
        lambda feed: feed["x"].sum((1, 2)) * feed["gain"],
        doubled_in_place,
    ],
)
def test_sound_models_pass(model):
    assert check_padding(model, BATCH, feed=pad)


@pytest.mark.parametrize(
    ("model", "frame"),
    [
        (lambda feed: feed["x"].mean(1), ()),
        (lambda feed: feed["x"][:, -1], ()),
        (lambda feed: backward_sum(feed["x"][..., 0] + 1), (0,)),
        (lambda feed: np.roll(feed["x"] + 1, -1, axis=1), (1,)),
        (lambda feed: {"y": backward_sum(feed["x"] + 1), "y_lengths": feed["x_lengths"]}, (0,)),
        (lambda feed: {"y": feed["x"], "y_lengths": [feed["x"].shape[1]] * len(feed["x"])}, ()),
    ],
)
def test_leaks_name_the_first_padded_item(model, frame):
    first = check_padding(model, BATCH, feed=pad).first
    assert (first.key, first.frame) == ("short", frame)


def test_an_output_that_is_larger_alone_is_a_difference():
    assert check_padding(lambda batch: np.ones((batch.size, 5 - batch.size)), BATCH).first.kind == "shape"


@pytest.mark.parametrize(
    ("model", "batch", "words"),
    [
        (lambda feed: feed["x"].sum(), BATCH, "one row an item"),
        (lambda feed: feed["x"].swapaxes(0, 1), BATCH, "batch first"),
        (lambda feed: {len(feed["x"]): feed["x"]}, BATCH, "some inputs only"),
        (
            lambda feed: feed["x"],
            Batch({"x": Ragged(X.values, [0, 3, 6, 9])}),
            "nothing in this batch is padded",
        ),
    ],
)
def test_checks_that_could_prove_nothing_are_refused(model, batch, words):
    with pytest.raises(DataError, match=words):
        check_padding(model, batch, feed=pad)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_a_recording_names_the_layer_that_leaks(bidirectional):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(2, 3), torch.nn.GRU(3, 3, batch_first=True, bidirectional=bidirectional)
    )

    def run(batch):
        with record(model, {"0": "fc", "1": "gru"}) as recording:
            model(torch.from_numpy(batch["x"].padded()))
        del recording["gru/1"]
        return recording

    report = check_padding(run, BATCH)
    assert [difference.field for difference in report.differences] == ["gru/0"] * bidirectional
    assert list(report.errors) == ["fc", "gru/0"]
