"""The CTC model in Paddle's eager mode, whose layers take padded tensors."""

import paddle
from network import CHANNELS, output_lengths
from paddle.nn import functional as F

import feeders.paddle


class Model:
    def __init__(self, layers, blank):
        self.layers, self.blank = layers, blank
        self.weights = [paddle.tensor(layer.weight, requires_grad=True) for layer in layers]
        self.biases = [paddle.zeros([len(layer.weight)], requires_grad=True) for layer in layers]
        self.optimizer = paddle.optimizer.Adam(beta1=0.9, beta2=0.98, parameters=self.weights + self.biases)

    def training_feed(self, batch):
        return feeders.paddle.ctc(batch, blank=self.blank, output_lengths=output_lengths, layout="padded")

    def logits(self, feed):
        """`[time, batch, classes]`. The mask keeps padding at zero, so no item depends on its batch."""
        x, mask = feed["feats"], feed["feats_mask"].unsqueeze(2).float()
        for index, (_, stride, padding, dilation) in enumerate(self.layers):
            if index:
                x = F.relu(F.layer_norm(x, [CHANNELS])) * mask
            weight, bias = self.weights[index], self.biases[index]
            x = F.conv1d(x, weight, bias, stride, padding, dilation, data_format="NLC")
            mask = mask[:, ::stride]
        return x.permute(1, 0, 2)

    def step(self, feed, rate):
        """Learn from one batch, and give its loss."""
        lengths = output_lengths(feed["feats_lengths"]), feed["label_lengths"]
        loss = F.ctc_loss(self.logits(feed), feed["label"], *lengths, self.blank)  # It applies the softmax.
        self.optimizer.set_lr(rate)
        self.optimizer.clear_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    @paddle.no_grad()
    def best_classes(self, batch):
        """The likeliest class of each output frame, as a `Ragged`."""
        feed = feeders.paddle.feed(batch, layout="padded")
        lengths = output_lengths(feed["feats_lengths"])
        return feeders.paddle.from_padded(self.logits(feed).argmax(2), lengths, time_major=True)
