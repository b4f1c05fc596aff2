"""The package as users get it: installed by pip with no extras, and used far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from support import DATA, ROOT

import feeders

pytestmark = pytest.mark.ci_python("3.15")

OPTIONAL = {"torch", "paddle", "h5py", "PIL"}
SPEECH = DATA / "digits/test" if (DATA / "digits").is_dir() else DATA / "tables/compressed_fbank"
BATCHING = """
import sys
import numpy as np
import feeders

feats = feeders.open(sys.argv[1], root=sys.argv[2])
found = {}
for batch in feeders.Loader({"feats": feats}, batch_size=4, shuffle=True):
    field = batch["feats"]
    found |= {key: rows[real] for key, rows, real in zip(batch.ids, field.padded(), field.mask())}
np.savez("batched.npz", **found)
"""


def run(*command, cwd, check=True, **variables):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA"))
    }
    done = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@dataclass(frozen=True)
class Installed:
    folder: Path

    @property
    def package(self):
        return next(self.folder.glob("lib/python*/site-packages/feeders"))

    def python(self, *arguments, **options):
        return run(self.folder / "bin/python", *arguments, cwd=self.folder, **options)

    def assert_batches_speech(self, **variables):
        case = SPEECH / "case.json"
        spec = json.loads(case.read_text())["spec"] if case.exists() else "scp:feats.scp"
        spec = spec.replace(":", f":{SPEECH}/", 1)
        assert not self.python("-c", BATCHING, spec, SPEECH, **variables).stderr
        with np.load(self.folder / "batched.npz") as found, feeders.open(spec, root=SPEECH) as expected:
            assert set(found) == set(expected) != set()
            for key, matrix in expected.items():
                np.testing.assert_array_equal(found[key], matrix, strict=True)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the checkout as it stands, so that building leaves nothing in the real one."""
    folder = tmp_path_factory.mktemp("source")
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    shutil.copytree(ROOT, folder, ignore=unwanted, dirs_exist_ok=True)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    settings = "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"
    run("git", *settings, "commit", "--message", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    yield Installed(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, source, environment):
    target = f"git+{source.as_uri()}"
    if request.param == "wheel":
        environment.python("-m", "pip", "wheel", "--no-deps", source)
        [target] = environment.folder.glob("feeders-*-py3-none-any.whl")
    environment.python("-m", "pip", "install", "--no-compile", target)
    yield environment
    shutil.rmtree(environment.package)  # With the kernels' cache, which pip doesn't know of.
    environment.python("-m", "pip", "uninstall", "--yes", "feeders")


def test_it_batches_speech_and_caches_its_kernels(installed):
    installed.assert_batches_speech()
    assert list(installed.package.rglob("*.nbi"))


def test_it_holds_every_module_and_nothing_else(installed):
    def modules(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.py")}

    expected = modules(ROOT / "feeders") | {"compat" / path for path in modules(ROOT / "compat")}
    assert modules(installed.package) == expected
    assert (installed.package / "py.typed").exists()
    [top_level] = installed.package.parent.glob("feeders-*.dist-info/top_level.txt")
    assert top_level.read_text().split() == ["feeders"]


def test_every_name_and_subpackage_imports_without_extras(installed):
    installed.python(
        "-c", f"from importlib.util import find_spec; assert not any(map(find_spec, {OPTIONAL}))"
    )
    folders = [
        path.parent.relative_to(installed.package.parent) for path in installed.package.rglob("__init__.py")
    ]
    names = [".".join(folder.parts) for folder in folders]
    assert "feeders.compat" in names
    installed.python("-c", f"from feeders import *; import {', '.join(names)}")


def test_the_command_is_installed(installed):
    assert "info" in run(installed.folder / "bin/feeders", "--help", cwd=installed.folder).stdout


@pytest.mark.parametrize("where", ["installed", "with the extras"])
def test_importing_loads_nothing_heavy(installed, where):
    python = installed.folder / "bin/python" if where == "installed" else sys.executable
    loaded = run(
        python, "-c", "import sys, feeders; print(*sys.modules)", cwd=installed.folder
    ).stdout.split()
    assert "feeders" in loaded
    assert not (OPTIONAL | {"numba"}) & set(loaded)


@pytest.mark.parametrize(
    ("code", "module", "extra"),
    [
        ("import feeders.torch", "torch", "torch"),
        ("import feeders.paddle", "paddle", "paddle"),
        ("import feeders; feeders.write('feats.h5')", "h5py", "hdf5"),
        ("import feeders; feeders.open_image_list('images.list')['pixel'].take(['a.png'])", "PIL", "images"),
    ],
)
def test_a_missing_extra_is_one_clear_line(installed, code, module, extra):
    (installed.folder / "images.list").write_text("8 8 a.png 1,2\n")
    (installed.folder / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    said = installed.python("-c", code, check=False).stderr
    advice = f"{module} is not installed: install feeders with its '{extra}' extra, feeders[{extra}]"
    assert said.splitlines()[-1] == f"ModuleNotFoundError: {advice}"
    assert said.count("Traceback") == 1


@pytest.mark.parametrize("installed", ["git"], indirect=True)
def test_it_works_with_nowhere_to_cache(installed, tmp_path):
    """Permissions don't stop root, so a file stands wherever a cache folder would go."""
    frozen = tmp_path / "feeders"
    shutil.copytree(installed.package, frozen, ignore=shutil.ignore_patterns("__pycache__"))
    for module in frozen.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    variables = {"PYTHONPATH": str(tmp_path), "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    assert str(frozen) in installed.python("-c", "import feeders; print(feeders)", **variables).stdout
    installed.assert_batches_speech(**variables)
    assert not list(tmp_path.rglob("*.nbi"))
