"""Make the data, check that outputs are equal, and print ratios, CPU seconds and peak memory."""

import argparse
import importlib
import json
import tempfile
from pathlib import Path

from benchmarks.harness import Case, measure, report

SUITES = (
    "kaldi", "sources", "access", "feeds", "planning", "scale", "writing", "lists", "legacy", "commands",
    "operators",
)  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--only", default="", metavar="TEXT", help="time only cases with this in their name")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    results = []
    for suite in options.suites or SUITES:
        print(f"\n== {suite}", flush=True)
        with tempfile.TemporaryDirectory(prefix="feeders-benchmark-") as folder:
            # A suite yields a line of text for a figure that is no contest.
            for case in importlib.import_module(f"benchmarks.{suite}").cases(Path(folder)):
                if not isinstance(case, Case):
                    print(case, flush=True)
                    results.append({"suite": suite, "note": case})
                elif options.only in case.name:
                    results.append({"suite": suite} | report(case, measure(case)))
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
