"""Work on threads, with results stored in order and a bound on how much is under way."""

import os
import threading
from collections import deque
from collections.abc import Callable

type Store = Callable[[], object]


class Job(threading.Thread):
    def __init__(self, work: Callable[[], Store], before: "Job | None", stores: bool) -> None:
        super().__init__(name="feeders-writer", daemon=False)
        self._work, self._before, self._stores = work, before, stores
        self.store: Store | None = None
        self.error: BaseException | None = None

    def run(self) -> None:
        before, self._before = self._before, None
        try:
            store = self._work()
            if not self._stores:
                self.store = store
                return
            if before:
                before.join()
                self.error = before.error
            if not self.error:
                store()
        except BaseException as error:
            self.error = error


class Relay:
    """Runs each `work` on a thread, and then the function that it returned, in the order of adding.

    With `may_block`, that second step is left to the caller's thread, where Ctrl-C can reach it.
    """

    def __init__(self, may_block: bool = False) -> None:
        self._jobs: deque[Job] = deque()
        self._may_block, self._most = may_block, min(os.process_cpu_count() or 1, 8)

    def add(self, work: Callable[[], Store]) -> None:
        self.wait(self._most - 1)
        job = Job(work, self._jobs[-1] if self._jobs else None, not self._may_block)
        job.start()
        self._jobs.append(job)

    def wait(self, left: int = 0) -> None:
        """Until only `left` jobs are under way. Raises the error of any that ended."""
        while len(self._jobs) > left:
            self._jobs[0].join()
            job = self._jobs.popleft()
            if job.error:
                raise job.error
            if job.store:
                job.store()

    def drop(self) -> None:
        while self._jobs:
            self._jobs.pop().join()
