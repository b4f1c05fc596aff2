import io
from pathlib import Path

import numpy as np
import pytest

import feeders


def test_printed_numbers_are_exact(cli, table):
    items = table()
    np.testing.assert_equal(np.loadtxt(io.StringIO(cli("show", "a.ark", "u2").out), "f"), items["u2"])
    np.testing.assert_equal(np.float32(cli("show", "a.scp", "u2", "--json").json["value"]), items["u2"])
    assert cli("show", "a.ark", "x") == (
        1,
        "",
        "feeders: a.ark has no key 'x'. Its keys start with 'u0', 'u1', 'u2'\n",
    )


def test_json_of_nan_and_inf(cli, table):
    table(items={"a": np.array([0.5, np.nan, np.inf, -np.inf], "f")})
    assert cli("show", "a.ark", "a", "--json").json["value"] == [0.5, "nan", "inf", "-inf"]
    table(items={"a": [[(3, 0.5), (4, np.nan)], []]}, kind="posterior")
    assert cli("show", "a.ark", "a", "--json").json["value"] == [[[3, 0.5], [4, "nan"]], []]
    assert cli("show", "a.ark", "a").out == "# a: posterior, 2\n[ 3 0.5 4 nan ]\n[ ]\n"


def test_a_directory_and_a_keyless_file(cli, train):
    fields = cli("show", train, "spk1-004", "--json").json["fields"]
    assert list(fields) == ["feats", "label", "text", "speaker"]
    assert fields["speaker"]["value"] == "spk1"
    shown = cli("show", "train/wav/spk0.wav", "--dtype=int16").out
    assert shown.partition("\n")[0].endswith("8000 Hz")
    np.testing.assert_equal(
        np.loadtxt(io.StringIO(shown)), feeders.load("train/wav/spk0.wav").samples * 32768
    )


@pytest.fixture
def drawn(cli, table):
    image = pytest.importorskip("PIL.Image")

    def draw(value):
        table(items={"a": value})
        facts = cli("show", "a.ark", "a", "--png=a.png", "--json").json
        with image.open("a.png") as picture:
            assert (picture.format, picture.size) == ("PNG", (facts["width"], facts["height"]))
            return np.asarray(picture).astype(int)

    return draw


def test_features_have_time_across_and_column_0_at_the_bottom(drawn):
    feats = np.zeros((100_000, 4), "f")
    feats[-1, 0], feats[1, 3] = 1, np.nan
    pixels = drawn(feats)
    assert pixels.shape == (240, 4096, 3)
    assert pixels[-1, -1].sum() > 500 > pixels[0, -1].sum() == pixels[-1, 0].sum()
    assert pixels[0, 0].tolist() == [255, 0, 0]


def test_a_waveform_keeps_a_single_peak(drawn):
    samples = np.zeros((160_000, 2), "h")
    samples[80_001, 1] = 999
    dark = drawn((8000, samples)).sum(2) < 400
    assert (np.flatnonzero(dark[0]).tolist(), np.flatnonzero(dark[200]).tolist()) == ([], [800])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [[[1.0]], [[np.nan]], [[-1e308, 1e308]], [0], [np.inf, 1], [1, 2, 3]])
def test_odd_items_are_drawn(drawn, value):
    assert drawn(np.array(value)).shape[1] >= 800


def test_an_image(cli):
    image = pytest.importorskip("PIL.Image")
    grey = np.arange(256, dtype="B").reshape(8, 32)
    image.fromarray(grey).save("a.png")
    Path("list").write_text("32 8 a.png 1\n")
    assert cli("show", "list", "a.png", "--images", "--png=b.png").status == 0
    np.testing.assert_equal(np.asarray(image.open("b.png"))[..., 0], grey)
    assert "would destroy" in cli("show", "list", "a.png", "--images", "--png=a.png").err


def test_what_is_not_drawn(cli, train):
    pytest.importorskip("PIL")
    assert cli("show", train, "spk0-000", "--field=text", "--png=a.png").status == 2
    assert "would destroy" in cli("show", "train/feats.scp", "spk0-000", "--png=train/feats.ark").err
    assert not Path("a.png").exists()
