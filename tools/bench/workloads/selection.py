"""Post-processing alone: thresholds, top-k and NMS."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import torch
import torchvision
from candidate_counts import CANDIDATE_COUNTS, SWEEP_COUNTS
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList

from .calibration import SCORE_THRESHOLD, THRESHOLD_LOGIT
from .workload import Workload

MLPERF_CLASSES = 264
MLPERF_GRIDS = (100, 50, 25, 13, 7)
MLPERF_ANCHORS = tuple(9 * grid * grid for grid in MLPERF_GRIDS)


def planted_logits(count: int) -> Tensor:
    """Background logits with `count` distinct, well separated ones above the threshold."""
    total = sum(MLPERF_ANCHORS) * MLPERF_CLASSES
    logits = (torch.randn(total) - 7).clamp_(max=THRESHOLD_LOGIT - 0.1)
    if count:
        # Dense in the low scores and sparse in the high ones, where top-k looks.
        rank = torch.arange(1, count + 1, dtype=torch.float64)
        values = 3 - (2.9 - THRESHOLD_LOGIT) * (rank / count) ** 0.4
        logits[torch.randperm(total)[:count]] = values.float()
    return logits.view(1, -1, MLPERF_CLASSES)


class SelectTopK(nn.Module):
    def forward(self, cls_logits: Tensor) -> tuple[Tensor, Tensor]:
        all_scores, all_indices = [], []
        for level in cls_logits.split(MLPERF_ANCHORS, dim=1):
            scores = torch.sigmoid(level[0]).flatten()
            keep = scores > SCORE_THRESHOLD
            indices = torch.where(keep)[0]
            best, order = scores[keep].topk(detection._utils._topk_min(indices, 1000, 0))
            all_scores.append(best)
            all_indices.append(indices[order])
        return torch.cat(all_scores), torch.cat(all_indices)


def select_topk() -> Workload:
    """The bare chain on five levels: sigmoid, threshold, nonzero, gathernd, topk, concat."""
    data = [(planted_logits(count),) for count in CANDIDATE_COUNTS]
    return Workload(SelectTopK(), data, ("cls_logits",), ("scores", "indices"))


def select_topk_sweep() -> Workload:
    """The same on more candidate counts, up to all passing; and last with all scores equal."""
    data = [(planted_logits(count),) for count in SWEEP_COUNTS]
    data.append((torch.ones_like(data[0][0]),))
    return Workload(SelectTopK(), data, ("cls_logits",), ("scores", "indices"))


class PostProcess(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        backbone = nn.Identity()
        backbone.out_channels = 4
        self.model = detection.RetinaNet(backbone, MLPERF_CLASSES)
        image = ImageList(torch.zeros(1, 3, 800, 800), [(800, 800)])
        grids = [torch.zeros(1, 1, grid, grid) for grid in MLPERF_GRIDS]
        self.register_buffer("anchors", self.model.anchor_generator(image, grids)[0])

    def forward(self, cls_logits: Tensor, bbox_regression: Tensor) -> tuple[Tensor, ...]:
        heads = {
            "cls_logits": list(cls_logits.split(MLPERF_ANCHORS, dim=1)),
            "bbox_regression": list(bbox_regression.split(MLPERF_ANCHORS, dim=1)),
        }
        anchors = [list(self.anchors.split(MLPERF_ANCHORS))]
        found = self.model.postprocess_detections(heads, anchors, [(800, 800)])[0]
        return found["boxes"], found["scores"], found["labels"]


def retinanet_post() -> Workload:
    """All of RetinaNet after its last convolution: the chain, box decoding and NMS."""
    deltas = 0.25 * torch.randn(1, sum(MLPERF_ANCHORS), 4)
    data = [(planted_logits(count), deltas) for count in CANDIDATE_COUNTS]
    return Workload(PostProcess(), data, ("cls_logits", "bbox_regression"))


class BestBoxes(nn.Module):
    def forward(self, all_boxes: Tensor, all_scores: Tensor) -> tuple[Tensor, Tensor]:
        keep = all_scores > 0.5
        boxes, scores = all_boxes[keep], all_scores[keep]
        scores, order = scores.topk(min(100, scores.shape[0]))
        kept = torchvision.ops.nms(boxes[order], scores, 0.5)[:20]
        return boxes[order][kept], scores[kept]


def dynamo_post() -> Workload:
    """Threshold, top-k and NMS as the newer exporter spells them."""
    corners = 200 * torch.rand(5000, 2)
    boxes = torch.cat([corners, corners + 30], dim=1)
    data = [(boxes, torch.randperm(5000) * top / 5000) for top in (1.0, 0.501, 0.4)]
    inputs, outputs = ("all_boxes", "all_scores"), ("boxes", "scores")
    return Workload(BestBoxes(), data, inputs, outputs, opset=20, dynamo=True)
