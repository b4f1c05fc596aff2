"""From a SPEC and its options to the library's sources."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Literal

import click
import numpy as np

import feeders
from feeders.cli.options import Reading
from feeders.core.errors import some
from feeders.core.types import Ints
from feeders.readers.columns import Strings
from feeders.readers.kaldi.archive import Archive
from feeders.readers.pixels import Pixels
from feeders.readers.source import Source
from feeders.readers.sources import Request, open_source, read_sources, request
from feeders.readers.table import source_of
from feeders.readers.views import Dense, InMapping, Measured, View
from feeders.writers.values import classify

type Form = Literal["table", "directory", "list", "keyless"]

ROWS = 2048  # looked at in one step
KEYLESS = "value"  # the key of a file that has none

# The files of a data directory, with the kind of each.
BY_UTTERANCE = {
    "feats.scp": "matrix",
    "text": "token",
    "text.int": "int-vector",
    "utt2spk": "token",
    "utt2num_frames": "int-vector",
    "utt2dur": "token",
    "utt2lang": "token",
    "vad.scp": "vector",
}
BY_SPEAKER = {"spk2utt": "token", "spk2gender": "token", "cmvn.scp": "matrix"}
BY_RECORDING = {"reco2dur": "token", "reco2file_and_channel": "token"}
MEMBERS = ("wav.scp", "segments", *BY_UTTERANCE, *BY_SPEAKER, *BY_RECORDING)


def asked_for(spec: str, reading: Reading) -> Request:
    return request(spec, reading.kind, reading.segments, reading.dtype, reading.root, reading.commands)


def is_zip(spec: str) -> bool:
    if not os.path.isfile(spec):
        return False
    with open(spec, "rb") as file:
        return file.read(4) in (b"PK\3\4", b"PK\5\6")


def form_of(spec: str, reading: Reading) -> Form:
    """What a SPEC is. One with `ark:` or `scp:` is always a table, so `diff` can mix forms."""
    if request(spec).spec.tables:
        return "table"
    if spec.endswith(".npz") and is_zip(spec):
        raise click.UsageError(f"{spec} is a saved feed, which only diff reads")
    if reading.keyless:
        return "keyless"
    if reading.columns is not None or reading.images:
        return "list"
    return "directory" if os.path.isdir(spec) else "table"


def refuse_idle(reading: Reading, forms: list[str]) -> None:
    """An option that would change nothing is a mistake."""
    needs = {
        "kind": {"table", "keyless"},
        "segments": {"table"},
        "columns": {"list"},
        "images": {"list"},
        "keyless": {"keyless"},
        "field": {"list", "directory"},
    }
    for name, suited in needs.items():
        if getattr(reading, name) and suited.isdisjoint(forms):
            raise click.UsageError(
                f"--{name} does not apply to a {forms[0].replace('keyless', 'keyless file')}"
            )


def list_opener(reading: Reading) -> Callable[[str], Mapping[str, feeders.Table]]:
    if reading.columns is None:
        return partial(feeders.open_image_list, root=reading.root)
    return partial(
        feeders.open_list,
        columns=reading.columns,
        root=reading.root,
        separator=reading.separator,
        header=reading.header,
        quoted=reading.quoted,
        dtype=reading.dtype,
    )


def chosen(tables: Mapping[str, feeders.Table], field: str | None) -> dict[str, Source]:
    if field is not None and field not in tables:
        raise click.UsageError(f"there is no field {field!r}, only {some(list(tables), shown=20)}")
    return {name: source_of(table) for name, table in tables.items() if field in (None, name)}


def fields(spec: str, reading: Reading) -> dict[str, Source]:
    """The fields of a list or directory; anything else is one field with no name."""
    match form_of(spec, reading):
        case "table":
            return {"": open_source(asked_for(spec, reading))}
        case "list":
            return chosen(list_opener(reading)("/dev/stdin" if spec == "-" else spec), reading.field)
        case "directory":
            tables = feeders.open_dir(
                spec,
                audio=reading.field == "audio",
                dtype=reading.dtype,
                root=reading.root,
                commands=reading.commands,
            )
            return chosen(tables, reading.field)
    value = feeders.load(spec, kind=reading.kind, dtype=reading.dtype)
    source = InMapping({KEYLESS: value}, spec)
    source.kind = classify(value, reading.kind)[0]
    return {"": source}


def parts(spec: str, reading: Reading) -> dict[str, Iterator[Source]]:
    """`fields`, each in consecutive parts. A stream is not copied, so a part is valid only until the next."""
    refuse_idle(reading, [form := form_of(spec, reading)])
    if form == "table":
        return {"": read_sources(asked_for(spec, reading))}
    return {name: iter([source]) for name, source in fields(spec, reading).items()}


def sides(specs: tuple[str, str], reading: Reading) -> list[dict[str, Source]]:
    """The fields of two SPECs. Segments cut the first alone, so that it can be held against its copy."""
    refuse_idle(reading, [form_of(spec, reading) for spec in specs])
    return [fields(specs[0], reading), fields(specs[1], replace(reading, segments=None))]


def blocks(count: int) -> Iterator[Ints]:
    return (np.arange(start, min(start + ROWS, count)) for start in range(0, count, ROWS))


def picked(source: Source, rows: Ints) -> Source:
    return source if len(rows) == len(source.keys) else View(source, source.keys.select(rows), rows)


def beneath(source: Source, rows: Ints) -> tuple[Source, Ints]:
    """The source that really holds these rows, and their numbers in it."""
    while isinstance(source, View) and type(source) in (View, Measured):
        rows = source._at(rows)
        source = source.inner
    return source, rows


def kind_of(source: Source) -> str | None:
    """The library's kinds, and names for the columns of lists, which have none."""
    names: dict[type, str] = {Pixels: "image", Dense: "number", Strings: "text"}
    return source.kind or names.get(type(source))


def total(first: Source | None) -> int | None:
    """The count of a table's items, given its first part. That of an archive is known only at its end."""
    return None if first is None or isinstance(first, Archive) else len(first.keys)


def file_of(spec: str) -> str:
    """The file, command or `-` that a SPEC names."""
    return request(spec).spec.name
