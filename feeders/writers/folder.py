"""Audio as a folder with one file for each key, and a wav.scp."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from feeders.core.atomic import Draft, named, write_all
from feeders.core.values import Audio
from feeders.writers.destination import Destination
from feeders.writers.relay import Relay, Store
from feeders.writers.sink import Sink
from feeders.writers.sound import Encode, promise

type Items = list[tuple[str, Encode]]

_UNSAFE = re.compile(r"^[.-]|[/%\udc80-\udcff]")
_STEM_BYTES, _BATCH_BYTES = 200, 1 << 19


class Folder(Sink):
    """In a new folder with a new list there is nothing to protect, so files take their names at once."""

    def __init__(self, to: Destination) -> None:
        super().__init__(to)
        assert to.data
        self._folder, self._real = os.path.join(to.data.text, ""), os.path.realpath(to.data.text)
        self._relay, self._held = Relay(), 0
        self._batch: Items = []
        self._names: dict[bytes, str] = {}
        self._stems: set[str] = set()
        self._made: list[str] = []
        self._fresh: list[str] = []

    def start(self) -> None:
        folder = self._real
        while not os.path.exists(folder):
            self._made.append(folder)
            folder = os.path.dirname(folder)
        os.makedirs(self._real, exist_ok=True)
        self.open_listing()
        self._new = bool(self._made) and not os.path.exists(getattr(self._listing, "target", ""))

    def encoder(self, kind: str) -> Callable[[Audio], tuple[Encode, int]]:
        return lambda audio: (promise(audio, self.to.format), audio.samples.nbytes)

    def _file_name(self, key: bytes) -> str:
        """One name inside the folder, unlike all others even where case and accents are ignored."""
        stem = _UNSAFE.sub(_escaped, key.decode("utf-8", "surrogateescape"))
        folded = unicodedata.normalize("NFD", stem).casefold()
        if folded in self._stems or len(stem.encode()) > _STEM_BYTES:
            stem = f"{stem[:40]}%%{hashlib.sha256(key).hexdigest()[:32]}"
        self._stems.add(folded)
        return f"{stem}.{self.to.format}"

    def add(self, key: bytes, item: tuple[Encode, int]) -> None:
        name = self._names[key] = self._file_name(key)
        if self.to.format == "wav":  # There is nothing to encode, so a copy for a thread would be a loss.
            return self._store(name, item[0]())
        self._batch.append((name, item[0]))
        self._held += item[1]
        if self._held >= _BATCH_BYTES:
            self._relay.add(partial(self._encode, self._take()))
        return None

    def _take(self) -> Items:
        batch, self._batch, self._held = self._batch, [], 0
        return batch

    def _encode(self, batch: Items) -> Store:
        for name, encode in batch:
            self._store(name, encode())
        return lambda: None

    def _store(self, name: str, parts: Sequence[Buffer]) -> None:
        target = f"{self._real}/{name}"
        if self._new:
            try:
                descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
                self._fresh.append(target)
                try:
                    return write_all(descriptor, parts)
                finally:
                    os.close(descriptor)
            except FileExistsError:  # Another writer shares the folder.
                pass
            except OSError as error:
                raise named(error, self._folder + name) from None
        self.outputs.append(draft := Draft(self._folder + name, target))
        draft.write(*parts)
        return draft.close()

    def flush(self) -> None:
        self._encode(self._take())
        self._relay.wait()

    def finish(self) -> None:
        super().finish()
        self._drafted = {draft.name: draft.path for draft in self.drafts}

    def halt(self) -> None:
        self._relay.drop()

    def kept(self) -> list[str]:
        return [*self._fresh, *super().kept()]

    def lines(self, interim: bool) -> Iterator[bytes]:
        for key, name in self._names.items():
            path = self._folder + name
            yield b"%s %s\n" % (key, os.fsencode(self._drafted.get(path, path) if interim else path))

    def discard(self, keep: bool = False) -> None:
        super().discard(keep)
        if keep or (self._fresh and os.path.exists(getattr(self._listing, "target", ""))):
            return  # A list may point at them.
        for remove, paths in [(os.unlink, self._fresh), (os.rmdir, self._made)]:
            for path in paths:
                with suppress(OSError):
                    remove(path)


def _escaped(found: re.Match[str]) -> str:
    return f"%{ord(found[0]) & 255:02X}"
