"""All that the commands print. What comes from a file stays text: no control code or markup gets through."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unicodedata import category

type Advance = Callable[[int], object]

_ARGUMENTS = {
    r"\b(kind|format)='([-.\w]+)'": r"--\1 \2",
    r"\bpass kind=$": "pass --kind",
    r"\bcommands=True\b": "--commands",
    r"\bcompress=True\b": "--compress",
    r"\bcompress=(\d)": r"--method \1",
    r"\bquoted=True\b": "--quoted",
    r"\bquoted=False\b": "--no-quoted",
    r"`root`": "--root",
    r"with unknown=$": "with --unknown",
    r"^unknown=": "--unknown ",
    r", offset 0, key .*(?=: the file is one item with no key)": "",
    r"Read it with feeders\.load$": "Pass --keyless",
    r"after output_lengths$": "after --subsample",
}


def escaped(text: str) -> str:
    """Whatever is not printable, as Python would write it. Spaces and the joiners of scripts are kept."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in "\u200c\u200d" or category(c) == "Zs" else repr(c)[1:-1] for c in text
    )


def reworded(message: str) -> str:
    """A message of the library, with options in place of the Python arguments that it names."""
    for argument, option in _ARGUMENTS.items():
        message = re.sub(argument, option, message)
    return message


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def say(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{escaped(line)}\n" for line in lines)


def say_json(document: Any) -> None:
    """One line of ASCII. NaN and inf must already be text."""
    print(json.dumps(document, allow_nan=False))


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Advance]:
    """A function to call with the count of items just done. The bar shows only if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich import progress as bars
    from rich.console import Console
    from rich.table import Column

    columns = (
        bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=40)),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escaped(title), total=total)
        yield lambda count: bar.advance(task, count)


class EscapedStdout:
    """Stands in for `sys.stdout` while a writer sends a text table to a terminal."""

    def __init__(self) -> None:
        self.buffer, self._stream = self, sys.stdout

    def write(self, data: memoryview) -> int:
        self._stream.write("\n".join(map(escaped, str(data, "utf-8", "surrogateescape").split("\n"))))
        return len(data)

    def flush(self) -> None:
        self._stream.flush()
