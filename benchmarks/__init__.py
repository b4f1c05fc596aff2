"""Timings of feeders beside its peers. Run `python -m benchmarks --help`."""
