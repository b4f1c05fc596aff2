"""Audio as a folder with one file for each key, and a wav.scp."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from feeders.core.atomic import Draft
from feeders.writers.destination import Destination
from feeders.writers.relay import Relay, Store
from feeders.writers.sink import Sink, listed
from feeders.writers.sound import promise

type Items = list[tuple[str, Callable[[], bytes]]]

_UNSAFE = re.compile(r"^[.-]|[/%\udc80-\udcff]")
_STEM_BYTES, _BATCH_BYTES = 200, 1 << 20


class Folder(Sink):
    def __init__(self, to: Destination) -> None:
        super().__init__(to)
        assert to.data
        self._folder, self._real = to.data.text, os.path.realpath(to.data.text)
        self._relay, self._held = Relay(), 0
        self._batch: Items = []
        self._keys: list[bytes] = []
        self._files: list[Draft] = []
        self._stems: set[str] = set()
        self._made: list[str] = []

    def start(self) -> None:
        folder = self._real
        while not os.path.exists(folder):
            self._made.append(folder)
            folder = os.path.dirname(folder)
        os.makedirs(self._real, exist_ok=True)
        self.open_listing()

    def encode(self, key: bytes, kind: str, value: Any) -> Any:
        return promise(value, self.to.format), value.samples.nbytes

    def _file_name(self, key: bytes) -> str:
        """One name inside the folder, unlike all others even where case and accents are ignored."""
        stem = _UNSAFE.sub(
            lambda found: f"%{ord(found[0]) & 255:02X}", key.decode("utf-8", "surrogateescape")
        )
        folded = unicodedata.normalize("NFD", stem).casefold()
        if folded in self._stems or len(stem.encode()) > _STEM_BYTES:
            stem = f"{stem[:40]}%%{hashlib.sha256(key).hexdigest()[:32]}"
        self._stems.add(folded)
        return f"{stem}.{self.to.format}"

    def add(self, key: bytes, item: tuple[Callable[[], bytes], int]) -> None:
        self._keys.append(key)
        self._batch.append((self._file_name(key), item[0]))
        self._held += item[1]
        if self._held >= _BATCH_BYTES:
            self._relay.add(partial(self._encode, self._take()))

    def _take(self) -> Items:
        batch, self._batch, self._held = self._batch, [], 0
        return batch

    def _encode(self, batch: Items) -> Store:
        drafts = []
        for name, encoded in batch:
            self.outputs.append(draft := Draft(os.path.join(self._folder, name), f"{self._real}/{name}"))
            draft.write(encoded())
            draft.close()
            drafts.append(draft)
        return partial(self._files.extend, drafts)

    def flush(self) -> None:
        store = self._encode(self._take())
        self._relay.wait()
        store()

    def halt(self) -> None:
        self._relay.drop()

    def lines(self, interim: bool) -> Iterator[bytes]:
        return (
            b"%s %s\n" % (key, listed(file, interim))
            for key, file in zip(self._keys, self._files, strict=True)
        )

    def discard(self, keep: bool = False) -> None:
        super().discard(keep)
        for folder in self._made:
            with suppress(OSError):
                os.rmdir(folder)
