"""Fluid's variables into a PyTorch module, and its gradients back in Fluid's names and layouts."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from feeders.core.errors import DataError
from feeders.core.types import Array, PathLike
from feeders.port.checkpoint import load_checkpoint

_SUFFIXES = {"weight": "w_0", "bias": "b_0", "running_mean": "w_1", "running_var": "w_2"}


@dataclass(frozen=True)
class _Slot:
    """The part of a module's tensor that one Fluid variable fills."""

    variable: str
    key: str
    tensor: Tensor
    shape: tuple[int, ...]
    inputs: slice | None  # For a linear layer, the input columns; Fluid stores their transpose.

    def of(self, tensor: Tensor) -> Tensor:
        return tensor if self.inputs is None else tensor[:, self.inputs].T


@dataclass(frozen=True)
class Loaded:
    """What `load_into` did. `missing` are the module's names left over, `unused` the checkpoint's."""

    missing: tuple[str, ...]
    unused: tuple[str, ...]
    _slots: tuple[_Slot, ...] = field(repr=False)

    def gradients(self) -> dict[str, Tensor]:
        """A copy of each gradient that there is now, as Fluid's `NAME.grad` in Fluid's layout."""
        return {
            f"{slot.variable}.grad": slot.of(slot.tensor.grad).reshape(slot.shape).clone()
            for slot in self._slots
            if slot.tensor.grad is not None
        }


def load_into(
    module: nn.Module,
    checkpoint: PathLike | Mapping[str, Array],
    names: Mapping[str, str] | None = None,
    *,
    strict: bool = True,
) -> Loaded:
    """Copy a Fluid checkpoint into `module`, converting layouts.

    A submodule named like a Fluid layer (`fc_0`, at any depth) takes that layer's variables.
    Otherwise `names` maps a submodule to a layer (`"head": "fc_2"`) or a tensor to a variable
    (`"crf.weight": "crfw"`). An `nn.Linear` takes an `fc` of several inputs as their concatenation.
    A wrong shape is an error, and with `strict` so is a name left over on either side. After an
    error the module is unchanged.
    """
    if not isinstance(names, Mapping | None):
        raise TypeError(
            "names maps the module's names to Fluid's. For the names in a combined file, "
            "pass load_checkpoint(path, names) as the checkpoint"
        )
    arrays = load_checkpoint(checkpoint) if isinstance(checkpoint, str | os.PathLike) else checkpoint
    names, state = names or {}, module.state_dict(keep_vars=True)
    if unknown := names.keys() - state.keys() - dict(module.named_modules(remove_duplicate=False)).keys():
        raise ValueError(f"names has keys that the module lacks: {', '.join(sorted(unknown))}")
    slots: list[_Slot] = []
    sought = {}
    for key, tensor in state.items():
        path, _, leaf = key.rpartition(".")
        if not isinstance(tensor, Tensor) or leaf == "num_batches_tracked":
            continue
        owner = module.get_submodule(path)
        layer = names.get(path, path.rpartition(".")[2])
        if isinstance(owner, nn.GRU | nn.GRUCell) and f"{layer}.w_0" in arrays:
            raise ValueError(f"{path}: no weights make nn.GRU compute Fluid's GRU. Use port.DynamicGRU")
        variable = names.get(key, f"{layer}.{_SUFFIXES.get(leaf, leaf)}".removeprefix("."))
        sought[key] = variable
        if variable not in arrays:
            continue
        if isinstance(owner, nn.Linear) and leaf == "weight":
            slots += _linear_slots(variable, key, tensor, arrays)
        else:
            slots.append(_Slot(variable, key, tensor, arrays[variable].shape, None))

    filled = {id(slot.tensor) for slot in slots}
    missing = tuple(key for key in sought if id(state[key]) not in filled)
    unused = tuple(sorted(arrays.keys() - {slot.variable for slot in slots}))
    faults = [fault for slot in slots if (fault := _misfit(slot))]
    if strict and missing:
        faults.append("not in the checkpoint: " + ", ".join(f"{key} ({sought[key]})" for key in missing))
    if strict and unused:
        faults.append("not in the module: " + ", ".join(unused))
        if len(faults) == 1:
            faults.append("if those are not needed, as an optimiser's are not, pass strict=False")
    if faults:
        raise DataError("\n  ".join([f"the checkpoint does not fit {type(module).__name__}:", *faults]))
    with torch.no_grad():
        for slot in slots:
            target = slot.of(slot.tensor)
            target.copy_(torch.from_numpy(arrays[slot.variable].copy()).view(target.shape))
    return Loaded(missing, unused, tuple(slots))


def _linear_slots(variable: str, key: str, weight: Tensor, arrays: Mapping[str, Array]) -> Iterator[_Slot]:
    """`w_0` and, while inputs are left, `w_1` and so on. The last must fill the rest."""
    start, (layer, _, number) = 0, variable.rpartition(".w_")
    while True:
        shape = arrays[variable].shape
        number = str(int(number) + 1) if number.isdecimal() else ""
        following = f"{layer}.w_{number}"
        if len(shape) != 2 or start + shape[0] >= weight.shape[1] or following not in arrays:
            yield _Slot(variable, key, weight, shape, slice(start, None))
            return
        yield _Slot(variable, key, weight, shape, slice(start, start + shape[0]))
        start, variable = start + shape[0], following


def _misfit(slot: _Slot) -> str | None:
    """Why the shapes differ. Axes of size 1 do not count: Fluid has biases of `[1, n]`."""
    wanted = slot.of(slot.tensor).shape
    if [size for size in wanted if size != 1] == [size for size in slot.shape if size != 1]:
        return None
    return f"{slot.variable} is {list(slot.shape)}, but {slot.key} needs {list(wanted)}"
