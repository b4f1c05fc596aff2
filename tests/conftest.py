"""Settings for all tests. With FEEDERS_CI=1, a test that is skipped for want of something fails."""

import os
import re
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
os.environ.pop("FEEDERS_ALLOW_COMMANDS", None)

CI = os.environ.get("FEEDERS_CI") == "1"
PYTHON = sys.version_info[:2]
LAST_BUILD = {"paddle": (3, 13), "h5py": (3, 14)}
# The reasons that `pytest.importorskip` and support.py give.
WANTING = re.compile(r"could not import '(?:feeders\.)?(\w+)|FEEDERS_\w+ is not set")


def forbid_skip(report):
    if CI and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if (wanted := WANTING.search(reason)) and LAST_BUILD.get(wanted[1], PYTHON) >= PYTHON:
            report.outcome, report.longrepr = "failed", f"CI may not skip this. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


def pytest_ignore_collect(collection_path, config):
    """Importing the other modules takes longer than these tests, and reports skips that are not theirs."""
    if config.option.markexpr == "fluid_reference" and collection_path.match("test_*.py"):
        return "mark.fluid_reference" not in collection_path.read_text() or None
    return None


def pytest_collection_modifyitems(config, items):
    def runs_here(item):
        return all(mark.args == ("{}.{}".format(*PYTHON),) for mark in item.iter_markers("ci_python"))

    if CI:
        config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
        items[:] = filter(runs_here, items)
