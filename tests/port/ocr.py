"""The two OCR models recorded on Fluid, and how close a port must come."""

import support

import feeders
from feeders import parity

ENCODER = {
    "encoder.pool_5": "pool3",
    "encoder.columns": "columns",
    "encoder.gru_0": "gru_forward",
    "encoder.gru_1": "gru_backward",
}
# Logits and losses to 1e-4, gradients to 1e-3 of their peak, and inner layers to 1e-5 of theirs.
TOLERANCE = {
    "rtol": 0,
    "atol": {"*.grad": 0, "*": 1e-4},
    "peak_tol": {"*.grad": 1e-3} | dict.fromkeys([*ENCODER.values(), "encoded_proj", "decoder_boot"], 1e-5),
}


class Recorded:
    def __init__(self, name):
        self.folder = support.outside("fluid/ocr") / name
        self.params = self.folder / "params"
        self.expected = parity.load(self.folder / "expected.npz")
        # The recordings' description says that these are not normalised, but their values are.
        self.distances = self.expected.pop("edit_distance")
        if "logits.grad" in self.expected:
            lod = self.expected["logits"].lod
            self.expected["logits.grad"] = feeders.Ragged(self.expected["logits.grad"], lod)

    def batch(self):
        fields = feeders.open_image_list(self.folder / "images.list", root=self.folder / "images")
        [batch] = feeders.Loader(fields, batch_size=len(fields["label"]))
        return batch

    def check_distances(self, measure):
        """`measure(normalized)` gives the recorded edit distances under one of the two conventions."""
        assert any(parity.compare(measure(normalized), self.distances) for normalized in (True, False))

    def compare(self, got, only=None):
        return parity.compare(got, self.expected, only=list(only or self.expected), **TOLERANCE)
