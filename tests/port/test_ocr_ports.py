"""The PyTorch OCR examples against Fluid's checkpoints and recordings."""

import numpy as np
import pytest

import feeders
from feeders import parity, port

from .ocr import ENCODER, Recorded

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.fluid_reference


def record_training(recorded, model, names):
    """Load Fluid's checkpoint, and record one forward and backward pass on stored statistics."""
    loaded = port.load_into(model.eval(), recorded.params)
    feed = model.training_feed(recorded.batch())
    with parity.record(model, ENCODER | names | {"output": "logits"}) as got:
        logits = model(feed)
        got.add("loss", model.loss(logits, feed)).sum().backward()
    got.update(loaded.gradients(), pixel=feed["pixel"])
    got.update((name, port.LoDTensor.from_feed(feed, name)) for name in feed.axes if "label" in name)
    return got, logits


def record_ctc(recorded, model):
    got, logits = record_training(recorded, model, {})
    got["greedy"] = port.ctc_greedy_decoder(logits, blank=logits.values.shape[1] - 1)
    return got


def test_ctc(example):
    recorded = Recorded("ctc")
    got = record_ctc(recorded, example("ctc_torch").CTCModel())
    recorded.check_distances(
        lambda normalized: port.edit_distance(got["greedy"], got["label"], normalized)[0]
    )
    report = recorded.compare(got)
    assert report, str(report)
    assert not report.near_zero


def test_attention(example):
    recorded, model = Recorded("attention"), example("attention_torch").AttentionModel()
    got, logits = record_training(recorded, model, {"fc_2": "encoded_proj", "fc_3": "decoder_boot"})
    got["probs"] = logits.map(lambda rows: rows.softmax(1))
    got["token_loss"] = logits.map(lambda x: -x.log_softmax(1).gather(1, got["label_out"].values[:, None]))
    got["total_loss"] = got["loss"].sum(0)
    got["teacher_argmax"] = logits.map(lambda rows: rows.argmax(1, keepdim=True))
    sides = got["teacher_argmax"], got["label_out"]
    recorded.check_distances(lambda normalized: port.edit_distance(*sides, normalized, [0, 1])[0])
    feed = model.decoding_feed(feeders.Batch({"pixel": recorded.batch()["pixel"]}))
    with torch.no_grad():
        for width in 1, 3:
            got[f"beam{width}_ids"], got[f"beam{width}_scores"] = model.search(feed, width)
    report = recorded.compare(got)
    assert report, str(report)
    assert not report.near_zero


def reset_after_the_product(model, monkeypatch):
    def make_cell(weight, gate_activation, activation, origin_mode):
        size, flat = len(weight), weight.flatten()

        def step(x, state):
            gates = x[:, : 2 * size] + state @ flat[: 2 * size * size].view(size, -1)
            update, reset = gates.sigmoid().chunk(2, 1)
            candidate = x[:, 2 * size :] + reset * (state @ flat[2 * size * size :].view(size, -1))
            return [torch.lerp(state, candidate.relu(), update)]

        return step

    monkeypatch.setattr("feeders.port.recurrent._gru_cell", make_cell)


def weight_sliced_by_column(model, monkeypatch):
    def dynamic_gru(x, weight, *args, **options):
        blocks = [block.flatten() for block in weight.split(2 * len(weight), 1)]
        return port.dynamic_gru(x, torch.cat(blocks).view_as(weight), *args, **options)

    monkeypatch.setattr("feeders.port.layers.dynamic_gru", dynamic_gru)


def update_rule_reversed(model, monkeypatch):
    for layer in model.encoder.gru_0, model.encoder.gru_1:
        layer.options["origin_mode"] = True


def tanh_for_relu(model, monkeypatch):
    for layer in model.encoder.gru_0, model.encoder.gru_1:
        layer.options["candidate_activation"] = "tanh"


def norm_by_times_ignored(model, monkeypatch):
    right = port.warpctc
    monkeypatch.setattr(port, "warpctc", lambda *args, blank, norm_by_times: right(*args, blank=blank))


@pytest.mark.parametrize(
    ("mistake", "layer"),
    [
        (reset_after_the_product, "gru_forward"),
        (weight_sliced_by_column, "gru_forward"),
        (update_rule_reversed, "gru_forward"),
        (tanh_for_relu, "gru_forward"),
        (norm_by_times_ignored, "logits.grad"),
    ],
)
def test_parity_catches_the_mistake_and_names_the_layer(example, monkeypatch, mistake, layer):
    recorded, model = Recorded("ctc"), example("ctc_torch").CTCModel()
    mistake(model, monkeypatch)
    report = recorded.compare(record_ctc(recorded, model))
    assert not report
    assert report.first.field == layer
    assert f"field {layer!r}" in str(report).splitlines()[0]


@pytest.mark.parametrize(("name", "model"), [("ctc", "CTCModel"), ("attention", "AttentionModel")])
def test_images_of_different_widths_do_not_see_the_padding(example, name, model):
    recorded, model = Recorded(name), getattr(example(f"{name}_torch"), model)().eval()
    port.load_into(model, recorded.params)
    whole = recorded.batch()
    images = [np.array(whole["pixel"][i][..., :width]) for i, width in enumerate([57, 90, 34])]
    batch = feeders.Batch({"pixel": feeders.Ragged.from_list(images, axis=-1), "label": whole["label"][:3]})
    with torch.no_grad():
        report = parity.check_padding(model, batch, feed=model.training_feed, atol=1e-3)
    assert report, str(report)
