"""Times Python calls, in a process that gets ready early and then waits for its turn."""

import argparse
import json
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

WARM_UPS = 5
LEAST_RUNS, SECONDS = 20, 0.2  # of one variant


@dataclass
class Variant:
    label: str
    runs: Mapping[int, Callable[[], object]]  # by data set
    settings: Callable[[], AbstractContextManager[object]] = nullcontext


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=("cuda", "cpu"), default="cuda" if torch.cuda.is_available() else "cpu")
    add("--repeats", type=int, default=200, help="the most timed runs")
    add("--mixed", action="store_true", help="take the data sets in turn")
    add("--report", type=Path, help="write the medians as JSON")
    add("--wait", type=Path, help="once ready to time, make this file and wait for a line on stdin")


@dataclass
class Standby:
    args: argparse.Namespace
    variants: list[Variant] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def attempt(self, label: str) -> Iterator[None]:
        """The other figures are still worth having if this fails."""
        try:
            yield
        except Exception as failure:
            traceback.print_exc()
            self.failures[label] = repr(failure)[:200]

    def synchronize(self) -> None:
        if self.args.device == "cuda":
            torch.cuda.synchronize()

    def warm_up(self, variant: Variant, times: int = WARM_UPS) -> None:
        with variant.settings():
            for _ in range(min(times, self.args.repeats)):
                for run in variant.runs.values():
                    run()
        self.synchronize()

    def time_once(self, run: Callable[[], object]) -> float:
        self.synchronize()
        start = time.perf_counter()
        run()
        self.synchronize()
        return 1e3 * (time.perf_counter() - start)

    def medians_in_turn(self, runs: Mapping[int, Callable[[], object]]) -> dict[int, float]:
        rounds: list[list[float]] = []
        end = time.monotonic() + SECONDS
        while len(rounds) < self.args.repeats and (
            len(rounds) < LEAST_RUNS or time.monotonic() < end
        ):
            rounds.append([self.time_once(run) for run in runs.values()])
        return dict(zip(runs, map(statistics.median, zip(*rounds, strict=True)), strict=True))

    def medians(self, variant: Variant) -> dict[int, float]:
        self.warm_up(variant)
        groups = [variant.runs] if self.args.mixed else [{n: r} for n, r in variant.runs.items()]
        with variant.settings():
            return {n: ms for runs in groups for n, ms in self.medians_in_turn(runs).items()}

    def serve(self, facts: Mapping[str, Any]) -> None:
        if self.args.wait:
            self.args.wait.touch()
            if not sys.stdin.readline():
                return
        times = {}
        for variant in self.variants:
            with self.attempt(variant.label):
                times[variant.label] = self.medians(variant)
                print(variant.label, times[variant.label], flush=True)
        torch.cuda.empty_cache()
        if self.args.report:
            draft = self.args.report.with_suffix(".draft")
            draft.write_text(json.dumps({**facts, "ms": times, "failures": self.failures}))
            draft.rename(self.args.report)
        if self.args.wait:
            sys.stdin.readline()  # leaving would keep the GPU busy during the next timing
