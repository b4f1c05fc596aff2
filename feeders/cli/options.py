"""The options that every command has."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import click

KINDS = ("matrix", "vector", "int-vector", "posterior", "audio", "token")
POSITIVE = click.IntRange(min=1)


@dataclass(frozen=True)
class Reading:
    """How to read a SPEC."""

    kind: str | None = None
    segments: str | None = None
    dtype: str | None = None
    root: str | None = None
    commands: bool = False
    columns: str | None = None
    separator: str = "|"
    header: bool = False
    quoted: bool | None = None
    images: bool = False
    keyless: bool = False
    field: str | None = None

    def __post_init__(self) -> None:
        if (self.columns is not None) + self.images + self.keyless > 1:
            raise click.UsageError("give only one of --columns, --images and --keyless")
        if self.columns is None and (self.header or self.separator != "|" or self.quoted is not None):
            raise click.UsageError("--header, --quoted and --separator need --columns")


_OPTIONS = (
    click.option("--kind", type=click.Choice(KINDS), help="What the items are, where the bytes don't say."),
    click.option("--segments", metavar="FILE", help="Cut the recordings by this Kaldi segments file."),
    click.option(
        "--dtype",
        type=click.Choice(("float16", "float32", "float64", "int16", "int32", "int64")),
        help="Convert values. int16 gives audio on Kaldi's scale.",
    ),
    click.option(
        "--root",
        type=click.Path(exists=True, file_okay=False),
        help="Where relative paths inside a list start.",
    ),
    click.option("--commands", is_flag=True, help="Run the shell commands that a list holds."),
    click.option("--columns", metavar="COLUMNS", help="Read a file list, such as 'path|text|speaker:int'."),
    click.option("--separator", default="|", show_default=True, help="What stands between those columns."),
    click.option("--header", is_flag=True, help="Skip the file list's first line."),
    click.option("--quoted/--no-quoted", default=None, help="Whether its quotes are CSV's, or plain text."),
    click.option("--images", is_flag=True, help="Read an OCR image list: width height file 1,2,3."),
    click.option("--keyless", is_flag=True, help="Read a file of one value and no key, such as x.wav."),
    click.option("--field", metavar="NAME", help="Use only this field of a list or data directory."),
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
)


def shared(command: Callable[..., bool]) -> Callable[..., bool]:
    """Add the options. The command gets them as `reading` and `as_json`."""

    @functools.wraps(command)
    def with_reading(**given: Any) -> bool:
        reading = Reading(**{field.name: given.pop(field.name) for field in fields(Reading)})
        return command(reading=reading, **given)

    for option in reversed(_OPTIONS):
        option(with_reading)
    return with_reading
