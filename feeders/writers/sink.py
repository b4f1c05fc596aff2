"""`Sink`: what a format provides so that `Writer` can use it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import batched, chain
from typing import Any

from feeders.core.atomic import Draft, publish
from feeders.writers.destination import Destination
from feeders.writers.outputs import Name, Output


def listed(output: Output, interim: bool) -> bytes:
    """How a list names a file."""
    assert isinstance(output, Draft)
    return os.fsencode(output.path if interim and output.path else output.name)


class Sink(ABC):
    """Stores items in `outputs`, which stay drafts until `commit`."""

    # Raises a `DataError` for a key that is sound, but that this table can't take.
    vet: Callable[[bytes], None] | None = None

    def __init__(self, to: Destination) -> None:
        self.to = to
        self.outputs: list[Output] = []
        self._listing: Output | None = None

    @abstractmethod
    def start(self) -> None:
        """Open the outputs."""

    @abstractmethod
    def encoder(self, kind: str) -> Callable[[Any], Any]:
        """Turns a value into what `add` takes. It may refuse with a `DataError`, and changes nothing."""

    @abstractmethod
    def add(self, key: bytes, item: Any) -> None:
        """Store an item. After an error here, the table is lost."""

    @abstractmethod
    def flush(self) -> None:
        """Pass on all that was added."""

    def overlap(self, wanted: bool) -> None:  # noqa: B027
        """A hint that the items are being read or computed as they come."""

    def kept(self) -> list[str]:
        """The files that hold the items until `commit`."""
        return [draft.path for draft in self.drafts]

    def finish(self) -> None:
        """Complete and close the outputs."""
        self.flush()
        for output in self.outputs:
            output.close()

    def halt(self) -> None:  # noqa: B027
        """End all that may still write to the outputs."""

    def lines(self, interim: bool) -> Iterator[bytes]:
        """The lines of the list, which points into the drafts themselves if it is `interim`."""
        return iter(())

    def open(self, name: Name | None) -> Output:
        assert name
        self.outputs.append(output := name.open())
        return output

    def open_listing(self) -> None:
        self._listing = self.to.listing.open() if self.to.listing else None

    def _list(self, interim: bool, output: Output) -> None:
        assert self.to.listing
        parts = batched(self.lines(interim), 1 << 14, strict=False)
        for lines in chain([next(parts, ())], parts):  # Even an empty .gz has a header.
            output.write(self.to.listing.packed(b"".join(lines)))
        output.close()

    @property
    def drafts(self) -> list[Draft]:
        return [output for output in self.outputs if isinstance(output, Draft) and output.path]

    def commit(self) -> None:
        self.finish()
        drafts, listing = self.drafts, self._listing
        write_list = partial(self._list, False)
        if isinstance(listing, Draft) and listing.path:
            write_list(listing)
            self.outputs = []  # From here on a list may point into them, so they are for `publish` to remove.
            publish(drafts, listing, partial(self._list, True))
        else:
            publish(drafts, last=partial(write_list, listing) if listing else None)

    def discard(self, keep: bool = False) -> None:
        """Leave every file as it was. `keep` spares the drafts that hold the items."""
        try:
            self.halt()
        finally:
            for output in [*(() if keep else self.outputs), *filter(None, [self._listing])]:
                with suppress(OSError):
                    output.discard()
