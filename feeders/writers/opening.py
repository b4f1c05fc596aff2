"""`write` and `Writer`."""

import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from typing import Any, Self

import numpy as np

from feeders.core.errors import DataError, some
from feeders.core.types import PathLike
from feeders.readers.source import Source
from feeders.readers.table import Table, source_of
from feeders.writers.destination import Destination, destination
from feeders.writers.folder import Folder
from feeders.writers.hdf5 import Datasets
from feeders.writers.kaldi import Archive, Scattered
from feeders.writers.outputs import Pipe
from feeders.writers.relay import Job
from feeders.writers.runs import Run, has_runs, runs
from feeders.writers.sink import Sink
from feeders.writers.values import checked_key, classify, is_ready

_CLOSED = "the writer is closed"
_open: "weakref.WeakSet[Writer]" = weakref.WeakSet()


def write(
    wspec: PathLike, *, kind: str | None = None, format: str | None = None, compress: bool | int = False
) -> "Writer":
    """Open a table for writing. Files appear, or replace the old ones, only when the writer is closed.

    `wspec` is a Kaldi wspecifier or a path. `kind` is as for `open`; without it the first value decides.
    `format` is `kaldi`, `hdf5`, `sound.hdf5`, or an audio container such as `wav` or `flac`, which
    makes a folder of files and a wav.scp. With none, `.h5` and `.hdf5` mean HDF5. `compress` is a bool,
    or one of Kaldi's methods for matrices, 1 to 7.
    """
    return Writer(os.fsdecode(wspec), destination(wspec, kind, format, compress))


def _sink(to: Destination) -> Sink:
    if to.format == "kaldi":
        return Archive(to) if to.data else Scattered(to)
    return Datasets(to) if to.format.endswith("hdf5") else Folder(to)


class Writer:
    """A table being written: `writer[key] = value`. `feeders.write` makes one.

    A bad key or value raises `DataError` and is left out; the writer can go on. An exception that leaves
    the `with` block leaves all files as they were. Threads may share a writer, but processes may not.
    """

    __module__ = "feeders"

    def __init__(self, name: str, to: Destination) -> None:
        self._name, self._to, self._kind = name, to, to.kind
        self._keys: set[bytes] = set()
        self._lock, self._ended = threading.Lock(), ""
        self._sink = sink = _sink(to)
        try:
            sink.start()
        except BaseException:
            sink.discard()
            raise
        self._vet = sink.vet
        self._encode: Callable[[Any], Any]
        self._dtype, self._ndim = None, 0
        self._unclosed = weakref.finalize(self, _abandon, name, sink, self._keys)
        _open.add(self)

    def __setitem__(self, key: str, value: Any) -> None:
        with self._lock:
            if self._ended:
                raise ValueError(f"{self._name}: {self._ended}")
            try:
                raw = checked_key(key)
                if raw in self._keys:
                    raise DataError("duplicate key")
                if self._vet:
                    self._vet(raw)
                # Most values are like the last: only their layout in memory is left to check.
                if (
                    type(value) is np.ndarray
                    and value.dtype is self._dtype
                    and value.ndim == self._ndim
                    and is_ready(value)
                ):
                    item, settled = self._encode(value), None
                else:
                    item, settled = self._examine(value)
            except DataError as error:
                raise DataError(f"{self._name}, key {_shown(key)}: {error}") from None
            try:
                self._sink.add(raw, item)
                self._keys.add(raw)
                if settled:
                    self._kind, self._encode, self._dtype, self._ndim = settled
                if self._to.flush:
                    self._sink.flush()
            except BaseException as error:
                self._fail(error)
                raise

    def _examine(self, value: Any) -> tuple[Any, tuple[str, Callable[[Any], Any], Any, int]]:
        """The encoded value, and what the writer knows once it is stored."""
        kind, value = classify(value, self._kind)
        if kind != self._kind and self._kind:
            kind = self._reconcile(kind)
        encode = self._encode if self._keys else self._sink.encoder(kind)
        return encode(value), (kind, encode, getattr(value, "dtype", None), getattr(value, "ndim", 0))

    def _reconcile(self, found: str) -> str:
        """A stated kind converts between whole numbers and floats. Nothing else may differ."""
        if self._to.kind and {found, self._to.kind} == {"vector", "int-vector"}:
            return self._to.kind
        advice = ""
        if self._kind == "audio":
            advice = ". Give feeders.Audio(samples, rate)"
        elif not self._to.kind:
            advice = ", as its first value was. If that misled, pass kind="
        raise DataError(f"the value is of kind {found!r}, but the table is of kind {self._kind!r}{advice}")

    def update(self, items: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Write a table, any mapping, or `(key, value)` pairs, in order. It stops at the first bad item.

        Only a few blocks are held at a time, and they are compressed and written while the next is read.
        """
        put, sink = self.__setitem__, getattr(self, "_sink", None)
        if isinstance(items, Table) and self._takes_runs(source := source_of(items)):
            with closing(runs(source)) as parts:
                for rows, run in parts:
                    for row in () if run and self._add_run(run) else rows.tolist():
                        put(source.keys[row], source.item(row))
            return
        try:
            if sink:
                sink.overlap(not isinstance(items, dict | list | tuple))
            for key, value in items.items() if isinstance(items, Mapping) else items:
                put(key, value)
        finally:
            if sink:
                sink.overlap(False)

    def _takes_runs(self, source: Source) -> bool:
        plain = not (self._to.text or self._to.method or self._to.flush)
        return plain and isinstance(getattr(self, "_sink", None), Archive) and has_runs(source)

    def _add_run(self, run: Run) -> bool:
        """Not if any of its items would be refused: one by one, they will say why."""
        with self._lock:
            if self._ended or self._kind not in (None, "matrix") or not self._keys.isdisjoint(run.keys):
                return False
            assert isinstance(self._sink, Archive)
            try:
                self._sink.add_run(run)
                self._keys.update(run.keys)
                self._kind, self._encode = "matrix", self._sink.encoder("matrix")
            except BaseException as error:
                self._fail(error)
                raise
            return True

    def close(self) -> None:
        """Finish the table and put its files in place. Raises if any of it could not be written."""
        with self._lock:
            if self._ended and self._ended != _CLOSED:
                raise ValueError(f"{self._name}: {self._ended}")
            if not self._ended:
                try:
                    self._sink.commit()
                except BaseException as error:
                    self._fail(error)
                    self._ended = _CLOSED
                    raise
                self._end(_CLOSED)

    def _end(self, why: str) -> None:
        self._ended, self._keys, self._vet = why, set(), None
        self._unclosed.detach()
        _open.discard(self)
        del self._sink

    def _fail(self, error: BaseException) -> None:
        sink = self._sink
        self._end(f"the table was given up after an error: {error!r}")
        sink.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            return self.close()
        with self._lock:
            if not self._ended:
                try:
                    if isinstance(error, Exception):
                        _pass_on(self._sink)
                finally:
                    self._fail(error)
                    self._ended = _CLOSED
        return None

    def __reduce__(self) -> Any:
        raise TypeError("a Writer can't be sent to another process. Write one table in each")

    def __repr__(self) -> str:
        return f"<Writer {self._name!r}, {'closed' if self._ended else f'{len(self._keys):,} items'}>"


def _shown(key: object) -> str:
    text = repr(str(key) if isinstance(key, str) else key)
    return text if len(text) <= 200 else f"{text[:80]}..."


def _pass_on(sink: Sink) -> None:
    """A stream can't be taken back, so it gets every item that was accepted rather than some of them."""
    if isinstance(sink, Archive) and not sink.drafts:
        with suppress(OSError, DataError):
            sink.finish()


def _abandon(name: str, sink: Sink, keys: set[bytes]) -> None:
    """The table may be incomplete, so it replaces nothing. But its items are kept, and the user is told."""
    if isinstance(threading.current_thread(), Job):  # The collector ran on a thread that `finish` waits for.
        return threading.Thread(target=_abandon, args=(name, sink, keys)).start()
    try:
        sink.finish()
        paths = sink.kept() if keys else []
        fate = (
            f"no file was replaced, and its items are in {some(paths)}" if paths else "no file was replaced"
        )
    except (OSError, DataError) as error:
        paths, fate = [], f"its items are lost: {error}"
    sink.discard(keep=bool(paths))
    message = f"{name}: the writer was never closed; {fate}. Use a with block, or call close()"
    return warnings.warn(message, RuntimeWarning, stacklevel=1)


def _disown() -> None:
    """In a forked child, the parent's writers must neither write, publish nor clean up."""
    for writer in list(_open):
        writer._lock = threading.Lock()
        writer._ended = "the writer belongs to the process that opened it. Write one table in each"
        writer._unclosed.detach()
        for output in [*writer._sink.outputs, writer._sink._listing]:
            if isinstance(output, Pipe):
                output.release()


os.register_at_fork(after_in_child=_disown)
