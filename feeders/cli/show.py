"""`feeders show`."""

from dataclasses import replace

import click

from feeders.cli import options, terminal


@click.command(short_help="Print one item, or draw it to a PNG.")
@click.argument("spec")
@click.argument("key", required=False)
@click.option("--png", metavar="FILE", help="Draw the features, waveform or image to this file instead.")
@options.shared
def show(spec: str, key: str | None, png: str | None, reading: options.Reading, as_json: bool) -> bool:
    """Print the item KEY of SPEC, one step a line, under a line that starts with #.

    Of a list or a data directory it prints every field, and draws the first. With no KEY, SPEC is a
    file of one value, such as global CMVN statistics, x.wav or x.npy.
    """
    from feeders.cli import inputs, items

    if key is None:
        keyed = inputs.file_of(spec) != spec or spec.endswith(".scp")
        if keyed or inputs.form_of(spec, reading) in ("list", "directory"):
            raise click.UsageError("give the KEY of the item to show")
        reading = replace(reading, keyless=True)
    found = items.find(spec, inputs.KEYLESS if key is None else key, reading, png)
    if png is not None:
        from feeders.cli import drawing

        if as_json and drawing.goes_to_stdout(png):
            raise click.UsageError("--json can't share stdout with the picture")
        width, height = drawing.save(next(iter(found.values())), png)
        if as_json:
            terminal.say_json({"key": key, "png": png, "width": width, "height": height})
    elif as_json:
        described = {name: item.as_dict() for name, item in found.items()}
        terminal.say_json({"key": key} | (described.get("") or {"fields": described}))
    else:
        for name, item in found.items():
            terminal.say(item.lines(" ".join(filter(None, [spec if key is None else key, name]))))
    return False
