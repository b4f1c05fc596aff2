"""Replacing files so that no failure, kill or power cut leaves half of one, or a list into the wrong one."""

import errno
import fcntl
import os
import re
import shutil
import stat
import time
from collections.abc import Buffer, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

from feeders.core.types import PathLike

_DESCRIPTOR = re.compile(r"/dev/stdout|/dev/stderr|(?:/dev|/proc/self)/fd/([0-9]+)")
_LOCK_SECONDS = 5
# Larger writes make Linux cache the file in huge pages, which a virtual machine is slow to come by.
_WRITE_BYTES = 256 << 10


def named(error: OSError, name: str) -> OSError:
    """The same error, about the file that the user knows rather than its draft."""
    return OSError(error.errno, error.strerror, name) if error.errno else error


def write_all(descriptor: int, parts: Sequence[Buffer]) -> None:
    """Write contiguous buffers to the last byte."""
    views = [memoryview(part) for part in parts]
    done = os.writev(descriptor, views) if sum(view.nbytes for view in views) <= _WRITE_BYTES else 0
    for view in views:
        while done < view.nbytes:
            done += os.write(descriptor, view.cast("B")[done : done + _WRITE_BYTES])
        done -= view.nbytes


def _beside(target: str) -> str:
    folder, _, name = target.rpartition("/")
    return f"{folder}/.{name[:50]}.{os.urandom(6).hex()}.tmp"


class Draft:
    """A hidden file at `path`, which `publish` moves to `target`.

    A device, FIFO or open descriptor can't be replaced. It is written directly, and `path` is empty.
    With `target` given, no link is followed: whatever stands there is replaced.
    """

    __slots__ = ("file", "name", "path", "target")

    def __init__(self, name: PathLike, target: str | None = None) -> None:
        self.name, self.path = os.fsdecode(name), ""
        self.target = target or os.path.realpath(self.name)
        try:
            self.file = open(self._descriptor(follow=not target), "r+b", 0)  # noqa: SIM115
        except OSError as error:
            raise named(error, self.name) from None

    def _descriptor(self, follow: bool) -> int:
        if follow and (match := _DESCRIPTOR.fullmatch(self.name)):  # Perhaps a file that `>>` opened.
            return os.dup(int(match[1] or 1 + self.name.endswith("err")))
        try:
            old = os.stat(self.name if follow else self.target, follow_symlinks=follow)
        except FileNotFoundError:
            old = None
        if self.name.endswith("/") or (old and stat.S_ISDIR(old.st_mode)):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if old and not stat.S_ISREG(old.st_mode):
            if follow:
                return os.open(self.name, os.O_WRONLY)
            old = None
        if old and not os.access(self.target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        self.path = _beside(self.target)
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
        if old:
            for owner in (-1, old.st_uid):
                with suppress(
                    OSError
                ):  # Only root may give a file away, and some file systems have no modes.
                    os.fchown(descriptor, owner, old.st_gid)
            with suppress(OSError):
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
        return descriptor

    def write(self, *parts: Buffer) -> None:
        try:
            write_all(self.file.fileno(), parts)
        except OSError as error:
            raise named(error, self.name) from None

    def close(self) -> None:
        try:
            self.file.close()
        except OSError as error:  # Over NFS, this is where a full disk shows.
            raise named(error, self.name) from None

    def discard(self) -> None:
        with suppress(OSError):
            self.file.close()
        _remove(self.path)


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _sync(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # It may be written but not read.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _turn(folder: str) -> Iterator[None]:
    """Keep two writers of one table from mixing their steps. A lock held for long is someone else's."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            for _ in range(100 * _LOCK_SECONDS):
                with suppress(BlockingIOError):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A fork may hold it open.
                    break
                time.sleep(0.01)
        yield


class _Moves:
    """Renames that can be taken back. `spares` are second names of files, to be removed at the end."""

    def __init__(self) -> None:
        self.spares: list[str] = []
        self._done: list[tuple[str | None, str]] = []

    def twin(self, path: str) -> str:
        self.spares.append(twin := _beside(path))
        try:
            os.link(path, twin, follow_symlinks=False)
        except OSError:  # Not every file system has hard links.
            shutil.copy2(path, twin, follow_symlinks=False)
            if not os.path.islink(twin):
                _sync(twin)
        return twin

    def move(self, path: str, target: str, taken: bool) -> None:
        self._done.append((self.twin(target) if taken else None, target))
        os.replace(path, target)

    def undo(self) -> None:
        for old, target in reversed(self._done):
            os.replace(old, target) if old else _remove(target)


def publish(
    drafts: Sequence[Draft],
    listing: Draft | None = None,
    interim: Callable[[Draft], None] | None = None,
    last: Callable[[], None] | None = None,
) -> None:
    """Move closed drafts into place, then the `listing` that points into them; or leave all as it was.

    Two files can't change at one stroke. So an old list is first replaced by one that points into the
    drafts themselves, which `interim` writes. At every moment the list reads as all old or all new.
    `last` runs once the drafts are in place, and takes them back if it fails.
    """
    drafts = [draft for draft in drafts if draft.path]
    every, moves, settled = [*drafts, *filter(None, [listing])], _Moves(), True
    if not every:
        return last() if last else None
    try:
        with ExitStack() as stack:
            if listing:
                stack.enter_context(_turn(os.path.dirname(listing.target)))
            taken = {draft.target for draft in every if os.path.lexists(draft.target)}
            for draft in every if taken else ():
                _sync(draft.path)
            final = None if last else every[-1]
            bridged = bool(listing and drafts and listing.target in taken)
            try:
                settled = False
                if listing and interim and bridged:
                    stack.callback((bridge := Draft(listing.name, listing.target)).discard)
                    interim(bridge)
                    _sync(bridge.path)
                    _sync_folders(drafts)
                    moves.move(bridge.path, bridge.target, taken=True)
                    _sync_folders([bridge])
                for draft in every[:-1] if final else every:
                    path = moves.twin(draft.path) if bridged else draft.path
                    moves.move(path, draft.target, draft.target in taken)
                _sync_folders(drafts if bridged else [])
                os.replace(final.path, final.target) if final else last and last()
            except BaseException:
                if not final or os.path.exists(final.path):  # Ctrl-C may come just after the last step.
                    moves.undo()
                settled = True
                raise
            settled = True
            _sync_folders(every[-1:] if bridged else [])
    except OSError as error:
        raise error if last else named(error, every[-1].name) from None
    finally:
        # If even taking back failed, the list may still point into the drafts.
        for path in [*moves.spares, *(draft.path for draft in every)] if settled else ():
            _remove(path)


def _sync_folders(drafts: Sequence[Draft]) -> None:
    for folder in {draft.target.rpartition("/")[0] for draft in drafts}:
        _sync(folder or "/")


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that replaces `path` if the block ends well."""
    draft = Draft(path)
    try:
        with open(draft.file.fileno(), "wb", closefd=False) as file:
            yield file
        draft.close()
        publish([draft])
    finally:
        draft.discard()
