"""A Kaldi data directory, as the fields of a loader."""

import os
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feeders import kernels
from feeders.core.errors import MissingFile
from feeders.core.types import PathLike
from feeders.readers import opening
from feeders.readers.columns import Strings, first_not_utf8
from feeders.readers.kaldi.cmvn import cmvn as normalised
from feeders.readers.lines import blocks
from feeders.readers.streams import open_input
from feeders.readers.symbols import Symbols
from feeders.readers.table import Table, source_of


def root_for(scp: Path) -> Path | None:
    """The list's own folder, if the first of its files to be found is there. None is the working one."""
    if os.path.isfile(scp.name) and not scp.absolute().parent.resolve().is_relative_to(os.getcwd()):
        return scp.parent  # The working directory is another data directory, and its files are its own.
    with open_input(str(scp), literal=True) as source:
        entries = (lines.rest(i)[:4096] for lines in blocks(source) for i in range(len(lines.numbers)))
        for entry in islice(entries, 4096):
            # A file may be followed by an offset, a dataset or a range, or be any word of a command.
            words = [word.strip("'\"") for word in entry[:-1].split()] if entry.endswith("|") else [entry]
            names = [word[: end.start()] for word in words for end in re.finditer(r"[:\[]|$", word)]
            here, there = ({n for n in names if os.path.isfile(base / n)} for base in (Path(), scp.parent))
            if here or there:
                return scp.parent if there and not there < here else None
    return None


def _speakers(utt2spk: Table) -> Table:
    """Whole strings, where a table of tokens has tuples."""
    source = source_of(utt2spk)
    if len(odd := np.flatnonzero(source.lengths != 1)):
        raise source.error(odd[0], f"expected one speaker, not {source.lengths[odd[0]]} words")
    buf, offsets = source.words(np.arange(len(source.keys)))
    if (bad := first_not_utf8(buf, offsets)) >= 0:
        raise source.error(bad, "the speaker is not UTF-8. Save the file as UTF-8")
    names = kernels.columns.terminated(buf, *kernels.lines.first_words(buf, offsets))
    return Table(Strings(source.name, source.keys, *names))


def open_dir(
    path: PathLike,
    *,
    audio: bool = False,
    cmvn: bool | ArrayLike | PathLike | Mapping[str, Any] | None = False,
    norm_vars: bool = False,
    symbols: Symbols | PathLike | None = None,
    by: Literal["word", "char"] = "word",
    unknown: str | None = None,
    dtype: DTypeLike | None = None,
    root: PathLike | None = None,
    commands: bool = False,
) -> dict[str, Table]:
    """Open a Kaldi data directory as fields for `Loader`: `feats` or `audio`, `label`, `text`, `speaker`.

    The first is `feats` if there is a `feats.scp` and `audio` is false; else it is cut from `wav.scp` by
    `segments`. `label` is `text` encoded by `symbols` (see `Symbols.encode` for `by` and `unknown`), or
    else `text.int`. A field whose file is absent is left out. `cmvn=True` applies `cmvn.scp`, by speaker
    if there is an `utt2spk`; it may also be any statistics that `feeders.cmvn` takes.

    Relative paths in a list start at `root`. Without it they start at the directory if its first file is
    there, and else at the working directory, as in Kaldi.
    """
    folder = Path(path)
    if not folder.is_dir():
        raise MissingFile(f"{folder} is not a directory")

    def present(name: str) -> Path | None:
        return folder / name if os.path.lexists(folder / name) else None

    def listed(name: str, **options: Any) -> Table:
        start = root_for(folder / name) if root is None else root
        return opening.open(f"scp:{folder / name}", root=start, commands=commands, **options)

    def words(name: str) -> Table:
        return opening.open(f"ark:{folder / name}", kind="token")

    cmvn = None if cmvn is False else cmvn
    if norm_vars and cmvn is None:
        raise ValueError("`norm_vars` needs `cmvn`")
    if symbols is None and (by, unknown) != ("word", None):
        raise ValueError("`by` and `unknown` need `symbols`")
    if present("feats.scp") and not audio:
        fields = {"feats": listed("feats.scp", dtype=dtype, lengths=present("utt2num_frames"))}
    elif not (audio or present("wav.scp")):
        raise MissingFile(f"{folder} is not a Kaldi data directory: it has neither feats.scp nor wav.scp")
    elif cmvn is not None:
        raise ValueError(f"`cmvn` needs features, but {folder} is opened for its audio")
    else:
        fields = {"audio": listed("wav.scp", kind="audio", dtype=dtype, segments=present("segments"))}
    text = words("text") if present("text") or symbols is not None else None
    if symbols is not None and text is not None:
        fields["label"] = (symbols if isinstance(symbols, Symbols) else Symbols(symbols)).encode(
            text, by, unknown
        )
    elif present("text.int"):
        fields["label"] = opening.open(f"ark:{folder / 'text.int'}", kind="int-vector")
    if text is not None:
        fields["text"] = text
    if present("utt2spk"):
        fields["speaker"] = _speakers(words("utt2spk"))
    if cmvn is not None:
        stats: Any = listed("cmvn.scp", kind="matrix", dtype=np.float64) if cmvn is True else cmvn
        if cmvn is True and "speaker" in fields:
            stats = stats.via(fields["speaker"])
        fields["feats"] = normalised(fields["feats"], stats, norm_vars=norm_vars)
    return fields
