"""The examples of docs/parity.md, run in order: the Fluid ones inside Fluid 1.8."""

import re
import subprocess

import pytest
from support import ROOT, fluid_python

from feeders import parity

FLUID = "# Fluid 1.8"
EXAMPLES = re.findall(
    r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", (ROOT / "docs" / "parity.md").read_text(), re.DOTALL
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    scope = {}

    def run(examples):
        for code, printed in examples:
            exec(code, scope)
            assert capsys.readouterr().out == printed
        return scope

    return run


def test_examples_print_what_the_page_says(run):
    examples = [(code, text) for code, text in EXAMPLES if FLUID not in code and "fluid.npz" not in code]
    assert sum(bool(text) for _, text in examples) == 3
    run(examples)


def test_a_feed_goes_through_a_real_fluid_program(run):
    python = fluid_python()
    inside = [at for at, (code, _) in enumerate(EXAMPLES) if code.startswith(FLUID)]
    run(EXAMPLES[: inside[0]])
    program = "\n".join(EXAMPLES[at][0] for at in inside)
    program += """
import sys
assert sys.version_info[:2] == (3, 7)
write_fetches("back.npz", read_feed("there.npz", ["nested", "dense"], place))
"""
    scope = run([])
    nested = scope["Ragged"].from_list([[[1.5], []], [[2.5, 3.5]]], levels=2)
    there = {"nested": nested, "dense": scope["np"].eye(2)}
    parity.save("there.npz", there)
    done = subprocess.run([python, "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    parity.assert_close(parity.load("back.npz"), there, atol=0, rtol=0)

    run([EXAMPLES[inside[-1] + 1]])
    assert list(scope["fluid"]) == ["embedded", "pooled", "table.grad"]
    assert scope["fluid"]["embedded"].lod == [[0, 3, 5]]
    assert not parity.compare(scope["ours"], scope["fluid"], only=list(scope["fluid"])).near_zero
