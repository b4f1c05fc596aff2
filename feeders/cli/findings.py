"""What `check` found."""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from feeders.cli import terminal
from feeders.readers.source import Source

# How every `DataError` of the readers goes on after the name of its file.
_PLACE = re.compile(
    r"""(?:, line (\d+))?(?:, offset (\d+))?(?:, key ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))?: """
)


@dataclass(frozen=True, slots=True)
class Fault:
    """`key` is None only where there is none to give, as for a file that can't be opened."""

    file: str
    key: str | None
    message: str
    line: int | None = None
    offset: int | None = None

    @classmethod
    def of(cls, file: str, error: Exception) -> Self:
        """The parts of an error about this file."""
        text = str(error)
        if not (text.startswith(file) and (place := _PLACE.match(text, len(file)))):
            return cls(file, None, text)
        line, offset = (int(number) if number else None for number in place.group(1, 2))
        key, message = ast.literal_eval(place[3] or "None"), text[place.end() :]
        again = re.match(r"(.*?), offset (\d+): ", message)  # An archive's item is placed in that archive.
        if offset is None and again and again[1] in (file, os.path.abspath(file)):
            offset, message = int(again[2]), message[again.end() :]
        return cls(file, key, message, line, offset)

    def __str__(self) -> str:
        place = {"line": self.line, "offset": self.offset, "key": self.key}
        words = [f"{name} {value!r}" for name, value in place.items() if value is not None]
        if not words and self.message.startswith(self.file):
            return self.message
        return f"{', '.join([self.file, *words])}: {self.message}"


def _short(name: str) -> str:
    return os.path.basename(name) if os.path.exists(name) else name


@dataclass
class Findings:
    """`checked` counts the items of each file. `notes` say what could not be checked.

    `names` has the real name for the path of each temporary copy. `advice` replaces the hint to pass
    `--kind token` for files that this option does not reach.
    """

    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    checked: dict[str, int] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    advice: str | None = None

    def worded(self, text: str) -> str:
        for path, name in self.names.items():
            text = text.replace(path, name)
        return text

    def add(self, fault: Fault) -> None:
        message = terminal.reworded(self.worded(fault.message))
        if self.advice is not None:
            message = message.replace(". If these are words, pass --kind token", self.advice)
        self.faults.append(replace(fault, file=self.worded(fault.file), message=message))

    def add_item(self, source: Source, row: int, what: str | Exception) -> None:
        error = source.error(row, what) if isinstance(what, str) else what
        self.add(replace(Fault.of(source.name, error), key=source.keys[row]))

    def _ordered(self) -> list[Fault]:
        files = {file: place for place, file in enumerate(dict.fromkeys(f.file for f in self.faults))}
        return sorted(self.faults, key=lambda fault: (files[fault.file], fault.line or 0))

    def as_dict(self) -> dict[str, Any]:
        faults = list(map(asdict, self._ordered()))
        return {"ok": not faults, "faults": faults, "notes": self.notes, "checked": self.checked}

    def lines(self) -> Iterator[str]:
        yield from map(str, self._ordered())
        yield from (f"note: {note}" for note in self.notes)
        verdict = terminal.counted(len(self.faults), "fault") if self.faults else "no faults"
        read = ", ".join(f"{_short(name)} ({count:,})" for name, count in self.checked.items())
        yield f"{verdict} in {read}" if read else verdict
