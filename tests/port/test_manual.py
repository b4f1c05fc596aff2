"""The examples of docs/porting.md run, each section by itself, and the benchmark's loops agree."""

import re

import pytest
import support

SECTIONS = {
    section.partition("\n")[0]: blocks
    for section in (support.ROOT / "docs" / "porting.md").read_text().split("\n## ")
    if (blocks := re.findall(r"```python\n(.*?)```", section, re.DOTALL))
}


@pytest.mark.parametrize("title", SECTIONS)
@pytest.mark.usefixtures("example")
def test_examples(title, monkeypatch, request):
    code = "\n".join(SECTIONS[title])
    if "import paddle" in code:
        request.getfixturevalue("static")
    else:
        pytest.importorskip("torch")
    if '"params' in code:
        monkeypatch.chdir(support.outside("fluid/ocr") / "ctc")
    exec(compile(code, f"docs/porting.md: {title}", "exec"), {})


def test_the_benchmark_checks_every_case(monkeypatch, tmp_path):
    pytest.importorskip("torch")
    from benchmarks import operators

    monkeypatch.setattr(operators, "SIZES", {"tiny": (3, 4, 8)})
    cases = [case for case in operators.cases(tmp_path) if not isinstance(case, str)]
    assert {"sequence_conv", "dynamic_gru"} <= {case.name.partition(",")[0] for case in cases}
    for case in cases:
        if "256 units" not in case.name:
            [peer] = case.peers.values()
            case.check(case.ours(), peer())
