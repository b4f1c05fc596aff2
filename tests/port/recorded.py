"""The operator cases recorded on Fluid, and how to call each on either framework."""

import inspect
import json

import numpy as np
from support import DATA

FOLDER = DATA / "fluid" / "ops"
INDEX = json.loads((FOLDER / "index.json").read_text())["cases"]
BEAM = "beam_search + beam_search_decode"


def cases(*ops):
    return [name for name, entry in INDEX.items() if entry["op"] in ops]


class Case:
    def __init__(self, name):
        entry = INDEX[name]
        self.op, self.attrs, self.described = entry["op"], entry["attrs"], entry["arrays"]
        with np.load(FOLDER / entry["file"]) as saved:
            self.arrays = dict(saved)

    def named(self, *roles):
        return [name for name, about in self.described.items() if about["role"] in roles]

    def lod(self, name):
        return [self.arrays[f"{name}.lod{i}"].tolist() for i in range(self.described[name]["lod_levels"])]

    def call(self, module, given):
        """The outputs by their recorded names, from the operators of `module`."""
        if self.op == "linear_chain_crf + crf_decoding":
            emission, label, transition = given["emission"], given["label"], given["transition"]
            outputs = {
                "path": module.crf_decoding(emission, transition),
                "path_vs_label": module.crf_decoding(emission, transition, label),
            }
            if hasattr(module, "linear_chain_crf"):
                outputs["out"] = module.linear_chain_crf(emission, label, transition)
            return outputs
        operator = getattr(module, self.op)
        options = {k: v for k, v in self.attrs.items() if k != "requested_activation"}  # Fluid ignored it.
        keywords = inspect.signature(operator).parameters
        options |= {name: value for name, value in given.items() if name in keywords}
        rest = [value for name, value in given.items() if name not in keywords]
        out = operator(rest, **options) if self.op == "sequence_concat" else operator(*rest, **options)
        out = out if isinstance(out, tuple) else (out,)
        return dict(zip(self.named("output"), out, strict=False))

    def check(self, name, array, lod=()):
        expected, expected_lod = self.arrays[name], self.lod(name)
        assert list(lod) == expected_lod, name
        if expected_lod and not expected_lod[-1][-1]:
            # No sequence owns a row. Fluid then gave an array of no shape, or a lone -1.
            assert array.size == 0 or array.tolist() == expected.tolist() == [[-1]], name
        elif expected.dtype.kind == "f":
            np.testing.assert_allclose(array, expected, rtol=0, atol=1e-5, err_msg=name, strict=True)
        else:
            assert array.dtype.kind == "i", name
            assert array.tolist() == expected.tolist(), name
