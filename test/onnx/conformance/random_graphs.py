"""Compares a target with the oracle on seeded random graphs, and shrinks those that fail."""

import argparse
import math
import multiprocessing
import os
import random
import re
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import wait
from multiprocessing.queues import SimpleQueue
from pathlib import Path

import numpy as np
import onnx
import runner
from onnx import helper
from random_builder import RUNS, Builder, Value, protos_of, trace
from random_oracle import model_of
from random_steps import DTYPES, STEPS, grow, random_input
from random_tolerance import tolerance_of

BATCH = 10
# Above 65,536 elements, generated kernels use vectors and store more intermediates.
LARGE_SHARE = 0.15


@dataclass(frozen=True)
class Case:
    """A part of a random graph, and the data sets to run in order on one program."""

    outputs: Sequence[Value]
    runs: Sequence[int] = RUNS
    fed: Sequence[Value] = ()  # inner values that are inputs instead

    def traced(self) -> tuple[list[Value], list[Value]]:
        return trace(self.outputs, lambda value: value in self.fed)

    def model(self) -> onnx.ModelProto:
        computed, inputs = self.traced()
        return model_of(
            helper.make_graph(
                protos_of(computed),
                "random",
                [x.info(x.declared or observed_shape(x)) for x in inputs],
                [x.info() for x in self.outputs],
            )
        )

    def write(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        onnx.save(self.model(), folder / "model.onnx")
        (folder / "tolerances.txt").write_text(
            "".join(f"{tolerance_of(x)}\n" for x in self.outputs)
        )
        _, inputs = self.traced()
        for number, run in enumerate(self.runs):
            given, expected = ([x.arrays[run] for x in xs] for xs in (inputs, self.outputs))
            runner.write_data_set(folder, number, given, expected)

    def smaller(self) -> Iterator["Case"]:
        computed, _ = self.traced()
        inner = [x for x in computed if x.node and x.node.reads]
        if len(self.runs) > 1:
            yield from (replace(self, runs=[run]) for run in self.runs)
        yield from (replace(self, outputs=[x]) for x in inner if [x] != self.outputs)
        if len(self.outputs) > 2:
            for dropped in self.outputs:
                yield replace(self, outputs=[x for x in self.outputs if x is not dropped])
        for x in reversed(inner):
            if x not in self.outputs and x.node and len(x.node.proto.output) == 1:
                yield replace(self, fed=[*self.fed, x])


def observed_shape(value: Value) -> list[int | None]:
    by_axis = zip(*(array.shape for array in value.arrays.values()), strict=True)
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]


def add_inputs(g: Builder) -> None:
    small = [0, 1, 2, 3, 4, 5, 6, 8, 12, 33]
    n, m = g.symbol(small), g.symbol(small)
    shape: list[int | str] = g.rng.choices([n, n, m, 1, 2, 3, 4, 6, 8], k=g.rng.randint(1, 3))
    if g.rng.random() < LARGE_SHARE:
        n = g.symbol([g.rng.choice(small), 4100, 4099])
        shape = [g.rng.choice([n, 4100, 4099]), *g.rng.choice([[16], [17], [4, 6], [2, 12]])]
        g.rng.shuffle(shape)
    for _ in range(g.rng.randint(1, 3)):
        g.pool.insert(0, random_input(g, g.rng.choice(DTYPES), shape))
        shape = [g.rng.choice([d, d, d, 1]) for d in shape[g.rng.choice([0, 0, 1]) :]]


def generate(seed: int, steps: Sequence[str]) -> Case:
    """A graph of any steps, or a short one of only those that are named."""
    g = Builder(random.Random(seed), RUNS)
    add_inputs(g)
    named = [step for step in STEPS if step.__name__ in steps]
    made = grow(g, g.rng.randint(1, 2), named) if named else grow(g, g.rng.randint(3, 12))
    read = [x for value in trace(made, lambda _: False)[0] if value.node for x in value.node.reads]
    return Case([x for x in made if x not in read or x.unrounded or g.rng.random() < 0.1])


def shrink(case: Case, options: argparse.Namespace, folder: Path) -> Case:
    def fails(candidate: Case) -> bool:
        candidate.write(folder)
        return time.time() < deadline and outcome(options, folder) != runner.OK

    deadline = min(time.time(), options.deadline) + options.shrink_seconds
    while time.time() < deadline and (smaller := next(filter(fails, case.smaller()), None)):
        case = smaller
    return case


def outcome(options: argparse.Namespace, folder: Path) -> str:
    return next(runner.outcomes(options, [folder], 0, 0))


def text_of(model: onnx.ModelProto) -> str:
    """With each constant in the place where it is used."""
    constant = re.compile(r" *(v\d+) = Constant <value: tensor = (.*)> \(\)\n")
    text = onnx.printer.to_text(model.graph)
    values = dict(constant.findall(text))
    return re.sub(r"v\d+", lambda name: values.get(name[0], name[0]), constant.sub("", text))


def report(seed: int, case: Case, options: argparse.Namespace) -> None:
    folder = options.keep / f"{options.target}_{seed}"
    case = shrink(case, options, folder)
    case.write(folder)
    shapes = [[x.arrays[run].shape for x in case.traced()[1]] for run in case.runs]
    print(f"seed {seed}: {outcome(options, folder)}\n{folder}, with inputs {shapes}")
    print(text_of(case.model()), flush=True)


def check(seeds: range, options: argparse.Namespace, verdicts: "SimpleQueue[bool]") -> None:
    cases = [generate(seed, options.steps) for seed in seeds]
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, str(seed)) for seed in seeds]
        for case, folder in zip(cases, folders, strict=True):
            case.write(folder)
        found = list(runner.outcomes(options, folders, 0, 0))
    for seed, case, result in zip(seeds, cases, found, strict=True):
        verdicts.put(result == runner.OK)
        if result != runner.OK:
            report(seed, case, options)


def check_all(seeds: range, options: argparse.Namespace) -> Iterator[bool]:
    """Each batch has a process of its own, since onnxruntime may crash while a graph is built."""
    processes = multiprocessing.get_context("fork")
    verdicts: SimpleQueue[bool] = processes.SimpleQueue()
    batches = (seeds[start : start + BATCH] for start in range(0, len(seeds), BATCH))
    retries: deque[range] = deque()
    running = {}
    while True:
        while len(running) < options.jobs and time.time() < options.deadline:
            batch = retries.popleft() if retries else next(batches, None)
            if not batch:
                break
            worker = processes.Process(target=check, args=(batch, options, verdicts), daemon=True)
            worker.start()
            running[worker.sentinel] = worker, batch
        if not running:
            return
        for ended in wait(list(running)):
            worker, batch = running.pop(ended)
            worker.join()
            if worker.exitcode > 0:
                sys.exit(worker.exitcode)
            if worker.exitcode < 0 and len(batch) > 1:
                retries.extend(range(seed, seed + 1) for seed in batch)
            elif worker.exitcode < 0:
                print(f"seed {batch[0]} is left out: onnxruntime crashed on it", flush=True)
        while not verdicts.empty():
            yield verdicts.get()


def parse_arguments() -> argparse.Namespace:
    parser = runner.target_parser(__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument(
        "--count", type=int, help="300, or with --seconds as many as there is time for"
    )
    parser.add_argument("--seconds", type=float, help="start no graph after this")
    names = sorted({step.__name__ for step in STEPS})
    parser.add_argument("--steps", nargs="+", choices=names, default=[], help="draw only these")
    parser.add_argument("--shrink-seconds", type=float, default=60, help="for each failure")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, default=Path("build/random_graphs"))
    options = parser.parse_args()
    options.deadline = time.time() + (options.seconds or math.inf)
    options.count = options.count or (10**9 if options.seconds else 300)
    return options


def main() -> int:
    options = parse_arguments()
    np.seterr(all="ignore")  # infinities and NaN are meant
    passed = list(check_all(range(options.first, options.first + options.count), options))
    print(f"{options.target}: {sum(passed)} of {len(passed)} graphs are right")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
