"""How good detections are, and how far two sets of them agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import onnx
from numpy.typing import NDArray

Array = NDArray[Any]

LEAST_SHARE = 0.9  # that of `verify --detections --fp16`


def read_array(stem: Path) -> Array:
    """From STEM.npy or STEM.pb."""
    if stem.with_suffix(".npy").exists():
        return numpy.asarray(numpy.load(stem.with_suffix(".npy")))
    return onnx.numpy_helper.to_array(onnx.load_tensor(str(stem.with_suffix(".pb"))))


@dataclass
class Detections:
    boxes: Array
    scores: Array
    labels: Array

    @staticmethod
    def read(folder: Path) -> "Detections":
        boxes, scores, labels = (read_array(folder / f"output_{k}") for k in range(3))
        return Detections(boxes.astype(float), scores.astype(float), labels)


def overlaps(box: Array, boxes: Array) -> Array:
    """The intersection over union of one box with each of many."""
    sides = numpy.minimum(box[2:], boxes[:, 2:]) - numpy.maximum(box[:2], boxes[:, :2])
    common = sides.clip(min=0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(axis=1) - common
    return numpy.asarray(common / union.clip(min=1e-12))


def pair_rows(found: Detections, wanted: Detections, iou: float, score_gap: float) -> Array:
    """Whether each found row, by falling score, gets a wanted one of its label to itself."""
    free = numpy.ones(len(wanted.labels), dtype=bool)
    paired = numpy.zeros(len(found.labels), dtype=bool)
    for row in numpy.argsort(-found.scores, kind="stable"):
        near = numpy.abs(wanted.scores - found.scores[row]) <= score_gap
        eligible = free & near & (wanted.labels == found.labels[row])
        fit = overlaps(found.boxes[row], wanted.boxes) * eligible
        if fit.max(initial=0) >= iou:
            free[fit.argmax()] = False
            paired[row] = True
    return paired


def matched_share(found: Sequence[Detections], wanted: Sequence[Detections]) -> float:
    """The rule of `verify --detections --fp16` less its masks, over several images."""
    pairs = list(zip(found, wanted, strict=True))
    matched = sum(int(pair_rows(a, b, iou=0.9, score_gap=0.04).sum()) for a, b in pairs)
    return matched / sum(max(len(a.labels), len(b.labels)) for a, b in pairs)


def average_precision(hits: Array, objects: int) -> float:
    """At COCO's 101 levels of recall, for hits in the order of falling score."""
    found = hits.cumsum()
    precision = numpy.append(found / numpy.arange(1, len(hits) + 1), 0)
    best_from_here = numpy.maximum.accumulate(precision[::-1])[::-1]
    reached = numpy.searchsorted(found / objects, numpy.linspace(0, 1, 101))
    return float(best_from_here[reached].mean())


def mean_average_precision(found: Sequence[Detections], truth: Sequence[Detections]) -> float:
    """COCO's mAP: the mean over classes, and over IoU thresholds from 0.5 to 0.95."""
    order = numpy.argsort(-numpy.concatenate([image.scores for image in found]), kind="stable")
    labels = numpy.concatenate([image.labels for image in found])[order]
    classes, counts = numpy.unique(numpy.concatenate([t.labels for t in truth]), return_counts=True)
    precisions = []
    for iou in numpy.linspace(0.5, 0.95, 10):
        by_image = [pair_rows(a, b, iou, numpy.inf) for a, b in zip(found, truth, strict=True)]
        hits = numpy.concatenate(by_image)[order]
        for label, objects in zip(classes, counts, strict=True):
            precisions.append(average_precision(hits[labels == label], objects))
    return float(numpy.mean(precisions))
