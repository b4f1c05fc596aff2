"""`feeders copy`."""

import click

from feeders.cli import options, terminal


@click.command(short_help="Copy a table to another place or format.")
@click.argument("src")
@click.argument("dst")
@click.option(
    "--format",
    metavar="NAME",
    help="kaldi, hdf5, sound.hdf5, or wav, flac, ogg, mp3, sph, ... for a folder of files with a wav.scp. "
    "The default is hdf5 for a .h5 or .hdf5 file, and otherwise kaldi.",
)
@click.option("--compress", is_flag=True, help="Compress: Kaldi's lossy coding of matrices, or gzip in HDF5.")
@click.option("--method", type=click.IntRange(1, 7), help="Compress by this method of Kaldi's.")
@click.option("--keys", metavar="FILE", help="Copy only the keys that start the lines of this file.")
@click.option("--exclude-keys", metavar="FILE", help="Leave out the keys that start the lines of this file.")
@click.option("--match", metavar="GLOB", multiple=True, help="Copy only keys that fit. May be repeated.")
@click.option("--skip-missing", is_flag=True, help="Let --keys name keys that SRC lacks.")
@options.shared
def copy(
    src: str,
    dst: str,
    format: str | None,
    compress: bool,
    method: int | None,
    keys: str | None,
    exclude_keys: str | None,
    match: tuple[str, ...],
    skip_missing: bool,
    reading: options.Reading,
    as_json: bool,
) -> bool:
    """Copy the table SRC to DST, a Kaldi wspecifier (ark,scp:a.ark,a.scp or ark,t:-) or a path.

    Files appear only when the whole copy has succeeded. It refuses to replace any file that it reads.
    Of a list or a data directory, it copies the first field.
    """
    from feeders.cli import transfer

    wanted = transfer.Filter(keys, exclude_keys, match, skip_missing)
    counts = transfer.transfer(src, reading, wanted, dst, format, method or compress, as_json)
    if as_json:
        terminal.say_json(counts)
    return False
