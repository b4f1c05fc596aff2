import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from feeders import Batch, DataError, Ragged

SEQUENCES = st.lists(st.lists(st.integers(1, 9), max_size=5), max_size=6)


def plain(ragged):
    return [plain(item) if isinstance(item, Ragged) else item.tolist() for item in ragged]


@given(SEQUENCES, st.sampled_from([(), (3,), (2, 5)]), st.integers(1, 4), st.sampled_from([0, -1]))
def test_padding_and_mask(items, step, multiple, fill):
    arrays = [np.multiply.outer(np.array(item, float), np.ones(step)) for item in items] or [
        np.ones((0, *step))
    ]
    ragged = Ragged.from_list(arrays)
    wanted = np.full((len(arrays), -(-max(map(len, arrays)) // multiple) * multiple, *step), float(fill))
    for slot, array in zip(wanted, arrays, strict=True):
        slot[: len(array)] = array
    np.testing.assert_array_equal(ragged.padded(fill, multiple=multiple), wanted, strict=True)
    np.testing.assert_array_equal(
        ragged.padded(fill, multiple=multiple, time_major=True), wanted.swapaxes(0, 1)
    )
    np.testing.assert_array_equal(ragged.mask(multiple=multiple), wanted[:, :, *[0] * len(step)] > 0)
    assert Ragged.from_padded(wanted, ragged.lengths) == ragged == pickle.loads(pickle.dumps(ragged))


@given(st.lists(st.lists(SEQUENCES, max_size=3), max_size=3))
def test_any_number_of_levels(items):
    ragged = Ragged.from_list(items, levels=3)
    assert (plain(ragged), plain(ragged[::-1])) == (items, items[::-1])
    assert Ragged(ragged.values, ragged.lod) == ragged
    np.testing.assert_array_equal(ragged.padded()[ragged.mask()], ragged.values)


@pytest.mark.parametrize(
    ("offsets", "said"),
    [
        ([2, 0, 3], r"look like lengths; as offsets they would be \[0, 2, 2, 5\]"),
        ([0, 2, 3], "look like lengths"),
        ([0, 2, 4], "end at 4, but there are 5 rows"),
        ([0, 4, 3, 5], "never decrease"),
        ([[0, 3], [0, 2, 5]], "level 0 do not add up"),
        ([0.0, 5.0], "integers"),
        ([[0, 1]] * 16 + [[0, 5]], "17 LoD levels"),
    ],
)
def test_wrong_offsets_say_what_is_wrong(offsets, said):
    with pytest.raises(DataError, match=said):
        Ragged(np.arange(5), offsets)


def test_a_batch_is_checked_when_built():
    field = Ragged.from_list([[1], []])
    with pytest.raises(DataError, match="different numbers of items"):
        Batch({"a": field, "b": np.ones(3)})
    with pytest.raises(DataError, match="2 items has 1 ids"):
        Batch({"a": field}, ["x"])
    with pytest.raises(DataError, match=r"Ragged\.from_list"):
        Batch({"a": [[1], []]})
