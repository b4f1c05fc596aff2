"""The direction of imports, and the public surface."""

import ast
import importlib
import inspect
import subprocess
import sys

import pytest
from support import ROOT

import feeders

LAYERS = [
    {"limits"},
    {"kernels"},
    {"core"},
    {"readers"},
    {"writers", "loading", "feeding", "parity", "port"},
    {"torch", "paddle"},
    {"adapters"},
    {"cli", "compat"},
    {"__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
SOURCES = [path for folder in ("feeders", "compat") for path in sorted((ROOT / folder).rglob("*.py"))]


def imports():
    """Each file's layer, and each dotted name that it imports."""
    for path in SOURCES:
        parts = path.relative_to(ROOT).with_suffix("").parts
        layer = parts[parts[0] == "feeders"]
        for node in ast.walk(ast.parse(path.read_text())) if layer != "__init__" else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
                yield from ((path, layer, ".".join([*prefix, alias.name]).split(".")) for alias in node.names)


def test_imports_point_one_way():
    """The package's own public names rank with the feeders: only the top layer may use them."""
    for path, layer, (package, *rest) in imports():
        if package == "feeders" and rest[:1] != [layer]:
            assert RANK.get(rest[0] if rest else "", RANK["torch"]) < RANK[layer], (path, rest)


def test_only_the_last_step_imports_a_framework():
    for path, layer, (package, *_) in imports():
        if package in ("torch", "paddle"):
            assert layer in (package, "port", "adapters", "compat"), path


def test_the_public_names_load_no_heavy_library():
    program = (
        "from feeders import *; from feeders import compat, parity, port; import sys; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "paddle", "h5py", "PIL", "numba"} & set(loaded)


def test_all_lists_every_public_name():
    assert sorted(feeders.__all__) == sorted(name for names in feeders._HOMES.values() for name in names)


@pytest.mark.parametrize("name", ["", ".torch", ".paddle", ".parity", ".port"])
def test_every_public_name_has_a_docstring(name):
    pytest.importorskip("paddle" if name == ".paddle" else "torch")
    module = importlib.import_module(f"feeders{name}")
    for public in (getattr(module, each) for each in module.__all__):
        members = vars(public).items() if inspect.isclass(public) else ()
        own = [m for n, m in members if n[0] != "_" and (inspect.isroutine(m) or isinstance(m, property))]
        for thing in [public, *own]:
            assert inspect.getdoc(thing), thing
