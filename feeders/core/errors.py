"""The one exception for bad data, and the wording that its messages share."""

import importlib
from collections.abc import Sequence
from types import ModuleType

SHOWN = 5


class DataError(ValueError):
    """Bad data. The message says what was found and where: file, line or offset, and key."""

    __module__ = "feeders"


def some(names: Sequence[str], count: int | None = None, shown: int = SHOWN) -> str:
    """The first few of `count` names, quoted, for a message."""
    first = names[:shown]
    rest = (len(names) if count is None else count) - len(first)
    return ", ".join(map(repr, first)) + (f" and {rest:,} more" if rest else "")


def blame(error: Exception, where: str) -> None:
    """Say where an error of the user's own code arose, and keep its type."""
    if len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (f"{error} ({where})",)
    else:
        error.add_note(where)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say in one line which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        message = f"{error.name} is not installed: install feeders with its '{extra}' extra, feeders[{extra}]"
        raise ModuleNotFoundError(message, name=error.name) from None


class MissingFile(DataError, FileNotFoundError):
    """A file that the caller named is not there. Either base class catches it."""


def unopened(name: str, error: OSError | ValueError) -> DataError:
    """The error for a file that the caller named and that would not open."""
    kind = MissingFile if isinstance(error, FileNotFoundError) else DataError
    return kind(f"{name} can't be opened: {getattr(error, 'strerror', None) or error}")
