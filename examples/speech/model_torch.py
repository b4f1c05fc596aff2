"""The CTC model in PyTorch."""

import torch
from network import CHANNELS, output_lengths
from torch.nn import functional as F

import feeders.torch


class Model:
    def __init__(self, layers, blank):
        self.layers, self.blank = layers, blank
        self.weights = [torch.tensor(layer.weight, requires_grad=True) for layer in layers]
        self.biases = [torch.zeros(len(layer.weight), requires_grad=True) for layer in layers]
        self.optimizer = torch.optim.Adam(self.weights + self.biases, betas=(0.9, 0.98))

    def training_feed(self, batch):
        return feeders.torch.ctc(batch, blank=self.blank, output_lengths=output_lengths)

    def logits(self, feed):
        """`[time, batch, classes]`. The mask keeps padding at zero, so no item depends on its batch."""
        x, mask = feed["feats"], feed["feats_mask"].unsqueeze(2).float()
        for index, (_, stride, padding, dilation) in enumerate(self.layers):
            if index:
                x = F.relu(F.layer_norm(x, [CHANNELS])) * mask
            weight, bias = self.weights[index], self.biases[index]
            x = F.conv1d(x.mT, weight, bias, stride, padding, dilation).mT
            mask = mask[:, ::stride]
        return x.permute(1, 0, 2)

    def step(self, feed, rate):
        """Learn from one batch, and give its loss."""
        lengths = output_lengths(feed["feats_lengths"]), feed["label_lengths"]
        loss = F.ctc_loss(self.logits(feed).log_softmax(2), feed["label"], *lengths, self.blank)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    @torch.no_grad()
    def best_classes(self, batch):
        """The likeliest class of each output frame, as a `Ragged`."""
        feed = feeders.torch.feed(batch)
        lengths = output_lengths(feed["feats_lengths"])
        return feeders.torch.from_padded(self.logits(feed).argmax(2), lengths, time_major=True)
