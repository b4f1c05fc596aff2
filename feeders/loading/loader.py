"""`Loader`: tables in, a series of batches or feeds out."""

import hashlib
import re
import time
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from feeders.core import prefetch
from feeders.core.errors import DataError
from feeders.core.labels import CTC
from feeders.core.memory import Pool
from feeders.core.types import Ints
from feeders.loading import group
from feeders.loading.assembly import Assembler, Feeder, Made, Transform, samples
from feeders.loading.plan import Planner, Settings, whole
from feeders.loading.progress import Cursor, Stats, restored
from feeders.loading.selection import Policy, Rules, Selection
from feeders.readers.table import source_of

_LAYOUT_OPTIONS = ("layout", "place", "device", "time_major", "multiple")

type Maker = Callable[[int, Iterator[Ints]], Generator[Made]]


def _ctc_rule(given: Mapping[str, Any] | None, feed: Feeder | None) -> CTC | None:
    """From the arguments of a feeder's `ctc`."""
    if given is None:
        if not (
            isinstance(feed, partial)
            and re.fullmatch(r"feeders\.\w+", getattr(feed.func, "__module__", None) or "")
        ):
            return None
        if getattr(feed.func, "__name__", "") != "ctc":
            return None
        given = feed.keywords
    if not isinstance(given, Mapping) or "blank" not in given:
        raise TypeError("the CTC rule needs the arguments of a feeder's ctc by name, as in {'blank': 0}")
    named = {name: value for name, value in given.items() if name not in _LAYOUT_OPTIONS}
    return CTC(**named, empty=given.get("layout") != "padded")


class Loader:
    """Batches of `fields`, which maps each name to a table or to any mapping by key.

    The first field sets the keys, and the lengths to plan by. It yields `feed(batch)`, or the `Batch`.
    Each pass is the next epoch. `feed` and `transform` run on `threads` threads (0: the caller's).

    Size: `batch_size` caps the count, and `max_frames` the count times the longest length. With
    `quadratic`, a length `n` counts as `n + n * n / quadratic`. `caps` is `max_frames` for other fields.

    Order: `shuffle` and `seed`. `bucket` puts like lengths together, by default when shuffling.
    `shortest_first` orders epoch 0 by length.

    Items: the `aligned` fields must be as long as the first, and are clipped to the shortest if they
    differ by up to `tolerance`. `chunk` cuts them into pieces of that length. `transform(item, rng)`
    changes an item's dict of fields, with a generator seeded by seed, epoch and key.

    Problems are raised here, before the first step, unless `missing`, `too_long`, `misaligned` or
    `unalignable` is `"skip"`. CTC is checked if `feed` is a `partial` of a feeder's `ctc`, or if `ctc`
    holds that verb's arguments.

    `rank` and `world_size` come from the running process group, unless given.
    """

    __module__ = "feeders"
    _partial = False
    batch_sampler = None  # Lightning looks for one wherever it finds a `sampler`.

    def __init__(
        self,
        fields: Mapping[str, Mapping[str, Any]],
        *,
        batch_size: int | None = None,
        max_frames: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        feed: Feeder | None = None,
        threads: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        missing: Policy = "error",
        too_long: Policy = "error",
        misaligned: Policy = "error",
        unalignable: Policy = "error",
        bucket: bool | None = None,
        quadratic: int | None = None,
        caps: Mapping[str, int] | None = None,
        shortest_first: bool = False,
        aligned: Collection[str] = (),
        tolerance: int = 0,
        chunk: int | None = None,
        transform: Transform | None = None,
        ctc: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(fields, Mapping) or not fields or hasattr(fields, "via"):
            raise TypeError("fields must map at least one name to a table, as in {'feats': table}")
        bucket = shuffle if bucket is None else bucket
        self._settings = settings = Settings(
            batch_size, max_frames, shuffle, seed, bucket, quadratic, dict(caps or {}), bool(shortest_first)
        )
        policies = {
            "missing": missing,
            "too_long": too_long,
            "misaligned": misaligned,
            "unalignable": unalignable,
        }
        for name, policy in policies.items():
            if policy not in ("error", "skip"):
                raise ValueError(f"{name} must be 'error' or 'skip', not {policy!r}")
        # A transform or a chunk changes lengths, so then only the caller knows if they can be checked.
        rule = _ctc_rule(ctc, None if transform or chunk else feed)
        if unalignable == "skip" and not rule:
            raise ValueError("unalignable='skip' needs the CTC rule: pass ctc={'blank': ...}")
        self._rules = Rules(
            policies,
            settings.caps,
            [aligned] if isinstance(aligned, str) else list(aligned),
            whole(tolerance, "tolerance", 0),
            None if chunk is None else whole(chunk, "chunk", 1),
            rule,
            self._partial,
        )
        self._threads = None if threads is None else whole(threads, "threads", 0)
        self._place = rank, world_size
        group.find_group(*self._place)
        sources = {name: source_of(table, f"the field {name!r}") for name, table in fields.items()}
        self._items = Selection(sources, self._rules, settings.max_frames)
        self._assemble = Assembler(self._items, feed, transform, settings.seed)
        self._planners: dict[int, Planner] = {}
        self._cursor, self._agreed = Cursor(), False
        self.stats = Stats(reasons={name: count for name, count in self._items.dropped.items() if count})

    def _planner(self, world_size: int) -> Planner:
        """A process group may start after the loader is made, so its size is asked for each time."""
        if world_size not in self._planners:
            items, settings = self._items, self._settings
            needed = settings.needs_lengths(world_size)
            lengths = items.lengths(items.lead) if needed else np.zeros(len(items), np.int64)
            capped = {name: items.lengths(name) for name in settings.caps}
            self._planners = {world_size: Planner(lengths, capped, settings, world_size)}
        return self._planners[world_size]

    def __len__(self) -> int:
        """The batches in an epoch: the same for every epoch, and on every rank."""
        return self._planner(group.find_group(*self._place).size).steps

    def _batches(self, place: group.Group, cursor: Cursor) -> Iterator[Ints]:
        """The item numbers of the batches from `cursor` on."""
        plan = self._planner(place.size).plan(cursor.epoch)
        return (plan.batch(step, place.rank) for step in range(cursor.position, len(plan.steps)))

    def _pass(self, make: Maker) -> Iterator[Any]:
        clock, stats = time.perf_counter(), self.stats
        place, cursor = group.find_group(*self._place), self._cursor.for_pass()
        if not self._agreed:
            group.agree(place, lambda: cursor.saved(self._facts()))
            self._agreed = place.exchange is not None
        batches, self._cursor = self._batches(place, cursor), cursor
        with closing(make(cursor.epoch, batches)) as results:
            for *result, count, lengths in results:
                cursor.position += 1
                stats._count(count, lengths)
                stats.wait += time.perf_counter() - clock
                yield result.pop()  # Keeping no reference lets the caller free it.
                clock = time.perf_counter()
        if self._cursor is cursor:
            self._cursor = Cursor(cursor.epoch + 1)

    def _on_threads(self, assemble: Assembler, epoch: int, batches: Iterator[Ints]) -> Generator[Made]:
        single = self._threads is None and self._settings.batch_size == 1
        with closing(Pool()) as pool:
            work = partial(pool.run, assemble, epoch)
            yield from prefetch.ordered(work, batches, self._threads, group.thread_setup(), single)

    def __iter__(self) -> Iterator[Any]:
        """The epoch starts at the first `next()`. Leaving the loop ends the threads."""
        return self._pass(partial(self._on_threads, self._assemble))

    def reader(self) -> Iterator[list[tuple[Any, ...]]]:
        """A pass in Paddle's reader convention: each batch is a list of samples, each a tuple of fields."""
        return self._pass(partial(self._on_threads, replace(self._assemble, feed=samples)))

    def peek(self) -> Any:
        """The first batch of the current or coming epoch. It starts no pass and moves nothing."""
        for items in self._batches(group.find_group(*self._place), Cursor(self.epoch)):
            return self._assemble(self.epoch, items)[0]
        raise DataError("the loader has no batches")

    @property
    def epoch(self) -> int:
        """The epoch of the current pass, or of the coming one once a pass has ended."""
        return self._cursor.epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A state just loaded for the same epoch keeps its position."""
        if whole(epoch, "epoch", 0) != self._cursor.epoch or self._cursor.begun:
            self._cursor = Cursor(int(epoch))

    @property
    def sampler(self) -> Self:
        """Itself: training frameworks call `sampler.set_epoch`."""
        return self

    @cached_property
    def _fingerprint(self) -> str:
        items = self._items
        digest = hashlib.sha256(items.keys.text())
        for array in (items.rows[items.lead], *map(items.lengths, [items.lead, *self._settings.caps])):
            digest.update(np.ascontiguousarray(array, "<i8").data)
        return digest.hexdigest()[:16]

    def _facts(self) -> dict[str, Any]:
        data = {"fields": list(self._items.sources), "items": len(self._items), "data": self._fingerprint}
        world_size = group.find_group(*self._place).size
        return data | asdict(self._settings) | {"chunk": self._rules.chunk, "world_size": world_size}

    def state_dict(self) -> dict[str, Any]:
        """A small JSON object that points at the next undelivered batch. It is the same on every rank."""
        return self._cursor.saved(self._facts())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved state. One of other data or settings is a `DataError`."""
        self._cursor = restored(state, self._facts(), len(self))
