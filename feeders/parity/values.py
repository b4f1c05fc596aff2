"""Any framework's tensor as an array or a `Ragged`. No framework is imported here."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.offsets import offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array

type Value = Array | Ragged

KINDS = {"b": "bool", "i": "integer", "u": "integer", "f": "float", "c": "complex", "U": "text", "S": "bytes"}
_SCALARS = (int, float, complex, str, bytes, np.generic)


def is_a(given: object, module: str, name: str) -> bool:
    """Whether `given` is of this class. It can't be, if nobody has imported the module."""
    return isinstance(given, getattr(sys.modules.get(module), name, ()))


def is_port_lod(given: object) -> bool:
    """Whether this is the LoD tensor of `feeders.port`, whose `values` are a PyTorch tensor."""
    return is_a(given, "feeders.port.lod", "LoDTensor")


def is_literal(given: object) -> bool:
    """Whether this is a number, a string, or nested lists and tuples of those alone."""
    return all(isinstance(leaf, _SCALARS) for leaf in _leaves(given))


def _leaves(given: object) -> Iterator[Any]:
    if isinstance(given, list | tuple):
        for part in given:
            yield from _leaves(part)
    else:
        yield given


def value_of(given: Any) -> Value:
    """The same elements in NumPy, exactly, with their LoD. It may share memory with `given`."""
    if isinstance(given, Ragged):
        return Ragged(array_of(given.values), given.levels, axis=given.axis)
    if isinstance(given, np.ndarray):
        return _from_numpy(given)
    if is_a(given, "torch", "Tensor"):
        return _from_torch(given)
    if is_a(given, "torch.nn.utils.rnn", "PackedSequence"):
        padded, lengths = sys.modules["torch.nn.utils.rnn"].pad_packed_sequence(given, batch_first=True)
        return Ragged.from_padded(array_of(padded), lengths)
    if is_port_lod(given):
        return Ragged(array_of(given.values), given.levels)
    if is_a(given, "paddle", "Tensor"):
        return _from_paddle(given)
    if is_a(given, "paddle.base.core", "DenseTensor"):
        return _from_dense_tensor(given)
    if is_literal(given):
        return _from_literal(given)
    if hasattr(given, "__array__"):
        return _from_numpy(np.asarray(given))
    raise DataError(f"{type(given).__name__} is not an array, a tensor, a Ragged, a number or text")


def array_of(given: Any) -> Array:
    """`value_of`, for what may not be ragged."""
    value = value_of(given)
    if isinstance(value, Ragged):
        raise DataError(f"expected a plain array, not {value!r}")
    return value


def elements(value: Value) -> Array:
    """The array that holds a value's elements."""
    return value.values if isinstance(value, Ragged) else value


def with_lod(array: Array, lod: Sequence[Any]) -> Value:
    """An array divided by Paddle's offsets, or itself if there are none."""
    if not lod:
        return array
    # When every item decodes to nothing, Fluid gives one row, -1, that no sequence owns.
    if array.shape == (1, 1) and array.item() == -1 and np.array_equal(np.unique(lod[-1]), [0]):
        array = array[:0]
    return Ragged(array, lod)


def _from_numpy(array: Array) -> Value:
    if is_a(array, "numpy.ma", "MaskedArray"):
        raise DataError("a masked array can't be compared: give its filled() values, or a Ragged")
    if array.dtype.kind in "OT" and is_literal(items := array.tolist()):
        return _from_literal(items)
    if array.dtype.kind not in KINDS:
        raise DataError(f"an array of dtype {array.dtype} holds neither numbers nor text")
    return np.asarray(array)


def _from_literal(given: Any) -> Value:
    try:
        value: Value = np.array(given)
    except ValueError:
        if not all(isinstance(item, list | tuple) for item in given):
            raise DataError("a list mixes single values with lists") from None
        value = Ragged.from_list(given, levels=max(1, _depth(given) - 1))
    array = elements(value)
    # NumPy quietly turns mixed lists into text, and integers past 64 bits into floats or objects.
    leaves = list(_leaves(given))
    kind = array.dtype.kind
    rounded = kind == "f" and leaves and all(isinstance(leaf, int | np.integer) for leaf in leaves)
    if kind not in KINDS or rounded or (kind in "US" and array.ravel().tolist() != leaves):
        raise DataError("no array holds this list exactly: it mixes types, or has an integer past 64 bits")
    return value


def _depth(given: object) -> int:
    return 1 + max(map(_depth, given), default=0) if isinstance(given, list | tuple) else 0


def _from_torch(tensor: Any) -> Value:
    torch = sys.modules["torch"]
    tensor = tensor.detach()
    if tensor.is_nested:
        items = [array_of(item) for item in tensor.unbind()]
        return Ragged(np.concatenate(items), offsets_of([len(item) for item in items]))
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    return _from_numpy(tensor.numpy(force=True))


def _from_paddle(tensor: Any) -> Value:
    if not tensor.is_dense():
        return _from_numpy(tensor.to_dense().numpy())
    lod = tensor.get_tensor().lod()
    # `numpy()` gives the bits of these types as integers.
    if any(name in str(tensor.dtype) for name in ("bfloat16", "float8")):
        tensor = tensor.detach().astype("float32")
    return with_lod(tensor.numpy(), lod)


def _from_dense_tensor(tensor: Any) -> Value:
    if not tensor._is_initialized() and 0 not in tensor.shape():
        raise DataError("this DenseTensor holds no data")
    array, dtype = np.asarray(tensor), str(tensor._dtype())
    if "bfloat16" in dtype:
        array = np.asarray(array.astype(np.uint32) << 16).view(np.float32)
    elif "float8" in dtype:
        raise DataError(f"a DenseTensor of {dtype} can't be read: cast it to float32 in the program")
    return with_lod(array, tensor.lod())
