"""Batches as PyTorch tensors: `NAME` padded with zeros, `NAME_lengths` and `NAME_mask`.

Every verb takes `time_major` (`[time, batch, ...]`), `multiple` (round the padded length up) and
`device`. A copy to an accelerator goes through pinned memory, on a stream of its own.
"""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from feeders.core.batch import Batch, Feed
from feeders.core.errors import require
from feeders.core.labels import CTC, OutputLengths
from feeders.core.ragged import Ragged
from feeders.feeding import layouts, verbs
from feeders.loading import interop
from feeders.loading.loader import Loader

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["attention", "beam_init", "ctc", "dataloader", "feed", "from_padded", "to_padded"]

type Device = torch.device | str | int | None


@cache
def _copy_stream(device: torch.device) -> torch.Stream:
    return torch.Stream(device)


def _moved(tensors: list[torch.Tensor], wanted: Device) -> list[torch.Tensor]:
    if wanted is None:
        return tensors
    device = torch.device(wanted)
    if device.type != "cuda":
        return [tensor.to(device) for tensor in tensors]
    device = torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
    with _copy_stream(device) as stream:
        moved = [tensor.pin_memory().to(device, non_blocking=True) for tensor in tensors]
    stream.synchronize()  # Only this thread waits, while the model computes on its own stream.
    for tensor in moved:
        tensor.record_stream(torch.cuda.current_stream(device))
    return moved


def _feed(batch: Batch, time_major: bool, multiple: int, device: Device, target: str | None = None) -> Feed:
    made = layouts.convert(batch, torch.from_numpy, time_major, multiple, target)
    if device is not None:
        made.update(zip(list(made), _moved(list(made.values()), device), strict=True))
    return made


def feed(
    batch: Mapping[str, Any], *, time_major: bool = False, multiple: int = 1, device: Device = None
) -> Feed:
    """Every field as tensors. Integers become int64, and text goes to `meta`."""
    return _feed(verbs.as_batch(batch), time_major, multiple, device)


def ctc(
    batch: Mapping[str, Any],
    *,
    blank: int,
    label: str = "label",
    inputs: str | None = None,
    output_lengths: OutputLengths | None = None,
    time_major: bool = False,
    multiple: int = 1,
    device: Device = None,
) -> Feed:
    """`feed`, after checking that CTC can align each `label` with its `inputs` (the first other field).

    `output_lengths` maps an array of input lengths to the model's. The label stays batch first, as
    `F.ctc_loss` wants it.
    """
    checked = verbs.ctc(verbs.as_batch(batch), CTC(blank, label, inputs, output_lengths))
    return _feed(checked, time_major, multiple, device, label)


def attention(
    batch: Mapping[str, Any],
    *,
    sos: int,
    eos: int,
    label: str = "label",
    time_major: bool = False,
    multiple: int = 1,
    device: Device = None,
) -> Feed:
    """`feed`, with `label` as `label_in` (`sos` first) and `label_out` (`eos` last)."""
    return _feed(verbs.attention(verbs.as_batch(batch), sos, eos, label), time_major, multiple, device)


def beam_init(
    batch: Mapping[str, Any],
    *,
    sos: int,
    score: float = 0.0,
    time_major: bool = False,
    multiple: int = 1,
    device: Device = None,
) -> Feed:
    """`feed`, with `init_ids` and `init_scores` of shape `[batch, 1]`. It needs no labels."""
    return _feed(verbs.beam_init(verbs.as_batch(batch), sos, score, False), time_major, multiple, device)


def to_padded(
    ragged: Ragged, *, time_major: bool = False, multiple: int = 1, device: Device = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """One field as its padded tensor and its lengths."""
    arrays = layouts.padded(layouts.numbers(ragged, "ragged"), time_major, multiple)
    tensor, lengths = _moved(list(map(torch.from_numpy, arrays)), device)
    return tensor, lengths


def from_padded(tensor: torch.Tensor, lengths: Any, *, time_major: bool = False) -> Ragged:
    """The real steps of a padded tensor, from any device and without its gradient."""
    values = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return layouts.from_padded(values.numpy(force=True), torch.as_tensor(lengths).cpu().numpy(), time_major)


class _DataLoader(interop.Counted, torch.utils.data.DataLoader[Any]):
    pass


def dataloader(loader: Loader, **options: Any) -> Any:
    """A PyTorch `DataLoader` with the loader's plan as its batch sampler, and its feed as its collate.

    It yields what the loader would. `options`, such as `num_workers`, go to PyTorch.
    """
    dataset, sampler, collate = interop.parts(loader)
    return _DataLoader(dataset, batch_sampler=sampler, collate_fn=collate, **options)
