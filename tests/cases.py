"""The conformance cases that Kaldi wrote, and how a table is compared with one."""

import json

import numpy as np
from support import DATA

import feeders

CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(DATA.glob("tables/*/case.json"))}


def options(case):
    given = {name: case[name] for name in ("kind", "segments", "commands") if name in case}
    return given | ({"dtype": "int16"} if case["kind"] == "audio" else {})


def arrays(key, value):
    if isinstance(value, feeders.Audio):
        return {key: value.samples, f"{key}.rate": np.array(value.rate)}
    if isinstance(value, feeders.Posterior):
        counts = value.ids.lengths.astype(np.int32)
        return {
            f"{key}.ids": value.ids.values,
            f"{key}.weights": value.weights.values,
            f"{key}.counts": counts,
        }
    return {key: np.array(value, str) if isinstance(value, tuple) else value}


def assert_exact(name, pairs):
    assert [key for key, _ in pairs] == CASES[name]["keys"]
    found = {label: array for key, value in pairs for label, array in arrays(key, value).items()}
    with np.load(DATA / "tables" / name / "expected.npz") as expected:
        assert set(found) == set(expected)
        for label, array in found.items():
            np.testing.assert_array_equal(array, expected[label], strict=True, err_msg=label)
