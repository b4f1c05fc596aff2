"""What the arguments of `write` ask for."""

import os
import re
from dataclasses import dataclass
from numbers import Integral

from feeders.core import specifier
from feeders.core.types import PathLike
from feeders.kernels.record import KINDS
from feeders.writers.outputs import Name
from feeders.writers.sound import CONTAINERS

FORMATS = ("kaldi", "hdf5", "sound.hdf5", *CONTAINERS)
_NOT_TABLES = ("npy", "npz", "pt", *CONTAINERS)


@dataclass(frozen=True)
class Destination:
    """Where a table goes, and how. `method` is Kaldi's compression method, or 0."""

    format: str
    kind: str | None
    data: Name | None
    listing: Name | None
    method: int
    text: bool
    flush: bool
    permissive: bool


def destination(wspec: PathLike, kind: str | None, format: str | None, compress: bool | int) -> Destination:
    if kind not in KINDS:
        raise ValueError(f"kind={kind!r} is not one of {', '.join(map(str, KINDS[1:]))}")
    if format not in (None, *FORMATS):
        raise ValueError(f"format={format!r} is not one of {', '.join(FORMATS)}")
    if not isinstance(compress, Integral) or not 0 <= compress <= 7:
        raise ValueError(f"compress={compress!r} is neither a bool nor one of Kaldi's methods, 1 to 7")
    spec = specifier.parse(wspec, specifier.WRITE_OPTIONS)
    data, listing = _names(spec, repr(wspec))
    if not (format or spec.tables) and (suffix := os.path.splitext(spec.name)[1][1:].lower()) in _NOT_TABLES:
        advice = "For a Kaldi archive of that name, say ark:. For a folder of audio files, give the format"
        raise ValueError(f"{wspec!r}: a table can't be one .{suffix} file. {advice}")
    format = format or ("hdf5" if data and data.text.lower().endswith((".h5", ".hdf5")) else "kaldi")
    text = spec.says("t", "b")
    if format in CONTAINERS:
        data, listing = _folder(data, listing, format)
    elif format != "kaldi" and not data:
        raise ValueError(f"{wspec!r} names no HDF5 file. Write ark:FILE or ark,scp:FILE,LIST")
    if data and listing:
        _check_listed(data, listing, format)
    if text and format != "kaldi":
        raise ValueError(f"format={format!r} has no text mode. Drop the option t")
    if compress and (text or format in CONTAINERS):
        raise ValueError(f"compress does not apply to {'text mode' if text else f'format={format!r}'}")
    if compress > 1 and format != "kaldi":
        raise ValueError(f"compress={compress} is a method of Kaldi's. For HDF5, say compress=True")
    only = (
        "audio" if format not in ("kaldi", "hdf5") else "matrix" if compress and format == "kaldi" else None
    )
    if only and kind not in (None, only):
        raise ValueError(
            f"{'compress' if format == 'kaldi' else f'format={format!r}'} takes {only}, not kind={kind!r}"
        )
    if format == "hdf5" and kind in ("token", "posterior"):
        raise ValueError(f"HDF5 holds arrays and audio, not kind={kind!r}")
    kind = "audio" if only == "audio" else kind
    return Destination(
        format, kind, data, listing, int(compress), text, spec.says("f", "nf"), "p" in spec.options
    )


def _names(spec: specifier.Specifier, shown: str) -> tuple[Name | None, Name | None]:
    if spec.tables == ("scp",):
        return None, Name(spec.name)
    if spec.tables == ("ark", "scp"):
        archive, _, listing = spec.name.partition(",")
        if not (archive and listing):
            raise ValueError(f"{shown} needs two names: ark,scp:ARCHIVE,LIST")
        return Name(archive), Name(listing.lstrip())
    if len(spec.tables) > 1:
        raise ValueError(f"{shown}: write ark,scp:ARCHIVE,LIST, in that order")
    if spec.name.endswith(".scp") and (not spec.tables or ("," in spec.name and "|" not in spec.name)):
        raise ValueError(f"{shown} looks like a list. For an archive with a list, write ark,scp:ARCHIVE,LIST")
    if not spec.tables and not spec.name:
        raise ValueError("the name to write to is empty")
    return Name(spec.name, spec.literal), None


def _folder(data: Name | None, listing: Name | None, format: str) -> tuple[Name, Name]:
    """The folder of an audio table and its list, from either or both."""
    named = data or listing
    if not named or not named.is_path:
        raise ValueError(f"format={format!r} writes a file for each key, so it needs a folder")
    folder = data or Name(os.path.dirname(named.text) or ".", literal=True)
    return folder, listing or Name(os.path.join(folder.text, "wav.scp"), literal=True)


def _check_listed(data: Name, listing: Name, format: str) -> None:
    if not data.is_path or (data.is_gzip and format not in CONTAINERS):
        raise ValueError(
            f"a list can't point into {data.text!r}: it must be a plain file, not a stream or .gz"
        )
    if re.search(r"^\s|[\0-\x1f]", data.text):
        raise ValueError(
            f"a list can't hold the name {data.text!r}: it has a control code or a leading space"
        )
    if listing.is_path and os.path.realpath(data.text) == os.path.realpath(listing.text):
        raise ValueError(f"{data.text!r} can't be both the archive and its list")
