"""Fluid checkpoints as NumPy arrays: which form a path holds, and which name goes with which record."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from feeders.core.errors import DataError, some
from feeders.core.ragged import Ragged
from feeders.core.types import Array, PathLike
from feeders.port.pdparams import read_pdparams
from feeders.port.program import declared_shapes
from feeders.port.records import Record, read_records

_MODEL = "__model__"
_PDPARAMS = ".pdparams"
_PICKLE, _PROGRAM = b"\x80", b"\n"  # first bytes; that of a variable is 0

type Shapes = Mapping[str, tuple[int, ...] | None]


def load_checkpoint(path: PathLike, names: Iterable[str] | None = None) -> dict[str, Array]:
    """The variables of a Fluid checkpoint by name, in Fluid's layouts. Needs no framework.

    `path` is a folder with one file a variable, one such file, a `.pdparams` with or without that
    suffix, or a combined file. A combined file stores no names: give all of its `names`, in any order,
    or keep the `__model__` (or `model`) that was saved with it beside it. From a folder or a `.pdparams`,
    `names` picks variables.
    """
    if isinstance(names, str):
        raise TypeError(f"names must be a list of names, not the one string {names!r}")
    path, wanted = Path(path), None
    if names is not None:
        counts = Counter(names)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise DataError(f"{path}: the names repeat {some(repeated)}")
        wanted = dict.fromkeys(counts)
    if not os.path.lexists(path) and os.path.isfile(f"{path}{_PDPARAMS}"):
        path = Path(f"{path}{_PDPARAMS}")  # as `fluid.save` and `fluid.load` name it
    with _reading(path):
        return _folder(path, wanted) if path.is_dir() else _file(path, wanted)


def load_variable(path: PathLike) -> Array | Ragged:
    """The file of one saved variable: a `Ragged` if it has a LoD, or else an array."""
    with _reading(Path(path)):
        record = _only_record(Path(path))
    try:
        return Ragged(record.array, record.levels) if record.levels else record.array
    except DataError as error:
        raise DataError(f"{path}, offset 0: {error}") from None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        path.stat()
        if not (path.is_dir() or path.is_file()):
            raise DataError(f"{path}: a checkpoint is a folder or a regular file")
        yield
    except OSError as error:
        raise DataError(f"{error.filename or path}: {error.strerror}") from None


def _first_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1)


def _program_in(folder: Path) -> Path | None:
    """The saved program, under Fluid's default name or the customary `model_filename`."""
    if (default := folder / _MODEL).is_file():
        return default
    customary = folder / "model"
    return customary if customary.is_file() and _first_byte(customary) == _PROGRAM else None


def _only_record(path: Path) -> Record:
    first, *rest = read_records(path)
    if rest:
        raise DataError(
            f"{path}, offset {rest[0].offset}: {len(rest):,} more variables follow the first. "
            "Give load_checkpoint the path of this combined file itself"
        )
    return first


def _checked(path: Path, name: str, record: Record, declared: tuple[int, ...] | None) -> Array:
    shape = record.array.shape
    if declared and not (
        len(declared) == len(shape) and all(a < 0 or a == b for a, b in zip(declared, shape, strict=True))
    ):
        raise DataError(
            f"{path}, offset {record.offset}, variable {name!r}: the shape is {shape}, but the program "
            f"beside it declares {declared}. Were they saved together?"
        )
    return record.array


def _pick[T](path: Path, held: Mapping[str, T], names: Iterable[str]) -> dict[str, T]:
    if absent := [name for name in names if name not in held]:
        raise DataError(f"{path} has no variable {some(absent)}")
    return {name: held[name] for name in names}


def _files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each visible file by variable name. Fluid saves a name with a slash in a subfolder."""

    def fail(error: OSError) -> None:
        raise error

    for parent, _, leaves in folder.walk(on_error=fail):
        for file in (parent / leaf for leaf in leaves):
            name = file.relative_to(folder).as_posix()
            if name != _MODEL and "/." not in f"/{name}" and file.is_file():
                yield name, file


def _folder(folder: Path, wanted: Shapes | None) -> dict[str, Array]:
    model = _program_in(folder)
    files = {name: file for name, file in sorted(_files(folder)) if file != model}
    if not files:
        raise DataError(f"{folder} holds no variables")
    if wanted is None and model:
        wanted = declared_shapes(model)
        if not wanted:
            raise DataError(f"{model}, offset 0: the program declares no saved variables")
    if wanted is None:
        if pickles := [name for name in files if name.endswith(_PDPARAMS)]:
            raise DataError(f"{folder} is not a folder of variables. Give the path of {some(pickles)} in it")
        wanted = dict.fromkeys(files)
    elif len(files) == 1 and not files.keys() & wanted.keys() and model:
        return _file(next(iter(files.values())), wanted)
    return {
        name: _checked(file, name, _only_record(file), wanted[name])
        for name, file in _pick(folder, files, sorted(wanted)).items()
    }


def _file(path: Path, wanted: Shapes | None) -> dict[str, Array]:
    first = _first_byte(path)
    if first == _PROGRAM and (path.name in (_MODEL, "model") or path.suffix == ".pdmodel"):
        raise DataError(f"{path} is a program, which holds no values. Give the parameters saved with it")
    if first == _PICKLE:
        arrays = read_pdparams(path)
        return arrays if wanted is None else _pick(path, arrays, wanted)
    records = read_records(path)
    if wanted is None and (model := _program_in(path.parent)):
        wanted = declared_shapes(model)
        if path.name in wanted:
            wanted = {path.name: wanted[path.name]}
    if wanted is None:
        if len(records) > 1:
            raise DataError(
                f"{path}, offset {records[1].offset}: a combined file of {len(records):,} variables stores "
                f"no names. Pass names=[...] to load_checkpoint, or put its program beside it as {_MODEL}"
            )
        wanted = {path.name: None}
    if len(records) != len(wanted):
        offset = records[len(wanted)].offset if len(records) > len(wanted) else os.path.getsize(path)
        raise DataError(
            f"{path}, offset {offset}: the file holds {len(records):,} variables, "
            f"but there are {len(wanted):,} names"
        )
    pairs = zip(sorted(wanted), records, strict=True)  # Fluid's order: fc_1, fc_10, fc_2.
    return {name: _checked(path, name, record, wanted[name]) for name, record in pairs}
