"""Shell commands in scp entries: the plain ones are done in process, the rest only if allowed."""

import os
import re
import subprocess
import tempfile
import threading
from collections import OrderedDict
from contextlib import suppress
from typing import Any

from feeders.core import shell
from feeders.core.errors import DataError
from feeders.readers.located import keyless_bytes

CONSENT = "If you trust this list, pass commands=True or set FEEDERS_ALLOW_COMMANDS=1"
_KEPT_BYTES = 256 << 20
_SPECIAL = r"""\s'"`$\\*?\[\]{}()<>|&;~#!"""
_PLAIN = re.compile(
    rf"(?:[^{_SPECIAL}=]*/)?(?P<program>cat|flac|sph2pipe)"
    r"(?P<options>(?:\s+(?:-[-a-z]+|-c ?[12]|-f (?:wav|rif)))*)"
    rf"""\s+(?:(?P<bare>[^-{_SPECIAL}][^{_SPECIAL}]*)|'(?P<single>[^-'][^']*)'|"(?P<double>[^-"`$\\][^"`$\\]*)")\s*\|"""
)
_FLAC = {"--stdout": "c", "--decode": "d", "--silent": "s", "--totally-silent": "s"}


def plain_form(command: str) -> tuple[str, int] | None:
    """The file that a command only decodes, and the channel that it picks (or -1)."""
    if not (match := _PLAIN.fullmatch(command)):
        return None
    path, options = match["bare"] or match["single"] or match["double"], match["options"].split()
    if match["program"] == "sph2pipe":
        found = re.fullmatch(r"(?:-f(?:wav|rif)|-p|-c([12]))*", "".join(options))
        return (path, int(found[1] or 0) - 1) if found else None
    letters = set("".join(_FLAC.get(option, option[1:]) for option in options))
    return (
        (path, -1) if (letters - {"s"} == {"c", "d"} if match["program"] == "flac" else not options) else None
    )


class Runner:
    """Runs commands, and keeps the latest outputs, as a recording's segments each need the same one."""

    def __init__(self, allowed: bool, root: str) -> None:
        self.allowed, self._root = allowed or os.environ.get("FEEDERS_ALLOW_COMMANDS") == "1", root
        self._kept: OrderedDict[str, bytes] = OrderedDict()
        self._size, self._lock, self._pid = 0, threading.Lock(), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self.allowed, self._root)

    def is_shortened(self, path: str) -> bool:
        """Whether a SPHERE file is packed in the one way that libsndfile can't read."""
        with suppress(OSError), open(os.path.join(self._root, path), "rb") as stream:
            return b"shorten" in stream.read(1024)
        return False

    def output(self, entry: str) -> bytes:
        command = entry[:-1].strip()
        if not self.allowed:
            raise DataError(f"the entry is the shell command {command!r}. {CONSENT}")
        if self._pid != os.getpid():  # A thread may have held the lock at the fork.
            self._lock, self._pid = threading.Lock(), os.getpid()
        if (data := self._kept.get(command)) is None:
            data = self._run(command)
            with self._lock:
                self._size += len(data) - len(self._kept.pop(command, b""))
                self._kept[command] = data
                while self._size > _KEPT_BYTES and len(self._kept) > 1:
                    self._size -= len(self._kept.popitem(last=False)[1])
        return data

    def _run(self, command: str) -> bytes:
        with tempfile.TemporaryFile() as said:
            process = shell.start(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=said, cwd=self._root
            )
            assert process.stdout
            try:
                with process.stdout:
                    data = keyless_bytes(repr(command), process.stdout)
                process.wait()
                said.seek(max(0, said.seek(0, os.SEEK_END) - 300))
                shell.check(process, command, " ".join(said.read().decode(errors="replace").split()))
            finally:
                shell.stop(process)
        return bytes(data)
