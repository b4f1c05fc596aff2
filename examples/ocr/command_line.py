"""The train, evaluate and decode commands that the OCR examples share. They know no framework."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from architecture import CLASSES, FIRST_CHARACTER, HEIGHT

import feeders


class Recogniser(Protocol):
    """A model, built for one command."""

    def feed(self, batch: feeders.Batch) -> feeders.Feed:
        """The feed that this command needs."""

    def train(self, feed: feeders.Feed) -> float:
        """Take one step, and give the summed loss."""

    def errors(self, feed: feeders.Feed) -> list[float]:
        """The edit distance of each item."""

    def decode(self, feed: feeders.Feed) -> feeders.Ragged:
        """The character ids of each item."""

    def save(self, path: Path) -> None:
        """Write the parameters in a form that --checkpoint reads."""


def positive(text: str) -> int:
    """A count, for argparse."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse(description: str | None, argv: Sequence[str] | None) -> argparse.Namespace:
    """The command and its options."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("command", choices=["train", "evaluate", "decode"])
    parser.add_argument("list", type=Path, help="lines of: width height file id,id,...")
    parser.add_argument("--images", type=Path, help="the folder of the files (default: the working one)")
    parser.add_argument("--checkpoint", type=Path, help="Fluid's parameters, or what --save wrote")
    parser.add_argument("--save", type=Path, help="where train writes the parameters after each epoch")
    parser.add_argument("--epochs", type=positive, default=10)
    parser.add_argument("--batch-size", type=positive, default=16)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)
    if options.command != "train" and not options.checkpoint:
        parser.error(f"{options.command} needs --checkpoint")
    if options.save and not options.save.parent.is_dir():
        parser.error(f"--save: there is no folder {options.save.parent}")
    return options


def checked(batch: feeders.Batch) -> feeders.Batch:
    """Refuse the images and labels that the models have no weights for."""
    for item, key in enumerate(batch.ids or ()):
        if (height := batch["pixel"][item].shape[1]) != HEIGHT:
            raise feeders.DataError(f"{key} is {height} pixels high, but the models need {HEIGHT}")
        for number in batch["label"][item] if "label" in batch else ():
            if not 0 <= number < CLASSES:
                raise feeders.DataError(f"{key} has the id {number}, but ids go from 0 to {CLASSES - 1}")
    return batch


def execute(model: Recogniser, options: argparse.Namespace) -> None:
    """Run the command over the image list, and print its results."""
    fields = feeders.open_image_list(options.list, root=options.images)
    count, training = len(fields["label"]), options.command == "train"
    if not count:
        raise feeders.DataError(f"{options.list} lists no images")
    loader = feeders.Loader(
        {"pixel": fields["pixel"]} if options.command == "decode" else fields,
        batch_size=options.batch_size,
        shuffle=training,
        seed=options.seed,
        feed=lambda batch: model.feed(checked(batch)),
    )
    if training:
        for epoch in range(1, options.epochs + 1):
            print(f"epoch {epoch}: loss per image {sum(map(model.train, loader)) / count:.4f}", flush=True)
            if options.save:
                model.save(options.save)
    elif options.command == "evaluate":
        errors = np.concatenate([model.errors(feed) for feed in loader])
        print(f"{count} images: mean edit distance {errors.mean():.4f}, {np.mean(errors > 0):.2%} wrong")
    else:
        for feed in loader:
            for key, ids in zip(feed.ids, model.decode(feed), strict=True):
                print(key, "".join(map(chr, ids.ravel() + FIRST_CHARACTER)), sep="\t")


def run(
    build: Callable[[argparse.Namespace], Recogniser], description: str | None, argv: Sequence[str] | None
) -> None:
    """The whole program for one model."""
    options = parse(description, argv)
    try:
        execute(build(options), options)
    except (feeders.DataError, OSError) as error:
        raise SystemExit(f"error: {error}") from None
