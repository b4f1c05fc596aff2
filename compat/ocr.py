"""The `utility.py` of Paddle's OCR models.

`data` is a list of samples: `(image, label)` for CTC, and `(image, label_in, label_out)` for attention.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feeders.adapters.samples import id_column, padded_images
from feeders.adapters.variables import with_lod
from feeders.core.errors import require
from feeders.paddle import to_lod

__all__ = [
    "add_arguments", "check_gpu", "get_attention_feeder_data", "get_attention_feeder_for_infer",
    "get_ctc_feeder_data", "get_ctc_feeder_for_infer", "print_arguments", "to_lodtensor",
]  # fmt: skip

type Samples = Sequence[Sequence[Any]]

_INT32 = np.dtype(np.int32)
_TRUE, _FALSE = ("y", "yes", "t", "true", "on", "1"), ("n", "no", "f", "false", "off", "0")


def to_lodtensor(data: Sequence[Any], place: Any) -> Any:
    """Sequences of ids as an int32 `[total, 1]` tensor with one LoD level."""
    values, lod = id_column(data, _INT32)
    return with_lod(to_lod(values, place), lod)


def _feed(data: Samples, place: Any, labels: Sequence[str] = ()) -> dict[str, Any]:
    feed = {"pixel": to_lod(padded_images([sample[0] for sample in data]), place)}
    for column, name in enumerate(labels, 1):
        feed[name] = to_lodtensor([sample[column] for sample in data], place)
    return feed


def get_ctc_feeder_data(data: Samples, place: Any, need_label: bool = True) -> dict[str, Any]:
    """`pixel`, as float32 `[batch, channels, height, widest]`, and `label`."""
    return _feed(data, place, ("label",) if need_label else ())


def get_ctc_feeder_for_infer(data: Samples, place: Any) -> dict[str, Any]:
    """`pixel` alone. The samples need no labels."""
    return _feed(data, place)


def get_attention_feeder_data(data: Samples, place: Any, need_label: bool = True) -> dict[str, Any]:
    """`pixel`, `label_in` and `label_out`."""
    return _feed(data, place, ("label_in", "label_out") if need_label else ())


def get_attention_feeder_for_infer(data: Samples, place: Any) -> dict[str, Any]:
    """`pixel`, and a beam search's `init_ids` (zeros) and `init_scores` (ones), with two LoD levels."""
    lod, shape = [list(range(len(data) + 1))] * 2, (len(data), 1)
    return _feed(data, place) | {
        "init_ids": with_lod(to_lod(np.zeros(shape, np.int64), place), lod),
        "init_scores": with_lod(to_lod(np.ones(shape, np.float32), place), lod),
    }


def _truth(word: str) -> int:
    if word.lower() not in _TRUE + _FALSE:
        raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(_TRUE + _FALSE)}")
    return int(word.lower() in _TRUE)


def add_arguments(
    argname: str,
    type: Callable[[str], Any],
    default: Any,
    help: str,
    argparser: argparse.ArgumentParser,
    **kwargs: Any,
) -> None:
    """Add `--argname` to a parser. A `bool` takes words such as yes and no, and gives 1 or 0."""
    convert = _truth if type is bool else type
    argparser.add_argument(
        f"--{argname}", default=default, type=convert, help=f"{help} Default: %(default)s.", **kwargs
    )


def print_arguments(args: argparse.Namespace) -> None:
    """Print the arguments, sorted by name, between two rules."""
    lines = [f"{name}: {value!s}" for name, value in sorted(vars(args).items())]
    print("-----------  Configuration Arguments -----------", *lines, "-" * 48, sep="\n")


def check_gpu(use_gpu: bool) -> None:
    """Exit with status 1 if a GPU is asked of a build of Paddle that has no CUDA."""
    if use_gpu and not require("paddle", "paddle").is_compiled_with_cuda():
        sys.exit(
            "use_gpu is set, but this Paddle is a CPU build. Install paddlepaddle-gpu, or turn use_gpu off"
        )
