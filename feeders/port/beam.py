"""Fluid's beam search, on PyTorch: one step, the backtrace, and the loop around them.

A step's result has two levels: the first maps sources to the prefixes that came in, and the second
maps each prefix to the rows that extend it. Only `beam_size` scores a prefix visit the host.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feeders.core.errors import DataError
from feeders.core.offsets import offsets_of
from feeders.core.types import Array, Ints
from feeders.port import rows
from feeders.port.arguments import check_level
from feeders.port.lod import LoDTensor, check_counts, values_of


def _host(scores: Tensor) -> Array:
    return scores.detach().cpu().double().numpy()


def _sources(x: Tensor | LoDTensor) -> Ints:
    """The offsets from sources to rows. A plain tensor, as `beam_init` gives, has one row a source."""
    if isinstance(x, Tensor):
        return np.arange(len(x) + 1)
    offsets, *inner = x.levels
    for level in inner:
        offsets = level[offsets]
    return offsets


def beam_search(
    pre_ids: Tensor | LoDTensor,
    pre_scores: Tensor | LoDTensor,
    ids: Tensor | LoDTensor | None,
    scores: Tensor | LoDTensor,
    beam_size: int,
    end_id: int,
    level: int = 0,
    *,
    is_accumulated: bool = True,
    return_parent_idx: bool = False,
) -> tuple[Any, ...]:
    """One step: the `beam_size` best extensions of each source, as ids and scores grouped by parent.

    `scores` is `[prefixes, candidates]`: running scores, or with `is_accumulated=False` probabilities.
    `ids` names the candidates; `None` means the whole vocabulary. A finished prefix repeats `end_id`
    at its own score, and a source whose kept prefixes have all finished is dropped.
    """
    check_level(level)
    if beam_size < 1:
        raise ValueError(f"beam_size must be at least 1, not {beam_size}")
    sources = _sources(pre_ids if isinstance(pre_ids, LoDTensor) else scores)
    last, so_far, totals = (
        values_of(pre_ids).flatten(),
        values_of(pre_scores).reshape(-1, 1),
        values_of(scores),
    )
    check_counts(pre_ids=len(last), pre_scores=len(so_far), scores=len(totals))
    if totals.ndim != 2 or (ids is not None and values_of(ids).shape != totals.shape):
        raise DataError(f"scores is {list(totals.shape)}, but it and ids must be [prefixes, candidates]")
    if not is_accumulated:
        totals = so_far + totals.log()
    if ids is None:
        totals, tokens = totals.topk(min(beam_size, totals.shape[1]))
    else:
        tokens = values_of(ids)
    ended = (last == end_id).unsqueeze(1)
    totals, tokens = torch.where(ended, so_far, totals), tokens.masked_fill(ended, end_id)

    finished, width = ended.numpy(force=True), totals.shape[1]
    source_of = rows.owners(np.diff(sources))
    offered = np.flatnonzero(~finished | (np.arange(width) == 0))
    parents = offered // width
    # Best first within each source. On a tie Fluid prefers the later prefix.
    ranked = offered[np.lexsort((-parents, -_host(totals).ravel()[offered], source_of[parents]))]
    owner = source_of[ranked // width]
    best = np.arange(len(ranked)) - np.searchsorted(owner, owner) < beam_size
    alive = np.isin(owner, owner[best & ~finished[ranked // width, 0]])
    kept = ranked[best & alive]
    kept = kept[np.argsort(kept // width, kind="stable")]
    parents = kept // width

    levels = sources, np.searchsorted(parents, np.arange(len(last) + 1))
    out = tuple(LoDTensor._of(rows.take(x.reshape(-1, 1), kept), *levels) for x in (tokens, totals))
    return (*out, rows.beside(tokens, parents)) if return_parent_idx else out


def beam_search_decode(
    ids: Sequence[Tensor | LoDTensor], scores: Sequence[Tensor | LoDTensor], beam_size: int, end_id: int
) -> tuple[LoDTensor, LoDTensor]:
    """Whole hypotheses, from the start followed by the result of each `beam_search` step.

    The first level maps sources to hypotheses, best first, and the second maps those to tokens: the
    start token, and one `end_id` if finished. The scores are the running score at each token.
    """
    if not ids:
        raise ValueError("ids must hold at least the start tokens")
    sizes = [len(values_of(step)) for step in ids]
    if sizes != [len(values_of(step)) for step in scores]:
        raise DataError("ids and scores must hold the same steps, with the same rows in each")
    firsts, links = offsets_of(sizes), [np.full(sizes[0], -1)]
    for time, step in enumerate(ids[1:]):
        if not isinstance(step, LoDTensor) or len(step.lengths) != sizes[time]:
            raise DataError(f"ids[{time + 1}] is not a beam_search result that extends ids[{time}]")
        links.append(firsts[time] + rows.owners(step.lengths))
    parent = np.concatenate([*links, [-1]])  # The row before the start, -1, leads to itself.
    tokens, totals = (torch.cat([values_of(step).flatten() for step in steps]) for steps in (ids, scores))

    # A source's hypotheses end at the last step in which it has rows.
    counts = np.stack([np.diff(_sources(step)) for step in ids])
    if counts.max(initial=0) > beam_size:
        raise DataError(f"beam_size is {beam_size}, but a source has {counts.max()} rows in one step")
    times, source = np.divmod(rows.owners(counts.ravel()), max(counts.shape[1], 1))
    ends = np.flatnonzero(times == (len(ids) - 1 - (counts[::-1] > 0).argmax(0))[source])
    ends = ends[np.lexsort((-_host(totals)[ends], source[ends]))]

    trail = [ends]
    for _ in ids[1:]:
        trail.append(parent[trail[-1]])
    paths = np.stack(trail[::-1], 1)
    real = (paths >= 0) & (tokens.numpy(force=True)[paths] != end_id)
    real[:, -1] = True
    levels = np.searchsorted(source[ends], np.arange(counts.shape[1] + 1)), offsets_of(real.sum(1))
    found = paths[real]
    return LoDTensor._of(rows.take(tokens, found), *levels), LoDTensor._of(rows.take(totals, found), *levels)


def _follow(state: Any, parents: Tensor) -> Any:
    """The state of each new row's parent."""
    match state:
        case None:
            return None
        case Tensor():
            return state.index_select(0, parents)
        case LoDTensor():
            return state.take(parents)
        case Mapping():
            return {name: _follow(part, parents) for name, part in state.items()}
        case tuple() | list():
            return getattr(state, "_make", type(state))(_follow(part, parents) for part in state)
    raise TypeError(f"a state holds tensors and LoDTensors, in tuples, lists or dicts: not {type(state)}")


def beam_decode(
    step: Callable[[Tensor, Any], tuple[Tensor, Any]],
    init_ids: Tensor | LoDTensor,
    init_scores: Tensor | LoDTensor,
    state: Any = None,
    *,
    beam_size: int,
    end_id: int,
    max_len: int,
) -> tuple[LoDTensor, LoDTensor]:
    """Search all sources at once from `beam_init`'s fields, and give `beam_search_decode`'s result.

    `step(tokens, state)` gives log-probabilities `[rows, vocabulary]` and the next state. A state has
    one row, or one sequence, for each token; it is regathered by parent after each of at most
    `max_len` steps.
    """
    if (values_of(init_ids) == end_id).any():
        raise ValueError(f"the search starts from end_id, {end_id}, so it would end at once")
    ids, scores = [init_ids], [init_scores]
    while len(ids) <= max_len and len(tokens := values_of(ids[-1]).flatten()):
        log_probs, state = step(tokens, state)
        check_counts(tokens=len(tokens), log_probs=len(log_probs))
        totals = values_of(scores[-1]).reshape(-1, 1) + log_probs
        kept_ids, kept_scores, parents = beam_search(
            ids[-1], scores[-1], None, totals, beam_size, end_id, return_parent_idx=True
        )
        ids.append(kept_ids)
        scores.append(kept_scores)
        if (kept_ids.values == end_id).all():
            break
        state = _follow(state, parents)
    return beam_search_decode(ids, scores, beam_size, end_id)
