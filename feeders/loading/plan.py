"""The plan of an epoch: a pure function of lengths, settings, seed and epoch.

Saved loader states point into these plans, so a change of any order needs a new state version.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from feeders import kernels
from feeders.core.errors import DataError
from feeders.core.types import Array, Ints

_POSITION = (1 << 32) - 1
_ATTEMPTS = 16


def random_key(*parts: object) -> int:
    """63 bits that depend on every part, so that no two seeds share an epoch."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def whole(value: int, name: str, least: int) -> int:
    """A setting as a plain `int`."""
    if not hasattr(value, "__index__") and not (isinstance(value, float) and value.is_integer()):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


@dataclass
class Settings:
    """All that shapes a plan, besides the lengths and the world size. See `Loader` for each."""

    batch_size: int | None = None
    max_frames: int | None = None
    shuffle: bool = False
    seed: int = 0
    bucket: bool = False
    quadratic: int | None = None
    caps: dict[str, int] = field(default_factory=dict)
    shortest_first: bool = False

    def __post_init__(self) -> None:
        if self.batch_size is None and self.max_frames is None:
            raise ValueError("give batch_size, max_frames or both")
        if self.quadratic is not None and self.max_frames is None:
            raise ValueError("quadratic changes what counts against max_frames, so give that too")
        for name in ("batch_size", "max_frames", "quadratic"):
            if getattr(self, name) is not None:
                setattr(self, name, whole(getattr(self, name), name, 1))
        self.caps = {name: whole(cap, f"caps[{name!r}]", 1) for name, cap in self.caps.items()}
        self.seed, self.shuffle, self.bucket = (
            whole(self.seed, "seed", -(1 << 64)),
            bool(self.shuffle),
            bool(self.bucket),
        )

    def needs_lengths(self, world_size: int) -> bool:
        return bool(self.max_frames or self.bucket or self.shortest_first or world_size > 1)

    def cost(self, lengths: Ints) -> Array:
        return lengths + lengths * (lengths / self.quadratic) if self.quadratic else lengths


class Plan(NamedTuple):
    """Batch `b` is `order[offsets[b]:offsets[b + 1]]`, and `steps[step, rank]` is a batch's number."""

    order: Ints
    offsets: Ints
    steps: Ints

    def batch(self, step: int, rank: int) -> Ints:
        number = self.steps[step, rank]
        return self.order[self.offsets[number] : self.offsets[number + 1]]


class Planner:
    """Plans for these `lengths`; `capped` has those of the fields in `settings.caps`."""

    def __init__(
        self, lengths: Ints, capped: Mapping[str, Ints], settings: Settings, world_size: int
    ) -> None:
        self._lengths, self._settings, self._world = lengths, settings, world_size
        most = min(settings.batch_size or len(lengths), len(lengths))
        limits = [(cap, capped[name]) for name, cap in settings.caps.items()]
        if settings.max_frames:
            limits.append((settings.max_frames, settings.cost(lengths)))
        self._room = np.full(len(lengths), most, np.int32)
        for cap, sizes in limits:
            fitting = np.clip(min(cap, 1 << 62) // np.maximum(sizes, 1), 1, most)
            np.minimum(self._room, fitting, out=self._room, casting="unsafe")
        self._uniform = not len(lengths) or self._room.min() == self._room.max()

    @cached_property
    def _falling(self) -> tuple[Ints, Ints, Array]:
        """The order from longest to shortest, with the lengths and room in that order."""
        codes = _POSITION // 2 - np.minimum(self._lengths, _POSITION // 2) << 32 | np.arange(
            len(self._lengths)
        )
        codes.sort()
        codes &= _POSITION
        return codes, self._lengths[codes], self._room[codes]

    def _draw(self, bucket: bool, *salt: object) -> tuple[Ints, Array, Ints]:
        """An order, the room in that order, and the offsets of its fewest batches."""
        shuffle, key = self._settings.shuffle, random_key(*salt)
        if bucket:
            order, lengths, room = self._falling
            if shuffle:
                picks = kernels.plan.jittered(lengths, room, key)
                picks.sort()
                picks &= _POSITION
                order, room = order[picks], room[picks]
            if self._uniform:  # The last batch is the small one, which saves most on the longest items.
                order = order[::-1]
        else:
            order = kernels.plan.permutation(len(self._room), key) if shuffle else np.arange(len(self._room))
            room = self._room[order]
        return order, room, kernels.plan.pack(room)

    @cached_property
    def steps(self) -> int:
        """The same for every epoch and rank, as schedules and training frameworks ask only once."""
        items, settings = len(self._room), self._settings
        if self._uniform:
            batches = -(-items // int(self._room[0])) if items else 0
        else:
            trials = max(2, min(8, 1_000_000 // items)) if settings.shuffle else 1
            draws = [(settings.bucket, trial) for trial in range(trials)] + [
                (True, 0)
            ] * settings.shortest_first
            batches = max(len(self._draw(*draw)[2]) - 1 for draw in draws)
        steps = -(-batches // self._world)
        if steps * self._world > items:
            raise DataError(
                f"{items:,} items are too few for {self._world:,} ranks: they fill {batches:,} batches, "
                f"which can't be split into {steps:,} for each rank. Allow larger batches, or use fewer ranks"
            )
        return steps

    def plan(self, epoch: int) -> Plan:
        settings, wanted = self._settings, self.steps * self._world
        rising = settings.shortest_first and epoch == 0
        # The last salt is one that `steps` tried, so it is sure to fit.
        for salt in [*((settings.seed, epoch, attempt) for attempt in range(_ATTEMPTS)), (0,)]:
            order, room, offsets = self._draw(settings.bucket or rising, *salt)
            if len(offsets) - 1 <= wanted:
                break
        offsets = self._evened(room, offsets, wanted)
        steps, key = self._grouped(order, offsets), random_key(settings.seed, epoch, "steps")
        if rising or (settings.bucket and not settings.shuffle):
            longest = np.maximum.reduceat(self._lengths[order], offsets[:-1]) if wanted else offsets[1:]
            steps = steps[np.argsort(longest[steps].max(1), kind="stable")]
        elif settings.shuffle:
            steps = steps[kernels.plan.permutation(len(steps), key)]
        return Plan(order, offsets, steps)

    def _evened(self, room: Array, offsets: Ints, wanted: int) -> Ints:
        """Divide the items of the last batches again, into as many more as are needed."""
        extra, world = wanted - (len(offsets) - 1), self._world
        if not wanted or (not extra and world == 1):
            return offsets
        parts = min(wanted, world * (1 if self._uniform else 8 * extra // world + 1))
        while len(room) - offsets[wanted - parts] < parts:
            parts = min(wanted, 2 * parts)
        start = offsets[wanted - parts]
        return np.concatenate([offsets[: wanted - parts], start + kernels.plan.divide(room[start:], parts)])

    def _grouped(self, order: Ints, offsets: Ints) -> Ints:
        """Batches of like cost share a step. Ranks take turns at its dearest."""
        world, count = self._world, len(offsets) - 1
        if world == 1 or not count:
            return np.arange(count).reshape(-1, world)
        costs = np.diff(offsets) * self._settings.cost(
            np.maximum.reduceat(self._lengths[order], offsets[:-1])
        )
        steps = np.argsort(costs, kind="stable").reshape(-1, world)
        steps[1::2] = steps[1::2, ::-1]
        return steps[np.argsort(steps.min(1), kind="stable")]
