import pickle

import numpy as np
import pytest
from cases import CASES, assert_exact, options
from support import DATA

import feeders

GOOD = [name for name, case in CASES.items() if "error" not in case and case["kind"] != "object"]
BAD = [name for name, case in CASES.items() if "error" in case]


def by_key(spec, **given):
    with feeders.open(spec, **given) as table:
        return [(key, table[key]) for key in table]


def after_pickling(spec, **given):
    table = feeders.open(spec, **given)
    assert len(table.lengths) == len(table)
    data = pickle.dumps(table)
    del table
    return list(pickle.loads(data).items())


WAYS = {
    "open": by_key,
    "read": lambda spec, **given: list(feeders.read(spec, **given)),
    "pickle": after_pickling,
}


@pytest.fixture
def case(name, monkeypatch):
    monkeypatch.chdir(DATA / "tables" / name)
    return CASES[name]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", GOOD)
def test_good_cases_are_exact(name, case, way):
    assert_exact(name, WAYS[way](case["spec"], **options(case)))


@pytest.mark.parametrize("way", ["open", "read"])
@pytest.mark.parametrize("name", GOOD)
def test_kind_is_told_from_the_bytes(name, case, way):
    assert_exact(name, WAYS[way](case["spec"], **options(case) | {"kind": None}))


@pytest.mark.parametrize("name", [name for name in GOOD if "|" not in CASES[name]["spec"]])
def test_a_pipe_and_a_plain_path_give_the_same(name, case):
    prefix, _, path = case["spec"].partition(":")
    for way in WAYS.values():
        assert_exact(name, way(f"{prefix}:dd bs=7 status=none if={path} |", **options(case)))
    if name != "option_permissive":
        assert_exact(name, by_key(path, **options(case)))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", BAD)
def test_bad_cases_are_refused(name, case, way):
    with pytest.raises(feeders.DataError) as caught:
        WAYS[way](case["spec"], **options(case))
    for word in case["error"]["mentions"]:
        assert word in str(caught.value)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["kind"] == "object"])
def test_keyless_files(name, case):
    for spec in (case["spec"], f"cat {case['spec']} |", f"gzip -c {case['spec']} |", f"{case['spec']}[0:1]"):
        assert_exact(name, [("value", feeders.load(spec))])


@pytest.mark.parametrize("name", GOOD)
def test_lengths_and_batches_agree_with_items(name, case):
    table = feeders.open(case["spec"], **options(case))
    values = {
        key: value[0] if case["kind"] in ("audio", "posterior") else value for key, value in table.items()
    }
    assert table.lengths.tolist() == [len(value) for value in values.values()]
    for key, value in values.items():
        taken = table.take([key, key])
        if case["kind"] == "posterior":
            assert taken.ids[1] == value
        else:
            np.testing.assert_array_equal(taken[1], value)
