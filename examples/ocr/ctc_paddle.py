"""Fluid's CTC text recogniser on today's Paddle: a static program, fed LoD tensors as before."""

import argparse
import pickle
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from architecture import BLANK, CHANNELS, HEIGHT, HIDDEN, POOLED_BLOCKS, ROWS
from command_line import run
from paddle import static
from paddle.nn import functional as F
from paddle.nn.initializer import Constant, KaimingNormal

from feeders import Batch, DataError, Feed, Ragged, parity, port
from feeders.compat.ocr import get_ctc_feeder_data, get_ctc_feeder_for_infer
from feeders.port import paddle as layers


class Network:
    """The model, added to the current program. `parameters` has its variables under Fluid's names."""

    def __init__(self, *, training: bool) -> None:
        self.parameters: dict[str, Any] = {}
        maps = static.data("pixel", [None, 1, HEIGHT, None], "float32")
        for i, (before, after) in enumerate(pairwise(CHANNELS)):
            kernel = self._new(f"conv2d_{i}.w_0", [after, before, 3, 3], KaimingNormal())
            maps = F.conv2d(maps, kernel, self._new(f"conv2d_{i}.b_0", [after], Constant()), padding=1)
            scale = self._new(f"batch_norm_{i}.w_0", [after], Constant(1))
            shift = self._new(f"batch_norm_{i}.b_0", [after], Constant())
            mean = self._new(f"batch_norm_{i}.w_1", [after], Constant(), trainable=False)
            variance = self._new(f"batch_norm_{i}.w_2", [after], Constant(1), trainable=False)
            maps = F.relu(F.batch_norm(maps, mean, variance, scale, shift, training=training))
            if i in POOLED_BLOCKS:
                maps = F.max_pool2d(maps, 2, ceil_mode=True)
        columns, states = layers.im2sequence(maps, filter_size=[ROWS, 1]), []
        for i in range(2):
            projected = self._fc(f"fc_{i}", [columns], CHANNELS[-1] * ROWS, 3 * HIDDEN)
            weight = self._new(f"gru_{i}.w_0", [HIDDEN, 3 * HIDDEN])
            bias = self._new(f"gru_{i}.b_0", [1, 3 * HIDDEN], Constant())
            states.append(
                layers.dynamic_gru(projected, weight, bias, is_reverse=i == 1, candidate_activation="relu")
            )
        self.logits = self._fc("fc_2", states, HIDDEN, BLANK + 1)
        self.greedy = layers.ctc_greedy_decoder(self.logits, blank=BLANK)

    def _new(self, name: str, shape: list[int], initializer: Any = None, trainable: bool = True) -> Any:
        attributes = paddle.ParamAttr(name, initializer, trainable=trainable)
        self.parameters[name] = paddle.create_parameter(shape, "float32", attr=attributes)
        return self.parameters[name]

    def _fc(self, name: str, inputs: list[Any], columns: int, size: int) -> Any:
        first, *rest = (x @ self._new(f"{name}.w_{i}", [columns, size]) for i, x in enumerate(inputs))
        return sum(rest, first) + self._new(f"{name}.b_0", [size], Constant())

    def score(self) -> tuple[Any, Any]:
        """Add the input `label`, and give each item's loss and edit distance."""
        label = static.data("label", [None, 1], "int32", lod_level=1)
        loss = layers.warpctc(self.logits, label, blank=BLANK, norm_by_times=True)
        return loss, layers.edit_distance(self.greedy, label, normalized=False)[0]

    def _tensors(self) -> dict[str, Any]:
        scope = static.global_scope()
        return {name: scope.find_var(value.name).get_tensor() for name, value in self.parameters.items()}

    def load(self, path: Path) -> None:
        """Set the parameters from a checkpoint, once the startup program has run."""
        arrays = port.load_checkpoint(path)
        held = {(name, array.shape) for name, array in arrays.items()}
        if odd := held ^ {(name, tuple(value.shape)) for name, value in self.parameters.items()}:
            raise DataError(f"{path} does not fit the model. On one side only: {sorted(odd)}")
        for name, tensor in self._tensors().items():
            tensor.set(arrays[name], paddle.CPUPlace())

    def save(self, path: Path) -> None:
        """Write a `.pdparams` as Fluid did, which the PyTorch port reads too."""
        path.write_bytes(pickle.dumps({name: np.array(t) for name, t in self._tensors().items()}, protocol=2))


class PaddleRecogniser:
    """The program for one command, on the CPU."""

    def __init__(self, options: argparse.Namespace) -> None:
        paddle.seed(options.seed)
        self.place = paddle.CPUPlace()
        self.network, self.executor = (
            Network(training=options.command == "train"),
            static.Executor(self.place),
        )
        if options.command != "decode":
            self.loss, self.distance = self.network.score()
        if options.command == "train":
            paddle.optimizer.Adam(options.learning_rate).minimize(self.loss.sum())
        self.executor.run(static.default_startup_program())
        if options.checkpoint:
            self.network.load(options.checkpoint)

    def feed(self, batch: Batch) -> Feed:
        """The old helpers' feed, from the list of samples that they take."""
        helper = get_ctc_feeder_data if "label" in batch else get_ctc_feeder_for_infer
        return Feed(helper(list(zip(*batch.values(), strict=True)), self.place), batch.ids)

    def _fetch(self, feed: Feed, value: Any) -> Any:
        return parity.fetch(self.executor, static.default_main_program(), feed, {"value": value})["value"]

    def train(self, feed: Feed) -> float:
        """Take one step, and give the summed loss."""
        return float(self._fetch(feed, self.loss).sum())

    def errors(self, feed: Feed) -> list[float]:
        """The edit distance of each item."""
        return self._fetch(feed, self.distance).ravel().tolist()

    def decode(self, feed: Feed) -> Ragged:
        """The character ids of each item."""
        return self._fetch(feed, self.network.greedy)

    def save(self, path: Path) -> None:
        """Write the parameters."""
        self.network.save(path)


def main(argv: Sequence[str] | None = None) -> None:
    """Train, evaluate or decode."""
    paddle.enable_static()
    run(PaddleRecogniser, __doc__, argv)


if __name__ == "__main__":
    main()
