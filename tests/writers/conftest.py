import subprocess

import pytest
from support import kaldi_program


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def kaldi():
    """Runs one of Kaldi's programs, which must neither fail nor warn, and gives its output."""

    def run(program, *arguments):
        done = subprocess.run([kaldi_program(program), *arguments], capture_output=True)
        assert done.returncode == 0 and b"WARNING" not in done.stderr, done.stderr.decode()
        return done.stdout

    return run
