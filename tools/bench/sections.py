"""The benchmark's tables: each row, its target, and how it is measured."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy
from candidate_counts import ALL_SCORES, CANDIDATE_COUNTS, SWEEP_COUNTS
from chart import line_chart
from detection_metrics import Detections, matched_share, mean_average_precision
from measurements import ANY_SIZE, DETECTORS, SCENES, SHAPES, Bench, Report, Setup
from processes import StepFailed

MIB = 1 << 20
SELECT, SWEEP, POST = Setup("select_topk"), Setup("select_topk_sweep"), Setup("retinanet_post")
RETINANET = Setup("retinanet", fp16=True)
CLASSIFIERS = ("resnet50", "efficientnet_b0")
EAGER, COMPILED, READ, TUNED = "eager", "compiled", "one read", "tuned"
PEER_NAMES = {
    EAGER: "PyTorch eager",
    COMPILED: "`torch.compile`",
    READ: "one read of the input",
    TUNED: "with them",
}


@dataclass(frozen=True)
class Row:
    label: str
    workloads: Sequence[str]  # the first is the one that --workloads selects it by
    cells: Callable[[Bench], Iterator[str]]  # those before a failure are kept
    torch: str = ""  # EAGER or COMPILED, if it needs that peer


@dataclass(frozen=True)
class Section:
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    finish: Callable[[Bench], None] | None = None


def met(condition: bool) -> str:
    return "met" if condition else "**missed**"


def check_text(report: Report) -> str:
    share = report.get("matched_share", 1)
    verdict = "right" if report["passed"] else "**DIFFER**"
    return verdict + (f" ({share:.1%} of rows match)" if share < 1 else "")


def our_run(bench: Bench, setup: Setup, data_set: int) -> Report:
    """Checks before it times, so that a wrong result is never timed unnoticed."""
    bench.verify(setup)
    every_data_set = setup in (SELECT, SWEEP, POST) or setup.workload == ANY_SIZE
    return dict(bench.time(setup, every_data_set)["runs"][data_set])


def peer_ms(bench: Bench, setup: Setup, peer: str, data_set: int) -> float:
    if peer == TUNED:
        return float(our_run(bench, Setup(setup.workload, setup.fp16), data_set)["median_ms"])
    times = bench.torch_ms(setup.workload)
    if peer == EAGER:
        return min(ms[data_set] for label, ms in times.items() if label.startswith(EAGER))
    if peer not in times:
        raise StepFailed("not run")
    return times[peer][0]


@dataclass(frozen=True)
class Race:
    """Our time beside a peer's."""

    setup: Setup
    peer: str
    speedup: float | None = None  # the target
    launches: int | None = None  # the most allowed
    data_set: int = 0
    note: str = ""

    def row(self) -> Row:
        torch = {COMPILED: COMPILED, TUNED: ""}.get(self.peer, EAGER)
        label = f"{self.setup}, {self.note}" if self.note else str(self.setup)
        return Row(label, [self.setup.workload], self.cells, torch)

    def cells(self, bench: Bench) -> Iterator[str]:
        yield check_text(bench.verify(self.setup))
        run = our_run(bench, self.setup, self.data_set)
        launches = run["kernel_launches"]
        limit = (
            f" (at most {self.launches}: {met(launches <= self.launches)})" if self.launches else ""
        )
        yield f"{launches}{limit}"
        yield str(run["host_syncs"])
        yield f"{run['device_bytes'] / MIB:.0f}"
        yield f"{run['median_ms']:.3f}"
        theirs = peer_ms(bench, self.setup, self.peer, self.data_set)
        yield f"{theirs:.3f}, {PEER_NAMES[self.peer]}"
        speedup = theirs / run["median_ms"]
        yield f"{speedup:.2f}"
        yield f"{self.speedup:.3g}: {met(speedup >= self.speedup)}" if self.speedup else ""


def races(
    title: str, all_races: Sequence[Race], finish: Callable[[Bench], None] | None = None
) -> Section:
    columns = (
        "Outputs",
        "Launches",
        "Host syncs",
        "Device MiB",
        "ms",
        "Peer's ms",
        "Speed-up",
        "Target",
    )
    return Section(title, columns, [race.row() for race in all_races], finish)


ALL_PASSING = SWEEP_COUNTS.index(ALL_SCORES)
SELECTION = [
    Race(SELECT, READ, 1, launches=8, note="10,000 candidates"),
    Race(SELECT, EAGER, 8, note="10,000 candidates"),
    Race(SELECT, READ, 1 / 2, data_set=CANDIDATE_COUNTS.index(10**6), note="1,000,000 candidates"),
    Race(SWEEP, READ, 1 / 6, data_set=ALL_PASSING, note="all passing"),
    Race(POST, READ, 1 / 2.5, launches=20),
    Race(POST, EAGER, 20),
]
MODELS = [
    Race(RETINANET, COMPILED, 1.15, note="beside the peer's network alone"),
    Race(RETINANET, EAGER),
    Race(Setup("ssd_resnet34", fp16=True), EAGER, 20),
    Race(Setup("faster_rcnn", fp16=True), EAGER, 12),
    Race(Setup("mask_rcnn", fp16=True), EAGER, 8),
    Race(Setup("resnet50", fp16=True), COMPILED, 1.3),
    Race(Setup("efficientnet_b0", fp16=True), COMPILED, 1.5),
]
OWN_KERNELS = [Race(Setup("retinanet", fp16=True, vendor=False), TUNED, 1 / 2.5)]
BATCHES = [Race(Setup(f"{name}_batch8", fp16=True), EAGER) for name in CLASSIFIERS]
MIXED_SIZES = [
    Race(Setup(ANY_SIZE, fp16=True), EAGER, data_set=number, note=size)
    for number, size in enumerate(("375x500", "480x301", "200x640"))
]


def candidate_races() -> list[Race]:
    counted = sorted(
        (count, number, setup.workload)
        for setup, counts in ((SELECT, CANDIDATE_COUNTS), (SWEEP, SWEEP_COUNTS))
        for number, count in enumerate(counts)
    )
    by_count = [
        Race(
            Setup(name), EAGER, data_set=number, note="all" if count == ALL_SCORES else f"{count:,}"
        )
        for count, number, name in counted
    ]
    return [*by_count, Race(SWEEP, EAGER, data_set=len(SWEEP_COUNTS), note="all, equal")]


def draw_candidates(bench: Bench) -> None:
    points = candidate_races()
    series = {"dynagraph": [our_run(bench, p.setup, p.data_set)["median_ms"] for p in points]}
    for peer in (EAGER, READ) if bench.peers else ():
        series[PEER_NAMES[peer]] = [peer_ms(bench, p.setup, peer, p.data_set) for p in points]
    title = f"Threshold and top-k on 31.7 million scores, {bench.verify(SELECT)['target']}"
    chart = line_chart(title, [point.note for point in points], series)
    (bench.options.out / "candidates.svg").write_text(chart, encoding="utf-8")


def start_up_cells(bench: Bench) -> Iterator[str]:
    cold, warm = bench.start_up(RETINANET)
    yield f"{cold['seconds']:.1f} (at most 30: {met(cold['seconds'] <= 30)})"
    yield f"{warm['seconds']:.1f} (at most 3: {met(warm['seconds'] <= 3)})"
    mib = warm["device_bytes"] / MIB
    yield f"{mib:.0f} (at most 1024: {met(mib <= 1024)})"


def same_bits_cells(setup: Setup, bench: Bench) -> Iterator[str]:
    yield str(bench.options.repeats)
    yield "yes" if bench.verify(setup, bench.options.repeats)["repeatable"] else "**NO**"


def map_cells(bench: Bench) -> Iterator[str]:
    scenes = sorted(bench.folder(SCENES).glob("test_data_set_*"))
    stored = [numpy.load(scene / "truth.npz") for scene in scenes]
    truth = [Detections(t["boxes"], numpy.ones(len(t["labels"])), t["labels"]) for t in stored]

    def precision(fp16: bool) -> float:
        folder = bench.outputs(Setup(SHAPES, fp16), SCENES)
        return mean_average_precision([Detections.read(folder / s.name) for s in scenes], truth)

    half, full = precision(fp16=True), precision(fp16=False)
    yield f"mAP {half:.4f} on {len(scenes)} drawn scenes"
    yield f"{full:.4f} in fp32"
    yield f"99% of it: {met(half >= 0.99 * full > 0)}"


def matched_cells(workload: str, bench: Bench) -> Iterator[str]:
    folder = bench.outputs(Setup(workload, fp16=True), workload)
    data_sets = sorted(bench.folder(workload).glob("test_data_set_*"))
    wanted = [Detections.read(data_set) for data_set in data_sets]
    ours = matched_share([Detections.read(folder / d.name) for d in data_sets], wanted)
    yield f"{ours:.1%} of onnxruntime's rows"
    folder = bench.autocast_outputs(workload)
    theirs = matched_share([Detections.read(folder / d.name) for d in data_sets], wanted)
    yield f"{theirs:.1%} with PyTorch autocast"
    yield f"at most 3 points below: {met(ours >= theirs - 0.03)}"


def cpu_cells(workload: str, target: float | None, bench: Bench) -> Iterator[str]:
    yield check_text(bench.verify(Setup(workload)))
    turns = bench.turns_with_onnxruntime(workload)
    sides = list(zip(*turns, strict=True))
    for reports in sides:
        yield f"{median(report['median_ms'] for report in reports):.1f}"
    speedups = [theirs["median_ms"] / ours["median_ms"] for ours, theirs in turns]
    yield f"{median(speedups):.2f} ({min(speedups):.2f} to {max(speedups):.2f})"
    yield f"{target}: {met(median(speedups) >= target)}" if target else ""
    our_peak, their_peak = (max(report["peak_bytes"] for report in reports) for reports in sides)
    yield f"{our_peak / MIB:.0f}"
    verdict = f": {met(our_peak <= their_peak)}" * (workload == "retinanet")
    yield f"{their_peak / MIB:.0f}{verdict}"


CPU_TARGETS = {SHAPES: None, "retinanet_post": 3, "retinanet": 1, **dict.fromkeys(CLASSIFIERS, 0.9)}
REPEATED = dict.fromkeys([SELECT, POST, *(race.setup for race in MODELS)])

# In the order in which they run. Start-up comes before all else that would compile its kernels.
SECTIONS = {
    "selection": races("Selection", SELECTION),
    "start-up": Section(
        "From the ONNX file to the first result",
        ("Seconds, empty caches", "Seconds, warm caches", "Device MiB"),
        [Row(str(RETINANET), [RETINANET.workload], start_up_cells)],
    ),
    "models": races("Whole models", MODELS),
    "candidates": races(
        "Time against the number of candidates", candidate_races(), draw_candidates
    ),
    "accuracy": Section(
        "Accuracy in fp16",
        ("dynagraph", "Beside", "Target"),
        [Row(f"`{SHAPES}`", [SHAPES, SCENES], map_cells)]
        + [
            Row(f"`{name}`", [name], partial(matched_cells, name), EAGER)
            for name in DETECTORS
            if name != ANY_SIZE
        ],
    ),
    "own-kernels": races("With our own kernels alone", OWN_KERNELS),
    "batch": races("Batch 8", BATCHES),
    "mixed-sizes": races("Three image sizes in turn, from one compile", MIXED_SIZES),
    "same-bits": Section(
        "Repeatability",
        ("Runs", "Same bits"),
        [Row(str(setup), [setup.workload], partial(same_bits_cells, setup)) for setup in REPEATED],
    ),
    "cpu": Section(
        "Beside onnxruntime's CPU provider, with the same threads",
        ("Outputs", "ms", "Peer's ms", "Speed-up", "Target", "Peak MiB", "Peer's, with Python"),
        [
            Row(f"`{name}`", [name], partial(cpu_cells, name, target))
            for name, target in CPU_TARGETS.items()
        ],
    ),
}
