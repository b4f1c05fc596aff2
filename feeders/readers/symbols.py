"""`Symbols`: Kaldi's `words.txt` and `units.txt`."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np

from feeders import kernels
from feeders.core.errors import SHOWN, DataError, some
from feeders.core.keys import to_text
from feeders.core.offsets import integers, offsets_of
from feeders.core.ragged import Ragged
from feeders.core.types import Array, Ints, PathLike
from feeders.readers.columns import first_not_utf8, read_lines
from feeders.readers.source import Source
from feeders.readers.sources import open_source, request
from feeders.readers.table import Table, source_of
from feeders.readers.views import InRagged

_SPACE = "<space>"
_ROWS = 8192  # encoded at a time, as the kernel takes 12 bytes for each byte of text
_UNKNOWN = -1  # the kernel's number for such a token; that of a gap between words is -2


class Symbols(Mapping[str, int]):
    """A symbol table, of lines `SYMBOL ID`, as a read-only mapping from symbols to ids."""

    __module__ = "feeders"

    def __init__(self, path: PathLike) -> None:
        lines = read_lines(path)
        symbols, ids = lines.spaced(["the symbol", "the id"], wide=1)
        lines.refuse(ids.starts == ids.stops, "SYMBOL ID")
        numbers = ids.integers()
        ids.refuse((numbers < 0) | (numbers > np.iinfo(np.int32).max), "from 0 to 2,147,483,647")
        symbols.strings()  # This refuses what is not UTF-8.
        self._name, self._symbols, self._ids = lines.name, symbols.unique(), numbers.astype(np.int32)

    def __getitem__(self, symbol: str) -> int:
        if (number := self._symbols.find(symbol)) < 0:
            raise KeyError(symbol)
        return int(self._ids[number])

    def __iter__(self) -> Iterator[str]:
        return iter(self._symbols)

    def __len__(self) -> int:
        return len(self._symbols)

    def __repr__(self) -> str:
        return f"<Symbols {self._name!r}, {len(self):,} symbols>"

    def _named(self, option: str, symbol: str) -> int:
        if symbol not in self:
            raise DataError(f"{option}={symbol!r} is not a symbol of {self._name}")
        return self[symbol]

    def encode(
        self,
        text: PathLike | Mapping[str, Any],
        by: Literal["word", "char"] = "word",
        unknown: str | None = None,
        *,
        space: str | None = None,
    ) -> Table:
        """A table of int32 ids for `text`: a specifier, or a table or mapping of strings or tokens.

        A token that is not a symbol is an error, unless `unknown` names the symbol that stands for it.
        By `"char"`, each Unicode code point is a token, and the gap between two words is one `space`. By
        default that is `<space>` if there is such a symbol; otherwise, or with `space=""`, gaps are dropped.
        """
        if by not in ("word", "char"):
            raise ValueError(f"by={by!r} is neither 'word' nor 'char'")
        if space is None:
            space = _SPACE if by == "char" and _SPACE in self else ""
        elif by == "word":
            raise ValueError("`space` goes with by='char'")
        gap = self._named("space", space) if space else _UNKNOWN
        other = _UNKNOWN if unknown is None else self._named("unknown", unknown)
        lookup = np.concatenate([self._ids, np.array([gap, other], np.int32)])
        source = (
            source_of(text, "the text") if isinstance(text, Mapping) else open_source(request(text, "token"))
        )
        values, lengths = [lookup[:0]], [np.zeros(0, np.int64)]
        for start in range(0, len(source.keys), _ROWS):
            rows = np.arange(start, min(start + _ROWS, len(source.keys)))
            _, numbers, ends, _ = self._look_up(source, rows, by, bool(space))
            values.append(lookup.take(numbers))
            lengths.append(np.diff(ends))
        ids = Ragged._of(np.concatenate(values), (offsets_of(np.concatenate(lengths)),))
        if unknown is None and len(lost := np.flatnonzero(ids.values == _UNKNOWN)):
            raise self._unknown(source, np.searchsorted(ids.offsets, lost, "right") - 1, by)
        return Table(InRagged(source.name, source.keys, ids))

    def _look_up(self, source: Source, rows: Ints, by: str, gaps: bool) -> tuple[Array, Array, Ints, Ints]:
        """The text, its tokens' numbers, the rows' offsets among them, and where unknown ones start."""
        buf, offsets = source.words(rows)
        if (bad := first_not_utf8(buf, offsets)) >= 0:
            raise source.error(rows[bad], "the text is not UTF-8. Save the file as UTF-8")
        table = self._symbols.blob, self._symbols.offsets, self._symbols.slots
        numbers, ends, unknown = kernels.symbols.encode(*table, buf, offsets, by == "char", gaps)
        return buf, numbers, ends, unknown

    def _unknown(self, source: Source, owners: Ints, by: str) -> DataError:
        """The error for unknown tokens, given the row of each."""
        rows, tokens = np.unique(owners), []
        for row in rows[:SHOWN]:
            buf, _, _, starts = self._look_up(source, np.array([row]), by, False)
            for start in starts[:SHOWN]:
                word = to_text(buf[start:]).replace("\0", " ").encode().split(None, 1)[0].decode()
                tokens.append(word[:1] if by == "char" else word[:80])
        return DataError(
            f"{source.name}: {self._name} has no symbol for {len(owners):,} of the tokens, such as "
            f"{some(list(dict.fromkeys(tokens))[:SHOWN])}, under the keys "
            f"{some(source.keys.names(rows[:SHOWN]), len(rows))}. Add them, or name a stand-in with unknown="
        )

    @cached_property
    def _by_id(self) -> dict[int, str]:
        return dict(reversed(list(zip(self._ids.tolist(), self._symbols, strict=True))))

    def decode(self, ids: Any) -> tuple[str, ...]:
        """The symbols of one sequence of ids: a list, array or tensor. Of several for an id, the first."""
        try:
            numbers = integers(ids.tolist() if hasattr(ids, "tolist") else ids, "the ids to decode")
            return tuple(map(self._by_id.__getitem__, numbers.tolist()))
        except KeyError as error:
            raise DataError(f"{self._name} has no symbol with the id {error}") from None
