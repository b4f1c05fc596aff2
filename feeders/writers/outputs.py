"""Where bytes go: a file's draft, a command, or stdout."""

import fcntl
import subprocess
import sys
from collections.abc import Buffer
from contextlib import suppress
from dataclasses import dataclass

from isal import isal_zlib

from feeders.core import shell
from feeders.core.atomic import Draft
from feeders.core.errors import DataError

_PIPE_BYTES = 1 << 20


@dataclass(frozen=True)
class Name:
    """One of Kaldi's output names: `-`, `| COMMAND` or a path. A `literal` one is always a path."""

    text: str
    literal: bool = False

    @property
    def command(self) -> str | None:
        text = self.text.strip()
        return text[1:].strip() if text.startswith("|") and not self.literal else None

    @property
    def is_path(self) -> bool:
        return self.literal or (self.text not in ("", "-") and self.command is None)

    @property
    def is_gzip(self) -> bool:
        return self.is_path and self.text.endswith(".gz")

    def open(self) -> "Output":
        if self.command is not None:
            return Pipe(self.command)
        if not self.literal and self.text.rstrip().endswith("|"):
            raise ValueError(f"{self.text!r} is a command to read from. To write to one, put the | first")
        return Draft(self.text) if self.is_path else Stdout()

    def packed(self, data: Buffer) -> Buffer:
        """What to write for `data`. Gzip's members may follow one another, so each block is its own."""
        return isal_zlib.compress(data, 2, wbits=31) if self.is_gzip else data


class Stdout:
    path = ""

    def __init__(self) -> None:
        self._stream = sys.stdout

    def write(self, data: Buffer) -> None:
        self._stream.flush()
        rest = memoryview(data).cast("B")
        while rest:  # Under `python -u` a write may be partial.
            rest = rest[self._stream.buffer.write(rest) :]
        self._stream.buffer.flush()

    def close(self) -> None:
        pass

    def discard(self) -> None:
        pass


class Pipe:
    path = ""

    def __init__(self, command: str) -> None:
        if not command:
            raise ValueError("there is no command after the |")
        self._command, self._process = command, shell.start(command, stdin=subprocess.PIPE, bufsize=0)
        assert self._process.stdin
        self._input = self._process.stdin
        with suppress(OSError, AttributeError):  # Linux alone has it, and may refuse.
            fcntl.fcntl(self._input, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def write(self, data: Buffer) -> None:
        rest = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[self._input.write(rest) :]
        except BrokenPipeError:
            self.close(cut=True)

    def close(self, cut: bool = False) -> None:
        self._input.close()
        shell.check(self._process, self._command)
        if cut or self._process.returncode:
            raise DataError(f"the command {self._command!r} stopped reading before the end of the table")

    def discard(self) -> None:
        shell.stop(self._process)
        self._input.close()

    def release(self) -> None:
        """Close a forked child's copy, which would keep the command waiting for more."""
        self._input.close()


type Output = Draft | Pipe | Stdout
