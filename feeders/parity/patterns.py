"""Choosing fields by name."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matching(name: str, patterns: Iterable[str]) -> list[str]:
    """The patterns that cover a field: its name, a glob such as `*.grad`, or a group that holds it."""
    return [p for p in patterns if name == p or name.startswith(f"{p}/") or fnmatchcase(name, p)]
