"""Set up what is needed under .tools and .tox, and run one of two commands.

    python run.py test [PYTEST_ARGS]   the tests, on the Python that can run most of them
    python run.py train [DATA_DIR]     one CTC model in Paddle and in PyTorch (--help lists options)

TOXENV=lint,py313,py314,py315 makes `test` run those environments of setup.cfg instead.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS = ROOT / ".tools"
PADDLE_PYTHON = "3.13"
LEFT_OUT = {"3.14": "Paddle", "3.15": "Paddle and h5py"}  # The other Pythons, and what has no build for them.
UV_INDEXES = {"UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_CONFIG_FILE"}


def say(message):
    print(message, file=sys.stderr, flush=True)


def run(*command):
    """The program has said what went wrong, so a failure adds nothing but its status."""
    if status := subprocess.run(command).returncode:
        sys.exit(status)


def ask(*command):
    """What a program prints, or "" if it fails or is not installed."""
    if not shutil.which(command[0]):
        return ""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return "" if done.returncode else done.stdout.strip()


def adopt_pip_settings(python):
    """uv reads none of pip's settings, so hand them over, unless the user has given uv an index."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    files = [file for file in (home / "uv/uv.toml", Path("/etc/uv/uv.toml")) if file.is_file()]
    if UV_INDEXES & set(os.environ) or any("index" in file.read_text() for file in files):
        return
    listed, pip = ask(python, "-m", "pip", "config", "list"), {}
    for section in ("global", "install", ":env:"):  # In pip's order: the last one wins.
        for name, value in re.findall(rf"^{section}\.([\w-]+)=(.*)", listed, re.MULTILINE):
            pip[name] = ast.literal_eval(value)
    indexes = pip.get("extra-index-url", "").split()
    if indexes:
        # pip pools the files of all indexes. uv takes a version's files from the first index that has
        # any, so the main one, which is the most complete, goes first.
        usage = ask("env", "COLUMNS=1000", python, "-m", "pip", "install", "--help")
        indexes[:0] = (
            [pip["index-url"]] if "index-url" in pip else re.findall(r"\(default (\S+/simple)\)", usage)
        )
    settings = {
        "UV_DEFAULT_INDEX": pip.get("index-url"),
        "UV_INDEX": " ".join(indexes),
        "UV_INDEX_STRATEGY": indexes and "unsafe-best-match",  # As in pip, the latest version wins.
        "UV_FIND_LINKS": ",".join(pip.get("find-links", "").split()),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_HTTP_TIMEOUT": pip.get("timeout", pip.get("default-timeout", "")).partition(".")[0],
        "SSL_CERT_FILE": pip.get("cert"),
        "HTTPS_PROXY": pip.get("proxy"),
    }
    for name, value in settings.items():
        if value:
            os.environ.setdefault(name, value)


def get_uv():
    """The user's own uv, or else a private one."""
    if uv := shutil.which("uv"):
        adopt_pip_settings(sys.executable)
        return uv
    folder = TOOLS / "uv"
    if not (folder / "bin/uv").exists():
        say("Installing uv")
        run(sys.executable, "-m", "venv", "--clear", folder)
        run(folder / "bin/python", "-m", "pip", "install", "--quiet", "uv>=0.14")
    adopt_pip_settings(folder / "bin/python")
    return folder / "bin/uv"


def find_python(uv, version):
    """An installed interpreter of this version, or ""."""
    name = f"python{version}"
    candidates = [sys.executable, name, TOOLS / name / "bin" / name]
    if prefix := ask("pyenv", "prefix", version):
        candidates.append(Path(prefix, "bin", name))
    # A pyenv shim is on PATH even when it can't run, so each candidate is asked.
    question = f"import sys; sys.version.startswith('{version}.') and print(sys.executable)"
    found = next(filter(None, (ask(candidate, "-c", question) for candidate in candidates)), "")
    return found or ask(uv, "python", "find", "--no-project", "--system", version)


def get_python(uv, version):
    """An interpreter of this version, which is downloaded if need be, or ""."""
    downloads = [
        (uv, "python", "install", "--no-bin", version),
        (
            "micromamba",
            "create",
            "-y",
            "-p",
            TOOLS / f"python{version}",
            "-c",
            "conda-forge",
            f"python={version}",
        ),
    ]
    while not (found := find_python(uv, version)) and downloads:
        ask(*downloads.pop(0))
    return found


def best_python(uv):
    """The version that can run most, and its interpreter."""
    if python := get_python(uv, PADDLE_PYTHON):
        return PADDLE_PYTHON, python
    for version in LEFT_OUT:
        if python := find_python(uv, version):
            return version, python
    sys.exit(f"Install Python {PADDLE_PYTHON}: none was found, and none could be downloaded.")


def environment(uv, name, python, *requirements):
    """The `bin` of a private virtual environment that has these requirements."""
    folder = TOOLS / name
    if not (folder / "bin/python").exists():
        run(uv, "venv", "--quiet", "--clear", "--no-project", "--python", python, folder)
    run(uv, "pip", "install", "--quiet", "--python", folder / "bin/python", *requirements)
    return folder / "bin"


def test(uv, arguments):
    if names := os.environ.get("TOXENV"):
        versions = {f"3.{minor}" for minor in re.findall(r"py3\.?(\d+)", names)}
        versions |= {PADDLE_PYTHON} if "lint" in names or not versions else set()
        pythons = {version: get_python(uv, version) for version in sorted(versions)}
        if missing := [version for version, python in pythons.items() if not python]:
            sys.exit(f"TOXENV needs Python {' and '.join(missing)}, which could not be found or downloaded.")
    else:
        version, python = best_python(uv)
        names, pythons = f"py{version.replace('.', '')}", {version: python}
        if version in LEFT_OUT:
            say(f"No Python {PADDLE_PYTHON} is to be had, so the tests of {LEFT_OUT[version]} are left out.")

    # tox looks for interpreters on PATH.
    links = TOOLS / "bin"
    links.mkdir(parents=True, exist_ok=True)
    for version, python in pythons.items():
        real = Path(python).resolve()
        (links / f"python{version}").unlink(missing_ok=True)
        (links / f"python{version}").symlink_to(real)
    os.environ["PATH"] = f"{links}{os.pathsep}{os.environ['PATH']}"
    tox = environment(uv, "tox", real, "tox>=4.71.1", "tox-uv>=1.40.1") / "tox"
    os.execv(tox, [tox, "run", "--conf", ROOT / "setup.cfg", "-e", names, "--", *arguments])


def train(uv, arguments):
    version, python = best_python(uv)
    extras = "torch,paddle"
    if version != PADDLE_PYTHON:
        say(f"Paddle needs Python {PADDLE_PYTHON} and none is to be had, so PyTorch runs alone.")
        extras, arguments = "torch", ["--only", "torch", *arguments]
    say(f"Installing feeders[{extras}] on Python {version}. The first time, this can download 3 GB.")
    python = environment(uv, f"train{version}", python, "--editable", f"{ROOT}[{extras}]") / "python"
    os.execv(python, [python, ROOT / "examples/speech/train.py", *arguments])


def main(command="", *arguments):
    if command in ("-h", "--help"):
        return print(__doc__, end="")
    if command not in ("test", "train"):
        say(__doc__.rstrip())
        sys.exit(2)
    return (test if command == "test" else train)(get_uv(), arguments)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
