import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import feeders

torch = pytest.importorskip("torch")
from feeders.compat import fastpitch  # noqa: E402


def wanted_mask(lens, width):
    width = max([0, *lens]) if width is None else width
    return np.array([[step < n for step in range(width)] for n in lens], bool).reshape(len(lens), width)


@given(
    st.lists(st.integers(0, 127), max_size=5),
    st.none() | st.integers(0, 300),
    st.sampled_from([torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.float32]),
)
def test_masks(lens, width, dtype):
    strided = torch.tensor(lens, dtype=dtype).repeat_interleave(2)[::2]
    assert_array_equal(
        fastpitch.mask_from_lens(strided, width).numpy(), wanted_mask(lens, width), strict=True
    )


def test_masks_of_odd_arguments():
    lens = torch.tensor([-1, 2])
    assert fastpitch.mask_from_lens(lens, lens.max() + 1).tolist() == [[False] * 3, [True, True, False]]
    assert fastpitch.mask_from_lens(lens.to("meta"), 3).device.type == "meta"


@pytest.mark.parametrize("width", [None, 300])
def test_masks_under_compile(width):
    compiled = torch.compile(fastpitch.mask_from_lens, backend="aot_eager", fullgraph=True)
    for lens, dtype in ([1, 3], torch.int64), ([4, 0], torch.int64), ([2, 200, 1], torch.uint8):
        assert_array_equal(compiled(torch.tensor(lens, dtype=dtype), width), wanted_mask(lens, width))


def test_masks_are_seen_by_tracers_and_transforms():
    from torch.fx.experimental.proxy_tensor import make_fx

    def mask(lens):
        return fastpitch.mask_from_lens(lens, 3)

    assert_array_equal(make_fx(mask)(torch.tensor([1, 1]))(torch.tensor([0, 2])), wanted_mask([0, 2], 3))
    assert_array_equal(torch.vmap(mask)(torch.tensor([[0, 2]]))[0], wanted_mask([0, 2], 3))


@pytest.mark.parametrize("shape", [(0,), (100,), (70_001,), (40_000, 2)])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_depth_is_on_the_16_bit_scale(tmp_path, subtype, shape):
    step = {"PCM_U8": 256, "PCM_16": 1}.get(subtype, 1 / 4)
    samples = np.random.default_rng(0).integers(-32768 / step, 32768 / step, shape) * step
    stored = samples / 32768 if subtype in ("FLOAT", "DOUBLE") else (samples * 65536).astype(np.int32)
    soundfile.write(tmp_path / "a.wav", stored, 22050, subtype)
    found, rate = fastpitch.load_wav_to_torch(str(tmp_path / "a.wav"))
    assert_array_equal(found.numpy(), samples.astype(np.float32), strict=True)
    assert repr(rate) == "22050"


def test_waves_with_other_headers_and_cut_ones(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.arange(9, dtype=np.int16), 8000)
    data = path.read_bytes()
    streamed = data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:]
    for form in streamed, data[:36] + b"LIST" + (5000).to_bytes(4, "little") + b"x" * 5000 + data[36:]:
        path.write_bytes(form)
        assert fastpitch.load_wav_to_torch(path)[0].tolist() == list(range(9))
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(feeders.DataError, match=r"a\.wav"):
            fastpitch.load_wav_to_torch(path)
    with pytest.raises(FileNotFoundError):
        fastpitch.load_wav_to_torch(tmp_path / "absent.wav")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n\t\n"])
@pytest.mark.parametrize("root", ["", "data", "data/", Path("/data")])
def test_file_lists(tmp_path, encoding, end, root):
    (tmp_path / "list").write_text(end.join(["a.pt|/b.pt|Héllo, you.", "c d.wav|", "text", ""]), encoding)
    assert fastpitch.load_filepaths_and_text(root, tmp_path / "list") == [
        (os.path.join(root, "a.pt"), "/b.pt", "Héllo, you."),
        (os.path.join(root, "c d.wav"), ""),
        ("text",),
    ]


def test_another_separator(tmp_path):
    (tmp_path / "list").write_text("a\tb|c\n")
    assert fastpitch.load_filepaths_and_text("d", tmp_path / "list", split="\t") == [("d/a", "b|c")]


def test_stats_filename():
    assert fastpitch.stats_filename("d", "lists/a.b.txt", "pitch") == Path("d/pitch_stats__a.b.json")


def test_devices():
    turned = torch.arange(6).reshape(2, 3).T
    moved = fastpitch.to_gpu(turned)
    assert moved.is_contiguous() and moved.is_cuda == torch.cuda.is_available()
    assert moved.tolist() == turned.tolist()
    assert fastpitch.to_device_async(turned, "meta").device.type == "meta"


def test_to_numpy():
    for dtype in torch.float32, torch.bfloat16:
        tensor = torch.tensor([1.5, -2], dtype=dtype, requires_grad=True)
        assert_array_equal(fastpitch.to_numpy(tensor), np.float32([1.5, -2]), strict=True)
    for other in [1], None, np.ones(1):
        assert fastpitch.to_numpy(other) is other
