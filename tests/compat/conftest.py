import os

import pytest


@pytest.fixture
def paddle():
    """Paddle in static mode, inside fresh programs and a fresh scope."""
    paddle = pytest.importorskip("paddle")
    paddle.enable_static()
    static = paddle.static
    with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
        yield paddle
    paddle.disable_static()


@pytest.fixture
def run(paddle):
    """Run the main program. A copy of the feed goes in, as Paddle deletes the entries that it doesn't use."""

    def run(feed, *fetched):
        executor = paddle.static.Executor(paddle.CPUPlace())
        return executor.run(feed=dict(feed), fetch_list=list(fetched), return_numpy=False)

    return run


@pytest.fixture
def open_files(tmp_path, monkeypatch):
    """Work in a scratch folder. Gives a function that lists the files in it that are open."""
    monkeypatch.chdir(tmp_path)

    def open_files():
        if not os.path.isdir("/proc/self/fd"):
            pytest.skip("there is no /proc to list open files")
        paths = (os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))
        return [path for path in paths if path.startswith(str(tmp_path.resolve()))]

    return open_files
