"""Work done ahead on threads, and handed over in order."""

import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any

_MOST_THREADS = 4
_PATIENCE = 0.5  # seconds to wait for a thread that is stuck in a read or in the user's code
_HAND_OFF = 150e-6  # Quicker work than this is not worth a thread.


def _let_go() -> list[Any]:
    """Release h5py's one lock, which a loop over its `items()` holds. Gives it once for each hold."""
    lock, held = getattr(sys.modules.get("h5py._objects"), "phil", None), []
    while lock and lock._is_owned():
        lock.release()
        held.append(lock)
    return held


def _awaited[T](queue: SimpleQueue[T]) -> T:
    """Wait, without keeping from the other thread a lock that it may need."""
    held = _let_go()
    try:
        return queue.get()
    finally:
        for lock in held:
            lock.acquire()


class _Worker(threading.Thread):
    def __init__(self, function: Callable[[Any], Any], tasks: SimpleQueue[Any], setup: Any) -> None:
        super().__init__(name="feeders", daemon=True)
        self._function, self._tasks, self._setup, self.wanted = function, tasks, setup, True

    def run(self) -> None:
        setup = self._setup
        while (task := _awaited(self._tasks)) and self.wanted:
            argument, outcome = task
            try:
                if setup:
                    setup()
                    setup = None
                outcome.put((self._function(argument), None))
            except BaseException as error:
                outcome.put((None, error))
            del task, argument, outcome
        _let_go()


def on_worker() -> bool:
    return isinstance(threading.current_thread(), _Worker)


def check_wanted() -> None:
    """Give up a long task whose loop has been left."""
    if not getattr(threading.current_thread(), "wanted", True):
        raise GeneratorExit


def _stop(workers: list[_Worker], tasks: SimpleQueue[Any]) -> None:
    for worker in workers:
        worker.wanted = False
    for _ in workers:
        tasks.put(None)
    deadline = time.monotonic() + _PATIENCE
    for worker in workers:
        if worker is not threading.current_thread():  # The garbage collector may run on any thread.
            worker.join(max(0, deadline - time.monotonic()))


def _while_quick[A, R](function: Callable[[A], R], arguments: Iterator[A]) -> Iterator[R]:
    slow = 0
    for argument in arguments:
        start = time.perf_counter()
        result = function(argument)
        slow = slow + 1 if time.perf_counter() - start > _HAND_OFF else max(0, slow - 1)
        yield result
        if slow > 16:
            return


def _next[R](pending: deque[tuple[Any, SimpleQueue[tuple[R, BaseException | None]]]]) -> R:
    result, error = _awaited(pending.popleft()[1])
    if error is not None:
        try:
            raise error
        finally:
            del error  # or it and this frame would keep each other alive
    return result


def ordered[A, R](
    function: Callable[[A], R],
    arguments: Iterable[A],
    threads: int | None = None,
    setup: Callable[[], object] | None = None,
    try_inline: bool = False,
    ahead: int = 2,
) -> Generator[R]:
    """`map`, at most `ahead` results a thread ahead. An error is raised in its turn.

    Closing ends the threads. Each thread calls `setup` first. With `try_inline`, they start only once the
    work proves slow.
    """
    arguments = iter(arguments)
    if threads == 0:
        yield from map(function, arguments)
        return
    if try_inline:
        yield from _while_quick(function, arguments)
    threads = threads or min(os.process_cpu_count() or 1, _MOST_THREADS)
    tasks, workers, pending = SimpleQueue[Any](), list[_Worker](), deque[Any]()
    process = os.getpid()
    stop = weakref.finalize(tasks, _stop, workers, tasks)  # also at exit, when threads must not be mid-call
    try:
        while True:
            for argument in islice(arguments, threads * ahead + 1 - len(pending)):
                pending.append((argument, SimpleQueue()))
                tasks.put(pending[-1])
                if len(workers) < threads:
                    (worker := _Worker(function, tasks, setup)).start()
                    workers.append(worker)
            if not pending:
                return
            yield _next(pending)
            if os.getpid() != process:  # The threads stayed behind in a fork.
                stop.detach()
                yield from map(function, chain((argument for argument, _ in pending), arguments))
                return
    finally:
        stop()
