import argparse

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import feeders

PLACE = pytest.importorskip("paddle").CPUPlace()
from feeders.compat import ocr  # noqa: E402

IMAGES = np.arange(3 * 2 * 4 * 5, dtype=np.float64).reshape(3, 2, 4, 5) - 17.5
LABELS = [[3, 1], [], [4, 1, 5]]


def assert_tensor(tensor, values, dtype, lod):
    assert type(tensor).__name__ == "DenseTensor"
    assert_array_equal(np.array(tensor), np.array(values, dtype), strict=True)
    assert tensor.lod() == lod


@given(
    st.lists(st.lists(st.integers(-(2**31), 2**31 - 1), max_size=4), min_size=1, max_size=5),
    st.sampled_from([list, tuple, np.array, lambda ids: list(np.array(ids, np.int64))]),
)
def test_to_lodtensor(labels, form):
    tensor = ocr.to_lodtensor([form(label) for label in labels], PLACE)
    offsets = np.cumsum([0, *map(len, labels)]).tolist()
    assert_tensor(tensor, np.reshape([i for label in labels for i in label], (-1, 1)), np.int32, [offsets])


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("value", [2**31, -(2**31) - 1, 2**63, 2**70, 1.5, float("nan")])
def test_a_label_that_int32_would_change_is_an_error(form, value):
    with pytest.raises(feeders.DataError, match=r"sample 2 holds .* does not fit int32"):
        ocr.to_lodtensor([form([1]), form([]), form([value, 2])], PLACE)


def test_labels_of_other_forms():
    assert_tensor(ocr.to_lodtensor([[1.0], [2.0, 3]], PLACE), [[1], [2], [3]], np.int32, [[0, 1, 3]])
    assert_tensor(ocr.to_lodtensor([np.ones((2, 1), int)], PLACE), [[1], [1]], np.int32, [[0, 2]])
    for labels, words in (["ab"], "not numbers"), ([1, 2], "not sequences"), ([[[1, 2]]], "one id"):
        with pytest.raises(feeders.DataError, match=words):
            ocr.to_lodtensor(labels, PLACE)


def test_ctc_feed_runs(paddle, run):
    from feeders.port.paddle import sequence_pool

    pixel = paddle.static.data("pixel", [None, 2, 4, 5], "float32")
    label = paddle.static.data("label", [None, 1], "int32", lod_level=1)
    feed = ocr.get_ctc_feeder_data([(*sample, "extra") for sample in zip(IMAGES, LABELS, strict=True)], PLACE)
    assert list(feed) == ["pixel", "label"]
    doubled, sums = run(feed, pixel * 2, sequence_pool(label.astype("float32"), "sum"))
    assert_tensor(doubled, IMAGES * 2, np.float32, [])
    assert_tensor(sums, [[4], [0], [10]], np.float32, [])


def test_attention_feed_runs(paddle, run):
    ins, outs = (
        paddle.static.data(name, [None, 1], "int32", lod_level=1) for name in ("label_in", "label_out")
    )
    data = [(image, [0, *label], [*label, 9]) for image, label in zip(IMAGES, LABELS, strict=True)]
    feed = ocr.get_attention_feeder_data(data, PLACE)
    assert list(feed) == ["pixel", "label_in", "label_out"]
    assert_tensor(feed["pixel"], IMAGES, np.float32, [])
    assert_tensor(*run(feed, ins * 10 + outs), np.c_[[3, 31, 19, 9, 4, 41, 15, 59]], np.int32, [[0, 3, 4, 8]])


def test_attention_inference_feed_runs(paddle, run):
    ids = paddle.static.data("init_ids", [None, 1], "int64", lod_level=2)
    scores = paddle.static.data("init_scores", [None, 1], "float32", lod_level=2)
    feed = ocr.get_attention_feeder_for_infer([(image,) for image in IMAGES], PLACE)
    assert list(feed) == ["pixel", "init_ids", "init_scores"]
    found = run(feed, ids + ids, scores * scores)
    assert_tensor(found[0], np.zeros((3, 1)), np.int64, [[0, 1, 2, 3]] * 2)
    assert_tensor(found[1], np.ones((3, 1)), np.float32, [[0, 1, 2, 3]] * 2)


def test_inference_needs_no_labels():
    data = [(image,) for image in IMAGES]
    for feed in (
        ocr.get_ctc_feeder_for_infer(data, PLACE),
        ocr.get_ctc_feeder_data(data, PLACE, need_label=False),
        ocr.get_attention_feeder_data(data, PLACE, False),
    ):
        assert list(feed) == ["pixel"]
        assert_tensor(feed["pixel"], IMAGES, np.float32, [])


def test_narrow_images_are_padded_on_the_right(paddle, run):
    pixel = paddle.static.data("pixel", [None, 2, 4, None], "float32")
    feed = ocr.get_ctc_feeder_for_infer([(IMAGES[0, ..., :2],), (IMAGES[1],), (IMAGES[2, ..., :4],)], PLACE)
    wanted = IMAGES * (np.arange(5) < np.c_[[2, 5, 4]])[:, None, None]
    assert_tensor(*run(feed, pixel + 0), wanted, np.float32, [])


def test_images_of_different_heights_are_an_error():
    with pytest.raises(feeders.DataError, match=r"'1' has steps of shape \(2, 3\)"):
        ocr.get_ctc_feeder_for_infer([(IMAGES[0],), (IMAGES[1, :, :3],)], PLACE)


def test_a_reader_may_reuse_its_buffers():
    image, label = np.ones((1, 2, 2), np.float32), np.ones(2, np.int32)
    feed = ocr.get_ctc_feeder_data([(image, label)], PLACE)
    image[:], label[:] = 0, 0
    assert np.array(feed["pixel"]).all() and np.array(feed["label"]).all()


def test_arguments(capsys):
    parser = argparse.ArgumentParser()
    ocr.add_arguments("use_gpu", bool, True, "Whether to.", parser)
    ocr.add_arguments("batch", int, 32, "Size.", parser, choices=[8, 32])
    assert "Size. Default: 32." in parser.format_help()
    for words, wanted in ("y Yes T TRUE on 1", 1), ("N no f False OFF 0", 0):
        for word in words.split():
            assert repr(parser.parse_args(["--use_gpu", word]).use_gpu) == str(wanted)
    for bad in ["--use_gpu", "maybe"], ["--batch", "9"]:
        with pytest.raises(SystemExit):
            parser.parse_args(bad)
    assert "'maybe' is not one of y, yes" in capsys.readouterr().err
    ocr.print_arguments(parser.parse_args([]))
    assert capsys.readouterr().out == (
        f"-----------  Configuration Arguments -----------\nbatch: 32\nuse_gpu: True\n{'-' * 48}\n"
    )


def test_check_gpu(paddle):
    ocr.check_gpu(False)
    if paddle.is_compiled_with_cuda():
        pytest.skip("this Paddle has CUDA")
    with pytest.raises(SystemExit, match="CPU build"):
        ocr.check_gpu(True)
