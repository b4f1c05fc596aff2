"""The saved variables that a Fluid program (`__model__`) declares."""

from pathlib import Path

from feeders.core.errors import DataError
from feeders.port.protobuf import Message

_LOD_TENSOR = 7


def declared_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """The name and shape of each persistable tensor. A negative size stands for any."""
    # ProgramDesc {1: blocks}   BlockDesc {3: vars}   VarDesc {1: name, 2: type, 3: persistable}
    # VarType {1: kind, 3: {1: TensorDesc {1: dtype, 2: dims}}}
    shapes = {}
    try:
        blocks = Message(path.read_bytes()).strings(1)
        if not blocks:
            raise ValueError("it has no blocks")
        for block in blocks:
            for variable in map(Message, Message(block).strings(3)):
                kind = variable.message(2)
                if variable.integer(3) and kind.integer(1) == _LOD_TENSOR:
                    name = b"".join(variable.strings(1)).decode()
                    shapes[name] = tuple(kind.message(3).message(1).integers(2))
    except ValueError as error:
        raise DataError(f"{path}, offset 0: not a Fluid program: {error}") from None
    return shapes
