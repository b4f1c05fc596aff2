"""What a loader takes from the frameworks that the program has imported. It imports none itself."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from feeders.core.errors import DataError
from feeders.loading.plan import whole


class Group(NamedTuple):
    """`exchange` gives every rank's value, where a process group is running."""

    rank: int
    size: int
    exchange: Callable[[Any], list[Any]] | None = None


def _torch_exchange(value: Any) -> list[Any]:
    distributed = sys.modules["torch.distributed"]
    values = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def _paddle_exchange(value: Any) -> list[Any]:
    paddle, values = sys.modules["paddle"], list[Any]()
    if paddle.in_dynamic_mode():
        paddle.distributed.all_gather_object(values, value)
        return values
    with paddle.base.dygraph.guard():
        return _paddle_exchange(value)


def _running() -> Group | None:
    torch, paddle = sys.modules.get("torch.distributed"), sys.modules.get("paddle.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return Group(torch.get_rank(), torch.get_world_size(), _torch_exchange)
    if paddle and paddle.is_initialized():
        return Group(paddle.get_rank(), paddle.get_world_size(), _paddle_exchange)
    # A launcher's process may not have started its group yet. In static mode, Paddle's never does.
    for names in ("RANK", "WORLD_SIZE", "LOCAL_RANK"), ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"):
        if all(os.environ.get(name, "").isdigit() for name in names):
            return Group(int(os.environ[names[0]]), int(os.environ[names[1]]))
    return None


def find_group(rank: int | None, size: int | None) -> Group:
    """The running process group, unless the caller gave a place of their own."""
    running = _running()
    if rank is None and size is None:
        return running or Group(0, 1)
    rank = 0 if rank is None and size == 1 else running.rank if rank is None and running else rank
    size = running.size if size is None and running else size
    if rank is None or size is None:
        raise ValueError("with no process group running, give both rank and world_size")
    if whole(rank, "rank", 0) >= whole(size, "world_size", 1):
        raise ValueError(f"rank must be below world_size, {size}, not {rank}")
    return Group(int(rank), int(size))


def agree(group: Group, facts: Callable[[], dict[str, Any]]) -> None:
    """Raise on every rank unless all have the same facts."""
    if not group.exchange or group.size == 1:
        return
    first, *others = group.exchange(facts())
    for rank, other in enumerate(others, 1):
        if names := [name for name in first if other[name] != first[name]]:
            found = "; ".join(f"{name} is {first[name]!r} and {other[name]!r}" for name in names)
            raise DataError(f"ranks 0 and {rank} differ in their data or settings, and would hang: {found}")


def thread_setup() -> Callable[[], object] | None:
    """A new thread starts on GPU 0, so give it the caller's."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return partial(torch.cuda.set_device, torch.cuda.current_device())
    return None
