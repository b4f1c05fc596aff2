"""The `feeders` program, and how it ends."""

import gc
import io
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

import click

from feeders.cli import check, copy, diff, info, show, terminal
from feeders.core.errors import DataError, MissingFile

FINDING, MISUSE = 1, 2


@click.group(
    commands=[info.info, check.check, copy.copy, diff.diff, show.show],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="feeders", prog_name="feeders")
def program() -> None:
    """Look at, check, copy and compare Kaldi, HDF5, audio and image data.

    A SPEC is a Kaldi rspecifier (scp:feats.scp, ark:-, 'ark:gunzip -c ali.gz |'), a file, or a Kaldi data
    directory. The exit status is 0 if all is well, 1 for a finding or a failure, and 2 for misuse.
    """


def _explained(error: Exception) -> tuple[int, str]:
    match error:
        case click.UsageError(ctx=click.Context(command_path=command)):
            return MISUSE, f"{error.format_message().rstrip('.')}. See '{command} --help'"
        case click.ClickException():
            return error.exit_code, error.format_message()
        case MissingFile():
            return MISUSE, terminal.reworded(str(error))
        case DataError():
            return FINDING, terminal.reworded(str(error))
        case OSError(filename=name, strerror=str(reason)):
            return FINDING, f"{name}: {reason}" if name else reason
        case MemoryError():
            return FINDING, "out of memory"
        case OSError():
            return FINDING, str(error)
        case ValueError() | ModuleNotFoundError():  # The library's refusals of arguments, and missing extras.
            return MISUSE, terminal.reworded(str(error))
    raise error


def run(arguments: list[str]) -> int:
    """Run one command, and give its exit status. Each command returns whether it made a finding."""
    try:
        try:
            # Click's own `main` would give status 1, that of a finding, for Ctrl-C and for a closed pipe.
            with program.make_context("feeders", list(arguments) or ["--help"]) as context:
                return FINDING if program.invoke(context) else 0
        finally:
            sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code if arguments else MISUSE
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        status, message = _explained(error)
        with suppress(OSError):
            print(f"feeders: {terminal.escaped(message)}", file=sys.stderr, flush=True)
        return status


def _terminate(number: int, _: Any) -> NoReturn:
    """Unwind, so that a copy removes its drafts."""
    raise SystemExit(128 + number)


def main() -> NoReturn:
    """The entry point."""
    signal.signal(signal.SIGTERM, _terminate)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(200_000)  # Importing Numba makes many objects, and no garbage.
    status = run(sys.argv[1:])
    if status == 128 + signal.SIGINT:  # A shell stops its own loop only if the signal itself ended us.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    # All is written and closed. Taking Numba down takes longer than most commands' work, and Python
    # would try again to flush a stdout that is full or closed.
    os._exit(status)
