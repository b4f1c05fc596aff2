"""Reading numbers and classes of characters from bytes."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from feeders.kernels.jit import Array, helper

TAB, LF, CR, SPACE = 9, 10, 13, 32
ZERO, MINUS, PLUS, DOT, COLON, COMMA, SEMICOLON, OPEN, CLOSE, SLASH = b"0-+.:,;[]/"
wide: Any = np.int64  # Keeps Numba from narrowing a value, or compiling a callee for each literal.


@intrinsic  # type: ignore[untyped-decorator]
def _unaligned(_: Any, address: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = context.get_value_type(signature.return_type)
        return builder.load(builder.inttoptr(args[0], target.as_pointer()), typ=target, align=1)

    return kind.instance_type(address, kind), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring an address into the cache. A wrong one does no harm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, pointer = cgutils.int32_t, cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.inttoptr(args[0], pointer), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def stack_bytes(_: Any) -> Any:
    """An array of 128 bytes that last as long as the calling function."""
    kind = types.uint8[::1]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = cgutils.alloca_once(builder, context.get_value_type(types.int64), size=16)
        array, one = context.make_array(kind)(context, builder), cgutils.intp_t(1)
        data = builder.bitcast(words, cgutils.voidptr_t)
        context.populate_array(
            array, data=data, shape=[cgutils.intp_t(128)], strides=[one], itemsize=one, meminfo=None
        )
        return array._getvalue()

    return kind(), emit


@helper
def _address(buf: Array, at: int, size: int) -> int:
    _ = buf[at], buf[at + size - 1]  # Costs nothing, but lets Numba's bounds checks see the load.
    return np.int64(buf.ctypes.data) + at  # type: ignore[return-value]


@helper
def u16_at(buf: Array, at: int) -> Any:
    return np.int64(_unaligned(_address(buf, at, 2), np.uint16))


@helper
def i32_at(buf: Array, at: int) -> Any:
    return np.int64(_unaligned(_address(buf, at, 4), np.int32))


@helper
def f32_at(buf: Array, at: int) -> Any:
    return _unaligned(_address(buf, at, 4), np.float32)


@helper
def u64_at(buf: Array, at: int) -> Any:
    return _unaligned(_address(buf, at, 8), np.uint64)


@helper
def find_below(buf: Array, at: int, limit: int) -> int:
    """The first position from `at` on whose byte is under `limit` (at most 128), or the length."""
    ones = np.uint64(0x0101010101010101)
    while at + 8 <= len(buf):
        word = u64_at(buf, at)
        found = (word - ones * np.uint64(limit)) & ~word & ones << np.uint64(7)
        if found:
            return at + wide(trailing_zeros(found)) // 8  # type: ignore[no-any-return]
        at += 8
    while at < len(buf) and buf[at] >= limit:
        at += 1
    return at


def tag(name: bytes) -> int:
    """Four characters, as `i32_at` reads them."""
    return int.from_bytes(name, "little")


@helper
def is_space(byte: int) -> bool:
    return byte == SPACE or TAB <= byte <= CR


@helper
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@helper
def is_word(byte: int) -> bool:
    """Whether a key or token may hold it: anything but ASCII white space and control codes."""
    return byte > SPACE and byte != 127


@helper
def is_bom(buf: Array, at: int) -> bool:
    return bool(at + 3 <= len(buf) and buf[at] == 0xEF and buf[at + 1] == 0xBB and buf[at + 2] == 0xBF)


@helper
def skip_blanks(buf: Array, at: int) -> int:
    """Past white space, but not past the end of the line."""
    while at < len(buf) and buf[at] != LF and is_space(buf[at]):
        at += 1
    return at


@helper
def as_word(buf: Array) -> Any:
    """Up to eight bytes as one number."""
    word = np.uint64(0)
    for byte in buf:
        word = word << np.uint64(8) | np.uint64(byte)
    return word


@helper
def digest(buf: Array) -> Any:
    """A 32-bit hash."""
    size, state, factor = len(buf), np.uint64(len(buf)), np.uint64(0x9E3779B97F4A7C15)
    for at in range(0, size - 8, 8):
        state = (state ^ u64_at(buf, at)) * factor
        state ^= state >> np.uint64(32)
    state = (state ^ (as_word(buf) if size < 8 else u64_at(buf, size - 8))) * factor
    return np.int64((state ^ state >> np.uint64(32)) * factor >> np.uint64(32))
