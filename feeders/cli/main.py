"""The `feeders` process: its signals, streams and exit."""

import gc
import io
import os
import signal
import sys
import threading
from typing import NoReturn

_signals: list[int] = []  # those received


def _interrupt(number: int, _: object) -> NoReturn:
    """Unwind, so that a copy removes its drafts."""
    _signals.append(number)
    raise KeyboardInterrupt


def _unraisable(event: "sys.UnraisableHookArgs") -> None:
    """An interrupt that lands in one of LLVM's callbacks would be printed and lost. Send it again."""
    if event.exc_type is KeyboardInterrupt:
        threading.Timer(0.02, os.kill, (os.getpid(), _signals[-1])).start()
    else:
        sys.__unraisablehook__(event)


def main() -> NoReturn:
    """The entry point."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    sys.unraisablehook = _unraisable
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        setattr(sys, name, getattr(sys, name) or open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(200_000)  # Importing Numba makes many objects, and no garbage.
    try:
        from feeders.cli.program import run  # Ctrl-C may come during this, too.

        status = run(sys.argv[1:], _signals)
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    for received in _signals:  # A shell stops its own loop only if the signal itself ended us.
        signal.signal(received, signal.SIG_DFL)
        signal.raise_signal(received)
    # All is written and closed. Taking Numba down takes longer than most commands' work, and Python
    # would try again to flush a stdout that is full or closed.
    os._exit(status)
