import pytest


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
