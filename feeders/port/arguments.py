"""Fluid's conventions for operator arguments, shared by the PyTorch and the Paddle versions."""

from collections.abc import Collection, Sequence

POOL_TYPES = ("sum", "average", "sqrt", "max", "first", "last")
ACTIVATIONS = ("identity", "sigmoid", "tanh", "relu")  # In the order of Paddle's codes.

type Sizes = int | Sequence[int]


def one_of(what: str, given: str, choices: Collection[str]) -> str:
    """`given` in lower case, if it is among the `choices`."""
    if not isinstance(given, str) or given.lower() not in choices:
        raise ValueError(f"{what} is {given!r}: choose from {', '.join(choices)}")
    return given.lower()


def window_start(filter_size: int, padding_start: int | None) -> int:
    """Where a convolution's window starts, relative to its step. An even window leans left."""
    return -(filter_size // 2) if padding_start is None else padding_start


def patch_geometry(filter_size: Sizes, stride: Sizes, padding: Sizes) -> list[list[int]]:
    """`im2sequence`'s sizes in full: two, two, and top, left, bottom, right."""
    return [_sizes("filter_size", filter_size, 2), _sizes("stride", stride, 2), _sizes("padding", padding, 4)]


def _sizes(what: str, given: Sizes, count: int) -> list[int]:
    sizes = list(given) if isinstance(given, Sequence) else [given]
    if len(sizes) not in (1, 2, count):
        raise ValueError(f"{what} is {given}: give one number, or {count}")
    return sizes * (count // len(sizes))


def check_level(level: int) -> None:
    """A beam search's sources are the outer of its two LoD levels."""
    if level != 0:
        raise ValueError(f"level is {level}, but the sources must be at level 0")


def check_size(size: int | None, actual: int, what: str = "size") -> None:
    """Fluid's size arguments are optional here, as the weight implies them, but must agree."""
    if size not in (None, actual):
        raise ValueError(f"{what} is {size}, but the weight's shape makes it {actual}")
