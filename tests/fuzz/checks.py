"""What the targets hold their results to."""

import io
import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

import feeders


def put(name, data):
    """Write a file in the scratch folder. Emptying it first would make some file systems flush it."""
    fd = os.open(name, os.O_WRONLY | os.O_CREAT, 0o600)
    os.write(fd, data)
    os.ftruncate(fd, len(data))
    os.close(fd)
    return name


class _Trickle(io.BytesIO):
    def __init__(self, data, step):
        super().__init__(data)
        self.step = step

    def readinto1(self, target):
        return self.readinto(memoryview(target)[: self.step])


@contextmanager
def as_stdin(data, step):
    """A stream that gives `step` bytes at a time."""
    kept, sys.stdin = sys.stdin, SimpleNamespace(buffer=_Trickle(data, step))
    try:
        yield
    finally:
        sys.stdin = kept


def outcome(function, *arguments, **options):
    """The result, or None for a `DataError`."""
    try:
        return function(*arguments, **options)
    except feeders.DataError as error:
        assert "index is out of bounds" not in str(error), "a kernel's IndexError was reported as bad data"
        return None


def frozen(value):
    """A value as something that `==` compares bit for bit."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, feeders.Ragged):
        return frozen(value.values), frozen(value.levels)
    return tuple(map(frozen, value)) if isinstance(value, tuple | list) else value


def _steps(value):
    return value[0] if isinstance(value, feeders.Audio | feeders.Posterior) else value


def whole(table):
    """Every key and value, once lengths, shapes and a batch have been held against them."""
    pairs = [(key, table[key]) for key in table]
    items = [_steps(value) for _, value in pairs]
    lengths = [len(item) if getattr(item, "ndim", 1) else 1 for item in items]
    assert table.lengths.tolist() == lengths, "lengths differ from the items'"
    if pairs and isinstance(items[-1], np.ndarray):
        assert table.shape(pairs[-1][0]) == items[-1].shape, "a shape differs from the item's"
    if pairs and (taken := outcome(table.take, [key for key, _ in pairs])) is not None:
        taken = _steps(taken)
        assert taken.lengths.tolist() == lengths, "a batch has other lengths than its items"
        if all(isinstance(item, np.ndarray) for item in items):
            joined = b"".join(item.astype(taken.dtype).tobytes() for item in items)
            assert taken.values.tobytes() == joined, "a batch has other values than its items"
    return frozen(pairs)


def opened(spec, **options):
    return outcome(lambda: whole(feeders.open(spec, **options)))


def streamed(spec, **options):
    return outcome(lambda: frozen(list(feeders.read(spec, **options))))


def agree(first, second):
    """Whether there is a value, given that two ways of reading gave the same."""
    assert (first is None) == (second is None), "one way of reading refuses what another reads"
    assert first == second, "two ways of reading give other values"
    return first is not None
