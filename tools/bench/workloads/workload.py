"""What a workload is."""

# mypy: allow-subclassing-any, allow-untyped-decorators

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import onnx
from torch import Tensor, nn


@dataclass
class Workload:
    module: nn.Module
    data_sets: list[tuple[Tensor, ...]]
    inputs: Sequence[str] = ("images",)
    outputs: Sequence[str] = ("boxes", "scores", "labels")
    free_axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)  # of the inputs
    opset: int = 13
    as_mlperf: bool = True  # no constant folding, and a name for the number of detections
    dynamo: bool = False  # PyTorch's newer exporter, its default since 2.9
    scripted: bool = False  # has control flow that tracing would lose
    traced_on: int = 0  # the data set that the exporter runs
    int8: bool = False  # quantised to QDQ form after the export
    written: Callable[[], onnx.ModelProto] | None = None  # node by node, in place of the module


plain = partial(Workload, opset=18, as_mlperf=False)
