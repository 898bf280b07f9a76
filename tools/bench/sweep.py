#!/usr/bin/env python3
"""Time each family of operators on the cpu target, in turn with onnxruntime's CPU provider.

It prints a table with the worst row first. The exit status is 1 if any output was wrong.
Needs onnx, onnxruntime and our Python package, as with PYTHONPATH=build/python.
"""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dynagraph
import numpy
import onnxruntime
from sweep_rows import ROWS, Array, Row, growing

TOLERANCE = 1e-3  # that of `verify`


@dataclass
class Result:
    name: str
    right: bool
    ms: float
    peer_ms: float
    ratio: float  # of our time to onnxruntime's: the median over the turns


def open_session(package: Any, model: bytes, threads: int) -> Any:
    options = package.SessionOptions()
    options.intra_op_num_threads = threads
    if package is onnxruntime:
        options.log_severity_level = 3
        # Its idle threads would spin through our turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
    return package.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def clock_for(threads: int) -> Callable[[], float]:
    """One thread's own time is not lengthened by the machine's other work."""
    return time.thread_time if threads == 1 else time.perf_counter


def least_ms(run: Callable[[], object], clock: Callable[[], float], seconds: float) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = clock()
        run()
        times.append(clock() - start)
    return 1e3 * min(times)


def agree(found: Array, wanted: Array, steps: int) -> bool:
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
        return False
    relative, absolute = (TOLERANCE, TOLERANCE) if wanted.dtype.kind == "f" else (0, steps)
    return numpy.allclose(found.astype(float), wanted.astype(float), relative, absolute)


def measure(row: Row, options: argparse.Namespace) -> Result:
    model, feed = row.build()
    sessions = [open_session(each, model, options.threads) for each in (dynagraph, onnxruntime)]
    runs = [partial(session.run, None, feed) for session in sessions]
    # On several threads, onnxruntime's ScatterND loses updates that meet.
    wanted = open_session(onnxruntime, model, 1).run(None, feed)[0]
    right = agree(runs[0]()[0], wanted, row.steps)
    clock = clock_for(options.threads)
    turns = [[least_ms(run, clock, options.seconds) for run in runs] for _ in range(options.turns)]
    ms, peer_ms = (statistics.median(times) for times in zip(*turns, strict=True))
    return Result(row.name, right, ms, peer_ms, statistics.median(a / b for a, b in turns))


def table(results: list[Result]) -> str:
    lines = ["| Row | Check | ms | onnxruntime's ms | Ratio |", "| --- | --- | --: | --: | --: |"]
    for row in sorted(results, key=lambda result: -result.ratio):
        check = "right" if row.right else "WRONG"
        lines.append(
            f"| {row.name} | {check} | {row.ms:.3f} | {row.peer_ms:.3f} | {row.ratio:.2f} |"
        )
    mean = statistics.geometric_mean(result.ratio for result in results)
    return "\n".join([*lines, "", f"The geometric mean of {len(results)} ratios is {mean:.2f}."])


def growth_table(options: argparse.Namespace) -> str:
    """Ten small runs are timed in turn with one large one, so both meet the same disturbances."""
    clock = clock_for(options.threads)

    def warmed(row: Row) -> Callable[[], object]:
        model, feed = row.build()
        run = partial(open_session(dynagraph, model, options.threads).run, None, feed)
        run()
        return run

    def mean_ms(run: Callable[[], object], repeats: int) -> float:
        start = clock()
        for _ in range(repeats):
            run()
        return 1e3 * (clock() - start) / repeats

    def line(small: Row, large: Row) -> str:
        run, run_large = warmed(small), warmed(large)
        turns = [(mean_ms(run, 10), mean_ms(run_large, 1)) for _ in range(options.turns)]
        ms, more = (statistics.median(times) for times in zip(*turns, strict=True))
        ratio = statistics.median(b / a for a, b in turns)
        return f"| {small.name} | {ms:.1f} | {more:.0f} | {ratio:.1f} |"

    lines = ["| Row | ms | Ten times the work | Ratio |", "| --- | --: | --: | --: |"]
    for small, large in zip(growing(1), growing(10), strict=True):
        if re.search(options.pattern, small.name):
            lines.append(line(small, large))
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="only the rows whose names it matches")
    add("--threads", type=int, default=1, help="one is timed by CPU time, and more by wall time")
    add("--turns", type=int, default=5, help="how often both are timed in turn")
    add("--seconds", type=float, default=0.02, help="of each turn, whose fastest run counts")
    add("--report", type=Path, help="gets the rows as JSON")
    add("--growth", action="store_true", help="time ten times the work instead, on large rows")
    options = parser.parse_args()
    dynagraph.get_target("cpu")  # fails without oneDNN, where a session would fall back
    if options.growth:
        print(growth_table(options))
        return 0
    rows = [row for row in ROWS if re.search(options.pattern, row.name)]
    if not rows:
        families = ", ".join(sorted({row.family for row in ROWS}))
        parser.error(f"no row matches '{options.pattern}'; the families are {families}")
    results = [measure(row, options) for row in rows]
    print(table(results))
    if options.report:
        options.report.write_text(json.dumps([asdict(result) for result in results], indent=1))
    return int(not all(result.right for result in results))


if __name__ == "__main__":
    sys.exit(main())
