"""Train one CTC model in Paddle and in PyTorch, from the same weights and batches, and compare them."""

import argparse
import importlib
import importlib.util
import itertools
import tempfile
import time
import warnings
from pathlib import Path

import network
import numpy as np
from rich.console import Console
from rich.progress import track
from splits import open_sets
from synthetic import write_directory

import feeders

FRAMEWORKS = {"paddle": "Paddle", "torch": "PyTorch"}
BATCH_SIZE, PEAK_RATE = 8, 3e-3


def add_noise(item, rng):
    """The loader seeds `rng` by epoch and key, so both frameworks get the same noise."""
    return item | {"feats": item["feats"] + 0.4 * rng.standard_normal(item["feats"].shape, np.float32)}


def train(model, fields, epochs, seed):
    """Give the loss of every step."""
    # Items that CTC can't align are left out of the plan. Paddle's padded loss can't take an empty
    # label either, so both frameworks plan by its rule and get the same batches.
    rule = {"blank": model.blank, "output_lengths": network.output_lengths, "layout": "padded"}
    loader = feeders.Loader(
        fields,
        batch_size=BATCH_SIZE,
        shuffle=True,
        seed=seed,
        transform=add_noise,
        feed=model.training_feed,
        ctc=rule,
        unalignable="skip",
    )
    steps, losses, console = epochs * len(loader), [], Console()
    for epoch in range(1, epochs + 1):
        for feed in track(loader, "", console=console, transient=True, disable=not console.is_terminal):
            rate = np.interp(len(losses) + 0.5, [0, steps / 5, steps], [0, PEAK_RATE, 0])
            losses.append(model.step(feed, float(rate)))
        print(f"  epoch {epoch:2} of {epochs}: loss {np.mean(losses[-len(loader) :]):.4f}", flush=True)
    print(f"  {loader.stats}")
    return losses


def edit_distance(guess, truth):
    row = range(len(truth) + 1)
    for token in guess:
        above, row = row, [row[0] + 1]
        for index, wanted in enumerate(truth):
            row.append(min(row[-1] + 1, above[index + 1] + 1, above[index] + (token != wanted)))
    return row[-1]


def count_errors(model, fields):
    """The errors of greedy decoding, and the labels in all."""
    errors = labels = 0
    for batch in feeders.Loader(fields, batch_size=32, bucket=True):
        for frames, truth in zip(model.best_classes(batch), batch["label"], strict=True):
            guess = [token for token, _ in itertools.groupby(frames) if token != model.blank]
            errors, labels = errors + edit_distance(guess, truth), labels + len(truth)
    return errors, labels


def compare(data, frameworks, epochs, seed):
    training, test = open_sets(data)
    columns = next(iter(training["feats"].values())).shape[1]
    blank = 1 + int(training["label"].take(list(training["label"])).values.max(initial=0))
    layers = network.layers(columns, blank + 1, seed)
    print(f"{len(training['feats']):,} utterances to train on and {len(test['feats']):,} to test on")

    curves, results = [], []
    for framework in frameworks:
        name, start = FRAMEWORKS[framework], time.perf_counter()
        print(name, flush=True)
        model = importlib.import_module(f"model_{framework}").Model(layers, blank)
        curves.append(train(model, training, epochs, seed))
        errors, labels = count_errors(model, test)
        results.append(
            f"{name}: {errors / max(labels, 1):.2%} errors ({errors:,} in {labels:,} labels), "
            f"first loss {curves[-1][0]:.6f}, {time.perf_counter() - start:.0f} s"
        )
    print("", *results, sep="\n")
    if len(curves) == 2:
        gaps = np.abs(np.subtract(*curves))  # Rounding differs, and training makes that grow.
        print(
            f"The losses differ by {gaps[0]:.1e} in the first step, by at most {gaps[:10].max():.1e} "
            f"in the first ten, and by {gaps.mean():.1e} on average over all {len(gaps):,}."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data",
        nargs="?",
        type=Path,
        help="a Kaldi data directory with feats.scp and text.int, or a folder with two, train and test "
        "(default: synthetic data)",
    )
    parser.add_argument("--only", choices=FRAMEWORKS, help="train in this framework alone")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.epochs < 1 or options.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")
    frameworks = [options.only] if options.only else list(FRAMEWORKS)
    if not options.only and not importlib.util.find_spec("paddle"):
        print("Paddle is not installed, so PyTorch runs alone.")
        frameworks = ["torch"]

    warnings.filterwarnings(
        "ignore", "No ccache found"
    )  # Paddle says so on import, and compiles nothing here.
    with tempfile.TemporaryDirectory() as scratch:
        if not options.data:
            print(
                "Writing a synthetic Kaldi data directory. A first run also compiles the kernels.", flush=True
            )
            write_directory(Path(scratch), 300, options.seed)
        try:
            compare(options.data or Path(scratch), frameworks, options.epochs, options.seed)
        except feeders.DataError as error:
            raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
