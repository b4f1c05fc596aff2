"""The speech example and `run.py`, run as users run them."""

import importlib
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, outside

import feeders
from examples.speech.synthetic import WORDS, log_spectrum, write_directory

EXAMPLE = ROOT / "examples" / "speech"
FRAMEWORKS = ["Paddle", "PyTorch"] if importlib.util.find_spec("paddle") else ["PyTorch"]


def train(*arguments):
    pytest.importorskip("torch")
    command = [sys.executable, EXAMPLE / "train.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def results(done):
    """Each framework's errors, labels and first loss."""
    assert done.returncode == 0, done.stderr
    found = re.findall(r"^(\w+): \S+ errors \((\d+) in (\d+) labels\), first loss (\S+),", done.stdout, re.M)
    return {name: (int(errors), int(labels), float(loss)) for name, errors, labels, loss in found}


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_directory(Path("data/train"), 24, seed=0)
    return Path("data/train")


def test_the_synthetic_directory_agrees_with_itself(directory):
    fields, audio = feeders.open_dir(directory), feeders.open_dir(directory, audio=True)["audio"]
    keys = list(fields["feats"])
    assert (len(keys), keys[0], keys[-1]) == (24, "spk0-000", "spk2-023")
    assert keys == sorted(keys) == list(audio)
    encoded = feeders.Symbols(directory / "units.txt").encode(fields["text"])
    for key in keys:
        assert tuple(WORDS[digit] for digit in fields["label"][key]) == fields["text"][key]
        np.testing.assert_array_equal(encoded[key], fields["label"][key])
        np.testing.assert_allclose(fields["feats"][key], log_spectrum(audio[key].samples), atol=0.2)
    normalised = feeders.open_dir(directory, cmvn=True, norm_vars=True)["feats"]
    for speaker, spoken in feeders.read(f"ark:{directory}/spk2utt", kind="token"):
        assert {fields["speaker"][key] for key in spoken} == {speaker}
        frames = normalised.take(spoken).values
        np.testing.assert_allclose([frames.mean(0), frames.std(0) - 1], 0, atol=0.02)


@pytest.mark.ci_python("3.13")
def test_both_frameworks_learn_real_digits():
    pytest.importorskip("paddle")
    digits = outside("digits")
    found = results(train(digits))
    spoken = sum(len(line.split()) - 1 for line in (digits / "test/text.int").read_text().splitlines())
    assert list(found) == ["Paddle", "PyTorch"]
    for errors, labels, _ in found.values():
        assert labels == spoken
        assert errors <= 0.03 * labels
    assert found["Paddle"][2] == pytest.approx(found["PyTorch"][2], abs=1e-4)


def test_it_learns_synthetic_data_in_every_framework_that_is_installed():
    done = train("--epochs", 10)
    found = results(done)
    assert list(found) == FRAMEWORKS
    assert all(errors <= 0.1 * labels for errors, labels, _ in found.values())
    if "Paddle" in found:
        assert float(re.search(r"at most (\S+) in the first ten", done.stdout)[1]) < 1e-3
    else:
        assert done.stdout.count("Paddle") == 1


def test_features_and_labels_are_enough_and_unalignable_items_are_counted(directory):
    for path in directory.iterdir():
        if path.is_file() and path.name not in ("feats.ark", "feats.scp", "text.int"):
            path.unlink()
    lines = (directory / "text.int").read_text().splitlines()
    lines[1:3] = "spk0-001", "spk0-002" + " 1" * 500
    (directory / "text.int").write_text("\n".join(lines) + "\n")
    done = train(directory, "--epochs", 1)
    assert list(results(done)) == FRAMEWORKS
    assert "21 utterances to train on and 3 to test on" in done.stdout
    assert done.stdout.count("19 items") == done.stdout.count("2 dropped") == len(FRAMEWORKS)


def test_a_directory_that_will_not_do_gets_one_line(directory):
    (directory / "text.int").unlink()
    for path, cause in (directory, "text.int"), ("nowhere", "not a directory"):
        done = train(path, "--only", "torch")
        assert done.returncode == 1
        assert re.fullmatch(f"error: {path} .*{cause}.*\n", done.stderr)


def test_held_out_utterances_are_not_trained_on(directory, example):
    training, test = (set(fields["feats"]) for fields in example("splits").open_sets(directory))
    assert (len(training), len(test), len(training | test)) == (21, 3, 24)


@pytest.mark.parametrize("framework", ["paddle", "torch"])
def test_an_items_logits_do_not_depend_on_its_batch(example, framework):
    pytest.importorskip(framework)
    network, rng = example("network"), np.random.default_rng(0)
    model = example(f"model_{framework}").Model(network.layers(40, 11, 0), 10)

    def feed(items):
        fields = {"feats": items, "label": [np.array([1])] * len(items)}
        return model.training_feed({name: feeders.Ragged.from_list(field) for name, field in fields.items()})

    items = [rng.normal(size=(length, 40)).astype(np.float32) for length in (4, 21, 22, 23, 60)]
    model.step(feed(items), 0.01)  # Padding can't leak until the biases have moved.
    together = model.logits(feed(items)).detach().numpy()
    for index, item in enumerate(items):
        alone = model.logits(feed([item])).detach().numpy()[:, 0]
        assert len(alone) == network.output_lengths(len(item))
        np.testing.assert_allclose(together[: len(alone), index], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("guess", "truth", "distance"),
    [("", "ab", 2), ("ab", "", 2), ("kitten", "sitting", 3), ("abc", "bca", 2)],
)
def test_edit_distance(example, guess, truth, distance):
    assert example("train").edit_distance(guess, truth) == distance


@pytest.mark.ci_python("3.15")
def test_run_py_hands_pips_indexes_to_uv_unless_uv_has_its_own(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    (tmp_path / "pip.conf").write_text("[global]\nextra-index-url =\n  file:///a\n  file:///b\n")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
    code = "import os, sys, run; run.adopt_pip_settings(sys.executable); "
    code += "print(os.environ.get('UV_DEFAULT_INDEX'), os.environ.get('UV_INDEX'))"

    def indexes(**given):
        variables = kept | given | {"XDG_CONFIG_HOME": str(tmp_path)}
        command = [tmp_path / "bin/python", "-c", code]
        return subprocess.check_output(command, cwd=ROOT, env=variables, text=True).split()

    assert indexes(PIP_INDEX_URL="file:///pip") == ["file:///pip", "file:///pip", "file:///a", "file:///b"]
    assert indexes(PIP_INDEX_URL="file:///pip", UV_DEFAULT_INDEX="file:///own") == ["file:///own", "None"]
    _, main, *extras = indexes()
    assert "://" in main
    assert extras == ["file:///a", "file:///b"]
