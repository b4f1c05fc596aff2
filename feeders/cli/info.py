"""`feeders info`."""

from collections.abc import Iterator
from typing import Any

import click

from feeders.cli import options, terminal

_BAR = 40


@click.command(short_help="Count the items, and show their kind, sizes and lengths.")
@click.argument("spec")
@click.option(
    "--max-frames", type=options.POSITIVE, metavar="N", help="Show the padding of a Loader with this cap."
)
@click.option("--batch-size", type=options.POSITIVE, metavar="N", help="Likewise; both may be given.")
@options.shared
def info(
    spec: str, max_frames: int | None, batch_size: int | None, reading: options.Reading, as_json: bool
) -> bool:
    """Show the count, kind, dtype, dimensions and lengths of the items of SPEC.

    Only headers are read. To read the values too, use check.
    """
    from feeders.cli import inputs, summary

    found: dict[str, dict[str, Any]] = {}
    for name, parts in inputs.parts(spec, reading).items():
        # A loader plans by its first field.
        sizes = (None, None) if found else (max_frames, batch_size)
        found[name] = summary.summarise(parts, name or spec, *sizes)
    if as_json:
        terminal.say_json(found.get("") or {"fields": found})
        return False
    for place, (name, facts) in enumerate(found.items()):
        terminal.say([""] * bool(place) + [f"{'field':<12}{name}"] * bool(name))
        terminal.say(f"{label:<12}{text}" for label, text in _rows(facts))
    return False


def _mix(counts: dict[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    shown = [f"{name} ({terminal.counted(count, 'item')})" for name, count in list(counts.items())[:5]]
    return ", ".join(shown) + (f" and {len(counts) - 5:,} more" if len(counts) > 5 else "")


def _dimensions(layout: dict[str, Any]) -> str:
    if layout["rate"]:
        return f"{layout['rate']} Hz, {terminal.counted((layout['shape'] or [1])[0], 'channel')}"
    return " x ".join(map(str, layout["shape"])) or "1"


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "items", f"{facts['count']:,}" + (f" ({facts['empty']:,} empty)" if facts["empty"] else "")
    yield "kind", facts["kind"] or "unknown"
    if facts["dtypes"]:
        packed = f", {facts['compressed']:,} stored compressed" if facts["compressed"] else ""
        yield "dtype", _mix(facts["dtypes"]) + packed
    if not facts["count"] or facts["kind"] == "number":
        return
    if any(layout["shape"] or layout["rate"] for layout in facts["dimensions"]):
        yield "dimensions", _mix({_dimensions(layout): layout["count"] for layout in facts["dimensions"]})
    yield facts["unit"], f"{facts['frames']:,}"
    if facts["hours"] is not None:
        yield "hours", f"{facts['hours']:,.3f} ({facts['hours'] * 3600:,.2f} s)"
    yield (
        "lengths",
        "min {min:,}, median {median:,}, mean {mean:,.1f}, max {max:,}".format(**facts["lengths"]),
    )
    yield from (("", line) for line in _histogram(facts["histogram"]))
    if plans := facts["padding"]:
        for label, order, words in (("padding", "shuffled", "shuffled"), ("", "in_order", "in file order")):
            batches = f"{plans[order]['batches']:,} batch{'es' * (plans[order]['batches'] != 1)}"
            yield label, f"{plans[order]['padding']:.1%} in {batches}, {words}"
        if plans["too_long"]:
            yield "too long", f"{terminal.counted(plans['too_long'], 'item')}, left out of those batches"


def _histogram(bins: list[dict[str, int]]) -> Iterator[str]:
    most, width = max(each["count"] for each in bins), len(f"{bins[-1]['to']:,}")
    for each in bins:
        span = f"{each['from']:>{width},}" + f" - {each['to']:>{width},}" * (each["to"] > each["from"])
        bar = "#" * -(-_BAR * each["count"] // most)
        yield f"{span}  {each['count']:>{len(f'{most:,}')},} {bar}".rstrip()
