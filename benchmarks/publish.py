"""Put the figures of the benchmarks in the performance page, and draw the README's chart."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from benchmarks.rows import ROWS, Row

type Figures = dict[str, Any]

DOCS = Path(__file__).parent.parent / "docs"
LEFT, WIDTH, STEP = 210, 380, 28


def grouped(results: list[Figures]) -> dict[Row, list[Figures]]:
    """Every contest is in some row, so that no slow one can be left out."""
    groups: dict[Row, list[Figures]] = {row: [] for row in ROWS}
    for case in filter(lambda result: result.get("ratio"), results):
        fitting = [row for row in ROWS if row.suite == case["suite"] and re.search(row.pattern, case["name"])]
        if not fitting:
            raise SystemExit(f"no row of benchmarks/rows.py fits {case['name']!r}")
        groups[fitting[0]].append(case)
    if empty := [row.work for row, cases in groups.items() if not cases]:
        raise SystemExit(f"the run has no figures for {empty}")
    return groups


def span(ratios: list[float]) -> str:
    ends = (f"{ratio:.{(ratio < 20) + (ratio < 2.05)}f}" for ratio in (min(ratios), max(ratios)))
    return "–".join(dict.fromkeys(ends)) + "x"  # noqa: RUF001


def peers(cases: list[Figures]) -> str:
    return "; ".join(dict.fromkeys(re.sub(r", \d+ (workers|buckets)", "", case["peer"]) for case in cases))


def table(groups: dict[Row, list[Figures]]) -> str:
    lines = ["| work | fastest peer | ratio | target | met | what binds the rest |", "|---" * 6 + "|"]
    for row, cases in sorted(groups.items(), key=lambda group: not group[0].headline):
        aimed = [case for case in cases if case["target"]]
        met = sum(case["ratio"] >= case["target"] for case in aimed)
        targets = ", ".join(f"{target:g}x" for target in sorted({case["target"] for case in aimed}))
        cells = row.work, peers(cases), span([case["ratio"] for case in cases]), targets
        verdict = f"{met} of {len(aimed)}" * bool(aimed), row.limit * (met < len(aimed))
        lines.append(f"| {' | '.join([*cells, *verdict])} |")
    return "\n".join(lines)


def costs(groups: dict[Row, list[Figures]]) -> list[str]:
    """The main job's own times, and the least CPU time of any peer."""
    lines = []
    for case in (cases[0] for row, cases in groups.items() if row.suite == "kaldi" and row.headline):
        sides = {name: side for name, side in case.items() if isinstance(side, dict)}
        ours, best = sides.pop("feeders"), dict[str, float]()
        for name, side in sides.items():
            best[peer] = min(side["wall"], best.get(peer := name.partition(",")[0], side["wall"]))
        lines.append(f"{case['name']}: " + ", ".join(f"{t / ours['wall']:.1f}x {n}" for n, t in best.items()))
        least = min(side["cpu"] for side in sides.values())
        lines.append(
            f"{case['name']}: {ours['cpu']:.2f} CPU s an epoch; the least of any peer is {least:.2f}"
        )
    return lines


def notes(results: list[Figures], suite: str, more: list[str]) -> str:
    lines = more + [result["note"] for result in results if result["suite"] == suite and "note" in result]
    ordered = sorted(lines, key=lambda line: line.partition(":")[0]) if more else lines
    return "\n".join(f"- {line}" for line in ordered)


def chart(groups: dict[Row, list[Figures]]) -> str:
    """Where a row has several cases, its bar is the worst."""
    worst = {row.work: min(cases, key=lambda c: c["ratio"]) for row, cases in groups.items() if row.headline}
    scale, height = WIDTH / max(case["ratio"] for case in worst.values()), STEP * len(worst) + 56
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="770" height="{height}" font-family="sans-serif" '
        'font-size="14" fill="#222">',
        f'<rect width="770" height="{height}" rx="6" fill="#fff"/>',
        '<text x="20" y="28" font-weight="bold">Files to shuffled padded tensors: times as fast as the '
        "fastest peer</text>",
    ]
    for i, (work, case) in enumerate(worst.items()):
        top, length = 44 + STEP * i, round(case["ratio"] * scale)
        parts += [
            f'<text x="20" y="{top + 15}">{work}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="20" rx="3" fill="#2f6fb3"/>',
            f'<text x="{LEFT + length + 8}" y="{top + 15}">{span([case["ratio"]])} {peers([case])}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.publish", description=__doc__)
    wrote = "what `python -m benchmarks --json` wrote. A later file's suites replace an earlier one's"
    parser.add_argument("figures", type=Path, nargs="+", help=wrote)
    results: list[Figures] = []
    for path in parser.parse_args().figures:
        later = json.loads(path.read_text())
        suites = {result["suite"] for result in later}
        results = [result for result in results if result["suite"] not in suites] + later
    groups, page = grouped(results), DOCS / "performance.md"

    def filled(match: re.Match[str]) -> str:
        name = match[1]
        text = table(groups) if name == "ratios" else notes(results, name, costs(groups) * (name == "kaldi"))
        return f"<!-- {name} -->\n{text}\n<!-- end -->"

    page.write_text(re.sub(r"<!-- (\w+) -->.*?<!-- end -->", filled, page.read_text(), flags=re.DOTALL))
    (DOCS / "speed.svg").write_text(chart(groups))


if __name__ == "__main__":
    main()
