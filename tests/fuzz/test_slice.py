import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.ci_python("3.13")
def test_a_seeded_slice_gives_values_and_data_errors():
    """The harness turns on Numba's bounds checks, and keeps those kernels in a cache of their own."""
    command = [sys.executable, Path(__file__).parent, "--ours", "--inputs", "20000", "--seed", "1"]
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = re.findall(r"(\d+) values +(\d+) refused +0 failures", done.stdout)
    assert len(counts) >= 16
    assert all(int(values) and int(refused) for values, refused in counts), done.stdout
