"""`.pdparams`, a pickled `{name: array}`, read without `pickle`.

Even with a restricted `find_class`, `pickle` allocates what a header claims, hashes what a file
nests, and lets NumPy build object arrays. Here the opcodes only assemble an inert description,
and arrays are then made of the parts that describe plain numbers.
"""

import math
import pickletools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from feeders.core.errors import DataError
from feeders.core.types import Array

_KNOWN = {
    ("numpy", "ndarray"): "ndarray",
    ("numpy", "dtype"): "dtype",
    ("numpy.core.multiarray", "_reconstruct"): "reconstruct",
    ("numpy._core.multiarray", "_reconstruct"): "reconstruct",
    ("numpy.core.numeric", "_frombuffer"): "frombuffer",
    ("numpy._core.numeric", "_frombuffer"): "frombuffer",
    ("_codecs", "encode"): "encode",
    ("__builtin__", "bytes"): "bytes",
    ("collections", "OrderedDict"): "dict",
}
_LITERAL = re.compile(r"(SHORT_)?BIN(UNICODE|STRING|BYTES)8?|BYTEARRAY8|BININT[12]?|LONG1")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_NUMBERS = re.compile(r"b1|[iu][1248]|f[248]|c8|c16")
_NAME_TABLE = "StructuredToParameterName@@"  # Strings that `paddle.save` adds beside the arrays.


@dataclass(eq=False, slots=True)
class _Call:
    """A name that the pickle refers to, or a call of it that is never made."""

    name: str
    offset: int
    args: Any = None
    state: Any = None


class _Machine:
    """The few pickle opcodes that a dict of arrays needs."""

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}
        self.offset = 0

    def run(self, data: bytes) -> Any:
        for opcode, argument, offset in pickletools.genops(data):
            self.offset = offset or 0
            self._step(opcode.name, argument)
        self.offset += 1
        if self.offset < len(data):
            raise ValueError(f"{len(data) - self.offset:,} bytes are left over after the pickle")
        return self.stack.pop()

    def _pop(self, count: int | None = None) -> tuple[Any, ...]:
        """The top `count` items, or all since the last mark."""
        start = self.marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise IndexError
        items = tuple(self.stack[start:])
        del self.stack[start:]
        return items

    def _step(self, opcode: str, argument: Any) -> None:
        push = self.stack.append
        match opcode:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                pass
            case "MARK":
                self.marks.append(len(self.stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
            case "BINGET" | "LONG_BINGET":
                push(self.memo[argument])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                push(self._pop(None if opcode == "TUPLE" else int(opcode[-1])))
            case "EMPTY_DICT":
                push({})
            case "SETITEM" | "SETITEMS":
                self._set(self._pop(2 if opcode == "SETITEM" else None))
            case "GLOBAL" | "STACK_GLOBAL":
                push(self._refer(self._pop(2) if argument is None else argument.split(" ", 1)))
            case "REDUCE" | "BUILD":
                push(self._apply(opcode, *self._pop(2)))
            case _ if opcode in _CONSTANTS:
                push(_CONSTANTS[opcode])
            case _ if _LITERAL.fullmatch(opcode):
                push(argument)
            case _:
                raise ValueError(f"the opcode {opcode} has no place in a dict of arrays")

    def _set(self, items: tuple[Any, ...]) -> None:
        target = self.stack[-1]
        for name, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(target, dict) or not isinstance(name, str):
                raise ValueError("only dicts with names for keys are read")
            if name in target:
                raise ValueError(f"the name {name[:200]!r} comes twice")
            target[name] = value

    def _refer(self, place: Any) -> _Call:
        match place:
            case str(module), str(name):
                if known := _KNOWN.get((module, name)):
                    return _Call(known, self.offset)
                raise ValueError(f"it refers to {f'{module}.{name}'[:200]!r}, and only arrays are read")
        raise ValueError("a reference is not a name")

    def _apply(self, opcode: str, call: Any, given: Any) -> Any:
        if not isinstance(call, _Call) or (call.args is None) != (opcode == "REDUCE"):
            raise ValueError(f"{opcode} is applied to something that is no part of an array")
        if opcode == "BUILD":
            call.state = given
            return call
        return {} if call.name == "dict" else _Call(call.name, self.offset, given)


def _dtype(described: Any) -> np.dtype[Any]:
    match described:
        case _Call("dtype", args=(str(code), *_), state=(_, "<" | ">" | "|" as order, None, None, None, *_)):
            if _NUMBERS.fullmatch(code):
                return np.dtype(code).newbyteorder(order)
    raise ValueError("only arrays of plain numbers are read")


def _bytes(described: Any) -> bytes | bytearray:
    match described:
        case bytes() | bytearray():
            return described
        case str(text) | _Call("encode", args=(str(text), "latin1")):  # A bare string is Python 2's.
            return text.encode("latin-1")
        case _Call("bytes", args=()):
            return b""
    raise ValueError("the data are not bytes")


def _array(described: Any, room: int) -> Array:
    match described:
        case _Call("reconstruct", state=(1, tuple(shape), dtype, int(fortran), data)):
            pass
        case _Call("frombuffer", args=(data, dtype, tuple(shape), "C" | "F" as order)):
            fortran = order == "F"
        case _:
            raise ValueError("it is not an array")
    dtype, data = _dtype(dtype), _bytes(data)
    if len(shape) > 64 or not all(type(size) is int and 0 <= size < 2**63 for size in shape):
        raise ValueError("the shape is not a list of sizes")
    if math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{len(data):,} bytes do not make {dtype} of shape {shape}")
    if len(data) > room:
        raise ValueError("the arrays together are larger than the file")
    array = np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
    return array.astype(dtype.newbyteorder("="), order="C")


def read_pdparams(path: Path) -> dict[str, Array]:
    """The arrays of a pickle of protocol 2 to 5, from Python 2 or 3."""
    data, machine = path.read_bytes(), _Machine()
    try:
        described = machine.run(data)
        if not isinstance(described, dict):
            raise ValueError("it does not hold a dict")
    except (ValueError, LookupError, Warning) as error:  # `genops` warns of bad escapes.
        fault = "an opcode lacks its operands" if isinstance(error, LookupError) else str(error)[:300]
        raise DataError(f"{path}, offset {machine.offset}: not a pickle of arrays: {fault}") from None
    described.pop(_NAME_TABLE, None)
    built: dict[int, Array] = {}
    room = len(data)
    for name, value in described.items():
        if id(value) not in built:  # Tied weights are stored once.
            try:
                built[id(value)] = _array(value, room)
            except ValueError as error:
                offset = value.offset if isinstance(value, _Call) else 0
                raise DataError(f"{path}, offset {offset}, variable {name[:200]!r}: {error}") from None
            room -= built[id(value)].nbytes
    return {name: built[id(value)] for name, value in described.items()}
