"""Where a loader is, as saved state, and what it has done, as statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from feeders.core.errors import DataError
from feeders.core.types import Ints

VERSION = 1


@dataclass
class Cursor:
    """The next batch to deliver is `position` of `epoch`. `begun`: a pass has taken this cursor."""

    epoch: int = 0
    position: int = 0
    begun: bool = False

    def for_pass(self) -> "Cursor":
        return Cursor(self.epoch + 1, 0, True) if self.begun else Cursor(self.epoch, self.position, True)

    def saved(self, facts: dict[str, Any]) -> dict[str, Any]:
        return {"version": VERSION, "epoch": self.epoch, "position": self.position, **facts}


def restored(state: Mapping[str, Any], facts: dict[str, Any], steps: int) -> Cursor:
    """The cursor of a saved state, which must be of these data and settings."""
    if not isinstance(state, Mapping) or not {"version", "epoch", "position"} <= state.keys():
        raise DataError("this is not the state of a feeders.Loader: give what its state_dict() returned")
    if state["version"] != VERSION:
        raise DataError(f"the state has version {state['version']!r}, but this feeders reads {VERSION}")
    if names := [name for name in facts if state.get(name) != facts[name]]:
        found = "; ".join(f"{name} was {state.get(name)!r} and is {facts[name]!r}" for name in names)
        raise DataError(f"the state was saved with other data or settings: {found}")
    epoch, position = state["epoch"], state["position"]
    if not (type(epoch) is type(position) is int and epoch >= 0 and 0 <= position <= steps):
        raise DataError(f"the state is damaged: batch {position!r} of {steps} in epoch {epoch!r}")
    return Cursor(epoch, position)


@dataclass
class Stats:
    """Totals over all that this process's loader has delivered.

    `frames` and `padded_frames` count the first field's steps without and with padding. `wait` is the
    seconds that the training loop spent waiting. `reasons` counts the dropped items by problem.
    """

    batches: int = 0
    items: int = 0
    frames: int = 0
    padded_frames: int = 0
    wait: float = 0.0
    reasons: dict[str, int] = field(default_factory=dict)

    @property
    def padding(self) -> float:
        """The share of `padded_frames` that is padding."""
        return 1 - self.frames / self.padded_frames if self.padded_frames else 0.0

    @property
    def dropped(self) -> int:
        """The items that are left out of every epoch."""
        return sum(self.reasons.values())

    def _count(self, items: int, lengths: Ints | None) -> None:
        self.batches += 1
        self.items += items
        if lengths is not None:
            sizes = lengths.tolist()
            self.frames += sum(sizes)
            self.padded_frames += items * max(sizes)

    def __str__(self) -> str:
        done = f"{self.batches:,} batches, {self.items:,} items, {self.padding:.1%} padding"
        return f"{done}, {self.dropped:,} dropped, {self.wait:.2f} s waited"
