"""Input that is read from start to end: a file, a pipe or stdin, gzipped or not."""

import fcntl
import io
import os
import re
import stat
import subprocess
import sys
import time
from collections.abc import Buffer, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from isal import igzip, isal_zlib

from feeders.core import shell
from feeders.core.errors import DataError, unopened

BLOCK = 1 << 20
_GZIP = b"\x1f\x8b"


class Input(io.RawIOBase):
    """A stream that can be looked into. `path` is set if it is a plain file, read from `offset`."""

    def __init__(self, name: str, stream: Any, path: str | None = None, offset: int = 0) -> None:
        self.name, self.path, self.offset = name, path, offset
        self.command: tuple[subprocess.Popen[bytes], str] | None = None
        self._stream, self._ahead = stream, b""

    @property
    def written_at(self) -> int:
        """In nanoseconds. What a stream gives is new."""
        return os.fstat(self._stream.fileno()).st_mtime_ns if self.path else time.time_ns()

    @property
    def size(self) -> int:
        """The bytes of a plain file from `offset` on; else 0."""
        return os.fstat(self._stream.fileno()).st_size - self.offset if self.path else 0

    def _more(self, target: Buffer) -> int:
        try:
            count: int = self._stream.readinto1(target)
        except (OSError, EOFError, isal_zlib.error) as error:
            raise DataError(f"{self.name} can't be read to its end: {error}") from None
        if not count and self.command:
            shell.check(*self.command)
        return count

    def peek(self, size: int) -> bytes:
        """At least `size` bytes, unless the stream is shorter; they will be read again."""
        block = bytearray(max(size, 8192))
        while len(self._ahead) < size and (count := self._more(block)):
            self._ahead += block[:count]
        return self._ahead

    def readinto(self, target: Buffer) -> int:
        if not self._ahead:
            return self._more(target)
        view = memoryview(target)
        part, self._ahead = self._ahead[: len(view)], self._ahead[len(view) :]
        view[: len(part)] = part
        return len(part)

    def readable(self) -> bool:
        return True


def is_command(name: str) -> bool:
    return name.rstrip().endswith("|")


def _pipe(name: str, stack: ExitStack) -> Input:
    command = name.rstrip()[:-1].strip()
    process = shell.start(command, stdout=subprocess.PIPE)
    assert process.stdout
    stack.callback(shell.stop, process)
    stack.enter_context(process.stdout)
    with suppress(OSError, AttributeError):  # Linux alone has it, and may refuse.
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, BLOCK)
    source = Input(name, process.stdout)
    source.command = process, command
    return source


def _file(name: str, literal: bool, stack: ExitStack) -> Input:
    path, offset = name, 0
    if not literal and (match := re.fullmatch(r"(.+):([0-9]{1,18})", name)) and not os.path.exists(name):
        path, offset = match[1], int(match[2])
    try:
        stream = stack.enter_context(open(path, "rb"))  # noqa: SIM115
        status = os.fstat(stream.fileno())
        if offset:
            stream.seek(offset)
    except (OSError, ValueError) as error:
        raise unopened(path, error) from None
    if offset > status.st_size:
        raise DataError(f"{path} has {status.st_size} bytes, so offset {offset} is past its end")
    return Input(
        path, stream, os.path.join(os.getcwd(), path) if stat.S_ISREG(status.st_mode) else None, offset
    )


@contextmanager
def open_input(name: str, literal: bool = False) -> Iterator[Input]:
    """Open one of Kaldi's input names: `-`, `COMMAND |`, `PATH:OFFSET` or a path."""
    with ExitStack() as stack:
        if not literal and name in ("", "-"):
            source = Input("stdin", sys.stdin.buffer)
        else:
            source = _pipe(name, stack) if not literal and is_command(name) else _file(name, literal, stack)
        if source.peek(2).startswith(_GZIP):
            source = Input(source.name, stack.enter_context(igzip.IGzipFile(fileobj=source)))
        if source.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff"):
            raise DataError(f"{source.name}, line 1: the file is UTF-16. Save it as UTF-8.")
        yield source
