"""Kaldi's column-wise compression, decoded and transposed 16 by 16 in vector registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

SIDE = 16
_BYTES, _INTS, _FLOATS, _DOUBLES = (
    ir.VectorType(lane, SIDE) for lane in (ir.IntType(8), ir.IntType(32), ir.FloatType(), ir.DoubleType())
)


def _all(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * SIDE)


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Interleaving the two halves of the list, four times over, turns columns into rows."""
    half = SIDE // 2
    orders = [ir.Constant(_INTS, [start + i // 2 + i % 2 * SIDE for i in range(SIDE)]) for start in (0, half)]
    for _ in range(4):
        vectors = [
            builder.shuffle_vector(vectors[i], vectors[i + half], o) for i in range(half) for o in orders
        ]
    return vectors


def _decoded(builder: Any, codes: Any, points: list[Any]) -> Any:
    """`f32(double(lo) + double(f32((hi - lo) * (code - start))) * (1 / width))`, with nothing fused."""
    codes = builder.sitofp(builder.zext(codes, _INTS), _FLOATS)
    lower, middle = (builder.fcmp_ordered("<=", codes, _all(_FLOATS, edge)) for edge in (64, 192))

    def pick(*choices: Any) -> Any:
        return builder.select(lower, choices[0], builder.select(middle, *choices[1:]))

    span = pick(*(builder.fsub(points[i + 1], points[i]) for i in range(3)))
    rise = builder.fmul(span, builder.fsub(codes, pick(*(_all(_FLOATS, s) for s in (0, 64, 192)))))
    rise = builder.fmul(builder.fpext(rise, _DOUBLES), pick(*(_all(_DOUBLES, 1 / w) for w in (64, 128, 63))))
    return builder.fptrunc(builder.fadd(builder.fpext(pick(*points[:3]), _DOUBLES), rise), _FLOATS)


@intrinsic  # type: ignore[untyped-decorator]
def decode_tile(_: Any, codes: Any, column: Any, points: Any, point: Any, out: Any, row: Any) -> Any:
    """Takes three addresses, each with the bytes from one of its vectors to the next."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def vector(argument: int, i: int, kind: Any) -> Any:
            address, stride = args[argument : argument + 2]
            return builder.inttoptr(
                builder.add(address, builder.mul(stride, stride.type(i))), kind.as_pointer()
            )

        columns = [builder.load(vector(0, i, _BYTES), typ=_BYTES, align=1) for i in range(SIDE)]
        percentiles = [builder.load(vector(2, i, _FLOATS), typ=_FLOATS, align=1) for i in range(4)]
        for i, line in enumerate(_transposed(builder, columns)):
            builder.store(_decoded(builder, line, percentiles), vector(4, i, _FLOATS), align=1)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 6), emit
