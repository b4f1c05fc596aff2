"""The examples of docs/porting.md run, each section by itself, and the benchmark's loops agree."""

import re
import runpy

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


def test_the_benchmark_checks_its_outputs_and_prints_ratios(capsys):
    pytest.importorskip("torch")
    main = runpy.run_path(str(support.ROOT / "benchmarks" / "operators.py"))["main"]
    main(["--steps", "3", "4", "--columns", "8", "--seconds", "0"])
    assert re.search(r"sequence_conv .*x\n(.*\n)+dynamic_gru .*x\n", capsys.readouterr().out)
