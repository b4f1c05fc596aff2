"""The work of `copy`."""

import fnmatch
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stdout
from itertools import chain
from typing import Any

import click
import numpy as np

import feeders
from feeders.cli import guard, inputs, terminal
from feeders.cli.options import Reading
from feeders.core.errors import SHOWN, DataError, some
from feeders.core.keys import Keys
from feeders.core.types import Ints
from feeders.readers.lines import blocks
from feeders.readers.source import Source
from feeders.readers.streams import open_input
from feeders.writers.destination import destination

_SCALE = 1 << 15


def _listed(name: str) -> Keys:
    keys = Keys()
    with open_input(name) as source:
        for lines in blocks(source):
            keys.add(lines.buf, lines.starts, lines.key_stops)
    return keys


class Filter:
    """Which keys to copy. A key must pass every test that was given."""

    def __init__(self, only: str | None, never: str | None, globs: tuple[str, ...], partly: bool) -> None:
        self.files = [name for name in (only, never) if name is not None]
        self._names, self._partly = (only, never), partly
        self._pattern = re.compile("|".join(map(fnmatch.translate, globs))) if globs else None

    def load(self) -> None:
        self._only, self._never = (None if name is None else _listed(name) for name in self._names)
        self._met = np.zeros(len(self._only or ()), bool)

    def rows(self, keys: Keys) -> Ints:
        kept = np.ones(len(keys), bool)
        if self._only is not None:
            numbers = self._only.find_all(*keys.spans())
            kept &= numbers >= 0
            self._met[numbers[kept]] = True
        if self._never is not None:
            kept &= self._never.find_all(*keys.spans()) < 0
        if self._pattern:
            kept &= np.array([bool(self._pattern.match(key)) for key in keys], bool)
        return np.flatnonzero(kept)

    def finish(self, src: str) -> None:
        if self._only is not None and not self._partly and len(lost := np.flatnonzero(~self._met)):
            keys = some(self._only.names(lost[:SHOWN]), len(lost))
            raise DataError(f"{src} lacks {keys}, of {self._names[0]}. Pass --skip-missing to copy the rest")


def _unrounded(part: Source) -> Iterator[tuple[str, Any]]:
    """Writers store 16 bits a sample, and would round finer audio in silence."""
    for row, (key, audio) in enumerate(zip(part.keys, part.items(), strict=True)):
        if audio.samples.dtype.kind == "f" and (np.rint(scaled := audio.samples * _SCALE) != scaled).any():
            advice = "Pass --dtype int16 to round them"
            raise part.error(row, f"the samples are finer than the 16 bits that are written. {advice}")
        yield key, audio


def _counted(pairs: Iterator[tuple[str, Any]], advance: terminal.Advance) -> Iterator[tuple[str, Any]]:
    for pair in pairs:
        yield pair
        advance(1)


def transfer(
    src: str,
    reading: Reading,
    wanted: Filter,
    dst: str,
    format: str | None,
    compress: int,
    as_json: bool,
) -> dict[str, int]:
    """Copy, and count the items that were copied and left out."""
    to = destination(dst, reading.kind, format, compress)
    named = [inputs.file_of(src), *filter(None, [reading.segments]), *wanted.files]
    if sum(map(guard.is_stdin, named)) > 1:
        raise click.UsageError("only one input can be stdin")
    prints = any(name and guard.is_stdout(name) for name in (to.data, to.listing))
    if prints and as_json:
        raise click.UsageError("--json can't share stdout with the table")
    on_screen = prints and sys.stdout.isatty()
    if on_screen and to.data and guard.is_stdout(to.data) and not to.text:
        raise click.UsageError("a binary table would garble the terminal. Redirect it, or write ark,t:-")
    targets = guard.Targets.of_table(to)
    targets.spare(named)  # before anything is read, or a command is run
    wanted.load()
    parts = next(iter(inputs.parts(src, reading).values()))
    first = next(parts, None)
    targets.spare_source(src, first, reading)
    copied = seen = 0
    with ExitStack() as stack:
        if on_screen:
            stack.enter_context(redirect_stdout(terminal.EscapedStdout()))  # type: ignore[type-var]
        bar = sys.stderr.isatty() and not on_screen
        advance = stack.enter_context(terminal.progress(src, inputs.total(first))) if bar else None
        writer = stack.enter_context(feeders.write(dst, kind=reading.kind, format=format, compress=compress))
        for part in chain([first] if first else [], parts):
            kept = inputs.picked(part, wanted.rows(part.keys))
            exact = kept.kind == "audio" and to.format not in ("ogg", "mp3")
            pairs = _unrounded(kept) if exact else zip(kept.keys, kept.items(), strict=True)
            if not advance:
                writer.update(pairs if exact else feeders.Table(kept))
            elif writer._takes_runs(kept):
                for rows in inputs.blocks(len(kept.keys)):
                    writer.update(feeders.Table(inputs.picked(kept, rows)))
                    advance(len(rows))
            else:
                writer.update(_counted(pairs, advance))
            if advance:
                advance(len(part.keys) - len(kept.keys))
            copied, seen = copied + len(kept.keys), seen + len(part.keys)
        wanted.finish(src)
    return {"copied": copied, "left_out": seen - copied}
