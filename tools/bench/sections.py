"""How each kind of row is prepared and measured. A measurement fills the row's record."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy
from catalog import COMPILED, SCENES, SHAPES, Case
from detection_metrics import Detections, matched_share, mean_average_precision
from measurements import OTHER, OURS, Bench
from processes import StepFailed
from steps import Job, Report

FIGURES = ("median_ms", "kernel_launches", "host_syncs", "device_bytes")
# The longest jobs start first, so that all end at about the same time.
TORCH_COMPILE, EXPORT_AND_COMPILE, TORCH_EAGER, SHORT = range(4)

Jobs = Iterator[tuple[int, Job]]


@dataclass(frozen=True)
class Method:
    prepare: Callable[[Bench, Case], Jobs]  # these run in parallel
    measure: Callable[[Bench, Case, Report], None]  # this runs alone


@contextmanager
def optional(failures: list[str]) -> Iterator[None]:
    """The rest of the row is still worth having if this fails."""
    try:
        yield
    except StepFailed as failure:
        failures.append(str(failure))


def note_program(record: Report, report: Report, driver: str = OURS) -> None:
    if driver == OURS:
        record["machine"] = report["target"]
    record["versions"][driver] = f"dynagraph {report['version']}"


def check_of(report: Report) -> Report:
    return {key: report[key] for key in ("passed", "matched_share") if key in report}


def prepare_check(bench: Bench, case: Case) -> Jobs:
    yield EXPORT_AND_COMPILE, partial(bench.verify, case)


def prepare_speed(bench: Bench, case: Case) -> Jobs:
    yield from prepare_check(bench, case)
    if case.python:
        yield SHORT, partial(bench.ready_python, case)
    elif OTHER in bench.drivers:
        yield SHORT, partial(bench.verify, case, OTHER)
    for peer in bench.torch_peers(case):
        order = TORCH_COMPILE if COMPILED in peer.setups else TORCH_EAGER
        yield order, partial(bench.ready_torch, peer)


def time_driver(bench: Bench, case: Case, driver: str, record: Report) -> None:
    checked = bench.verify(case, driver)
    note_program(record, checked, driver)
    runs = bench.time(case, driver)["runs"][: len(case.sizes)]
    record[driver] = {**check_of(checked), "runs": [{k: run[k] for k in FIGURES} for run in runs]}


def time_python(bench: Bench, case: Case, record: Report) -> None:
    report = bench.steps.take_turn(bench.ready_python(case))
    if report["failures"]:
        raise StepFailed(f"{case.name}: {report['failures']}")
    checked = bench.verify(case)
    note_program(record, checked)
    runs = [{**checked["runs"][0], "median_ms": ms} for ms in report["ms"]["dynagraph"].values()]
    record[OURS] = {"passed": report["passed"], "runs": [{k: r[k] for k in FIGURES} for r in runs]}


def measure_speed(bench: Bench, case: Case, record: Report) -> None:
    if case.python:
        time_python(bench, case, record)
    else:
        with optional(record["failures"]):
            time_driver(bench, case, OURS, record)
        if OTHER in bench.drivers:
            with optional(record.setdefault("other_failures", [])):
                time_driver(bench, case, OTHER, record)
    record["peers"] = {}
    for peer in bench.torch_peers(case):
        with optional(record["failures"]):
            report = bench.steps.take_turn(bench.ready_torch(peer))
            record["versions"]["peer"] = report["version"]
            record["failures"] += [f"{peer.key}, {k}: {v}" for k, v in report["failures"].items()]
            for label, times in report["ms"].items():
                record["peers"].setdefault(label, {}).update(times)


def prepare_accuracy(bench: Bench, case: Case) -> Jobs:
    yield SHORT, partial(outputs_after_check, bench, case)
    if case.workload == SHAPES:
        yield SHORT, partial(outputs_after_check, bench, replace(case, precision="fp32"))
    for peer in bench.torch_peers(case)[:1]:
        yield SHORT, partial(bench.ready_torch, peer)


def outputs_after_check(bench: Bench, case: Case) -> Path:
    bench.verify(case)
    return bench.outputs(case, SCENES if case.workload == SHAPES else case.workload)


def measure_precision(bench: Bench, case: Case, record: Report) -> None:
    scenes = sorted(bench.exported(SCENES).glob("test_data_set_*"))
    stored = [numpy.load(scene / "truth.npz") for scene in scenes]
    truth = [Detections(t["boxes"], numpy.ones(len(t["labels"])), t["labels"]) for t in stored]

    def precision(name: str) -> float:
        folder = outputs_after_check(bench, replace(case, precision=name))
        return mean_average_precision([Detections.read(folder / s.name) for s in scenes], truth)

    record[OURS] = {
        "scenes": len(scenes),
        "map": precision(case.precision),
        "fp32": precision("fp32"),
    }


def measure_accuracy(bench: Bench, case: Case, record: Report) -> None:
    note_program(record, bench.verify(case))
    if case.workload == SHAPES:
        return measure_precision(bench, case, record)
    data_sets = sorted(bench.exported(case.workload).glob("test_data_set_*"))
    wanted = [Detections.read(data_set) for data_set in data_sets]

    def share(folder: Path) -> float:
        return matched_share([Detections.read(folder / d.name) for d in data_sets], wanted)

    record[OURS] = {"share": share(outputs_after_check(bench, case))}
    for peer in bench.torch_peers(case)[:1]:
        bench.ready_torch(peer)
        record["autocast"] = share(bench.autocast_folder(case))


def prepare_export(bench: Bench, case: Case) -> Jobs:
    yield EXPORT_AND_COMPILE, partial(bench.exported, case.workload)


def measure_start_up(bench: Bench, case: Case, record: Report) -> None:
    """From the file to the first result, with empty caches and then with those it left."""
    words = ["run", "--data", bench.exported(case.workload) / "test_data_set_0"]
    for driver in bench.drivers:
        cache = bench.steps.scratch / f"first-cache-{case.name}-{driver}"
        cache.mkdir()
        cold, warm = (bench.drive(when, case, words, driver, cache) for when in ("cold", "warm"))
        note_program(record, warm, driver)
        record[driver] = {
            "cold_seconds": cold["seconds"],
            "cold_cpu_seconds": cold["cpu_seconds"],
            "warm_seconds": warm["seconds"],
        }


def measure_same_bits(bench: Bench, case: Case, record: Report) -> None:
    data = bench.exported(case.workload) / "test_data_set_0"
    words = ["verify", *case.check, "--repeat", bench.options.repeats, "--data", data]
    report = bench.drive("repeat", case, words)
    note_program(record, report)
    record[OURS] = {
        **check_of(report),
        "repeats": bench.options.repeats,
        "repeatable": report["repeatable"],
    }


def measure_on_cpu(bench: Bench, case: Case, record: Report) -> None:
    """We and onnxruntime alternate, since a shared processor's speed drifts."""
    checked = bench.verify(case)
    note_program(record, checked)
    ours, theirs = [], []
    for turn in range(bench.options.turns):
        ours.append(bench.time(case, purpose=f"time-{turn}"))
        theirs.append(bench.time_onnxruntime(case, turn))
    record["versions"]["peer"] = f"{theirs[0]['version']}, --threads {bench.options.threads}"
    for side, reports in ((OURS, ours), ("onnxruntime", theirs)):
        peak = max(report["peak_bytes"] for report in reports)
        record[side] = {"ms": median(report["median_ms"] for report in reports), "peak_bytes": peak}
    ratios = [b["median_ms"] / a["median_ms"] for a, b in zip(ours, theirs, strict=True)]
    record[OURS].update(check_of(checked), speedup=[median(ratios), min(ratios), max(ratios)])


SPEED = Method(prepare_speed, measure_speed)
METHODS = {
    "accuracy": Method(prepare_accuracy, measure_accuracy),
    "start-up": Method(prepare_export, measure_start_up),
    "same-bits": Method(prepare_check, measure_same_bits),
    "cpu": Method(prepare_check, measure_on_cpu),
}
