"""Running the commands of Kaldi's pipes."""

import shutil
import signal
import subprocess
from typing import Any

from feeders.core.errors import DataError


def start(command: str, **options: Any) -> "subprocess.Popen[bytes]":
    """Without `pipefail`, `gunzip -c lost.gz | copy-feats ark:- ark:-` would pass for an empty table."""
    shell = ["bash", "-o", "pipefail"] if shutil.which("bash") else ["sh"]
    try:
        return subprocess.Popen([*shell, "-c", command], **options)
    except (OSError, ValueError) as error:
        raise DataError(f"the command {command!r} could not be started: {error}") from None


def check(process: "subprocess.Popen[bytes]", command: str, said: str = "") -> None:
    """Wait for a command, and raise if it failed. A stage that a later `head` cut off has not."""
    status = process.wait()
    if status not in (0, 128 + signal.SIGPIPE):
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise DataError(f"the command {command!r} {how}" + (f": {said}" if said else ""))


def stop(process: "subprocess.Popen[bytes]") -> None:
    """End a command that may still be running."""
    process.kill()
    process.wait()
