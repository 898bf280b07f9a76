#!/usr/bin/env python3
"""Export the workloads, check dynagraph's outputs, and time it beside its peers in one run.

It writes results.json, results.md and logs/ into --out, again after every row. A row that fails
says why, and the others go on. The exit status is 1 if anything failed or any output was wrong.
Needs the packages of make_models.py. publish.py puts the results into the manual.
"""

import argparse
import json
import os
import signal
import sys
import traceback
from contextlib import closing
from pathlib import Path

import tables
from catalog import ON_REQUEST, SECTIONS, Case
from measurements import HERE, OURS, Bench
from processes import StepFailed
from sections import METHODS, SPEED
from steps import Report, Steps

BUILD = HERE.parents[1] / "build"
CORES = len(os.sched_getaffinity(0))

Rows = list[tuple[str, Case]]


def absolute(path: str) -> Path:
    return Path(path).absolute()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--driver", type=absolute, default=BUILD / "bin" / "dynagraph-driver")
    add("--other-driver", type=absolute, help="one more to time, such as an older release")
    add("--package", type=absolute, default=BUILD / "python", help="holds the Python package")
    add("--out", type=absolute, default=BUILD / "bench")
    add("--work", type=absolute, default=BUILD / "workloads", help="keeps exports and caches")
    add("--sections", nargs="+", choices=SECTIONS, help=f"all but {', '.join(ON_REQUEST)}")
    add("--workloads", nargs="+", metavar="NAME", help="only the rows of these names")
    add("--target", choices=("gpu", "cpu", "sim", "ref"), default="gpu")
    add("--cpu", dest="target", action="store_const", const="cpu", help="--target cpu")
    add("--threads", type=int, default=CORES, help="on the CPU")
    add("--jobs", type=int, default=CORES, help="exports and compiles at once")
    add("--no-torch", action="store_true", help="leave PyTorch's timings out")
    add("--no-torch-compile", action="store_true", help="leave out only torch.compile")
    add("--perf", action="store_true", help="write each row's perf listing into perf.txt")
    add("--iterations", type=int, help="timed runs at most: 100 on a GPU, otherwise 5")
    add("--turns", type=int, default=7, help="how often we and onnxruntime are timed in turn")
    add("--repeats", type=int, default=1000, help="runs that must give the same bits")
    add("--scenes", type=int, default=200, help="drawn for the mAP")
    add("--time-limit", type=float, default=3600, help="seconds; later rows are given up")
    add("--prepare-limit", type=float, help="seconds for exports and compiles: 2/3 of the above")
    add("--step-limit", type=float, default=240, help="seconds for any one timing")
    options = parser.parse_args()
    on_gpu = options.target == "gpu"
    options.iterations = options.iterations or (100 if on_gpu else 5)
    options.prepare_limit = options.prepare_limit or options.time_limit * 2 / 3
    usual = [name for name in SECTIONS if name not in ON_REQUEST] if on_gpu else ["cpu"]
    options.sections = options.sections or usual
    known = {case.name for name in options.sections for case in SECTIONS[name]}
    if unknown := set(options.workloads or ()) - known:
        parser.error(f"no row has {', '.join(unknown)}; these have {', '.join(sorted(known))}")
    for driver in filter(None, (options.driver, options.other_driver)):
        if not os.access(driver, os.X_OK):
            parser.error(f"cannot run {driver}; build it with tools/build.sh, or give --driver")
    return options


def prepare(bench: Bench, rows: Rows) -> None:
    jobs = [job for name, case in rows for job in METHODS.get(name, SPEED).prepare(bench, case)]
    in_order = [job for _, job in sorted(jobs, key=lambda job: job[0])]
    bench.steps.in_parallel(in_order, bench.options.jobs, bench.options.prepare_limit)


def measure(bench: Bench, section: str, case: Case) -> Report:
    record: Report = {
        "section": section,
        **{key: getattr(case, key) for key in ("name", "what", "sizes", "precision", "weights")},
        "versions": {},
        "failures": [],
    }
    try:
        METHODS.get(section, SPEED).measure(bench, case, record)
    except StepFailed as failure:
        record["failures"].append(str(failure))
    except Exception as failure:
        traceback.print_exc()
        record["failures"].append(repr(failure))
    return record


def write_results(records: tables.Records, folder: Path) -> None:
    draft = folder / "results.draft"
    draft.write_text(json.dumps(records, indent=1))
    draft.replace(folder / "results.json")
    (folder / "results.md").write_text(tables.all_tables(records), encoding="utf-8")


def write_perf_listings(bench: Bench, rows: Rows) -> bool:
    """Returns whether all were had."""
    complete = True
    with (bench.options.out / "perf.txt").open("w", encoding="utf-8") as file:
        for case in (case for name, case in rows if name not in METHODS and not case.python):
            try:
                listing = bench.perf_listing(case)
            except StepFailed as failure:
                listing, complete = str(failure), False
            print(f"==== {case.name}\n{listing}", file=file, flush=True)
    return complete


def main() -> int:
    options = parse_arguments()
    rows = [
        (section, case)
        for section in options.sections
        for case in SECTIONS[section]
        if not options.workloads or case.name in options.workloads
    ]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no child is left
    records: tables.Records = {}
    steps = Steps(options.out / "logs", options.work, options.time_limit, options.step_limit)
    with closing(steps):
        bench = Bench(options, steps)
        prepare(bench, rows)
        for section, case in rows:
            records[f"{section}/{case.name}"] = measure(bench, section, case)
            write_results(records, options.out)
        listed = not options.perf or write_perf_listings(bench, rows)
    print("\n" + tables.all_tables(records))
    bad = any(tables.failures(r) or r[OURS].get("passed") is False for r in records.values())
    return int(bad or not listed)


if __name__ == "__main__":
    sys.exit(main())
