"""The benchmark's rows: what each is, how it is checked, and its peers."""

from dataclasses import dataclass, replace

from candidate_counts import ALL_SCORES, CANDIDATE_COUNTS, SWEEP_COUNTS

SHAPES, SCENES = "retinanet_shapes", "scenes"
NORMS = {"softmax": "Softmax", "layer_norm": "Layer norm", "rms_norm": "RMS norm"}
ROW_WIDTHS = (64, 768, 50_257)

# PyTorch's set-ups, as torch_peer.py takes them.
FP32, TF32, AUTOCAST, FP16 = "fp32", "tf32", "autocast", "fp16"
COMPILED, READ, COPY, PADDED = "compiled", "read", "copy", "padded"

INT8, FP8 = "int8", "fp8, the rest in fp16"
PRECISION_FLAGS = {"fp16": ("--fp16",), INT8: ("--int8",), FP8: ("--fp8", "--fp16")}


@dataclass(frozen=True)
class Case:
    """One program, with a row for each size."""

    workload: str
    what: str
    sizes: tuple[str, ...]  # of the first data sets, which are timed; all are checked
    peers: tuple[str, ...] = ()
    precision: str = "fp16"  # a key of PRECISION_FLAGS, or else the model's own
    weights: str = "seeded"
    check: tuple[object, ...] = ()  # flags of `verify`
    checked: bool = True
    steps: int = 0  # the tolerance of a quantised output, in its steps
    mixed: bool = False  # the sizes are timed in turn
    most_runs: int | None = None  # for the slow ones
    vendor: bool = True  # whether cuDNN and cuBLASLt may be used
    python: tuple[str, ...] = ()  # the script that times it in place of the driver, and its flags
    data_set: int | None = None  # the only one to time, if not the first ones
    checked_set: int | None = None  # the only one to check, if not all
    suffix: str = ""  # tells apart the cases of one workload

    @property
    def name(self) -> str:
        return self.workload + self.suffix


# Near-equal scores are common in detectors, so their rows are compared as a set.
AS_SET = ("--detections",)
# What `verify --fp16` allows, for a model whose own type that is.
HALF = ("--rtol", 4e-2, "--atol", 4e-2)
NETWORK = (FP16, COMPILED)


def detector(workload: str, what: str, *sizes: str) -> Case:
    return Case(workload, what, sizes, (TF32, AUTOCAST), check=AS_SET)


def in_fp32(workload: str, what: str, *sizes: str) -> Case:
    return Case(workload, what, sizes, (FP32,), precision="fp32")


def calibrated(case: Case, precision: str) -> Case:
    """The workload's own data sets are the calibration data."""
    # Quantised, a detector with seeded weights finds other boxes, whatever runs it.
    checked = case.check != AS_SET or case.weights == "trained"
    suffix = "_" + precision.split(",")[0]
    return replace(case, precision=precision, peers=(), suffix=suffix, checked=checked)


def selection(workload: str, what: str, *sizes: str, peers: tuple[str, ...]) -> Case:
    return replace(in_fp32(workload, what, *sizes), peers=(FP32, *peers), weights="no")


def passing(counts: tuple[int, ...]) -> list[str]:
    return ["all pass" if count == ALL_SCORES else f"{count:,} pass" for count in counts]


def on_rows(kind: str, width: int) -> Case:
    # One rounding to fp16 apart. A softmax's values are far below the usual tolerance.
    check = ("--rtol", 2e-3, "--atol", 1e-7 if kind == "softmax" else 1e-4)
    what = f"{NORMS[kind]} of the sum of two inputs, 128 MiB together"
    return Case(
        f"{kind}_{width}",
        what,
        (f"rows of {width:,}",),
        (COPY, FP32),
        precision="fp32 between fp16 ends",
        weights="no" if kind == "softmax" else "seeded",
        check=check,
    )


CHAIN = "Threshold and top-k on 31.7 million scores"
SELECT = selection("select_topk", CHAIN, *passing(CANDIDATE_COUNTS), peers=(READ, PADDED))
SWEEP = replace(
    SELECT, workload="select_topk_sweep", sizes=(*passing(SWEEP_COUNTS), "all equal"), check=AS_SET
)
POST = selection(
    "retinanet_post",
    "RetinaNet's post-processing alone, on 31.7 million scores",
    *passing(CANDIDATE_COUNTS[:1]),
    peers=(READ,),
)
RETINANET = replace(
    detector("retinanet", "MLPerf's RetinaNet with post-processing, 264 classes", "800 x 800"),
    peers=(TF32, AUTOCAST, COMPILED),
)
RESNET = Case("resnet50", "ResNet-50", ("224 x 224",), NETWORK)
EFFICIENTNET = Case("efficientnet_b0", "EfficientNet-B0", ("224 x 224",), NETWORK)
SMALL_DETECTORS = (
    detector("ssd_resnet34", "SSD on ResNet-34, 21 classes", "300 x 300"),
    detector("faster_rcnn", "Faster R-CNN, 21 classes", "416 x 416"),
    replace(detector("mask_rcnn", "Mask R-CNN, 21 classes", "416 x 416"), most_runs=50),
)
DEFAULTS = "at torchvision's defaults, 91 classes"
FULL_DETECTORS = (
    detector("faster_rcnn_800", f"Faster R-CNN {DEFAULTS}", "800 x 1066"),
    replace(detector("mask_rcnn_800", f"Mask R-CNN {DEFAULTS}", "800 x 1066"), most_runs=50),
)
ANY_SIZE = detector(
    "faster_rcnn_any_size",
    "Faster R-CNN, 21 classes, three sizes in turn",
    *("375 x 500", "480 x 301", "200 x 640"),
)
RESNET_BATCH = Case("resnet50_batch", "ResNet-50, 224 x 224", ("128 images", "1 image"), NETWORK)
RESNET_INT8 = replace(
    RESNET_BATCH,
    workload="resnet50_int8",
    sizes=RESNET_BATCH.sizes[:1],
    peers=(),
    precision="int8 in QDQ form",
    steps=8,
)
RETINANET_BATCH = replace(
    RETINANET, workload="retinanet_batch", sizes=("8 x 800 x 800",), peers=(AUTOCAST, COMPILED)
)
BATCHES = (
    RETINANET_BATCH,
    calibrated(RETINANET_BATCH, INT8),
    RESNET_BATCH,
    RESNET_INT8,
    replace(EFFICIENTNET, workload="efficientnet_b0_batch8", sizes=("8 x 224 x 224",)),
)
EXPERTS = Case(
    "experts", "16 experts, two for each token", ("4,096 tokens", "4 tokens"), (AUTOCAST, FP16)
)
BERT = Case("bert_base", "BERT-base", ("1 x 128 tokens", "16 x 384, padded"), NETWORK)
TRANSFORMERS = (
    BERT,
    calibrated(BERT, FP8),
    Case("vit_b16", "ViT-B/16, 224 x 224", ("1 image", "32 images"), NETWORK),
    Case("rt_detr", "RT-DETR, 80 classes", ("640 x 640",), NETWORK, check=AS_SET),
    Case(
        "matching",
        "Attention between two sets of points that pass a threshold",
        ("about 2,000 a side", "about 300"),
        (AUTOCAST, FP16),
    ),
    EXPERTS,
)
IRREGULAR = tuple(
    replace(case, most_runs=20)
    for case in (
        in_fp32("pillars", "Unique and scatters on lidar points", "250,000 points", "30,000"),
        in_fp32("graph_net", "Message passing", "1.2 million edges", "10,000"),
        replace(in_fp32("sort", "Sort and running sum", "4 million keys", "128,000"), weights="no"),
        in_fp32("text_lines", "Two bidirectional LSTM layers", "200 steps"),
        in_fp32("greedy_decode", "A decoder in one Loop, 212 MB of weights a token", "64 tokens"),
    )
)
DECODERS = tuple(
    Case(
        name, "A decoder of Llama-3.2-1B's shape", ("1 token after 512",), (), precision, check=HALF
    )
    for name, precision in (
        ("decoder_fp16", "all in fp16"),
        ("decoder_int4", "4-bit weights, fp16"),
    )
)
SCANS = tuple(
    replace(in_fp32(workload, what, "64 million"), peers=(COPY, FP32), weights="no")
    for workload, what in (("cumsum", "CumSum"), ("nonzero", "NonZero with half passing"))
)
GROWTH = tuple(
    replace(case, most_runs=20)
    for case in (
        replace(
            in_fp32("sort_growth", "Sort and running sum", "4 million keys", "40 million"),
            weights="no",
        ),
        in_fp32("graph_net_growth", "Message passing", "1.2 million edges", "12 million"),
    )
)
TRAINED = Case(
    SHAPES, "A 1 MB RetinaNet", ("160 x 160",), precision="fp32", weights="trained", check=AS_SET
)


def on_cpu(case: Case, number: int = 0) -> Case:
    """In the model's own types, on one of its data sets."""
    precision = "fp32" if case.precision == "fp16" else case.precision
    size = (case.sizes[number],)
    return replace(case, precision=precision, sizes=size, data_set=number, checked_set=number)


def published(workload: str, what: str, size: str) -> Case:
    return on_cpu(Case(workload, what, (size,), weights="trained"))


PUBLISHED = (
    published("minilm", "all-MiniLM-L6-v2", "128 tokens"),
    # A value that rounds the other way is a whole step off, and a long input always has some:
    # on 128 tokens, onnxruntime with and without its optimisations differs by up to 0.2.
    replace(
        published("minilm_int8", "all-MiniLM-L6-v2", "128 tokens"),
        precision="int8 as published",
        checked_set=1,
    ),
    published("piper", "Piper's speech synthesis", "43 phonemes"),
    published("resnet18", "ResNet-18", "224 x 224"),
    published("detr", "DETR", "320 x 480"),
    published("vit", "ViT-B/16", "224 x 224"),
)
SECOND_IS_SMALLER = ("matching", "experts", "pillars", "graph_net", "sort")
ON_CPU = (
    *map(on_cpu, (TRAINED, POST, RETINANET, RESNET, EFFICIENTNET)),
    *(
        on_cpu(case, int(case.name in SECOND_IS_SMALLER))
        for case in (*TRANSFORMERS, *IRREGULAR)
        if not case.suffix
    ),
    on_cpu(RESNET_BATCH, 1),
    replace(on_cpu(RETINANET_BATCH), most_runs=1),
    on_cpu(replace(RESNET_INT8, sizes=RESNET_BATCH.sizes), 1),
    *PUBLISHED,
)

# In the order in which they run.
SECTIONS: dict[str, tuple[Case, ...]] = {
    "models": (
        RETINANET,
        calibrated(RETINANET, INT8),
        *FULL_DETECTORS,
        *SMALL_DETECTORS,
        RESNET,
        EFFICIENTNET,
    ),
    "transformers": TRANSFORMERS,
    "norms": tuple(on_rows(kind, width) for kind in NORMS for width in ROW_WIDTHS),
    "python": (
        replace(RESNET, what="ResNet-50, from Python", python=("python_run.py",), suffix="_python"),
        replace(
            RETINANET,
            what="RetinaNet, from Python",
            sizes=("CUDA tensors", "NumPy arrays"),
            peers=(),
            python=("python_run.py", *AS_SET, "--numpy"),
            suffix="_python",
        ),
    ),
    "provider": (
        replace(RETINANET, what="RetinaNet, from the driver", peers=(), suffix="_driver"),
        replace(
            RETINANET,
            what="RetinaNet, from Python through onnxruntime",
            peers=(),
            python=("provider_run.py",),
            suffix="_provider",
        ),
    ),
    "selection": (SELECT, POST),
    "candidates": (SWEEP,),
    "batch": BATCHES,
    "irregular": IRREGULAR,
    "decoders": DECODERS,
    "scans": SCANS,
    "growth": GROWTH,
    "mixed-sizes": (
        replace(ANY_SIZE, mixed=True),
        replace(
            ANY_SIZE,
            what="Faster R-CNN, 21 classes, from Python",
            sizes=("375 x 500 each time", "a new size near that each time"),
            peers=(),
            python=("python_run.py", *AS_SET, "--new-sizes"),
            suffix="_new",
        ),
    ),
    "own-kernels": (
        replace(
            RETINANET, what="RetinaNet without cuDNN and cuBLASLt", vendor=False, suffix="_own"
        ),
    ),
    "accuracy": (
        replace(TRAINED, precision="fp16"),
        calibrated(TRAINED, INT8),
        RETINANET,
        *FULL_DETECTORS,
        *SMALL_DETECTORS,
    ),
    "start-up": (RETINANET, EXPERTS, TRAINED),
    "same-bits": (SELECT, POST, RETINANET, *SMALL_DETECTORS, RESNET, EFFICIENTNET),
    "cpu": ON_CPU,
}
# These take a minute each, or suit another target.
ON_REQUEST = ("start-up", "same-bits", "cpu")
