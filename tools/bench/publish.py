#!/usr/bin/env python3
"""Merge results of benchmark.py into docs/performance.json, and write the manual's tables from it.

A later row replaces an earlier one whole, so that a time stays beside the peers of its own run.
A row in which a step failed is left out, and so is a second driver. The tables lie between
`<!-- table NAME -->` and `<!-- end -->`.
"""

import argparse
import json
import re
from pathlib import Path

import tables
from candidate_counts import CANDIDATE_COUNTS, SWEEP_COUNTS
from chart import line_chart

PAGES = ("README.md", "docs/performance.md")
STORE = "docs/performance.json"
TABLE = re.compile(r"(<!-- table (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
SELECT, SWEEP = "selection/select_topk", "candidates/select_topk_sweep"


def with_tables(page: str, records: tables.Records) -> str:
    def table(found: re.Match[str]) -> str:
        if found[2] == "headline":
            return f"{found[1]}{tables.headline_table(records)}{found[3]}"
        return f"{found[1]}{tables.section_table(records, found[2])}{found[3]}"

    return TABLE.sub(table, page)


def candidates_chart(select: tables.Record, sweep: tables.Record) -> str:
    counts = [*CANDIDATE_COUNTS, *SWEEP_COUNTS, float("inf")]  # the last has all scores equal
    unordered = [(record, n) for record in (select, sweep) for n in range(len(record["sizes"]))]
    points = [point for _, point in sorted(zip(counts, unordered, strict=True))]
    series = {"dynagraph": [record["ours"]["runs"][n]["median_ms"] for record, n in points]}
    for peer in select["peers"]:
        if peer in sweep["peers"]:
            series[peer] = [record["peers"][peer][str(n)] for record, n in points]
    labels = [record["sizes"][n].removesuffix(" pass") for record, n in points]
    title = f"{select['what']}, {select['machine']}"
    return line_chart(title, "Candidates above the threshold", labels, series)


def growth_chart(records: list[tables.Record]) -> str:
    series = {}
    for record in records:
        name = record["name"].removesuffix("_growth")
        series[name] = [run["median_ms"] for run in record["ours"]["runs"]]
        for times in record["peers"].values():
            series[f"{name}, PyTorch"] = [times[number] for number in sorted(times)]
    labels = [", ".join(sizes) for sizes in zip(*(r["sizes"] for r in records), strict=True)]
    return line_chart(f"Ten times the work, {records[0]['machine']}", "Size", labels, series)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="*", type=Path, help="files results.json, oldest first")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[2])
    options = parser.parse_args()

    new: tables.Records = {}
    for file in options.results:
        for key, record in json.loads(file.read_text()).items():
            if record["failures"]:
                print(f"{key} of {file} is left out: {record['failures'][0]}")
                continue
            record["versions"].pop("other", None)
            new[key] = {part: record[part] for part in record if not part.startswith("other")}
    records = json.loads((options.root / STORE).read_text()) | new
    lines = (f"{json.dumps(key)}: {json.dumps(record)}" for key, record in sorted(records.items()))
    (options.root / STORE).write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for page in (options.root / name for name in PAGES):
        page.write_text(with_tables(page.read_text(encoding="utf-8"), records), encoding="utf-8")
    if SELECT in new and SWEEP in new:
        chart = candidates_chart(new[SELECT], new[SWEEP])
        (options.root / "docs" / "candidates.svg").write_text(chart, encoding="utf-8")
    if growth := [record for key, record in new.items() if key.startswith("growth/")]:
        (options.root / "docs" / "growth.svg").write_text(growth_chart(growth), encoding="utf-8")


if __name__ == "__main__":
    main()
