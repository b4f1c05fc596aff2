"""The batched operators against plain statements of them, one item at a time, on any lengths."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feeders import DataError, Ragged, port

torch = pytest.importorskip("torch")
F = torch.nn.functional

quick = settings(max_examples=20)
batches = given(lengths=st.lists(st.integers(0, 4), min_size=1, max_size=5), seed=st.integers(0, 99))
TAGS = 3


class Draw:
    def __init__(self, seed):
        self.rng, self.leaves = np.random.default_rng(seed), []

    def floats(self, *shape):
        self.leaves.append(torch.tensor(self.rng.normal(size=shape), requires_grad=True))
        return self.leaves[-1]

    def sequences(self, lengths, *shape):
        return port.LoDTensor(self.floats(sum(lengths), *shape), np.cumsum([0, *lengths]))

    def tokens(self, lengths, low=0):
        return port.LoDTensor(
            torch.tensor(self.rng.integers(low, TAGS, sum(lengths))), np.cumsum([0, *lengths])
        )

    def check(self, got, expected):
        """Equal values and gradients. `expected` has the rows of each item."""
        if isinstance(got, port.LoDTensor):
            assert got.lengths.tolist() == [len(item) for item in expected]
            got = got.values
        expected = torch.cat(expected)
        torch.testing.assert_close(got, expected)
        weights, everything = torch.tensor(self.rng.normal(size=got.shape)), sum(x.sum() for x in self.leaves)
        ours, theirs = (
            torch.autograd.grad((out * weights).sum() + everything, self.leaves, retain_graph=True)
            for out in (got, expected)
        )
        torch.testing.assert_close(ours, theirs)


def items(x):
    return x.values.split(x.lengths.tolist())


POOLS = {
    "sum": lambda s: s.sum(0),
    "average": lambda s: s.mean(0),
    "sqrt": lambda s: s.sum(0) / len(s) ** 0.5,
    "max": lambda s: s.max(0).values,
    "first": lambda s: s[0],
    "last": lambda s: s[-1],
}


@pytest.mark.parametrize("shape", [(), (2,), (2, 3)])
@quick
@batches
def test_row_moves(shape, lengths, seed):
    draw = Draw(seed)
    x, y = draw.sequences(lengths, *shape), draw.sequences(lengths[::-1], *shape)
    empty = torch.full(shape, 0.5, dtype=torch.float64)
    for kind, pool in POOLS.items():
        expected = [(pool(s) if len(s) else empty)[None] for s in items(x)]
        draw.check(port.sequence_pool(x, kind, pad_value=0.5), expected)
    draw.check(port.sequence_softmax(x), [s.softmax(0) for s in items(x)])
    draw.check(port.sequence_reverse(x), [s.flip(0) for s in items(x)])
    draw.check(
        port.sequence_concat([x, y, x]), list(map(torch.cat, zip(*map(items, (x, y, x)), strict=True)))
    )
    draw.check(port.sequence_unpad(*port.sequence_pad(x, 7.0, 5)), items(x))
    if any(lengths):
        repeated = [s for s, n in zip(items(x), y.lengths, strict=True) for _ in range(n)]
        draw.check(port.sequence_expand(x, y), repeated)
    single = draw.floats(len(lengths), *shape)
    expected = [row.expand(n, *shape) for row, n in zip(single, lengths, strict=True)]
    draw.check(port.sequence_expand_as(single, x), expected)


@pytest.mark.parametrize("lengths", [[900, 0, 7000, 1], [5000, *[1, 0, 2] * 5]])
def test_large_and_uneven_items(lengths):
    draw = Draw(0)
    x, y = draw.sequences(lengths, 16), draw.sequences(lengths[::-1], 16)
    draw.check(port.sequence_softmax(x), [s.softmax(0) for s in items(x)])
    draw.check(port.sequence_concat([x, y]), list(map(torch.cat, zip(items(x), items(y), strict=True))))
    draw.check(port.sequence_unpad(*port.sequence_pad(x, np.nan)), items(x))


def test_softmax_does_not_pad_to_one_long_item():
    count = 200_000  # Padded, these would take 160 GB.
    x = port.LoDTensor(torch.full((2 * count, 1), 1000.0), [0, *range(count, 2 * count + 1)])
    expected = torch.tensor([[1 / count], [1.0]]).repeat_interleave(count, 0)
    torch.testing.assert_close(port.sequence_softmax(x).values, expected, rtol=1e-6, atol=0)


def test_a_large_float32_convolution():
    draw = Draw(0)
    x, weight = draw.sequences([700, 0, 1, 900], 200), draw.floats(4 * 200, 256)
    results = []
    for dtype in torch.float32, torch.float64:
        out = port.sequence_conv(x.to(dtype), weight.to(dtype) / 30, filter_size=4).values.double()
        results.append((out, *torch.autograd.grad(out.sin().sum(), draw.leaves)))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("size", "start"), [(1, 0), (3, 6), (4, -2), (2, -6), (3, 1)])
@quick
@batches
def test_convolution(size, start, lengths, seed):
    draw = Draw(seed)
    x, weight = draw.sequences(lengths, 2), draw.floats(size * 2, 3)
    edged = [F.pad(s, (0, 0, 9, 9))[9 + start :] for s in items(x)]
    windows = [torch.cat([s[k : k + n] for k in range(size)], 1) for s, n in zip(edged, lengths, strict=True)]
    got = port.sequence_conv(x, weight, filter_size=size, padding_start=start, act="tanh")
    draw.check(got, [(window @ weight).tanh() for window in windows])


@pytest.mark.parametrize(("size", "stride"), [([4, 1], 1), (2, 2), ([3, 2], [1, 3])])
@quick
@batches
def test_padded_images_give_the_patches_that_they_give_alone(size, stride, lengths, seed):
    draw, widths = Draw(seed), [n + 1 for n in lengths]
    images = draw.floats(len(widths), 2, 3, 6)
    alone = [F.pad(image[..., :width], (0, 2, 1, 0)) for image, width in zip(images, widths, strict=True)]
    got = port.im2sequence(images, size, stride, [1, 0, 0, 2], widths=widths)
    draw.check(got, [F.unfold(image, size, stride=stride).T for image in alone])


@pytest.mark.parametrize("reverse", [False, True])
@quick
@batches
def test_gru_is_its_unit_in_a_loop(reverse, lengths, seed):
    draw, expected = Draw(seed), []
    x, weight, starts = draw.sequences(lengths, 6), draw.floats(2, 6), draw.floats(len(lengths), 2)
    for item, start in zip(items(x), starts, strict=True):
        states = [start[None]]
        for step in item.flip(0) if reverse else item:
            states.append(port.gru_unit(step[None], states[-1], weight)[0])
        states = torch.cat(states)[1:]
        expected.append(states.flip(0) if reverse else states)
    draw.check(port.dynamic_gru(x, weight, h_0=starts, is_reverse=reverse), expected)


@quick
@batches
def test_lstm_without_peepholes_is_pytorchs(lengths, seed):
    draw, size = Draw(seed), 8
    x, layer = draw.sequences(lengths, 4 * size), port.DynamicLSTM(4 * size, use_peepholes=False).double()
    order = np.arange(4 * size).reshape(4, size)[[1, 2, 0, 3]].ravel()
    peer = torch.nn.LSTM(4 * size, size, bias=False).double()
    peer.load_state_dict({"weight_ih_l0": torch.eye(4 * size)[order], "weight_hh_l0": layer.weight.T[order]})
    draw.check(layer(x)[0], [peer(s)[0] if len(s) else s[:, :size] for s in items(x)])


@quick
@batches
def test_crf_by_listing_every_path(lengths, seed):
    draw, layer = Draw(seed), port.LinearChainCRF(TAGS).double()
    x, tags, moves = draw.sequences(lengths, TAGS), draw.tokens(lengths), layer.weight
    draw.leaves.append(moves)
    losses, bests = [], []
    for item, gold in zip(items(x), items(tags), strict=True):
        if not len(item):
            losses.append(item.new_zeros(1, 1))
            continue
        paths = torch.tensor([gold.tolist(), *itertools.product(range(TAGS), repeat=len(item))])
        scores = item[torch.arange(len(item)), paths].sum(1) + moves[2 + paths[:, :-1], paths[:, 1:]].sum(1)
        scores = scores + moves[0, paths[:, 0]] + moves[1, paths[:, -1]]
        losses.append((scores[1:].logsumexp(0) - scores[0]).view(1, 1))
        bests += paths[scores.argmax()].tolist()
    draw.check(layer(x, tags), losses)
    assert layer.decode(x).values.flatten().tolist() == bests


def collapse(path):
    return [token for token, _ in itertools.groupby(path) if token]


@quick
@batches
def test_ctc_by_listing_every_alignment(lengths, seed):
    draw = Draw(seed)
    x, labels, losses = draw.sequences(lengths, TAGS), draw.tokens([n // 2 for n in lengths[::-1]], 1), []
    for item, label in zip(items(x), items(labels), strict=True):
        fits = [p for p in itertools.product(range(TAGS), repeat=len(item)) if collapse(p) == label.tolist()]
        paths = torch.tensor(fits, dtype=torch.int64).view(len(fits), len(item))
        scores = item.log_softmax(1)[torch.arange(len(item)), paths].sum(1)
        losses.append(-scores.logsumexp(0).view(1, 1) if fits else item.new_zeros(1, 1))
    draw.check(port.warpctc(x, labels), losses)
    decoded = [ids.flatten().tolist() for ids in items(port.ctc_greedy_decoder(x, 0))]
    assert decoded == [collapse(item.argmax(1).tolist()) for item in items(x)]


def levenshtein(a, b):
    if not a or not b:
        return len(a + b)
    return min(
        levenshtein(a[1:], b) + 1, levenshtein(a, b[1:]) + 1, levenshtein(a[1:], b[1:]) + (a[0] != b[0])
    )


words = st.lists(st.integers(0, 3), max_size=6)


@given(pairs=st.lists(st.tuples(words, words), min_size=1, max_size=5), ignored=st.sampled_from([[], [0, 2]]))
def test_edit_distance(pairs, ignored):
    got, count = port.edit_distance(*map(Ragged.from_list, zip(*pairs, strict=True)), False, ignored)
    kept = [[[token for token in side if token not in ignored] for side in pair] for pair in pairs]
    assert got.flatten().tolist() == [levenshtein(*pair) for pair in kept]
    assert count.tolist() == [len(pairs)]


def search_alone(table, width, end):
    beam = [([0], [0.0])]
    for scores in table.tolist():
        grown = [(ids, totals) for ids, totals in beam if ids[-1] == end]
        for ids, totals in (entry for entry in beam if entry[0][-1] != end):
            grown += [([*ids, i], [*totals, totals[-1] + p]) for i, p in enumerate(scores[ids[-1]])]
        beam = sorted(grown, key=lambda entry: -entry[1][-1])[:width]
    return beam


@given(sources=st.integers(1, 4), width=st.integers(1, 6), steps=st.integers(0, 5), seed=st.integers(0, 99))
def test_beam_search(sources, width, steps, seed):
    table = Draw(seed).floats(sources, steps, 4, 4).log_softmax(3)

    def step(tokens, state):
        left = state["left"]
        scores = port.sequence_first_step(left)[torch.arange(len(tokens)), tokens]
        return scores, {"left": port.sequence_unpad(left.padded().roll(-1, 1), left.lengths - 1)}

    start = torch.zeros(sources, 1, dtype=torch.int64), table.new_zeros(sources, 1)
    state = {"left": port.sequence_unpad(table, [steps] * sources)}
    ids, scores = port.beam_decode(step, *start, state, beam_size=width, end_id=1, max_len=steps)
    expected = [search_alone(alone, width, end=1) for alone in table]
    assert ids.ragged() == Ragged.from_list([[tokens for tokens, _ in beam] for beam in expected], levels=2)
    np.testing.assert_allclose(scores, [total for beam in expected for _, totals in beam for total in totals])


def test_fluids_own_length_arguments():
    draw, lengths, short = Draw(0), [4, 1, 3], [2, 1, 0]
    x, tags, moves = draw.sequences(lengths, TAGS), draw.tokens(lengths), draw.floats(TAGS + 2, TAGS)
    labels, padded = draw.tokens(short, 1), x.padded(5)
    equal = torch.testing.assert_close
    equal(
        port.warpctc(padded.transpose(0, 1), labels.padded(), 0, False, lengths, short),
        port.warpctc(x, labels),
    )
    got = port.linear_chain_crf(padded, tags.padded(), moves, length=torch.tensor(lengths)[:, None])
    equal(got, port.linear_chain_crf(x, tags, moves))
    equal(port.crf_decoding(padded, moves, length=lengths), port.crf_decoding(x, moves).padded(5)[..., 0])
    ids, counts = port.ctc_greedy_decoder(padded, 0, lengths, padding_value=-1)
    equal(ids, port.sequence_pad(port.ctc_greedy_decoder(x, 0), -1, 5)[0][..., 0])
    equal(counts, (ids >= 0).sum(1, keepdim=True))


def test_integers_stay_exact():
    x = Ragged.from_list([[-3, -5], [], [2**60 + 1, 2]])
    for kind, expected in [("max", [-3, 0, 2**60 + 1]), ("sum", [-8, 0, 2**60 + 3]), ("last", [-5, 0, 2])]:
        assert port.sequence_pool(x, kind).tolist() == expected


def test_beam_scores_may_be_probabilities():
    pre_ids, pre_scores = torch.tensor([[2], [1]]), torch.tensor([[-1.0], [-2.0]])
    probabilities = port.LoDTensor(torch.tensor([[0.1, 0.2, 0.7], [0.8, 0.1, 0.1]]), [0, 2])
    ids, scores = port.beam_search(pre_ids, pre_scores, None, probabilities, 2, 1, is_accumulated=False)
    assert ids.ragged() == Ragged([[2], [1]], [[0, 2], [0, 1, 2]])
    np.testing.assert_allclose(scores, [[np.log(0.7) - 1], [-2]], rtol=1e-6)


def test_second_derivatives():
    draw = Draw(0)
    x, weight = draw.sequences([2, 0, 3], 2), draw.floats(6, 6)

    def model(values, weight):
        convolved = port.sequence_conv(port.sequence_reverse(x.with_values(values)), weight)
        return port.sequence_pool(port.dynamic_gru(convolved, weight[:2]), "sqrt")

    assert torch.autograd.gradgradcheck(model, (x.values, weight), fast_mode=True)


@pytest.mark.parametrize("autocast", [False, True])
def test_bfloat16(autocast):
    torch.manual_seed(0)
    x = Draw(0).sequences([3, 1, 2], 4).to(torch.float32)
    layers = torch.nn.ModuleList([port.SequenceConv(4, 12), port.DynamicGRU(4), port.DynamicLSTM(4)])

    def model(x):
        hidden = layers[2](layers[1](layers[0](x), x.values[:3]))[0]
        return port.sequence_pool(port.sequence_reverse(hidden), "average")

    expected = model(x)
    if not autocast:
        layers, x = layers.bfloat16(), x.to(torch.bfloat16)
    with torch.autocast("cpu", enabled=autocast):
        got = model(x)
    got.sum().backward()
    torch.testing.assert_close(got.float(), expected, atol=0.02, rtol=0)


X = port.LoDTensor(torch.zeros(3, 3), [0, 1, 3])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: port.LoDTensor(X.values, [1, 2]), DataError, "look like lengths"),
        (lambda: port.sequence_pool(X.values, "sum"), TypeError, r"pair \(padded, lengths\)"),
        (lambda: port.sequence_pool(X, "mean"), ValueError, "choose from sum, average"),
        (lambda: port.sequence_reverse((X.padded(), [1, 3])), DataError, "item 1 has length 3"),
        (lambda: port.sequence_pad(X, maxlen=1), DataError, "item 1 has 2 steps"),
        (lambda: port.sequence_expand(X.values, X), DataError, "different numbers of items"),
        (lambda: port.dynamic_gru(X, torch.zeros(2, 6)), DataError, r"\[total, 6\], not \[3, 3\]"),
        (lambda: port.dynamic_gru(X, torch.zeros(1, 3), size=3), ValueError, "size is 3"),
        (lambda: port.dynamic_gru(X, torch.zeros(1, 3), h_0=torch.zeros(3, 1)), DataError, "h_0 must be"),
        (lambda: port.warpctc(X, Ragged.from_list([[1], [0]])), DataError, "item 1 .* is the blank"),
        (lambda: port.warpctc(X, Ragged.from_list([[3], [1]])), DataError, "item 0 .* from 0 to 2"),
        (lambda: port.LinearChainCRF(3)(X, Ragged.from_list([[0, 0], [0]])), DataError, "1 steps, but 2"),
        (lambda: port.edit_distance(*[Ragged.from_list([[1], []])] * 2), DataError, "item 1 is empty"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
