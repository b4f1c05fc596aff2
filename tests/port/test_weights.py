import numpy as np
import pytest

from feeders import DataError, port

torch = pytest.importorskip("torch")
nn = torch.nn


def arrays(**shapes):
    rng = np.random.default_rng(0)
    return {name.replace("__", "."): rng.random(shape, "float32") for name, shape in shapes.items()}


def test_an_fc_of_several_inputs_and_its_gradients():
    saved = arrays(fc_0__w_0=(2, 5), fc_0__w_1=(3, 5), fc_0__b_0=(1, 5))
    module = nn.ModuleDict({"head": port.FC(5, 5)})
    loaded = port.load_into(module, saved, {"head": "fc_0"})
    a, b = torch.rand(4, 2), torch.rand(4, 3)
    out = module["head"](a, b)
    expected = a.numpy() @ saved["fc_0.w_0"] + b.numpy() @ saved["fc_0.w_1"] + saved["fc_0.b_0"]
    np.testing.assert_allclose(out.detach(), expected, atol=1e-6)
    out.sum().backward()
    gradients = loaded.gradients()
    torch.testing.assert_close(gradients["fc_0.w_1.grad"], b.T @ torch.ones(4, 5))
    torch.testing.assert_close(gradients["fc_0.b_0.grad"], torch.full((1, 5), 4.0))


def test_square_weights_statistics_and_named_tensors():
    saved = arrays(fc_0__w_0=(3, 3), bn__w_0=3, bn__b_0=3, bn__w_1=3, bn__w_2=3, crfw=(5, 3))
    layers = {"fc_0": nn.Linear(3, 3, bias=False), "bn": nn.BatchNorm1d(3), "crf": port.LinearChainCRF(3)}
    port.load_into(nn.ModuleDict(layers), saved, {"crf.weight": "crfw"})
    np.testing.assert_array_equal(layers["fc_0"].weight.detach().T, saved["fc_0.w_0"])
    np.testing.assert_array_equal(layers["bn"].running_mean, saved["bn.w_1"])
    np.testing.assert_array_equal(layers["bn"].running_var, saved["bn.w_2"])
    np.testing.assert_array_equal(layers["crf"].weight.detach(), saved["crfw"])


def test_every_leftover_name_is_reported_and_nothing_is_loaded():
    extra = [f"spare_{i}" for i in range(9)]
    saved = arrays(fc_0__w_0=(2, 3), **dict.fromkeys(extra, 1))
    module = nn.ModuleDict({"fc_0": nn.Linear(2, 3), "other": nn.Embedding(2, 2)})
    before = module["fc_0"].weight.clone()
    with pytest.raises(DataError) as caught:
        port.load_into(module, saved)
    assert all(name in str(caught.value) for name in [*extra, "fc_0.bias (fc_0.b_0)", "other.weight"])
    assert torch.equal(module["fc_0"].weight, before)
    loaded = port.load_into(module, saved, strict=False)
    assert (loaded.missing, loaded.unused) == (("fc_0.bias", "other.weight"), tuple(extra))
    assert not torch.equal(module["fc_0"].weight, before)


@pytest.mark.parametrize("shape", [(3, 2), (1, 3), (6,)])
def test_a_wrong_shape_is_an_error_even_if_not_strict(shape):
    with pytest.raises(DataError, match=r"fc_0.w_0 is \[.*but fc_0.weight needs \[2, 3\]"):
        port.load_into(nn.ModuleDict({"fc_0": nn.Linear(2, 3)}), arrays(fc_0__w_0=shape), strict=False)


def test_wrong_modules_and_names():
    module = nn.ModuleDict({"gru_0": nn.GRU(2, 2)})
    with pytest.raises(ValueError, match=r"port\.DynamicGRU"):
        port.load_into(module, arrays(gru_0__w_0=(2, 6)))
    with pytest.raises(ValueError, match="lacks: typo"):
        port.load_into(module, {}, {"typo": "fc_0"})


def test_fc_takes_padded_pairs_and_softmax():
    layer = port.FC(2, 2, bias=False, act="softmax")
    port.load_into(layer, {"w": np.eye(2, dtype="float32")}, {"weight": "w"})
    padded = torch.tensor([[[1.0, 3], [1, 1]], [[4, 1], [9, 9]]]).log()
    pair = padded, torch.tensor([2, 1])
    for given in pair, port.LoDTensor.from_padded(*pair).ragged():
        out = layer(given)
        assert out.lod() == [[0, 2, 3]]
        np.testing.assert_allclose(out.values.detach(), [[0.25, 0.75], [0.5, 0.5], [0.8, 0.2]], atol=1e-6)


def test_errors_say_how_to_load():
    module = nn.ModuleDict({"fc_0": port.FC(2, 3, bias=False)})
    with pytest.raises(DataError, match=r"fc_0\.w_0_moment1_0\n.*pass strict=False$"):
        port.load_into(module, arrays(fc_0__w_0=(2, 3), fc_0__w_0_moment1_0=(2, 3)))
    with pytest.raises(TypeError, match=r"pass load_checkpoint\(path, names\)"):
        port.load_into(module, "combined", ["fc_0.w_0"])
