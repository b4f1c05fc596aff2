import io
import pickle
import struct
import zlib

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st

import feeders

Image = pytest.importorskip("PIL.Image")


def picture(width, height=6, mode="L", seed=0):
    values = np.random.default_rng([seed, width]).integers(0, 256, (height, width, 4), np.uint8)
    return Image.fromarray(values).convert(mode)


def as_paddle(path):
    return np.array(Image.open(path).convert("L"))[None] - 127.5


def listed(folder, text):
    (folder / "images.list").write_bytes(text.encode())
    return feeders.open_image_list(folder / "images.list", folder)


def png(width, height, *parts, colour=0):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, colour, 0, 0, 0)
    chunks = [header, *(b"IDAT" + part for part in parts), b"IEND"]
    framed = [(len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def test_gives_the_feed_that_fluid_recorded():
    folder = support.outside("fluid/ocr") / "ctc"
    expected = np.load(folder / "expected.npz")
    [batch] = feeders.Loader(
        feeders.open_image_list(folder / "images.list", folder / "images"), batch_size=999
    )
    np.testing.assert_array_equal(batch["pixel"].padded(), expected["pixel"], strict=True)
    assert batch["label"].values.tolist() == expected["label"].ravel().tolist()
    assert batch["label"].lod == [expected["label.lod0"].tolist()]


FORMS = [
    *[("png", mode, {}) for mode in ("L", "LA", "RGB", "RGBA", "P", "1")],
    *[("jpg", mode, {}) for mode in ("L", "RGB", "CMYK")],
    ("jpg", "RGB", {"progressive": True}),
    ("jpg", "RGB", {"keep_rgb": True}),
    ("jpg", "L", {"comment": b"\xff\xc0 in a comment", "restart_marker_rows": 1}),
    ("png", "L", {"dpi": (300, 300), "transparency": 3}),
    *[(suffix, "RGB", {}) for suffix in ("bmp", "gif", "tiff", "webp", "ppm")],
]


@pytest.mark.parametrize(("suffix", "mode", "options"), FORMS)
def test_pixels_are_those_of_paddles_reader(tmp_path, suffix, mode, options):
    for width in (9, 30):
        picture(width, 20, mode).save(tmp_path / f"{width}.{suffix}", **options)
    pixel = listed(tmp_path, f"9 20 9.{suffix} 1\n30 20 30.{suffix} 2,3\n")["pixel"]
    wanted = np.zeros((2, 1, 20, 30), np.float32)
    wanted[0, ..., :9], wanted[1] = (as_paddle(tmp_path / key) for key in pixel)
    np.testing.assert_array_equal(pixel[f"30.{suffix}"], wanted[1], strict=True)
    [batch] = feeders.Loader({"pixel": pixel}, batch_size=2, feed=lambda batch: batch["pixel"].padded())
    np.testing.assert_array_equal(batch, wanted, strict=True)
    np.testing.assert_array_equal(pixel.take(pixel).padded(), wanted, strict=True)
    np.testing.assert_array_equal(pixel.take(pixel)[0], wanted[0, ..., :9], strict=True)


@given(st.data())
def test_every_png_filter_matches_pillow(tmp_path_factory, data):
    folder = tmp_path_factory.getbasetemp()
    width, height = data.draw(st.integers(1, 9)), data.draw(st.integers(1, 9))
    colour, channels = data.draw(st.sampled_from([(0, 1), (4, 2), (2, 3), (6, 4)]))
    rng = np.random.default_rng(data.draw(st.integers(0, 999)))
    rows = rng.choice(np.array([0, 1, 2, 127, 128, 255], np.uint8), (height, 1 + width * channels))
    rows[:, 0] = rng.integers(0, 5, height)
    packed = zlib.compress(rows)
    cut = data.draw(st.integers(1, len(packed)))
    (folder / "a.png").write_bytes(png(width, height, packed[:cut], packed[cut:], colour=colour))
    assert np.array_equal(
        listed(folder, f"{width} {height} a.png 1")["pixel"]["a.png"], as_paddle(folder / "a.png")
    )


def test_every_paeth_prediction_matches_pillow(tmp_path):
    rows = np.random.default_rng(0).integers(0, 256, (600, 1001), np.uint8)
    rows[:, 0] = 4
    rows[300:, 1:] %= 3  # Small steps give many ties.
    (tmp_path / "a.png").write_bytes(png(1000, 600, zlib.compress(rows, 0)))
    assert np.array_equal(
        listed(tmp_path, "1000 600 a.png 1")["pixel"]["a.png"], as_paddle(tmp_path / "a.png")
    )


def test_16_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.array([[0, 0x1234, 0xFFFF]], np.uint16)).save(tmp_path / "a.png")
    assert (listed(tmp_path, "3 1 a.png 1")["pixel"]["a.png"] + 127.5).tolist() == [[[0, 0x12, 255]]]


def test_sizes_need_no_files(tmp_path):
    pixel = listed(tmp_path, "9 6 a.png 1\n14 6 b.png 2\n")["pixel"]
    assert pixel.lengths.tolist() == [9, 14]
    assert pixel.shape("b.png") == (1, 6, 14)
    with pytest.raises(feeders.DataError, match=r"line 2, key 'b.png'.*No such file.*`root`"):
        pixel["b.png"]


def test_a_file_may_be_listed_twice_and_hold_spaces(tmp_path):
    picture(9).save(tmp_path / "my scan.png")
    fields = pickle.loads(
        pickle.dumps(listed(tmp_path, "\ufeff9 6 my scan.png 1,2\r\n\r\n9\t6\tmy scan.png\t3 "))
    )
    assert {key: ids.tolist() for key, ids in fields["label"].items()} == {
        "my scan.png": [1, 2],
        "my scan.png#3": [3],
    }
    assert np.array_equal(*fields["pixel"].values())


def test_a_list_without_labels_has_no_such_field(tmp_path):
    assert list(listed(tmp_path, "9 6 a.png\n9 6 b.png\n")) == ["pixel"]
    assert {name: len(table) for name, table in listed(tmp_path, "").items()} == {"pixel": 0, "label": 0}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("9 6 b.png", "WIDTH HEIGHT FILE"),
        ("9 6", "WIDTH HEIGHT FILE"),
        ("9.5 6 b.png 1", "the width must be a whole number"),
        ("9 6 b.png 1,,2", "the label must be whole numbers"),
        ("9 6 b.png 1,2,", "the label must be whole numbers"),
        ("9 6 b.png 1, 2", "no space after a comma"),
        ("9 6 b.png 1 2", "commas, not spaces"),
        ("9 6 b.png -1", "0 or more"),
        ("0 6 b.png 1", "1 to 67,108,864 pixels"),
        ("99999 99999 b.png 1", "1 to 67,108,864 pixels"),
    ],
)
def test_bad_lines_are_named(tmp_path, line, message):
    with pytest.raises(feeders.DataError, match=f"images.list, line 2: .*{message}"):
        listed(tmp_path, f"9 6 a.png 1\n{line}\n")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_a_wrong_size_is_an_error(tmp_path, name):
    picture(9).save(tmp_path / name)
    with pytest.raises(feeders.DataError, match=r"line 1.*is 9 wide and 6 high, but is listed as 6 by 9"):
        listed(tmp_path, f"6 9 {name} 1")["pixel"][name]


def test_heights_must_agree_in_a_batch(tmp_path):
    picture(9, 6).save(tmp_path / "a.png")
    picture(9, 7).save(tmp_path / "b.png")
    with pytest.raises(feeders.DataError, match=r"'b.png'.*'a.png'"):
        listed(tmp_path, "9 6 a.png 1\n9 7 b.png 1")["pixel"].take(["a.png", "b.png"])


@pytest.mark.parametrize("form", ["PNG", "JPEG", "BMP"])
def test_a_cut_image_is_whole_or_refused(tmp_path, form):
    picture(8).save(stream := io.BytesIO(), form)
    pixel, data, refused = listed(tmp_path, "8 6 a 1")["pixel"], stream.getvalue(), 0
    for size in range(len(data)):
        (tmp_path / "a").write_bytes(data[:size])
        try:
            assert np.array_equal(pixel["a"], as_paddle(io.BytesIO(data)))
        except feeders.DataError:
            refused += 1
    assert refused > len(data) - 30


def test_a_flipped_bit_in_a_png_is_refused(tmp_path):
    data = bytearray(png(4, 2, zlib.compress(bytes(10), 0)))
    data[data.index(b"IDAT") + 13] ^= 1
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(feeders.DataError, match="damaged"):
        listed(tmp_path, "4 2 a.png 1")["pixel"]["a.png"]


def test_other_formats_never_reach_pillow(tmp_path):
    picture(9).save(tmp_path / "a.png", "EPS")
    with pytest.raises(feeders.DataError, match="is not a PNG, JPEG"):
        listed(tmp_path, "9 6 a.png 1")["pixel"]["a.png"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [9_000, 13_000, 1 << 30])
def test_bombs_are_refused_whatever_pillow_allows(tmp_path, monkeypatch, side):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    (tmp_path / "a.png").write_bytes(png(side, side, zlib.compress(bytes(100))))
    with pytest.raises(feeders.DataError, match="over the limit"):
        listed(tmp_path, "9 6 a.png 1")["pixel"]["a.png"]
    with pytest.raises(feeders.DataError, match="over the limit"):
        feeders.load(tmp_path / "a.png")


@pytest.mark.parametrize(("suffix", "mode", "options"), FORMS)
def test_images_are_entries_of_any_list(tmp_path, suffix, mode, options):
    path = tmp_path / f"a.{suffix}"
    picture(10, 6, mode).save(path, **options)  # A width of 10 puts an LF into the header.
    stored = Image.open(path)
    plain = "RGBA" if stored.has_transparency_data else "RGB"
    wanted = np.array(stored.convert({"P": plain, "CMYK": plain, "1": "L"}.get(stored.mode, stored.mode)))
    (tmp_path / "a.scp").write_text(f"a {path}\n")
    (tmp_path / "a.txt").write_text(f"a|{path}\n")
    for table in feeders.open(tmp_path / "a.scp"), feeders.open_list(tmp_path / "a.txt", "key|path")["path"]:
        assert table.shape("a") == wanted.shape
        np.testing.assert_array_equal(table["a"], wanted, strict=True)
        np.testing.assert_array_equal(feeders.ragged(table, axis=1).take(["a"]).padded()[0], wanted)
    np.testing.assert_array_equal(feeders.load(path), wanted, strict=True)
