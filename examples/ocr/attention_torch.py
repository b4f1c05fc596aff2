"""Fluid's attention text recogniser, ported to PyTorch."""

from collections.abc import Sequence
from functools import partial

import torch
from architecture import CLASSES, HIDDEN
from command_line import run
from encoder_torch import Encoder
from recogniser_torch import TorchRecogniser
from torch import Tensor, nn
from torch.nn import functional as F

import feeders.torch
from feeders import Feed, Ragged, port

START, END = 0, 1  # Labels are not shifted to make room, so the model cannot read " " or "!".
VOCABULARY = CLASSES + 2
SIZE = 128
MAX_LENGTH = 20

type State = tuple[Tensor, port.LoDTensor, port.LoDTensor]  # The GRU's, the encoding and its projection.


class AttentionModel(nn.Module):
    """The encoder, and a GRU that attends to it and writes one character a step."""

    training_feed = staticmethod(partial(feeders.torch.attention, sos=START, eos=END))
    decoding_feed = staticmethod(partial(feeders.torch.beam_init, sos=START, score=1.0))

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(bias=False)
        self.fc_2 = port.FC(2 * HIDDEN, SIZE, bias=False)
        self.fc_3 = port.FC(HIDDEN, SIZE, bias=False, act="relu")
        self.fc_4 = port.FC(SIZE, SIZE, bias=False)
        self.fc_5 = port.FC(SIZE, 1, bias=False)
        self.fc_6 = port.FC(2 * HIDDEN, 3 * SIZE, bias=False)
        self.embedding_0 = nn.Embedding(VOCABULARY, SIZE)
        self.fc_7 = port.FC(SIZE, 3 * SIZE, bias=False)
        self.gru_unit_0 = port.GRUUnit(3 * SIZE)
        self.fc_8 = port.FC(SIZE, VOCABULARY)

    def start(self, feed: Feed) -> State:
        """The decoder's state before the first token."""
        forward, backward = self.encoder(feed["pixel"], feed["pixel_lengths"])
        encoded = forward.with_values(torch.cat([forward.values, backward.values], 1))
        projected = self.fc_2(encoded)
        return self.fc_3(port.sequence_first_step(backward)), encoded, projected

    def advance(self, tokens: Tensor, state: State) -> State:
        """The state after one more token for each item."""
        hidden, encoded, projected = state
        query = port.sequence_expand_as(self.fc_4(hidden), projected)
        weights = port.sequence_softmax(
            self.fc_5(query.map(lambda rows: torch.tanh(rows + projected.values)))
        )
        context = port.sequence_pool(encoded.with_values(encoded.values * weights.values), "sum")
        inputs = self.fc_6(context) + self.fc_7(self.embedding_0(tokens))
        return self.gru_unit_0(inputs, hidden)[0], encoded, projected

    def forward(self, feed: Feed) -> port.LoDTensor:
        """The logits after each token of `label_in`."""
        state, hiddens = self.start(feed), []
        for tokens in feed["label_in"].T:
            state = self.advance(tokens, state)
            hiddens.append(state[0])
        return self.fc_8(port.sequence_unpad(torch.stack(hiddens, 1), feed["label_in_lengths"]))

    def loss(self, logits: port.LoDTensor, feed: Feed) -> Tensor:
        """The loss of each item, `[batch, 1]`."""
        targets = port.LoDTensor.from_feed(feed, "label_out").values
        token_loss = logits.map(lambda rows: F.cross_entropy(rows, targets, reduction="none")[:, None])
        return port.sequence_pool(token_loss, "sum")

    def search(self, feed: Feed, beam_size: int) -> tuple[port.LoDTensor, port.LoDTensor]:
        """Fluid's two-level ids and scores: the hypotheses of each image, best first."""

        def step(tokens: Tensor, state: State) -> tuple[Tensor, State]:
            state = self.advance(tokens, state)
            return self.fc_8(state[0]).log_softmax(1), state

        start = feed["init_ids"], feed["init_scores"], self.start(feed)
        return port.beam_decode(step, *start, beam_size=beam_size, end_id=END, max_len=MAX_LENGTH)

    def decode(self, feed: Feed) -> Ragged:
        """The character ids of each item's best hypothesis."""
        best = (hypotheses[0] for hypotheses in self.search(feed, beam_size=3)[0].ragged())
        return Ragged.from_list([ids[(ids > END) & (ids < CLASSES)] for ids in best])


def main(argv: Sequence[str] | None = None) -> None:
    """Train, evaluate or decode."""
    run(partial(TorchRecogniser, AttentionModel), __doc__, argv)


if __name__ == "__main__":
    main()
