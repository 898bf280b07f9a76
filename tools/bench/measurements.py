"""Exports workloads and runs the driver and its peers. Each measurement is made once."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processes import Limits, Process, StepFailed

HERE = Path(__file__).resolve().parent
SHAPES = "retinanet_shapes"
SCENES = "scenes"
ANY_SIZE = "faster_rcnn_any_size"
# Near-equal scores are common in these, so their rows are compared as a set.
DETECTORS = ("retinanet", "ssd_resnet34", "faster_rcnn", ANY_SIZE, "mask_rcnn")
UNORDERED = (*DETECTORS, SHAPES, "select_topk_sweep")

Report = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    """One way to compile a workload."""

    workload: str
    fp16: bool = False
    vendor: bool = True  # whether cuDNN and cuBLASLt may be used

    def __str__(self) -> str:
        flag = " --fp16" if self.fp16 else ""
        return f"`{self.workload}{flag}`" + ("" if self.vendor else ", vendor libraries off")


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.began = time.monotonic()
        self.limits = Limits(self.began + options.time_limit, options.step_limit)
        self.cores = len(os.sched_getaffinity(0))
        self.scratch = Path(tempfile.mkdtemp(prefix="dynagraph-bench-"))
        self.cache = options.work / "cache"
        self.reports: dict[str, Report] = {}
        self.failures: dict[str, str] = {}
        self.processes: list[Process] = []
        self.peers: dict[str, Process] = {}
        for folder in (options.out / "logs", options.work):
            folder.mkdir(parents=True, exist_ok=True)

    def close(self) -> None:
        for process in self.processes:
            process.stop()
        shutil.rmtree(self.scratch)

    def start(self, key: str, command: Sequence[object], env: Mapping[str, str]) -> Process:
        print(f"[{time.monotonic() - self.began:4.0f} s] {key}", flush=True)
        log = self.options.out / "logs" / f"{key}.txt"
        self.processes.append(Process(command, log, self.limits, env))
        return self.processes[-1]

    def once(self, key: str, measure: Callable[[], Report]) -> Report:
        if key not in self.reports and key not in self.failures:
            try:
                self.reports[key] = measure()
            except StepFailed as failure:
                self.failures[key] = str(failure)
        if key in self.failures:
            raise StepFailed(self.failures[key])
        return self.reports[key]

    def folder(self, workload: str) -> Path:
        if workload == SHAPES:
            return HERE.parents[1] / "examples" / SHAPES
        return Path(self.options.work / workload)

    def prepare(self, workloads: Iterable[str], peers: Mapping[str, bool]) -> None:
        """Exports what is missing, and has the peers build and compile, all at once.

        `peers` says for each whether it needs torch.compile. Nothing is timed until all are ready.
        """
        missing = [name for name in sorted(workloads) if not self.folder(name).exists()]
        threads = max(1, 2 * self.cores // max(1, len(missing) + len(peers)))
        env = {"OMP_NUM_THREADS": str(min(threads, self.cores))}
        for name, compiled in peers.items():
            self.peers[name] = self.start(f"torch-{name}", self.peer_command(name, compiled), env)
        exports = {
            name: self.start(f"export-{name}", self.export_command(name), env) for name in missing
        }
        for name, export in exports.items():
            try:
                export.wait()
                shutil.move(self.scratch / name, self.folder(name))
            except StepFailed as failure:
                self.failures[f"export-{name}"] = str(failure)
        for name, peer in self.peers.items():
            # The failure is met again when the peer's figures are asked for.
            with suppress(StepFailed):
                peer.wait(until=self.scratch / f"{name}.ready")

    def export_command(self, name: str) -> list[object]:
        if name == SCENES:
            return [
                sys.executable,
                HERE / "draw_scenes.py",
                self.scratch / name,
                self.options.scenes,
            ]
        return [sys.executable, HERE / "make_models.py", self.scratch, name]

    def peer_command(self, name: str, compiled: bool) -> list[object]:
        return [
            *(sys.executable, HERE / "torch_peer.py", name, *["--compile"] * compiled),
            *("--repeats", min(20, self.options.iterations)),
            *("--wait", self.scratch / f"{name}.ready"),
            *("--report", self.scratch / f"torch-{name}.json"),
            *("--save-autocast", self.scratch / f"autocast-{name}"),
        ]

    def torch_ms(self, workload: str) -> dict[str, list[float]]:
        """For each of PyTorch's set-ups, the medians by data set."""

        def measure() -> Report:
            report = self.scratch / f"torch-{workload}.json"
            self.peers[workload].send_line()
            try:
                self.peers[workload].wait()
            except StepFailed as failure:
                if not report.exists():
                    raise
                self.failures[f"part of torch-{workload}"] = str(failure)
            return dict(json.loads(report.read_text()))

        if workload not in self.peers:
            raise StepFailed("not run")
        return dict(self.once(f"torch-{workload}", measure)["ms"])

    def autocast_outputs(self, workload: str) -> Path:
        self.torch_ms(workload)
        return self.scratch / f"autocast-{workload}"

    def reported(
        self, key: str, command: Sequence[object], env: Mapping[str, str], accepted: Sequence[int]
    ) -> Report:
        """What the command writes for --report, with its wall time and peak host memory."""

        def measure() -> Report:
            path = self.scratch / f"{key}.json"
            process = self.start(key, [*command, "--report", path], env)
            process.wait(accepted)
            usage = {"seconds": process.seconds, "peak_bytes": process.peak_bytes}
            return {**json.loads(path.read_text()), **usage}

        return self.once(key, measure)

    def drive(
        self, purpose: str, setup: Setup, words: Sequence[object], cache: Path | None = None
    ) -> Report:
        """Runs the driver. `words` are its command and the flags of that command."""
        if f"export-{setup.workload}" in self.failures:
            raise StepFailed("no export: " + self.failures[f"export-{setup.workload}"])
        model = self.folder(setup.workload) / "model.onnx"
        flags = [f"--{self.options.target}", *["--fp16"] * setup.fp16]
        if self.options.target == "cpu":
            flags += ["--threads", str(self.options.threads)]
        cache = cache or self.cache
        env = {"DYNAGRAPH_CACHE_DIR": str(cache), "CUDA_CACHE_PATH": str(cache / "cuda")}
        if not setup.vendor:
            env["DYNAGRAPH_DISABLE_SOLVERS"] = "vendor"
        key = f"{purpose}-{setup.workload}" + "-fp16" * setup.fp16 + "-own" * (not setup.vendor)
        command = [self.options.driver, words[0], model, *flags, *words[1:]]
        return self.reported(key, command, env, accepted=(0, 1))

    def first_data_set(self, setup: Setup) -> Path:
        return self.folder(setup.workload) / "test_data_set_0"

    def verify(self, setup: Setup, repeat: int = 0) -> Report:
        """On all data sets; or, with `repeat`, that many times on the first."""
        words: list[object] = ["verify", *["--detections"] * (setup.workload in UNORDERED)]
        if repeat:
            words += ["--repeat", repeat, "--data", self.first_data_set(setup)]
            return self.drive("repeat", setup, words)
        return self.drive("verify", setup, [*words, "--data", self.folder(setup.workload)])

    def time(self, setup: Setup, every_data_set: bool, purpose: str = "time") -> Report:
        data = self.folder(setup.workload) if every_data_set else self.first_data_set(setup)
        mixed = ["--mixed"] * (setup.workload == ANY_SIZE)
        words = ["time", *mixed, "--data", data, "-n", self.options.iterations]
        return self.drive(purpose, setup, words)

    def start_up(self, setup: Setup) -> tuple[Report, Report]:
        """From the file to the first result, with empty caches and then with those it left."""
        cache = self.scratch / "first-cache"
        cache.mkdir(exist_ok=True)
        words = ["run", "--data", self.first_data_set(setup)]
        cold, warm = (self.drive(purpose, setup, words, cache) for purpose in ("cold", "warm"))
        shutil.copytree(cache, self.cache, dirs_exist_ok=True)
        return cold, warm

    def outputs(self, setup: Setup, data: str) -> Path:
        """The folder of our outputs for the data sets of the workload `data`."""
        folder = self.scratch / f"outputs-{data}-{setup.fp16}"
        self.drive("outputs", setup, ["run", "--data", self.folder(data), "--save-outputs", folder])
        return folder

    def turns_with_onnxruntime(self, workload: str) -> list[tuple[Report, Report]]:
        """Our timings and its own. They alternate, since a shared processor's speed drifts."""
        command = [
            *(sys.executable, HERE / "onnxruntime_peer.py", self.folder(workload)),
            *("--threads", self.options.threads, "--iterations", self.options.iterations),
        ]
        return [
            (
                self.time(Setup(workload), every_data_set=False, purpose=f"time-{turn}"),
                self.reported(f"onnxruntime-{turn}-{workload}", command, {}, accepted=(0,)),
            )
            for turn in range(self.options.turns)
        ]
