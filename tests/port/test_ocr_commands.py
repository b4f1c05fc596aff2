"""Each OCR example trains, evaluates and decodes, and the Paddle one matches Fluid."""

import re

import numpy as np
import pytest

from feeders import parity, port

from .ocr import Recorded

SCRIPTS = ["ctc_torch", "attention_torch", "ctc_paddle"]


@pytest.fixture
def command(example, capsys, request):
    def run(script, *argv):
        framework = pytest.importorskip(script.rpartition("_")[2])
        main = example(script).main
        if framework.__name__ == "torch":
            main(list(map(str, argv)))
        else:
            static = request.getfixturevalue("static")
            with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
                main(list(map(str, argv)))
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("script", SCRIPTS)
def test_fluids_checkpoint_decodes_and_evaluates_as_in_fluid(command, script):
    recorded = Recorded(script.partition("_")[0])
    folder, expected = recorded.folder, recorded.expected
    options = folder / "images.list", "--images", folder / "images", "--checkpoint", recorded.params
    if "greedy" in expected:
        best = [ids.ravel() for ids in expected["greedy"]]
    else:
        best = [hypotheses[0][hypotheses[0] > 1] for hypotheses in expected["beam3_ids"]]
    lines = command(script, "decode", *options, "--batch-size", 5).splitlines()
    assert [line.split("\t")[1] for line in lines] == ["".join(map(chr, ids + 32)) for ids in best]
    wrong = np.mean([a.tolist() != b.tolist() for a, b in zip(best, recorded.batch()["label"], strict=True)])
    assert f" {wrong:.2%} wrong" in command(script, "evaluate", *options)


@pytest.mark.parametrize("script", SCRIPTS)
def test_training_from_scratch_learns_a_few_images(command, script, tmp_path):
    image = pytest.importorskip("PIL.Image")
    rng, listed, saved = np.random.default_rng(0), tmp_path / "images.list", tmp_path / "weights"
    for name, width in ("a", 17), ("b", 24):
        image.fromarray(rng.integers(0, 256, (48, width), "uint8")).save(tmp_path / f"{name}.png")
    listed.write_text("17 48 a.png 17,18\n24 48 b.png 19\n")
    options = listed, "--images", tmp_path
    losses = re.findall(r"image (\S+)", command(script, "train", *options, "--epochs", 40, "--save", saved))
    assert float(losses[-1]) < float(losses[0]) / 10
    lines = command(script, "decode", *options, "--checkpoint", saved).splitlines()
    assert [line.split("\t")[1] for line in lines] == ["12", "3"]
    assert "distance 0.0000" in command(script, "evaluate", *options, "--checkpoint", saved)


def test_a_bad_checkpoint_is_one_line(command, tmp_path):
    (tmp_path / "weights").write_bytes(b"junk")
    with pytest.raises(SystemExit, match=r"^error: .*weights, offset 0: [^\n]*$"):
        command("ctc_torch", "decode", tmp_path / "images.list", "--checkpoint", tmp_path / "weights")


def test_the_paddle_model_matches_fluid(example, static):
    from feeders.compat.ocr import get_ctc_feeder_data

    recorded, network = Recorded("ctc"), example("ctc_paddle").Network(training=False)
    loss, _ = network.score()
    fetches = {"logits": network.logits, "loss": loss, "greedy": network.greedy}
    sources = {f"{name}.grad": value for name, value in (fetches | network.parameters).items()}
    sources = {name: value for name, value in sources.items() if name in recorded.expected}
    fetches |= zip(sources, static.gradients(loss.sum(), list(sources.values())), strict=True)
    executor = static.Executor("cpu")
    executor.run(static.default_startup_program())
    network.load(recorded.params)
    feed = get_ctc_feeder_data(list(zip(*recorded.batch().values(), strict=True)), executor.place)
    got = parity.fetch(executor, static.default_main_program(), feed, fetches)
    report = recorded.compare(got, only=fetches)
    assert report, str(report)
    assert any(name.removesuffix(".grad") in port.load_checkpoint(recorded.params) for name in report.errors)


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize(
    ("height", "line", "message"),
    [
        (48, "24 48 a.png 17,200", "a.png has the id 200, but ids go from 0 to 94"),
        (32, "24 32 a.png 17", "a.png is 32 pixels high, but the models need 48"),
        (48, "", "lists no images"),
    ],
)
def test_data_that_the_models_cannot_take_is_one_line(command, script, tmp_path, height, line, message):
    pytest.importorskip("PIL.Image").new("L", (24, height)).save(tmp_path / "a.png")
    (tmp_path / "images.list").write_text(line)
    with pytest.raises(SystemExit, match=rf"^error: .*{re.escape(message)}.*$"):
        command(script, "train", tmp_path / "images.list", "--images", tmp_path)


def test_the_weights_of_another_model_are_refused(command, tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.nn.Linear(1, 1).state_dict(), tmp_path / "weights")
    with pytest.raises(SystemExit, match="weights was not saved from this model"):
        command("ctc_torch", "decode", tmp_path / "images.list", "--checkpoint", tmp_path / "weights")
