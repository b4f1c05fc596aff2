"""Compare feeds and model outputs across layouts, frameworks and processes."""

from feeders.parity.comparing import assert_close, compare
from feeders.parity.files import load, save
from feeders.parity.leaks import check_padding
from feeders.parity.padding import unpad
from feeders.parity.recording import Recording, fetch, record
from feeders.parity.report import Difference, Report

__all__ = [
    "Difference",
    "Recording",
    "Report",
    "assert_close",
    "check_padding",
    "compare",
    "fetch",
    "load",
    "record",
    "save",
    "unpad",
]
