"""What `compare` takes for a match, what it doesn't, and where it says the difference is."""

import json
import subprocess
import sys
import tracemalloc
from collections import namedtuple
from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import pytest

from feeders import Batch, DataError, Feed, Ragged
from feeders.parity import assert_close, compare, unpad

Audio = namedtuple("Audio", "samples rate")
Posterior = namedtuple("Posterior", "ids weights")
NAN, INF = np.nan, np.inf
ROWS = np.arange(1.0, 11).reshape(5, 2)
FEATS = Ragged(ROWS, [0, 2, 2, 5])
IDS = ["ann", "bob", "cy"]


def padded(ragged, fill=NAN, **changes):
    return {"x": ragged.padded(fill), "x_lengths": ragged.lengths, "x_mask": ragged.mask()} | changes


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [
        (np.ones(3), np.ones((3, 1)), "shape"),
        (np.ones(3), np.ones(1), "shape"),
        (np.ones((2, 3)), np.ones((3, 2)), "shape"),
        (1.0, [1.0], "shape"),
        (np.ones((0, 3)), np.ones((0, 4)), "shape"),
        (np.ones(0), np.ones(1), "shape"),
        ([1, 2], [1.0, 2.0], "dtype"),
        ([True], [1], "dtype"),
        (["1"], [1], "dtype"),
        ([b"a"], ["a"], "dtype"),
        ([1 + 0j], [1.0], "dtype"),
        ([10**9], [10**9 + 1], "values"),
        ([2**62], [2**62 + 1], "values"),
        (np.array([2**63], "uint64"), np.array([2**63 - 1]), "values"),
        (np.array([2**64 - 1], "uint64"), np.array([-1]), "values"),
        (np.array([255], "uint8"), np.array([-1], "int8"), "values"),
        ([True], [False], "values"),
        ([NAN], [1.0], "values"),
        ([NAN], [INF], "values"),
        ([INF], [1e308], "values"),
        ([INF], [-INF], "values"),
        ([1e308], [-1e308], "values"),
        (np.array([6e4], "float16"), np.array([-6e4], "float16"), "values"),
        ([1 + 1j], [1 - 1j], "values"),
        ([complex(NAN, 1)], [complex(1, NAN)], "values"),
        (("a", "b"), ("a", "c"), "values"),
        (("a",), (), "shape"),
        (FEATS, ROWS, "lod"),
        (FEATS, FEATS.padded(), "lod"),
        (FEATS, Ragged(FEATS, [0, 1, 2, 3]), "lod"),
        (FEATS, Ragged(ROWS, FEATS.lod, axis=1), "lod"),
        (Ragged(ROWS[:2, :1], [[0, 2, 2], [0, 1, 2]]), ROWS[:2, :1], "lod"),
        (FEATS, Ragged(ROWS, [0, 2, 3, 5]), "lengths"),
        (FEATS, Ragged(ROWS, [0, 2, 2, 5, 5]), "lengths"),
        (Ragged(FEATS, [0, 1, 3]), Ragged(FEATS, [0, 2, 3]), "lengths"),
        (Ragged([1.0], [0, 1]), Ragged([[1.0]], [0, 1]), "shape"),
        ({"x": 1, "y": 2}, {"x": 1}, "missing"),
        ({"x": 1, "word_lengths": [1]}, {"x": 1}, "missing"),
        ({"x": {"y": 1}}, {"x": 1}, "missing"),
        (Feed({"x": [1]}, meta={"text": ["a"]}), {"x": [1]}, "missing"),
        (Feed({"x": [1, 1]}, ["a", "b"]), Feed({"x": [1, 1]}, ["b", "a"]), "ids"),
        ({"dev": Feed({"x": 1}, ["a"])}, {"dev": Feed({"x": 1}, ["a", "b"])}, "ids"),
        (Audio(ROWS, 8000), Audio(ROWS, 8001), "values"),
        (
            Posterior(FEATS.astype(int), FEATS),
            Posterior(FEATS.astype(int), Ragged(-ROWS, FEATS.lod)),
            "values",
        ),
    ],
)
def test_these_differ(a, b, kind):
    for report in (compare(a, b), compare(b, a)):
        assert not report
        assert report.first.kind == kind
        assert str(report).startswith("mismatch")
        assert json.loads(json.dumps(report.as_dict(), allow_nan=False))["differences"][0]["kind"] == kind
    assert compare(a, a)
    assert compare(b, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.array([1, 2], "int32"), np.array([1, 2], "uint64")),
        (np.array([0.1], "float32"), np.array([0.1], ">f8")),
        ([NAN, INF, -INF, 0.0, 1.0], [NAN, INF, -INF, -0.0, 1.000001]),
        (np.asfortranarray(ROWS), ROWS),
        (np.empty(0, "int32"), ()),
        ([[1, 2], [], [3]], Ragged([[1], [2], [3]], [0, 2, 2, 3])),
        ([[], []], Ragged(np.empty((0, 1), "int32"), [0, 0, 0])),
        (ROWS[:4].reshape(2, 2, 2), Ragged(ROWS[:4], [0, 2, 4])),
        (ROWS[:2, :1], Ragged(ROWS[:2, :1], [[0, 1, 2], [0, 1, 2]])),
        (ROWS[:4].reshape(2, 2, 2), Ragged.from_list(ROWS[:4].reshape(2, 2, 2), axis=-1)),
        ((FEATS.padded(7), FEATS.lengths), FEATS),
        (padded(FEATS), {"x": FEATS}),
        ({"x_mask": FEATS.mask(), "x": FEATS.padded(NAN)}, {"x": FEATS, "x_lengths": FEATS.lengths}),
        ({"x": FEATS.padded(multiple=8), "x_lengths": [2, 0, 3]}, padded(FEATS, x=FEATS)),
        ({"x": ROWS, "x.lod0": FEATS.offsets}, Batch({"x": FEATS}, IDS)),
        ({"a": {"b": 1}, "c": 2}, {"c": 2, "a/b": 1}),
        (
            Feed(meta={"text": [("a", "b"), ()]}),
            Batch({"text": Ragged(np.array(["a", "b"], object), [0, 2, 2])}),
        ),
    ],
)
def test_these_match(a, b):
    assert compare(a, b)
    assert compare(b, a)


def test_nothing_to_compare_is_no_match():
    assert not compare({}, {})
    assert not compare(Feed(ids=IDS), Feed(ids=IDS))
    assert "no field" in str(compare({"x": 1}, {"x": 1}, only=[]))


def test_the_report_places_the_first_difference_and_gives_the_largest():
    ours = padded(FEATS)
    ours["x"][2, 1, 1] += 0.5
    ours["x"][2, 2, 0] -= 3
    report = compare(ours, Batch({"x": FEATS}, IDS))
    first = report.first
    assert (first.field, first.key, first.item, first.frame, first.column) == ("x", "cy", 2, (1,), (1,))
    assert (first.a, first.b, first.count, first.max_error, report.max_error) == (8.5, 8.0, 2, 3.0, 3.0)
    with pytest.raises(AssertionError, match=r"'x', key 'cy', item 2, frame 1, column 1.*largest error 3"):
        assert_close(ours, Batch({"x": FEATS}, IDS))


def test_a_difference_is_placed_past_the_first_chunk():
    b = np.ones((3000, 40))
    a = b.copy()
    a[2000, 7], a[2999, 39] = 2, NAN
    first = compare(a, b).first
    assert (first.index, first.count, first.max_error) == ((2000, 7), 2, INF)


def test_lengths_and_nested_levels_are_placed():
    a = Batch({"x": Ragged(ROWS, [[0, 1, 3], [0, 2, 2, 5]])}, ["ann", "bob"])
    first = compare(a, {"x": Ragged(ROWS[:4], [[0, 1, 3], [0, 2, 2, 4]])}).first
    assert (first.key, first.frame, first.a, first.b) == ("bob", (1,), 3, 2)
    first = compare(a, {"x": Ragged(np.where(ROWS == 9, 0, ROWS), a["x"].lod)}).first
    assert (first.key, first.frame, first.column) == ("bob", (1, 2), (0,))


def test_a_key_is_named_only_for_rows_that_are_items():
    def first(name):
        other = np.where(ROWS[:3] == 4, 0, ROWS[:3])
        return compare({"dev": Feed({name: ROWS[:3]}, IDS)}, {"dev": {name: other}}).first

    assert (first("spk").key, first("spk").frame, first("spk").column) == ("bob", (), (1,))
    assert str(first("w.grad")).startswith("field 'dev/w.grad', index [1, 1]:")


def test_integer_errors_do_not_overflow():
    assert compare([2**63 - 1], [-(2**63)]).max_error == 2.0**64
    assert compare([2**62 + 1], [2**62], atol=10, rtol=1).max_error == 1


@pytest.mark.parametrize("kind", [Batch, Feed, MappingProxyType])
def test_a_field_that_only_looks_like_lengths_hides_nothing(kind):
    a, b = ({"word": np.array([[1, last]]), "word_lengths": np.array([1])} for last in (2, 3))
    assert compare(kind(a), kind(b)).first.field == "word"


@pytest.mark.parametrize(
    "changes",
    [
        {"x_lengths": np.array([2, 1, 3])},
        {"x_lengths": np.array([2, 0, 4])},
        {"x_lengths": np.array([2, -1, 3])},
        {"x_lengths": np.array([2.0, 0, 3])},
        {"x_lengths": np.array([2, 0])},
        {"x_mask": ~FEATS.mask()},
        {"x_mask": FEATS.mask()[:, ::-1]},
        {"x_mask": FEATS.mask() | np.eye(3, dtype=bool)},
        {"x_mask": FEATS.mask() * 2},
    ],
)
def test_lengths_and_masks_that_do_not_fit_count(changes):
    report = compare(padded(FEATS, **changes), {"x": FEATS})
    assert not report
    assert "In a, x_lengths and x_mask could not be used" in str(report)
    assert not compare(padded(FEATS, x=FEATS, **changes), {"x": FEATS})


def test_other_axes_are_declared_or_evident():
    images = Ragged.from_list([np.ones((1, 2, 3)), np.arange(10.0).reshape(1, 2, 5)], axis=-1)
    time_major = padded(FEATS, x=FEATS.padded(NAN).swapaxes(0, 1), x_mask=FEATS.mask().T)
    for ragged, tensors, axes in [(images, padded(images), (0, 3)), (FEATS, time_major, (1, 0))]:
        assert compare(Feed(tensors, axes={"x": axes}), {"x": ragged})
        assert compare(tensors, {"x": ragged})
        assert unpad(tensors["x"], ragged.lengths, axes) == ragged
    square = Ragged.from_list([np.ones((1, 3, 2)), np.ones((1, 3, 3))], axis=-1)
    assert compare(Feed(padded(square), axes={"x": (0, 3)}), {"x": square})
    assert not compare(padded(square), {"x": square})


def test_tolerances():
    b = {"y": np.array([100.0, 0.0]), "w.grad": np.array([100.0, 0.0, INF])}
    a = {name: value + 0.05 for name, value in b.items()}
    assert [d.count for d in compare(a, b, rtol=1e-3).differences] == [1, 1]
    assert [d.field for d in compare(a, b, peak_tol={"*.grad": 1e-3}).differences] == ["y"]
    assert not compare(a, b, peak_tol=1e-4)
    assert compare(a, b, atol=0.06)
    assert compare(0.0, 1.0, rtol=1)
    assert not compare(1.0, 0.0, rtol=1)
    for bad in (-1, NAN, INF, {"y": NAN}):
        with pytest.raises(ValueError, match="tolerance"):
            compare(a, b, atol=bad)


def test_only_selects_and_a_misspelt_name_counts():
    a, b = {"enc": {"h": 1}, "x[0]": 2, "y": 3}, {"enc": {"h": 1}, "x[0]": 2}
    assert list(compare(a, b, only=["enc", "x[0]"]).errors) == ["enc/h", "x[0]"]
    assert not compare(a, b, only="y")
    assert compare(a, b, only=["enc", "z"]).first.field == "z"


def test_differences_come_in_the_order_of_the_first_side():
    report = compare({"c": 1, "n": {"b": 1, "a": 1}, "d": 1}, {"e": 2, "n/a": 2, "n/b": 2, "d": 2})
    assert [d.field for d in report.differences] == ["c", "n/b", "n/a", "d", "e"]


def test_a_reference_near_zero_is_flagged():
    b = {"tiny": np.full(3, 1e-8), "nan": [NAN], "empty": [], "ints": [0], "fine": [0.0, 0.1]}
    report = compare(b | {"tiny": -b["tiny"]}, b)
    assert report
    assert report.near_zero == ("tiny", "nan", "empty")
    assert "proves nothing" in str(report)
    assert "tiny" not in compare(b, b, atol=0).near_zero
    with pytest.warns(UserWarning, match="proves nothing"):
        assert_close(b, b, only="tiny")


class Generated(Mapping):
    def __init__(self, keys, odd=None):
        self.order, self.odd = keys, odd

    def __getitem__(self, key):
        item = np.ones((1000, 40))
        item[5, 6] += key == self.odd
        return item

    def __iter__(self):
        return iter(self.order)

    def __len__(self):
        return len(self.order)


def test_tables_in_any_order_are_not_held_in_memory():
    keys = [f"utt{n}" for n in range(200)]
    tracemalloc.start()
    report = compare(Generated(keys), Generated(keys[::-1], "utt77"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert str(report).startswith("mismatch: key 'utt77', frame 5, column 6:")
    assert peak < 8e6


@pytest.mark.parametrize(
    "bad",
    [
        None,
        object(),
        {1},
        [1, "a"],
        [2**64],
        [2**63, -1],
        "a\0",
        [1, [2]],
        np.ma.array([1]),
        np.zeros(1, "M8[s]"),
    ],
)
def test_what_no_array_holds_is_refused_by_name(bad):
    with pytest.raises(DataError, match="field 'x'"):
        compare({"x": bad}, {"x": bad})


def test_names_that_collide_are_refused():
    with pytest.raises(DataError, match="both named 'a/b'"):
        compare({"a": {"b": 1}, "a/b": 2}, {"a/b": 2})


def test_no_framework_is_imported():
    code = (
        "import sys; from feeders import parity; assert parity.compare({'x': [1.0]}, {'x': [1.0]});"
        "assert not {'torch', 'paddle', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_name_of_a_saved_file_is_not_compared_as_text(tmp_path):
    for name in "ours.npz", tmp_path / "ours":
        with pytest.raises(TypeError, match=r"compare what parity\.load reads"):
            compare(name, name)
    assert compare({"file": "ours.npz"}, {"file": "ours.npz"})
