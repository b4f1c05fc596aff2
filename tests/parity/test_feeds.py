"""The library's own feeds and tables, compared across frameworks, layouts and files."""

import importlib
from itertools import combinations

import numpy as np
import pytest
from support import DATA

import feeders
from feeders import Batch, Ragged
from feeders.parity import compare, load, save

VERBS = {
    "feed": {},
    "ctc": {"blank": 9},
    "attention": {"sos": 0, "eos": 1},
    "beam_init": {"sos": 0, "score": 1.0},
}


def batch(last_label=4, ids=("ann", "bob", "cy")):
    rng = np.random.default_rng(0)

    def floats(*shape):
        return rng.normal(size=shape).astype("float32")

    fields = {
        "feats": Ragged.from_list([floats(n, 5) for n in (4, 5, 3)]),
        "label": Ragged.from_list([[2, 3], [5], [6, last_label]]),
        "wave": Ragged.from_list([floats(n) for n in (2, 0, 7)]),
        "pixel": Ragged.from_list([floats(1, 4, n) for n in (4, 2, 3)], axis=-1),
        "nested": Ragged.from_list([[[1, 2], []], [], [[3]]], levels=2),
        "text": Ragged.from_list([("a", "b"), (), ("c",)]),
        "speaker": floats(3, 2),
        "speaker_lengths": np.array([1, 0, 1]),
    }
    return Batch(fields, ids)


def feed(route, verb, batch):
    framework, _, layout = route.partition("-")
    pytest.importorskip(framework)
    options = VERBS[verb] | ({"layout": layout} if layout else {})
    return getattr(importlib.import_module(f"feeders.{framework}"), verb)(batch, **options)


ROUTES = ["torch", "paddle-lod", "paddle-padded"]


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("routes", list(combinations(ROUTES, 2)), ids="=".join)
def test_feeds_of_one_batch_match(tmp_path, routes, verb):
    a, b = (feed(route, verb, batch()) for route in routes)
    assert compare(a, b, atol=0, rtol=0)
    save(tmp_path / "a.npz", a)
    save(tmp_path / "b.npz", b)
    assert compare(load(tmp_path / "a.npz"), b, atol=0, rtol=0)
    assert compare(load(tmp_path / "a.npz"), load(tmp_path / "b.npz"), atol=0, rtol=0)


@pytest.mark.parametrize("verb", ["feed", "ctc"])
@pytest.mark.parametrize("route", ROUTES)
def test_a_feed_matches_its_batch_and_no_other(route, verb):
    made = feed(route, verb, batch())
    assert set(compare(made, batch()).errors) == set(batch())
    assert compare(made, batch(), atol=0, rtol=0)
    first = compare(made, batch(last_label=7)).first
    assert (first.field, first.key, first.frame) == ("label", "cy", (1,))
    assert compare(made, batch(ids=["ann", "cy", "bob"])).first.kind == "ids"


@pytest.mark.parametrize(
    ("case", "spec", "kind"),
    [
        ("compressed_fbank", "scp:feats.scp", None),
        ("wav_stereo", "scp:wav.scp", None),
        ("posterior_binary", "ark:data.ark", "posterior"),
        ("token_text", "ark:text", "token"),
    ],
)
def test_tables_compare_key_by_key(tmp_path, monkeypatch, case, spec, kind):
    monkeypatch.chdir(DATA / "tables" / case)
    with feeders.open(spec, kind=kind) as table:
        save(tmp_path / "table.npz", table)
        assert compare(table, load(tmp_path / "table.npz"), atol=0, rtol=0)
        first, second, *_ = table
        assert compare(table, dict(table) | {first: table[second]}).first.key == first
