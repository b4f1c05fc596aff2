"""`feeders diff`."""

import click

from feeders.cli import options, terminal

_TOLERANCE = click.FloatRange(min=0)


@click.command(short_help="Compare two tables or two saved feeds.")
@click.argument("a")
@click.argument("b")
@click.option("--atol", type=_TOLERANCE, help="Absolute tolerance.  [default: 1e-6]")
@click.option("--rtol", type=_TOLERANCE, help="Tolerance relative to each value of B.  [default: 1e-5]")
@click.option("--peak-tol", type=_TOLERANCE, help="Tolerance relative to the largest value of an item of B.")
@click.option("--only", metavar="GLOB", multiple=True, help="Compare only these keys, or fields of a feed.")
@click.option(
    "--limit",
    type=click.IntRange(min=0),
    default=20,
    show_default=True,
    help="List this many differences, or all for 0. All are counted.",
)
@options.shared
def diff(
    a: str,
    b: str,
    atol: float | None,
    rtol: float | None,
    peak_tol: float | None,
    only: tuple[str, ...],
    limit: int,
    reading: options.Reading,
    as_json: bool,
) -> bool:
    """Compare A with the reference B. They are two tables, or two NPZ files from feeders.parity.save.

    Items are paired by key, in any order. Integers and text must be equal, and floats within the
    tolerances. --segments cuts A alone. The exit status is 1 unless they match.
    """
    from feeders.cli import comparison

    given = {"atol": atol, "rtol": rtol, "peak_tol": peak_tol}
    tolerances = {name: value for name, value in given.items() if value is not None}
    tally = comparison.Tally(limit)
    for report in comparison.reports((a, b), reading, tolerances, only):
        tally.add(report)
    if as_json:
        terminal.say_json(tally.as_dict())
    else:
        terminal.say(tally.lines())
    return not tally.matches
