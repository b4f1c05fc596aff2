"""Random sequences: every layout matches every other, and one changed element is found."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from feeders import Feed, Ragged
from feeders.core.offsets import offsets_of
from feeders.parity import compare, load, save


@st.composite
def sequences(draw):
    depth, count, levels = draw(st.integers(1, 3)), draw(st.integers(1, 4)), []
    for level in range(depth):
        # With three levels, a mask can't show an empty innermost sequence that comes last.
        lengths = draw(st.lists(st.integers(int(level == 2), 3), min_size=count, max_size=count))
        levels.append(offsets_of(lengths))
        count = sum(lengths)
    step = draw(st.lists(st.integers(1, 3), max_size=2))
    values = np.arange(1, 1 + count * np.prod(step, dtype=int)).reshape(count, *step)
    axis = draw(st.integers(0, len(step))) if depth == 1 else 0
    return Ragged(values.astype(draw(st.sampled_from(["float32", "int64"]))), levels, axis=axis)


def layouts(ragged):
    tensors = {
        "x": ragged.padded(-7, multiple=2),
        "x_lengths": ragged.lengths,
        "x_mask": ragged.mask(multiple=2),
    }
    yield {"x": ragged}
    yield Feed(tensors, axes={"x": (0, ragged.axis + 1)})
    if not ragged.axis:
        yield tensors
        swapped = {name: tensors[name].swapaxes(0, 1) for name in ("x", "x_mask")}
        yield Feed(tensors | swapped, axes={"x": (1, 0)})


@given(sequences())
def test_every_layout_matches_and_survives_a_file(tmp_path_factory, ragged):
    path = tmp_path_factory.getbasetemp() / "layout.npz"
    for layout in layouts(ragged):
        assert compare(layout, {"x": ragged}, atol=0, rtol=0)
        save(path, layout)
        assert load(path) == {"x": ragged}


@given(sequences().filter(lambda ragged: ragged.values.size), st.data())
def test_one_changed_element_is_found_where_it_is(ragged, data):
    values = ragged.values.copy()
    values.flat[data.draw(st.integers(0, values.size - 1))] = 0
    changed = Ragged(values, ragged.levels, axis=ragged.axis)
    for layout in layouts(changed):
        first = compare(layout, {"x": ragged}).first
        batch_first = np.moveaxis(changed.padded(-7), ragged.axis + 1, 1)
        assert (first.count, batch_first[first.item, *first.frame, *first.column]) == (1, 0)


FLOATS = arrays(
    "float64", 6, elements=st.sampled_from([0, 1e-6, 3e-6, 1, 1.00001, 1.0001, np.nan, np.inf, -np.inf])
)


@given(FLOATS, FLOATS)
def test_floats_are_judged_as_numpy_judges_them(a, b):
    wrong = np.flatnonzero(~np.isclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=True))
    found = [(difference.index[0], difference.count) for difference in compare(a, b).differences]
    assert found == ([(wrong[0], len(wrong))] if len(wrong) else [])
