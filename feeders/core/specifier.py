"""Kaldi's specifiers, such as `ark,t:-` and `scp,p:feats.scp`."""

import os
from dataclasses import dataclass

from feeders.core.types import PathLike

READ_OPTIONS = frozenset("b t s ns cs ncs o no p np bg".split())  # noqa: SIM905
WRITE_OPTIONS = frozenset("b t f nf p".split())  # noqa: SIM905


@dataclass(frozen=True)
class Specifier:
    """`tables` is `("ark",)`, `("scp",)`, both, or empty for a plain name. `literal` names a file, always."""

    tables: tuple[str, ...]
    options: tuple[str, ...]
    name: str
    literal: bool = False

    def says(self, yes: str, no: str) -> bool:
        """Whether the last of these two options to be given is `yes`."""
        return [no, *(option for option in self.options if option in (yes, no))][-1] == yes


def parse(spec: PathLike, allowed: frozenset[str]) -> Specifier:
    """Split a specifier. A path object is never a specifier, a command or `-`."""
    if not isinstance(spec, str):
        return Specifier((), (), os.fsdecode(spec), literal=True)
    prefix, colon, name = spec.partition(":")
    words = [word.strip() for word in prefix.split(",")]
    tables = tuple(word for word in words if word in ("ark", "scp"))
    if not (colon and tables) or (os.path.exists(spec) and not set(words) <= allowed | {"ark", "scp"}):
        return Specifier((), (), spec)
    if unknown := [word for word in words if word not in allowed and word not in tables]:
        raise ValueError(f"{spec!r}: {unknown[0]!r} is not one of the options {', '.join(sorted(allowed))}")
    return Specifier(tables, tuple(words), name)
