"""The PyTorch operators against what Fluid computed."""

import numpy as np
import pytest

from feeders import port

from .recorded import BEAM, INDEX, Case, cases

torch = pytest.importorskip("torch")

SINGLE = [name for name in INDEX if name not in cases(BEAM)]


def load(case, name, device="cpu"):
    tensor = torch.tensor(case.arrays[name], device=device, requires_grad=f"{name}.grad" in case.arrays)
    return port.LoDTensor(tensor, case.lod(name)) if case.lod(name) else tensor


def rows(x):
    return x.values if isinstance(x, port.LoDTensor) else x


def check(case, name, got):
    case.check(name, rows(got).numpy(force=True), got.lod() if isinstance(got, port.LoDTensor) else ())


def check_case(case, present=lambda x: x):
    given = {name: load(case, name) for name in case.named("input", "parameter")}
    presented = {name: present(x) for name, x in given.items()}
    # A tensor that an operator made without naming a device would be a meta tensor here.
    with torch.device("meta"):
        outputs = case.call(port, presented)
    for name in case.named("output"):
        check(case, name, outputs[name])
    if case.named("gradient"):
        (rows(outputs["out"]) * load(case, "loss_weights")).sum().backward()
    for name in case.named("gradient"):
        check(case, name, rows(given[name.removesuffix(".grad")]).grad)


@pytest.mark.fluid_reference
@pytest.mark.parametrize("name", SINGLE)
def test_outputs_and_gradients(name):
    check_case(Case(name))


@pytest.mark.fluid_reference
@pytest.mark.parametrize("name", SINGLE)
def test_padded_arguments_with_junk_in_the_padding(name):
    def pad(x):
        if not isinstance(x, port.LoDTensor) or len(x.levels) > 1:
            return x
        return port.sequence_pad(x, np.nan if x.values.is_floating_point() else -7, x.lengths.max() + 2)

    check_case(Case(name), pad)


def needs_data(name):
    """Whether the operator reads its data to find a shape, or PyTorch has no meta kernel for it."""
    entry = INDEX[name]
    ops = "ctc_greedy_decoder", "sequence_mask", "warpctc"
    return entry["op"] in ops or entry["attrs"].get("ignored_tokens")


@pytest.mark.parametrize("name", [name for name in SINGLE if not needs_data(name)])
def test_forward_and_backward_on_another_device(name):
    case = Case(name)
    given = {n: load(case, n, "cpu" if n == "length" else "meta") for n in case.named("input", "parameter")}
    outputs = case.call(port, given)
    for output, got in outputs.items():
        assert rows(got).is_meta
        assert rows(got).shape == case.arrays[output].shape
    if case.named("gradient"):
        rows(outputs["out"]).sum().backward()
    for gradient in case.named("gradient"):
        assert rows(given[gradient.removesuffix(".grad")]).grad.is_meta


@pytest.mark.fluid_reference
@pytest.mark.parametrize("name", [name for name in cases("gru_unit") if "relu_ignored" in name])
def test_a_requested_activation_applies(name):
    case = Case(name)
    given = [load(case, name) for name in ("x", "hidden", "weight", "bias")]
    gates = port.gru_unit(*given, activation=case.attrs["requested_activation"])[2].detach().numpy()
    size = len(case.arrays["weight"])
    before_activation = np.arctanh(case.arrays["gate"][:, 2 * size :].astype("float64"))
    np.testing.assert_allclose(gates[:, 2 * size :], np.maximum(before_activation, 0), atol=1e-4)


@pytest.mark.fluid_reference
@pytest.mark.parametrize("name", cases(BEAM))
def test_beam_steps_and_backtrace(name):
    case = Case(name)
    options = case.attrs["beam_size"], case.attrs["end_id"]
    ids, scores = [load(case, "step0.pre_ids")], [load(case, "step0.pre_scores")]
    for step in range(case.attrs["steps_run"]):
        given = [load(case, f"step{step}.{name}") for name in ("pre_ids", "pre_scores", "ids", "scores")]
        with torch.device("meta"):
            out = port.beam_search(*given, *options, return_parent_idx=True)
        for output, got in zip(("selected_ids", "selected_scores", "parent_idx"), out, strict=True):
            check(case, f"step{step}.{output}", got)
        ids.append(out[0])
        scores.append(out[1])
    with torch.device("meta"):
        out_ids, out_scores = port.beam_search_decode(ids, scores, *options)
    check(case, "out_ids", out_ids)
    check(case, "out_scores", out_scores)


@pytest.mark.fluid_reference
@pytest.mark.parametrize("name", cases(BEAM))
def test_whole_beam_search_from_beam_init(name):
    import feeders.torch

    case = Case(name)
    table = load(case, "log_probs")
    batch = feeders.Batch({"source": np.arange(len(table))})
    feed = feeders.torch.beam_init(batch, sos=case.attrs["start_id"])

    def step(tokens, state):
        source, time = state
        return table[source, time, tokens], (source, time + 1)

    ids, scores = port.beam_decode(
        step,
        feed["init_ids"],
        feed["init_scores"],
        (feed["source"], torch.zeros_like(feed["source"])),
        beam_size=case.attrs["beam_size"],
        end_id=case.attrs["end_id"],
        max_len=case.attrs["max_steps"],
    )
    check(case, "out_ids", ids)
    check(case, "out_scores", scores)
