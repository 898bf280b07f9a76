#!/usr/bin/env python3
"""Export the workloads, check dynagraph's outputs, and time it beside its peers in one run.

It writes results.md, results.json, candidates.svg and logs/ into --out, again after every row.
A row that fails says why, and the others go on. The exit status is 1 if any row failed or any
output was wrong; a missed target is only reported. Needs the packages of make_models.py.
"""

import argparse
import json
import os
import sys
import traceback
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from measurements import HERE, Bench
from processes import StepFailed
from sections import COMPILED, SECTIONS, Row, Section

BUILD = HERE.parents[1] / "build"


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *self.rows]
        return f"## {self.title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--driver", type=Path, default=BUILD / "bin" / "dynagraph-driver")
    add("--out", type=Path, default=BUILD / "bench")
    add("--work", type=Path, default=BUILD / "workloads", help="keeps exports and kernel caches")
    add("--sections", nargs="+", choices=SECTIONS, help="the default is all that suit the target")
    add("--workloads", nargs="+", metavar="NAME", help="only the rows of these")
    add("--target", choices=("gpu", "cpu", "sim", "ref"), default="gpu")
    add("--cpu", dest="target", action="store_const", const="cpu", help="--target cpu")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="on the CPU")
    add("--no-torch", action="store_true", help="leave PyTorch's timings out")
    add("--no-torch-compile", action="store_true", help="leave out only torch.compile")
    add("--iterations", type=int, help="timed runs: 200 on a GPU, otherwise 5")
    add("--turns", type=int, default=7, help="how often we and onnxruntime are timed in turn")
    add("--repeats", type=int, default=1000, help="runs that must give the same bits")
    add("--scenes", type=int, default=200, help="drawn for the mAP")
    add("--time-limit", type=float, default=3600, help="seconds; later rows are given up")
    add("--step-limit", type=float, default=240, help="seconds to wait for any one process")
    options = parser.parse_args()
    on_gpu = options.target == "gpu"
    options.iterations = options.iterations or (200 if on_gpu else 5)
    options.sections = options.sections or [name for name in SECTIONS if (name != "cpu") == on_gpu]
    known = {row.workloads[0] for name in options.sections for row in SECTIONS[name].rows}
    if unknown := set(options.workloads or ()) - known:
        parser.error(f"no row has {', '.join(unknown)}; these have {', '.join(sorted(known))}")
    if not os.access(options.driver, os.X_OK):
        parser.error(f"cannot run {options.driver}; build it with tools/build.sh, or give --driver")
    return options


def chosen_sections(options: argparse.Namespace) -> list[Section]:
    chosen = []
    for section in (SECTIONS[name] for name in options.sections):
        rows = [
            r for r in section.rows if not options.workloads or r.workloads[0] in options.workloads
        ]
        if rows:
            whole = len(rows) == len(section.rows)
            chosen.append(replace(section, rows=rows, finish=section.finish if whole else None))
    return chosen


def prepare(bench: Bench, rows: list[Row]) -> None:
    peers: dict[str, bool] = {}
    for row in rows:
        if row.torch and not bench.options.no_torch:
            compiled = row.torch == COMPILED and not bench.options.no_torch_compile
            peers[row.workloads[0]] = peers.get(row.workloads[0], False) or compiled
    bench.prepare({name for row in rows for name in row.workloads}, peers)


def failure_text(bench: Bench, label: str, failure: Exception) -> str:
    if not isinstance(failure, StepFailed):
        traceback.print_exception(failure)
        bench.failures[label] = repr(failure)
    return f"*{failure}*".replace("|", "/")


def measure_row(bench: Bench, row: Row, width: int) -> list[str]:
    cells = [row.label]
    try:
        for cell in row.cells(bench):
            cells.append(cell)
    except Exception as failure:
        cells.append(failure_text(bench, row.label, failure))
    return cells + [""] * (width - len(cells))


def write_results(bench: Bench, tables: list[Table]) -> str:
    facts = set()
    for report in bench.reports.values():
        ours = "target" in report
        facts.add(
            f"dynagraph {report['version']} on {report['target']}" if ours else report["version"]
        )
    if bench.options.target == "cpu":
        facts.add(f"{bench.options.threads} threads")
    heading = f"{'; '.join(sorted(facts))}. Times are medians of single runs.\n"
    markdown = "\n".join([heading, *(table.markdown() for table in tables)])
    everything = {
        "command": sys.argv,
        "tables": [asdict(table) for table in tables],
        "reports": bench.reports,
        "failures": bench.failures,
    }
    (bench.options.out / "results.md").write_text(markdown)
    (bench.options.out / "results.json").write_text(json.dumps(everything, indent=1))
    return markdown


def measure_sections(bench: Bench, sections: list[Section]) -> list[Table]:
    tables = []
    for section in sections:
        table = Table(section.title, ["Workload", *section.columns])
        tables.append(table)
        for row in section.rows:
            table.rows.append(measure_row(bench, row, len(table.columns)))
            write_results(bench, tables)
        try:
            if section.finish:
                section.finish(bench)
        except Exception as failure:
            print(section.title, failure_text(bench, section.title, failure))
    return tables


def main() -> int:
    options = parse_arguments()
    sections = chosen_sections(options)
    bench = Bench(options)
    try:
        prepare(bench, [row for section in sections for row in section.rows])
        print("\n" + write_results(bench, measure_sections(bench, sections)))
    finally:
        bench.close()
    wrong = any(report.get("passed") is False for report in bench.reports.values())
    return int(wrong or bool(bench.failures))


if __name__ == "__main__":
    sys.exit(main())
