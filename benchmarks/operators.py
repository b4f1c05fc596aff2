"""The PyTorch operators of `feeders.port` against per-item loops, and beside `nn.GRU` and `nn.LSTM`.

Run: python benchmarks/operators.py [--steps SHORTEST LONGEST] [--columns N]
Both sides start and end with the same packed rows, and their outputs and gradients are checked equal.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_sequence

from feeders import port

ITEMS = 64
TAGS = 16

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
    """The CRF and the CTC operators."""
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

    crf_loop = partial(losses, crf, tags.values.split(lengths))
    yield "linear_chain_crf", x.values, partial(port.linear_chain_crf, x, tags, transition), crf_loop
    yield (
        "warpctc",
        x.values,
        partial(port.warpctc, x, labels),
        partial(losses, ctc, labels.values.split(short)),
    )
    yield "ctc_greedy_decoder", tags.values, lambda: port.ctc_greedy_decoder(x, 0).values, greedy


def race(runs: Sequence[Callable[[], Any]], seconds: float) -> list[float]:
    """The median milliseconds of each run. They take turns, so that a busy machine slows all alike."""
    times: list[list[float]] = [[] for _ in runs]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < 5 or time.perf_counter() < deadline:
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(time.perf_counter() - start)
    return [1000 * statistics.median(taken) for taken in times]


def report(name: str, inputs: Sequence[list[Tensor]], runs: Sequence[Run], seconds: float) -> None:
    """Print our time, the other's, and the ratio: without gradients, and with the backward pass."""
    with torch.no_grad():
        timings = [race(runs, seconds)]
    if runs[0]().requires_grad:
        passes = [
            partial(gradients, run, x, torch.randn_like(run())) for run, x in zip(runs, inputs, strict=True)
        ]
        timings.append(race(passes, seconds))
    print(f"{name:24}" + "".join(f"{ours:10.3f}{other:10.3f}{other / ours:8.2f}x" for ours, other in timings))


def gradients(run: Run, inputs: list[Tensor], weights: Tensor) -> tuple[Tensor, ...]:
    """One forward and backward pass."""
    return torch.autograd.grad(run(), inputs, weights)


def heading(other: str) -> None:
    """Print the titles of `report`'s columns."""
    print(f"\n{'ms':24}{'forward':^29}{'forward and backward':^29}")
    print(" " * 24 + f"{'feeders':>10}{other:>10}{'ratio':>9}" * 2)


def recurrent(lengths: list[int], size: int, seconds: float) -> None:
    """Fluid's layers, with their input projection, beside PyTorch's on packed sequences."""
    x = sequences(lengths, size)
    packed = pack_sequence(x.values.detach().split(lengths), enforce_sorted=False)
    packed.data.requires_grad_()

    def ours(project: nn.Module, layer: nn.Module) -> Tensor:
        out = layer(x.map(project))
        return (out[0] if isinstance(out, tuple) else out).values

    def theirs(layer: nn.Module) -> Tensor:
        return layer(packed)[0].data

    for name, layer, peer in [
        ("dynamic_gru", port.DynamicGRU(size), nn.GRU(size, size)),
        ("dynamic_lstm", port.DynamicLSTM(4 * size, use_peepholes=False), nn.LSTM(size, size)),
        ("dynamic_lstm, peepholes", port.DynamicLSTM(4 * size), nn.LSTM(size, size)),
    ]:
        project = nn.Linear(size, layer.weight.shape[1], bias=False)
        inputs = [x.values, project.weight, *layer.parameters()], [packed.data, *peer.parameters()]
        report(name, inputs, [partial(ours, project, layer), partial(theirs, peer)], seconds)


def main(argv: Sequence[str] = ()) -> None:
    """Check that each operator equals its loop, and print the times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, nargs=2, default=[5, 40], metavar=("SHORTEST", "LONGEST"))
    parser.add_argument("--columns", type=int, default=64)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each figure")
    options = parser.parse_args(argv)
    torch.manual_seed(0)
    lengths = np.random.default_rng(0).integers(*options.steps, ITEMS, endpoint=True).tolist()
    threads = torch.get_num_threads()
    torch.set_num_threads(options.threads)
    print(
        f"{ITEMS} items of {min(lengths)} to {max(lengths)} steps, {options.columns} columns, float32, "
        f"CPU, {options.threads} threads. A ratio above 1 means that feeders is faster."
    )
    try:
        heading("loop")
        for name, x, *runs in [*sequence_contests(lengths, options.columns), *loss_contests(lengths)]:
            ours, loop = (run() for run in runs)
            same = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-3, msg=f"{name} differs")
            same(ours, loop)
            if ours.requires_grad:
                weights = torch.randn_like(ours)
                same(*(gradients(run, [x], weights) for run in runs))
            report(name, [[x], [x]], runs, options.seconds)
        heading("torch.nn")
        recurrent(lengths, options.columns, options.seconds)
    finally:
        torch.set_num_threads(threads)


if __name__ == "__main__":
    main(sys.argv[1:])
