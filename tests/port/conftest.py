import importlib

import pytest
from support import ROOT


@pytest.fixture
def static():
    """Paddle in a fresh static program. It is eager again afterwards."""
    paddle = pytest.importorskip("paddle")
    paddle.enable_static()
    try:
        programs = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(*programs), paddle.static.scope_guard(paddle.static.Scope()):
            yield paddle.static
    finally:
        paddle.disable_static()


@pytest.fixture
def example(monkeypatch):
    """Imports a script of `examples/ocr`."""
    monkeypatch.syspath_prepend(ROOT / "examples" / "ocr")
    return importlib.import_module
