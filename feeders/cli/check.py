"""`feeders check`."""

from typing import Literal

import click

from feeders.cli import options, terminal


@click.command(short_help="Read everything, and report every fault.")
@click.argument("spec", metavar="DIR|SPEC")
@click.option("--labels", metavar="SPEC", help="Labels for CTC, if not the directory's or the list's own.")
@click.option(
    "--blank", type=click.IntRange(min=0), metavar="ID", help="CTC's blank, which no label may hold."
)
@click.option(
    "--subsample",
    type=options.POSITIVE,
    metavar="K",
    help="The model makes n steps into n / K, rounded up, before CTC.",
)
@click.option("--symbols", metavar="FILE", help="Make the labels from text with this symbol table.")
@click.option("--by", type=click.Choice(("word", "char")), default="word", help="What a symbol stands for.")
@click.option("--unknown", metavar="SYMBOL", help="The symbol for tokens that have none.")
@options.shared
def check(
    spec: str,
    labels: str | None,
    blank: int | None,
    subsample: int | None,
    symbols: str | None,
    by: Literal["word", "char"],
    unknown: str | None,
    reading: options.Reading,
    as_json: bool,
) -> bool:
    """Read all of a table, list or Kaldi data directory, and report every fault with its key.

    It finds damaged records and lines, duplicate keys, NaN and inf, mixed widths or rates, keys missing
    between files, segments outside their recordings, and labels that CTC can't align. The exit status is
    1 if there is a fault. An archive with no list can be checked only up to its first damage.
    """
    from feeders.cli.alignment import Alignment
    from feeders.cli.audit import examine

    if symbols is None and (by != "word" or unknown is not None):
        raise click.UsageError("--by and --unknown need --symbols")
    findings = examine(spec, reading, Alignment(labels, blank, subsample, symbols, by, unknown))
    if as_json:
        terminal.say_json(findings.as_dict())
    else:
        terminal.say(findings.lines())
    return bool(findings.faults)
