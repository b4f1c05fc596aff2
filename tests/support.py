"""Where the tests find reference data and outside programs."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
_REFERENCE = os.environ.get("FEEDERS_REFERENCE_DATA")
DATA = Path(_REFERENCE).resolve() if _REFERENCE else ROOT / "tests" / "data"


def outside(name):
    """A reference set that is not part of the project, such as `digits` or `fluid/ocr`."""
    if not _REFERENCE:
        pytest.skip("FEEDERS_REFERENCE_DATA is not set")
    return DATA / name


def fluid_python():
    """A Python 3.7 that has Fluid 1.8."""
    return os.environ.get("FEEDERS_FLUID_PYTHON") or pytest.skip("FEEDERS_FLUID_PYTHON is not set")


def kaldi_program(name):
    """One of Kaldi's programs, from the folder that FEEDERS_KALDI_BIN names or else from PATH."""
    found = shutil.which(name, path=os.environ.get("FEEDERS_KALDI_BIN"))
    return found or pytest.skip("Kaldi is not on PATH and FEEDERS_KALDI_BIN is not set")
