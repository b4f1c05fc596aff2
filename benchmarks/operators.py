"""The PyTorch operators of `feeders.port` against per-item loops, and beside `nn.GRU` and `nn.LSTM`.

Both sides start and end with the same packed float32 rows, on one CPU thread. Each operator is timed without
gradients and with its backward pass. Outputs and gradients are checked equal to the loop's.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_sequence

from benchmarks.harness import Case
from feeders import port

ITEMS = 64
TAGS = 16
SIZES = {"short": (5, 40, 64), "long": (50, 300, 256)}  # The fewest steps, the most, and the columns.
LIMITS = {"sequence_conv": "the same arithmetic", "warpctc": "the same CTC kernel of PyTorch"}

type Run = Callable[[], Tensor]
type Contest = tuple[str, Tensor, Run, Run]  # A name, the input, the batched operator and the loop.

POOLS: dict[str, Callable[[Tensor], Tensor]] = {
    "sum": lambda item: item.sum(0),
    "average": lambda item: item.mean(0),
    "sqrt": lambda item: item.sum(0) / len(item) ** 0.5,
    "max": lambda item: item.max(0).values,
    "first": lambda item: item[0],
    "last": lambda item: item[-1],
}


def sequences(lengths: list[int], columns: int) -> port.LoDTensor:
    """Random sequences that need gradients."""
    return port.LoDTensor(torch.randn(sum(lengths), columns, requires_grad=True), np.cumsum([0, *lengths]))


def sequence_contests(lengths: list[int], columns: int) -> Iterator[Contest]:
    """Each sequence operator, and the loop that one would write in its place."""
    x, y, scores = sequences(lengths, columns), sequences(lengths, columns), sequences(lengths, 1)
    rows, longest = x.values, max(lengths)
    single = torch.randn(ITEMS, columns, requires_grad=True)
    padded = torch.randn(ITEMS, longest, columns, requires_grad=True)
    weight, counts = torch.randn(3 * columns, columns) / columns, torch.tensor(lengths)
    images = torch.randn(ITEMS, columns // 8, 8, longest, requires_grad=True)
    repeats = [1 + i % 3 for i in range(ITEMS)]
    repeater = sequences(repeats, 1)

    def pooled(kind: str) -> Tensor:
        return torch.stack([POOLS[kind](item) for item in rows.split(lengths)])

    def convolved(item: Tensor) -> Tensor:
        edged = F.pad(item, (0, 0, 1, 1))
        return torch.cat([edged[:-2], item, edged[2:]], 1) @ weight

    for kind in POOLS:
        yield f"sequence_pool {kind}", rows, partial(port.sequence_pool, x, kind), partial(pooled, kind)
    yield from [
        (
            "sequence_softmax",
            scores.values,
            lambda: port.sequence_softmax(scores).values,
            lambda: torch.cat([item.softmax(0) for item in scores.values.split(lengths)]),
        ),
        (
            "sequence_reverse",
            rows,
            lambda: port.sequence_reverse(x).values,
            lambda: torch.cat([item.flip(0) for item in rows.split(lengths)]),
        ),
        (
            "sequence_concat",
            rows,
            lambda: port.sequence_concat([x, y]).values,
            lambda: torch.cat(
                [torch.cat(pair) for pair in zip(rows.split(lengths), y.values.split(lengths), strict=True)]
            ),
        ),
        (
            "sequence_expand",
            rows,
            lambda: port.sequence_expand(x, repeater).values,
            lambda: torch.cat([s.repeat(n, 1) for s, n in zip(rows.split(lengths), repeats, strict=True)]),
        ),
        (
            "sequence_expand_as",
            single,
            lambda: port.sequence_expand_as(single, x).values,
            lambda: torch.cat([row.expand(n, -1) for row, n in zip(single, lengths, strict=True)]),
        ),
        (
            "sequence_conv",
            rows,
            lambda: port.sequence_conv(x, weight).values,
            lambda: torch.cat([convolved(item) for item in rows.split(lengths)]),
        ),
        (
            "sequence_pad",
            rows,
            lambda: port.sequence_pad(x)[0],
            lambda: torch.stack([F.pad(s, (0, 0, 0, longest - len(s))) for s in rows.split(lengths)]),
        ),
        (
            "sequence_unpad",
            padded,
            lambda: port.sequence_unpad(padded, counts).values,
            lambda: torch.cat([item[:n] for item, n in zip(padded, lengths, strict=True)]),
        ),
        (
            "sequence_mask",
            counts,
            lambda: port.sequence_mask(counts),
            lambda: torch.stack([torch.arange(longest) < n for n in lengths]).long(),
        ),
        (
            "im2sequence",
            images,
            lambda: port.im2sequence(images, [8, 1]).values,
            lambda: torch.cat([F.unfold(image, (8, 1)).T for image in images]),
        ),
    ]


def loss_contests(lengths: list[int]) -> Iterator[Contest]:
    """The CRF, the CTC operators and the edit distance."""
    x, transition = sequences(lengths, TAGS), torch.randn(TAGS + 2, TAGS)
    tags = x.with_values(torch.randint(1, TAGS, (sum(lengths),)))
    short = [n // 3 for n in lengths]
    labels = port.LoDTensor(torch.randint(1, TAGS, (sum(short),)), np.cumsum([0, *short]))

    def crf(item: Tensor, gold: Tensor) -> Tensor:
        start, end, moves = transition[0], transition[1], transition[2:]
        total = start + item[0]
        for step in item[1:]:
            total = (total.unsqueeze(1) + moves).logsumexp(0) + step
        score = item.gather(1, gold.unsqueeze(1)).sum() + moves[gold[:-1], gold[1:]].sum()
        return (total + end).logsumexp(0) - score - start[gold[0]] - end[gold[-1]]

    def ctc(item: Tensor, gold: Tensor) -> Tensor:
        return F.ctc_loss(item.log_softmax(1), gold, (len(item),), (len(gold),), reduction="sum")

    def losses(loss: Callable[[Tensor, Tensor], Tensor], golds: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(map(loss, x.values.split(lengths), golds))).unsqueeze(1)

    def greedy() -> Tensor:
        merged = (item.argmax(1).unique_consecutive() for item in x.values.split(lengths))
        return torch.cat([ids[ids != 0] for ids in merged]).unsqueeze(1)

    def viterbi(item: Tensor) -> Tensor:
        best, pointers = transition[0] + item[0], []
        for step in item[1:]:
            best, pointer = (best.unsqueeze(1) + transition[2:]).max(0)
            best = best + step
            pointers.append(pointer.tolist())
        path = [int((best + transition[1]).argmax())]
        for pointer in reversed(pointers):
            path.append(pointer[path[-1]])
        return torch.tensor(path[::-1])

    def levenshtein(guess: Tensor, gold: Tensor) -> Tensor:
        row, wanted = list(range(len(gold) + 1)), gold.tolist()
        for token in guess.tolist():
            above, row = row, [row[0] + 1]
            for j, other in enumerate(wanted):
                row.append(min(above[j] + (token != other), above[j + 1] + 1, row[j] + 1))
        return torch.tensor([row[-1] / len(gold)])

    crf_loop = partial(losses, crf, tags.values.split(lengths))
    yield "linear_chain_crf", x.values, partial(port.linear_chain_crf, x, tags, transition), crf_loop
    yield (
        "warpctc",
        x.values,
        partial(port.warpctc, x, labels),
        partial(losses, ctc, labels.values.split(short)),
    )
    yield "ctc_greedy_decoder", tags.values, lambda: port.ctc_greedy_decoder(x, 0).values, greedy
    yield (
        "crf_decoding",
        tags.values,
        lambda: port.crf_decoding(x, transition).values,
        lambda: torch.cat([viterbi(item) for item in x.values.split(lengths)]).unsqueeze(1),
    )
    yield (
        "edit_distance",
        tags.values,
        lambda: port.edit_distance(tags, labels)[0],
        lambda: torch.stack(list(map(levenshtein, tags.values.split(lengths), labels.values.split(short)))),
    )


def with_gradients(run: Run, inputs: Sequence[Tensor], weights: Tensor) -> tuple[Tensor, ...]:
    """The output and the gradients of one forward and backward pass."""
    out = run()
    return out, *torch.autograd.grad(out, inputs, weights)


def against_loops(lengths: list[int], columns: int, size: str) -> Iterator[Case]:
    close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-3)
    for name, x, *runs in [*sequence_contests(lengths, columns), *loss_contests(lengths)]:
        passes = {"forward": [torch.no_grad(run) for run in runs]}
        limit = LIMITS.get(name, "memory bandwidth" if x.nbytes > 1 << 22 else "")
        if x.requires_grad:
            weights = torch.randn_like(runs[0]())
            passes["with backward"] = [partial(with_gradients, run, [x], weights) for run in runs]
        for kind, (ours, loop) in passes.items():
            yield Case(f"{name}, {size}, {kind}", ours, {"per-item loop": loop}, close, limit=limit)


def beside_torch(lengths: list[int], hidden: int, size: str) -> Iterator[Case]:
    """Fluid's layers, with their input projection, beside PyTorch's on packed sequences."""
    x, weights = sequences(lengths, hidden), torch.randn(sum(lengths), hidden)
    packed = pack_sequence(x.values.detach().split(lengths), enforce_sorted=False)
    packed.data.requires_grad_()

    def ours(project: nn.Module, layer: nn.Module) -> Tensor:
        out = layer(x.map(project))
        return (out[0] if isinstance(out, tuple) else out).values

    def theirs(layer: nn.Module) -> Tensor:
        return layer(packed)[0].data

    def same_shape(*results: Tensor | tuple[Tensor, ...]) -> None:
        """The layers compute different functions, so only the size of the job can be compared."""
        np.testing.assert_equal(*((r if isinstance(r, Tensor) else r[0]).shape for r in results))

    for name, layer, peer in [
        ("dynamic_gru", port.DynamicGRU(hidden), nn.GRU(hidden, hidden)),
        ("dynamic_lstm", port.DynamicLSTM(4 * hidden, use_peepholes=False), nn.LSTM(hidden, hidden)),
        ("dynamic_lstm with peepholes", port.DynamicLSTM(4 * hidden), nn.LSTM(hidden, hidden)),
    ]:
        project = nn.Linear(hidden, layer.weight.shape[1], bias=False)
        runs = partial(ours, project, layer), partial(theirs, peer)
        inputs = [x.values, project.weight, *layer.parameters()], [packed.data, *peer.parameters()]
        passes = {
            "forward": [torch.no_grad(run) for run in runs],
            "with backward": [
                partial(with_gradients, *pair, weights) for pair in zip(runs, inputs, strict=True)
            ],
        }
        for kind, (run, other) in passes.items():
            yield Case(f"{name}, {size}, {kind}", run, {f"nn.{type(peer).__name__}": other}, same_shape, None)


def cases(folder: Path) -> Iterator[Case | str]:
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for size, (fewest, most, columns) in SIZES.items():
            yield f"{size}: {ITEMS} items of {fewest} to {most} steps, {columns} columns or {TAGS} classes"
            lengths = np.random.default_rng(0).integers(fewest, most, ITEMS, endpoint=True).tolist()
            yield from against_loops(lengths, columns, size)
        # PyTorch's backward pass over packed sequences is quadratic in their length, so these stay short.
        lengths = np.random.default_rng(0).integers(5, 40, ITEMS, endpoint=True).tolist()
        for hidden in 64, 256:
            yield from beside_torch(lengths, hidden, f"{hidden} units")
    finally:
        torch.set_num_threads(threads)
