"""Runs the benchmark's steps: each is a process, and runs once however many rows need it."""

import json
import math
import os
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from processes import Limits, Process, StepFailed

Report = dict[str, Any]
Job = Callable[[], object]
Env = Mapping[str, str]


class Steps:
    def __init__(self, logs: Path, work: Path, time_limit: float, step_limit: float) -> None:
        for folder in (logs, work):
            folder.mkdir(parents=True, exist_ok=True)
        self.logs = logs
        self.scratch = Path(tempfile.mkdtemp(prefix="scratch-", dir=work))
        self.began = time.monotonic()
        self.limits = Limits(self.began + time_limit, step_limit)
        self.thread_bounds: Env = {}
        self.processes: dict[str, Process] = {}
        self.outcomes: dict[str, Report | StepFailed] = {}
        self.locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def close(self) -> None:
        for process in self.processes.values():
            if process.running():
                process.kill_group()
        for process in self.processes.values():
            process.child.wait()
        shutil.rmtree(self.scratch)

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self.began:4.0f} s] {text}\n", end="", flush=True)

    def in_parallel(self, jobs: Sequence[Job], workers: int, seconds: float) -> None:
        """Starts them in order. A failed step fails again when a row asks for it."""
        cores = len(os.sched_getaffinity(0))
        threads = min(cores, max(2, math.ceil(2 * cores / max(1, len(jobs)))))
        self.thread_bounds = {
            "OMP_NUM_THREADS": str(threads),
            "OMP_WAIT_POLICY": "passive",
            "TORCHINDUCTOR_COMPILE_THREADS": str(min(cores, 2 * threads)),
            "DYNAGRAPH_GPU_COMPILE_PARALLEL": str(min(cores, 3 * threads)),
        }
        deadline, step_limit = self.limits.deadline, self.limits.seconds_per_wait
        self.limits.deadline = min(deadline, time.monotonic() + seconds)
        self.limits.seconds_per_wait = seconds
        with ThreadPoolExecutor(workers) as pool:
            try:
                for future in [pool.submit(job) for job in jobs]:
                    with suppress(StepFailed):
                        future.result()
            finally:
                self.limits.deadline = 0  # after Ctrl-C, ends what still runs
        self.limits.deadline, self.limits.seconds_per_wait = deadline, step_limit
        self.thread_bounds = {}

    def once(self, key: str, step: Callable[[], Report]) -> Report:
        with self.locks[key]:
            if key not in self.outcomes:
                start = time.monotonic()
                try:
                    self.outcomes[key] = step()
                    self.say(f"{key} took {time.monotonic() - start:.1f} s")
                except Exception as failure:
                    cause = str(failure) if isinstance(failure, StepFailed) else repr(failure)
                    self.outcomes[key] = StepFailed(f"{key}: {cause}")
                    self.say(f"{key} FAILED: {cause}")
        outcome = self.outcomes[key]
        if isinstance(outcome, StepFailed):
            raise outcome
        return outcome

    def start(self, key: str, command: Sequence[object], env: Env) -> Process:
        log = self.logs / f"{key}.txt"
        self.processes[key] = Process(command, log, self.limits, {**self.thread_bounds, **env})
        return self.processes[key]

    def reported(self, key: str, command: Sequence[object], env: Env) -> Report:
        """What the command writes for --report, with the time and memory that it took."""

        def step() -> Report:
            path = self.scratch / f"{key}.json"
            process = self.start(key, [*command, "--report", path], env)
            process.wait(path, statuses=(0, 1))  # results that differ are in the report
            return {**json.loads(path.read_text()), **process.usage, "log": str(process.log)}

        return self.once(key, step)

    def get_ready(self, key: str, command: Sequence[object], env: Env) -> None:
        """Starts a program that uses standby.py, and leaves it waiting."""

        def step() -> Report:
            ready, report = self.scratch / f"{key}.ready", self.scratch / f"{key}.json"
            process = self.start(key, [*command, "--wait", ready, "--report", report], env)
            process.wait(ready)
            return {}

        self.once(f"ready-{key}", step)

    def take_turn(self, key: str) -> Report:
        def step() -> Report:
            path = self.scratch / f"{key}.json"
            self.processes[key].send_line()
            self.processes[key].wait(path)
            return dict(json.loads(path.read_text()))

        return self.once(key, step)
