"""Every example of the manual, run in order in a scratch folder.

The folder holds `data/train`, a Kaldi data directory of 24 utterances `spk0-000` to `spk2-023` with
`feats.scp` (40 columns, compressed), `cmvn.scp` (by speaker), `utt2num_frames`, `wav.scp`, `segments`,
`text`, `text.int` (0 to 9), `utt2spk`, `spk2utt` and `units.txt`. A `text` block right after a `python`
block is what it prints. In a `console` block, each line that starts with `$ ` is run, and the other
lines must all appear in the output. `sh` blocks are not run here.
"""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

from examples.speech.synthetic import write_directory

# These two have tests of their own, which need Fluid and its recordings.
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if page.stem not in ("parity", "porting")
]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
OPTIONAL = {"paddle": r"import .*paddle|compat(\.| import )(ocr|fluid)", "h5py": r"\.h5\b|hdf5"}


def shell(session):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, *shown in map(str.splitlines, re.split(r"^\$ ", session, flags=re.MULTILINE)[1:]):
        done = subprocess.run(
            command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
        )
        said = done.stdout + done.stderr
        assert done.returncode == 0 or (done.returncode == 1 and shown), said
        for line in shown:
            assert line.strip().removesuffix("...") in said, command


def missing(code):
    return [
        name
        for name, sign in OPTIONAL.items()
        if re.search(sign, code) and not importlib.util.find_spec(name)
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    """An example for a library that this Python has no build of is left to the Python that has."""
    pytest.importorskip("torch")
    if page.stem == "paddle":
        pytest.importorskip("paddle")
    monkeypatch.chdir(tmp_path)
    write_directory(Path("data/train"), 24, seed=0)
    scope = {"__name__": "manual"}
    try:
        for language, code, printed in BLOCK.findall(page.read_text()):
            if missing(code):
                continue
            if language == "console":
                shell(code)
                continue
            capsys.readouterr()
            exec(compile(code, str(page), "exec"), scope)
            assert not printed or capsys.readouterr().out == printed
    finally:
        if "paddle" in sys.modules:
            sys.modules["paddle"].disable_static()
