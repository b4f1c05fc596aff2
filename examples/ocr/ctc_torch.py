"""Fluid's CTC text recogniser, ported to PyTorch."""

from collections.abc import Sequence
from functools import partial

from architecture import BLANK, HIDDEN, SHRINK
from command_line import run
from encoder_torch import Encoder
from recogniser_torch import TorchRecogniser
from torch import Tensor, nn

import feeders.torch
from feeders import Feed, Ragged, port


class CTCModel(nn.Module):
    """The encoder, and one linear layer over both of its GRUs."""

    training_feed = staticmethod(
        partial(feeders.torch.ctc, blank=BLANK, output_lengths=lambda widths: -(-widths // SHRINK))
    )
    decoding_feed = staticmethod(feeders.torch.feed)

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder(bias=True)
        self.fc_2 = port.FC(2 * HIDDEN, BLANK + 1)

    def forward(self, feed: Feed) -> port.LoDTensor:
        """The logits of each column."""
        return self.fc_2(*self.encoder(feed["pixel"], feed["pixel_lengths"]))

    def loss(self, logits: port.LoDTensor, feed: Feed) -> Tensor:
        """The loss of each item, `[batch, 1]`."""
        return port.warpctc(logits, (feed["label"], feed["label_lengths"]), blank=BLANK, norm_by_times=True)

    def decode(self, feed: Feed) -> Ragged:
        """The character ids of each item."""
        return port.ctc_greedy_decoder(self(feed), blank=BLANK).ragged()


def main(argv: Sequence[str] | None = None) -> None:
    """Train, evaluate or decode."""
    run(partial(TorchRecogniser, CTCModel), __doc__, argv)


if __name__ == "__main__":
    main()
