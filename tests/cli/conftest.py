import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import feeders
from examples.speech.synthetic import write_directory
from feeders.cli.program import run

PROGRAM = [sys.executable, "-m", "feeders"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    """Run a command in this process."""

    def call(*arguments):
        capfd.readouterr()
        return Result(run(list(map(str, arguments))), *capfd.readouterr())

    return call


@pytest.fixture
def shell():
    """Run a line of bash, in which `feeders` is a process of its own."""

    def call(line):
        script = f'feeders() {{ "{sys.executable}" -m feeders "$@"; }}; set -o pipefail; {line}'
        done = subprocess.run(
            ["bash", "-c", script], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        return Result(done.returncode, done.stdout, done.stderr)

    return call


@pytest.fixture
def on_terminal():
    """Run a command with one stream on a terminal. Gives its status, what that showed, and the other."""

    def call(stream, *arguments):
        ours, theirs = pty.openpty()
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, stream: theirs}
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
        with subprocess.Popen([*PROGRAM, *arguments], env=environment, **streams) as process:
            os.close(theirs)
            shown = b""
            with suppress(OSError):  # how Linux says that the other end has closed
                while block := os.read(ours, 1 << 16):
                    shown += block
            os.close(ours)
            other = (process.stdout or process.stderr).read()
        return process.returncode, shown.decode(), other.decode()

    return call


@pytest.fixture(scope="session")
def _pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_directory(Path("train"), 12, seed=0)
    return folder / "train"


@pytest.fixture
def train(_pristine):
    """A sound data directory of `spk0-000` to `spk2-011`."""
    return Path(shutil.copytree(_pristine, "train"))


@pytest.fixture
def table():
    """Write `NAME.ark` and `NAME.scp`; by default, of five matrices `u0` to `u4`."""

    def write(name="a", items=None, **options):
        rng = np.random.default_rng(0)
        if items is None:
            items = {f"u{i}": rng.standard_normal((10 + i, 3), np.float32) for i in range(5)}
        with feeders.write(f"ark,scp:{name}.ark,{name}.scp", **options) as writer:
            writer.update(items)
        return items

    return write
