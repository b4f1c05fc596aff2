"""Finding one item, and putting it into words or JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from feeders.cli import guard, inputs
from feeders.cli.options import Reading
from feeders.core.errors import DataError, some
from feeders.core.types import Array
from feeders.core.values import Audio, Posterior
from feeders.readers import collate
from feeders.writers.outputs import Name

_STEPS = 4096  # made into text at a time


def _listed(array: Array) -> Any:
    """Nested lists, with the text `nan`, `inf` and `-inf` for what JSON has no number for."""
    if array.dtype.kind != "f" or (finite := np.isfinite(array)).all():
        return array.tolist()
    return np.where(finite, array.astype(object), array.astype(str).astype(object)).tolist()


@dataclass(frozen=True)
class Item:
    """A value of any kind."""

    kind: str | None
    value: Any

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"kind": self.kind, "shape": list(collate.shape_of(self.value))}
        if isinstance(self.value, Audio):
            facts["rate"] = self.value.rate
        if self.kind not in ("token", "text", "posterior"):
            facts["dtype"] = collate.as_array(self.value).dtype.name
        return facts

    def as_dict(self) -> dict[str, Any]:
        match self.value:
            case Posterior(ids, weights):
                value = [
                    list(zip(_listed(ids[i]), _listed(weights[i]), strict=True)) for i in range(len(ids))
                ]
            case text if self.kind in ("token", "text"):
                value = text
            case numbers:
                value = _listed(collate.as_array(numbers))
        return self._facts() | {"value": value}

    def lines(self, title: str) -> Iterator[str]:
        facts = self._facts()
        rate = f"{facts['rate']} Hz" if "rate" in facts else ""
        words = [self.kind, facts.get("dtype"), " x ".join(map(str, facts["shape"])), rate]
        yield f"# {title}: {', '.join(filter(None, words))}"
        if isinstance(self.value, Posterior):
            for i in range(len(self.value.ids)):
                pairs = zip(*(part[i].astype(str) for part in self.value), strict=True)
                yield " ".join(["[", *chain.from_iterable(pairs), "]"])
        elif self.kind in ("token", "text"):
            yield self.value if self.kind == "text" else " ".join(self.value)
        elif (array := collate.as_array(self.value)).size:
            mono = self.kind == "audio" and array.ndim == 1
            steps = array.reshape(-1, 1 if mono or not array.ndim else array.shape[-1])
            for start in range(0, len(steps), _STEPS):
                yield from map(" ".join, steps[start : start + _STEPS].astype(str).tolist())


def find(spec: str, key: str, reading: Reading, png: str | None) -> dict[str, Item]:
    """The item in each field that has it. An archive is read only as far as the key."""
    targets, found, others = guard.Targets([] if png is None else [Name(png)]), {}, list[str]()
    targets.spare([inputs.file_of(spec), *filter(None, [reading.segments])])
    for name, parts in inputs.parts(spec, reading).items():
        for part in parts:
            if (row := part.keys.find(key)) >= 0:
                targets.spare_source(spec, part, reading)
                found[name] = Item(inputs.kind_of(part), part.item(row))
                break
            others = others or part.keys.names(np.arange(min(3, len(part.keys))))
    if not found:
        hint = f"Its keys start with {some(others)}" if others else "It is empty"
        raise DataError(f"{spec} has no key {key!r}. {hint}")
    return found
