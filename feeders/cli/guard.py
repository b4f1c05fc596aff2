"""Refusing to write over an input. Files are told apart by inode, so no link or other spelling hides one."""

import os
import re
import shlex
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Self

import click
import numpy as np

from feeders.cli import inputs
from feeders.cli.options import Reading
from feeders.readers.lines import blocks
from feeders.readers.records import RecordSource
from feeders.readers.source import Source
from feeders.readers.streams import is_command, open_input
from feeders.writers.destination import Destination
from feeders.writers.outputs import Name
from feeders.writers.sound import CONTAINERS

type Identity = tuple[int, int]


def is_stdin(name: str) -> bool:
    return name in ("", "-", "/dev/stdin")


def is_stdout(name: Name) -> bool:
    return name.text == "/dev/stdout" or (not name.is_path and name.command is None)


def _identity(file: str | int) -> Identity | None:
    """None unless it is a regular file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):
            return status.st_dev, status.st_ino
    return None


def _mentioned(command: str) -> Iterator[str]:
    """The words of a command that may be its files, such as `a.ark` in `copy-feats ark:a.ark ark:- |`."""
    try:
        words = list(shlex.shlex(command, posix=True, punctuation_chars=True))
        words += shlex.split(command)
    except ValueError:
        words = command.split()
    programs = {after for before, after in zip(["|", *words], words, strict=False) if before == "|"}
    for word in set(words) - programs:
        yield from {word, *re.split(r"[\s:,=<>|]+", word)}


def _spellings(name: str, root: str) -> Iterable[str]:
    if is_command(name):
        return (os.path.join(root, word) for word in _mentioned(name.removeprefix(root)))
    return {name, re.sub(r"(:\d+)?(\[\S*\])?$", "", name)}


class Targets:
    """The files that exist now and would be written over."""

    def __init__(self, names: Iterable[Name]) -> None:
        self._files: dict[Identity | None, str] = {}
        for name in names:
            if is_stdout(name):
                with suppress(OSError):  # Stdout need not have a descriptor.
                    self._files[_identity(sys.stdout.fileno())] = "stdout"
            else:
                paths = [name.text] if name.command is None else _mentioned(name.command)
                self._files |= {_identity(path): path for path in paths}
        self._files.pop(None, None)

    @classmethod
    def of_table(cls, to: Destination) -> Self:
        names = [name for name in (to.data, to.listing) if name]
        if not to.data:  # The list is read, and names the files to write.
            if not names[0].is_path or not os.path.isfile(names[0].text):
                raise click.UsageError(
                    "scp: alone needs a file that lists where to write. Try ark,scp:ARK,SCP"
                )
            with open_input(names[0].text) as source:
                names += [Name(lines.rest(i)) for lines in blocks(source) for i in range(len(lines.numbers))]
        elif to.format in CONTAINERS and os.path.isdir(to.data.text):
            with os.scandir(to.data.text) as entries:
                names += [Name(each.path, True) for each in entries if each.name.endswith(f".{to.format}")]
        return cls(names)

    def spare(self, names: Iterable[str], root: str = "") -> None:
        """Raise if any of these inputs is a target. Commands run in `root`."""
        for name in names if self._files else ():
            for file in [0] if is_stdin(name) else _spellings(name, root):
                if target := self._files.get(_identity(file)):
                    shown = "stdin" if file == 0 else file
                    raise click.UsageError(f"writing {target} would destroy the input {shown}")

    def spare_source(self, spec: str, source: Source | None, reading: Reading) -> None:
        """`spare`, for all the files behind a table."""
        if not self._files or source is None:
            return
        form, root = inputs.form_of(spec, reading), inputs.asked_for(spec, reading).root
        source, _ = inputs.beneath(source, np.zeros(0, np.int64))
        if isinstance(source, RecordSource):
            self.spare(source.files.names, root)
        if form == "directory":
            self.spare(os.path.join(spec, name) for name in inputs.MEMBERS)
        elif form == "list":
            self.spare(os.path.join(root, key) for key in source.keys)  # Keys are the first paths.
