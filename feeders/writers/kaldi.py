"""Kaldi's tables: an archive with or without a list, or the files that a list names."""

import os
import re
from array import array
from collections.abc import Callable, Iterator
from typing import Any

from feeders.core.errors import DataError
from feeders.core.keys import Keys, to_bytes
from feeders.core.types import Array
from feeders.readers.kaldi.commands import Runner
from feeders.readers.lines import blocks
from feeders.readers.streams import open_input
from feeders.writers.blocks import Blocks
from feeders.writers.objects import Encoded, encoder
from feeders.writers.outputs import Name
from feeders.writers.runs import Run
from feeders.writers.sink import Sink, listed


class _Objects(Sink):
    def encoder(self, kind: str) -> Callable[[Any], Encoded]:
        return encoder(kind, self.to.text, self.to.method)


class Archive(_Objects):
    _blocks: Blocks | None = None

    def start(self) -> None:
        assert self.to.data
        self._keys: list[bytes] = []
        self._offsets = array("q")
        self._blocks = Blocks(self.to.data, self.open(self.to.data))
        self.open_listing()

    def add(self, key: bytes, item: Encoded) -> None:
        assert self._blocks
        if self._listing:
            self._keys.append(key)
            self._offsets.append(self._blocks.size + len(key) + 1)
        self._blocks.add(key + b" " + item[0], item[1])

    def add_run(self, run: Run) -> None:
        assert self._blocks
        if self._listing:
            self._keys += run.keys
            self._offsets.extend((run.places + self._blocks.size).tolist())
        self._blocks.add(b"", run.data)

    def flush(self) -> None:
        if self._blocks:
            self._blocks.flush()

    def overlap(self, wanted: bool) -> None:
        if self._blocks:
            self._blocks.overlap(wanted)

    def halt(self) -> None:
        if self._blocks:
            self._blocks.drop()

    def finish(self) -> None:
        super().finish()
        self._archive = self.outputs[0]

    def lines(self, interim: bool) -> Iterator[bytes]:
        line = b"%s " + listed(self._archive, interim).replace(b"%", b"%%") + b":%d\n"
        return map(line.__mod__, zip(self._keys, self._offsets, strict=True))


class Scattered(_Objects):
    """`scp:LIST`: each item goes, without its key, to the file that the list names for it."""

    def start(self) -> None:
        assert self.to.listing
        self._root, self._list_name = os.getcwd(), self.to.listing.text
        self._entries: dict[bytes, str] = {}
        self._targets = {os.path.realpath(self._list_name)}
        keys = Keys()
        numbers: list[Array] = []
        with open_input(self._list_name) as source:
            for lines in blocks(source):
                first = len(keys)
                lines.add_keys(keys, numbers)
                for i in range(len(lines.numbers)):
                    entry = lines.rest(i)
                    if Name(entry).command is not None and not Runner(False, self._root).allowed:
                        raise lines.error(
                            i, f"{entry!r} is a command. Set FEEDERS_ALLOW_COMMANDS=1 to run it"
                        )
                    if Name(entry).command is None and re.search(r"^$|[|\]]$|:[0-9]+$", entry):
                        advice = "For a new archive and its list, write ark,scp:ARCHIVE,LIST"
                        raise lines.error(i, f"{entry!r} is not a whole file that can be written. {advice}")
                    self._entries[to_bytes(keys[first + i])] = entry
        self.vet = self._vet

    def _output(self, key: bytes) -> Name:
        name = Name(self._entries[key])
        return Name(os.path.join(self._root, name.text), literal=True) if name.is_path else name

    def _vet(self, key: bytes) -> None:
        if key not in self._entries:
            if not self.to.permissive:
                raise DataError(f"{self._list_name} names no file for it")
        elif os.path.realpath(self._output(key).text) in self._targets:
            raise DataError(f"its file {self._entries[key]!r} is the list itself, or holds another key")

    def add(self, key: bytes, item: Encoded) -> None:
        if key in self._entries:
            file = Blocks(name := self._output(key), output := self.open(name))
            file.add(*item)
            file.flush()
            output.close()
            if output.path:
                self._targets.add(os.path.realpath(name.text))

    def flush(self) -> None:
        pass
