"""The commands that export a workload, and that run the driver and its peers on it."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx
from catalog import COMPILED, FP8, INT8, PRECISION_FLAGS, PUBLISHED, SCENES, SHAPES, Case
from steps import Report, Steps

HERE = Path(__file__).resolve().parent
OURS, OTHER = "ours", "other"


@dataclass(frozen=True)
class TorchPeer:
    """One process."""

    case: Case
    setups: tuple[str, ...]
    data_sets: tuple[int, ...]

    @property
    def key(self) -> str:
        kind = f"compiled-{self.data_sets[0]}" if COMPILED in self.setups else "eager"
        return f"torch-{kind}-{self.case.workload}"


def output_step(file: Path) -> float:
    """Of a model in QDQ form."""
    graph = onnx.load(file).graph
    (scale,) = (node.input[1] for node in graph.node if graph.output[0].name in node.output)
    (tensor,) = (tensor for tensor in graph.initializer if tensor.name == scale)
    return float(onnx.numpy_helper.to_array(tensor))


def cache_in(folder: Path) -> dict[str, str]:
    return {
        "DYNAGRAPH_CACHE_DIR": str(folder),
        "DYNAGRAPH_CACHE_LIMIT_MB": "16384",  # so that no row's kernels are dropped before its turn
        "CUDA_CACHE_PATH": str(folder / "cuda"),
    }


class Bench:
    def __init__(self, options: argparse.Namespace, steps: Steps) -> None:
        self.options, self.steps = options, steps
        self.drivers: dict[str, Path] = {OURS: options.driver}
        if options.other_driver:
            self.drivers[OTHER] = options.other_driver

    def exported(self, workload: str) -> Path:
        if workload == SHAPES:
            return HERE.parents[1] / "examples" / SHAPES
        folder, draft = Path(self.options.work / workload), self.steps.scratch / workload
        command: list[object] = [sys.executable, HERE / "make_models.py", draft.parent, workload]
        if any(case.workload == workload for case in PUBLISHED):
            command = [sys.executable, HERE / "fetch_model.py", draft, workload]
        if workload == SCENES:
            command = [sys.executable, HERE / "draw_scenes.py", draft, self.options.scenes]

        def export() -> Report:
            self.steps.start(f"export-{workload}", command, {}).wait(draft, statuses=(0,))
            draft.rename(folder)
            return {}

        if not folder.exists():
            self.steps.once(f"export-{workload}", export)
        return folder

    def iterations(self, case: Case) -> int:
        return int(min(self.options.iterations, case.most_runs or self.options.iterations))

    def timed_data(self, case: Case) -> Path:
        folder = self.exported(case.workload)
        return folder if len(case.sizes) > 1 else folder / f"test_data_set_{case.data_set or 0}"

    def drive(
        self,
        purpose: str,
        case: Case,
        words: Sequence[object],
        driver: str = OURS,
        cache: Path | None = None,
    ) -> Report:
        """`words` are the driver's command and the flags of that command."""
        lowered = PRECISION_FLAGS.get(case.precision, ())
        flags = [f"--{self.options.target}", *lowered]
        if case.precision in (INT8, FP8):
            flags += ["--calibration", str(self.exported(case.workload))]
        if self.options.target == "cpu":
            flags += ["--threads", str(self.options.threads)]
        env = cache_in(cache or self.options.work / f"cache-{driver}")
        if not case.vendor:
            env["DYNAGRAPH_DISABLE_SOLVERS"] = "vendor"
        names = [flag.removeprefix("--") for flag in lowered]
        parts = [purpose, case.workload, *names, *["own"] * (not case.vendor), driver]
        model = self.exported(case.workload) / "model.onnx"
        command = [self.drivers[driver], words[0], model, *flags, *words[1:]]
        return self.steps.reported("-".join(parts), command, env)

    def verify(self, case: Case, driver: str = OURS) -> Report:
        """This is also the compile that fills the kernel cache."""
        folder, check = self.exported(case.workload), case.check
        if case.steps:
            check = ("--rtol", 0, "--atol", case.steps * output_step(folder / "model.onnx"))
        if case.checked_set is not None:
            folder /= f"test_data_set_{case.checked_set}"
        words = ["verify", *check] if case.checked else ["run"]
        return self.drive("verify", case, [*words, "--data", folder], driver)

    def time(self, case: Case, driver: str = OURS, purpose: str = "time") -> Report:
        words = ["time", *["--mixed"] * case.mixed, "--data", self.timed_data(case)]
        return self.drive(purpose, case, [*words, "-n", self.iterations(case)], driver)

    def perf_listing(self, case: Case) -> str:
        words = ["perf", "--data", self.timed_data(case), "-n", min(10, self.iterations(case))]
        return Path(self.drive("perf", case, words)["log"]).read_text(errors="replace")

    def outputs(self, case: Case, data: str) -> Path:
        """The folder of our outputs for the data sets of the workload `data`."""
        folder = self.steps.scratch / f"outputs-{data}-{case.precision}"
        self.drive(
            "outputs", case, ["run", "--data", self.exported(data), "--save-outputs", folder]
        )
        return folder

    def standby_flags(self) -> list[object]:
        device = "cuda" if self.options.target == "gpu" else "cpu"
        return ["--device", device, "--repeats", self.options.iterations]

    def ready_python(self, case: Case) -> str:
        self.verify(case)
        command = [
            *(
                sys.executable,
                HERE / case.python[0],
                self.exported(case.workload),
                *case.python[1:],
            ),
            *("--target", self.options.target, *["--fp16"] * (case.precision == "fp16")),
            *self.standby_flags(),
        ]
        env = cache_in(self.options.work / f"cache-{OURS}")
        env["PYTHONPATH"] = str(self.options.package)
        self.steps.get_ready(case.name, command, env)
        return case.name

    def torch_peers(self, case: Case) -> list[TorchPeer]:
        """Each compile has a process of its own."""
        if self.options.no_torch:
            return []
        numbers = tuple(range(len(case.sizes)))
        eager = tuple(setup for setup in case.peers if setup != COMPILED)
        peers = [TorchPeer(case, eager, numbers)] if eager else []
        if COMPILED in case.peers and not self.options.no_torch_compile:
            peers += [TorchPeer(case, (COMPILED,), (number,)) for number in numbers]
        return peers

    def ready_torch(self, peer: TorchPeer) -> str:
        command = [
            *(sys.executable, HERE / "torch_peer.py", peer.case.workload),
            *("--setups", *peer.setups, "--data-sets", *peer.data_sets),
            *["--mixed"] * peer.case.mixed,
            *self.standby_flags(),
        ]
        if "accuracy" in self.options.sections and COMPILED not in peer.setups:
            command += ["--save-autocast", self.autocast_folder(peer.case)]
        cache = self.options.work / "cache-torch"
        self.steps.get_ready(peer.key, command, {"TORCHINDUCTOR_CACHE_DIR": str(cache)})
        return peer.key

    def autocast_folder(self, case: Case) -> Path:
        return self.steps.scratch / f"autocast-{case.workload}"

    def time_onnxruntime(self, case: Case, turn: int) -> Report:
        command = [
            *(
                sys.executable,
                HERE / "onnxruntime_peer.py",
                self.exported(case.workload) / "model.onnx",
                self.timed_data(case),
            ),
            *("--threads", self.options.threads, "--iterations", self.iterations(case)),
        ]
        return self.steps.reported(f"onnxruntime-{turn}-{case.workload}", command, {})
