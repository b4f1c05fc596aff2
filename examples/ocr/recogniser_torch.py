"""Training, scoring and saving, for either PyTorch model."""

import argparse
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from feeders import Batch, DataError, Feed, Ragged, port


class TorchRecogniser:
    """Runs a module that has two feeders, `loss` and `decode`, on the accelerator if there is one."""

    def __init__(self, build: Callable[[], Any], options: argparse.Namespace) -> None:
        torch.manual_seed(options.seed)
        self.model, self.command = build(), options.command
        if options.checkpoint and zipfile.is_zipfile(options.checkpoint):
            try:
                self.model.load_state_dict(torch.load(options.checkpoint, map_location="cpu"))
            except RuntimeError as error:
                raise DataError(f"{options.checkpoint} was not saved from this model: {error}") from None
        elif options.checkpoint:
            port.load_into(self.model, options.checkpoint)
        self.device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self.model.to(self.device).train(self.command == "train")
        self.optimizer = torch.optim.Adam(self.model.parameters(), options.learning_rate)

    def feed(self, batch: Batch) -> Feed:
        """The model's feed for training, or else for decoding."""
        return self.model.training_feed(batch) if self.command == "train" else self.model.decoding_feed(batch)

    def train(self, feed: Feed) -> float:
        """Take one step, and give the summed loss."""
        self.optimizer.zero_grad()
        feed = feed.to(self.device)
        loss = self.model.loss(self.model(feed), feed).sum()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def errors(self, feed: Feed) -> list[float]:
        """The edit distance of each item."""
        label = port.LoDTensor.from_feed(feed, "label")
        return port.edit_distance(self.decode(feed), label, normalized=False)[0].flatten().tolist()

    @torch.no_grad()
    def decode(self, feed: Feed) -> Ragged:
        """The character ids of each item."""
        return self.model.decode(feed.to(self.device))

    def save(self, path: Path) -> None:
        """Write the module's state."""
        torch.save(self.model.state_dict(), path)
