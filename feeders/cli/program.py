"""The commands as one program, and the exit status for each way in which it can end."""

import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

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
            sentence = error.format_message().rstrip(".")
            stop = "" if sentence.endswith(("?", "?)")) else "."
            return MISUSE, f"{sentence}{stop} See '{command} --help'"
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


def run(arguments: list[str], signals: Sequence[int] = ()) -> int:
    """Run one command, and give its exit status. Each command returns whether it made a finding.

    `signals` gains those that arrive meanwhile.
    """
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
        if signals:  # An extension module that was being imported has wrapped the interrupt.
            return 128 + signals[0]
        status, message = _explained(error)
        with suppress(OSError):
            print(f"feeders: {terminal.escaped(message)}", file=sys.stderr, flush=True)
        return status
