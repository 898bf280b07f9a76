#!/usr/bin/env python3
# mypy: allow-subclassing-any, allow-untyped-decorators
"""Export post-processing as users write it in PyTorch, through both of its exporters.

    make_spellings.py OUT_DIR [NAME ...]

Each lands in OUT_DIR/NAME_script and OUT_DIR/NAME_dynamo, in the ONNX test layout, with
onnxruntime's outputs for inputs of which many, a few and none pass. test/spellings is its output.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torchvision.ops import batched_nms, nms
from workloads.export import export
from workloads.workload import Workload

ANCHORS = 96
CLASSES = 5
THRESHOLD = 0.6
Tensors = tuple[Tensor, ...]


def at_most(limit: int, x: Tensor) -> int:
    """Give min(limit, len(x)) so that the exporter keeps it as a run-time value."""
    if torch.jit.is_tracing():
        count: int = torch.min(torch.tensor(limit), torch._shape_as_tensor(x)[0])
        return count
    return min(limit, x.shape[0])


def best(scores: Tensor, limit: int = 20) -> Tensors:
    return tuple(scores.topk(at_most(limit, scores)))


def where(mask: Tensor) -> Tensors:
    """Give torch.where(mask), which the newer exporter cannot translate as such."""
    if torch.jit.is_tracing():
        return tuple(torch.where(mask))
    cells = mask.nonzero()
    return tuple(cells[:, axis] for axis in range(mask.dim()))


class Compress(torch.autograd.Function):
    """x[mask] as other frameworks export it."""

    @staticmethod
    def forward(_context: Any, x: Tensor, mask: Tensor) -> Tensor:
        return x[mask]

    @staticmethod
    def symbolic(graph: Any, x: Any, mask: Any) -> Any:
        return graph.op("Compress", x, mask, axis_i=0)


def compress(boxes: Tensor, logits: Tensor) -> Tensors:
    scores = logits[:, 0].sigmoid()
    keep = scores > THRESHOLD
    top, order = best(Compress.apply(scores, keep))
    return Compress.apply(boxes, keep)[order], top


def row_mask(boxes: Tensor, logits: Tensor) -> Tensors:
    """One table of boxes and scores, of which a mask picks rows."""
    table = torch.cat([boxes, logits.sigmoid()], dim=1)
    table = table[table[:, 4] > THRESHOLD]
    return (table[best(table[:, 4])[1]],)


def cell_mask(boxes: Tensor, logits: Tensor) -> Tensors:
    """A mask over anchors and classes."""
    scores = logits.sigmoid()
    mask = scores > THRESHOLD
    cells = mask.nonzero()
    top, order = best(scores[mask])
    return boxes[cells[order, 0]], top, cells[order, 1]


def coordinate_pair(boxes: Tensor, logits: Tensor) -> Tensors:
    """The same, indexed by a pair of coordinate vectors."""
    scores = logits.sigmoid()
    anchors, labels = where(scores > THRESHOLD)
    top, order = best(scores[anchors, labels])
    return boxes[anchors][order], top, labels[order]


def gather_elements(boxes: Tensor, logits: Tensor) -> Tensors:
    """torch.gather with expanded indices after the top-k."""
    scores = logits[:, 0].sigmoid()
    keep = scores > THRESHOLD
    top, order = best(scores[keep])
    return boxes[keep].gather(0, order[:, None].expand(-1, 4)), top


def score_product(boxes: Tensor, logits: Tensor) -> Tensors:
    """Objectness times class score."""
    scores = (logits[:, 1:].sigmoid() * logits[:, :1].sigmoid()).flatten()
    at = where(scores > THRESHOLD**2)[0]
    top, order = best(scores[at])
    return boxes[at[order] // (CLASSES - 1)], top


def score_maximum(boxes: Tensor, logits: Tensor) -> Tensors:
    """Each anchor's best class, ranked by a sort and a slice."""
    scores, labels = logits.sigmoid().max(dim=1)
    keep = scores > THRESHOLD
    boxes, scores, labels = boxes[keep], scores[keep], labels[keep]
    order = scores.argsort(descending=True)[:20]
    return boxes[order], scores[order], labels[order]


def nms_alone(boxes: Tensor, logits: Tensor) -> Tensors:
    """NMS with no top-k before it."""
    scores = logits[:, 0].sigmoid()
    keep = scores > THRESHOLD
    boxes, scores = boxes[keep], scores[keep]
    kept = nms(boxes, scores, 0.5)[:10]
    return boxes[kept], scores[kept]


def topk_per_class(boxes: Tensor, logits: Tensor) -> Tensors:
    found = []
    for scores in logits.softmax(dim=1).unbind(dim=1):
        keep = scores > THRESHOLD / 2
        top, order = best(scores[keep], 8)
        found.append(torch.cat([boxes[keep][order], top[:, None]], dim=1))
    return (torch.cat(found),)


def detect(boxes: Tensor, logits: Tensor) -> Tensor:
    """Give rows of box, score and label for one image: threshold, top-k, and NMS by class."""
    scores = logits.sigmoid().flatten()
    at = where(scores > THRESHOLD)[0]
    top, order = best(scores[at], 40)
    at = at[order]
    boxes, labels = boxes[at // logits.shape[1]], at % logits.shape[1]
    kept = nms(boxes + 1000.0 * labels[:, None], top, 0.5)[:10]
    return torch.cat([boxes[kept], top[kept, None], labels[kept, None].float()], dim=1)


def four_images(boxes: Tensor, logits: Tensor) -> Tensors:
    return tuple(detect(boxes[image], logits[image]) for image in range(4))


def eighty_classes(boxes: Tensor, logits: Tensor) -> Tensors:
    """torchvision's NMS by class, on all that passes."""
    scores = logits.sigmoid()
    anchors, labels = where(scores > THRESHOLD)
    boxes, scores = boxes[anchors], scores[anchors, labels]
    if torch.jit.is_tracing():
        kept = batched_nms(boxes, scores, labels, 0.5)[:10]
    else:  # the newer exporter cannot follow the branches of batched_nms
        kept = nms(boxes + 1000.0 * labels[:, None], scores, 0.5)[:10]
    return boxes[kept], scores[kept], labels[kept]


def yolo_padded(boxes: Tensor, logits: Tensor) -> Tensors:
    """A YOLO tail: objectness, then the best class, NMS, and padding to ten rows."""
    x = torch.cat([boxes, logits.sigmoid()], dim=1)
    x = x[x[:, 4] > THRESHOLD]
    scores, labels = (x[:, 5:] * x[:, 4:5]).max(dim=1, keepdim=True)
    x = torch.cat([x[:, :4], scores, labels.float()], dim=1)[scores[:, 0] > THRESHOLD**2]
    x = x[x[:, 4].argsort(descending=True)[:40]]
    x = x[nms(x[:, :4] + 1000 * x[:, 5:], x[:, 4], 0.5)]
    return (torch.cat([x, torch.zeros(10, 6)])[:10],)


@dataclass
class Spelling:
    function: Callable[[Tensor, Tensor], Tensors]
    batch: Sequence[int] = ()
    anchors: int = ANCHORS
    classes: int = CLASSES
    exporters: Sequence[str] = ("script", "dynamo")

    def data_sets(self) -> list[Tensors]:
        """Make boxes and well separated logits, of which many, a few and none pass."""
        torch.manual_seed(0)
        corners = torch.randint(60, (*self.batch, self.anchors, 2)).float()
        boxes = torch.cat([corners, corners + 31], dim=-1)
        shape = torch.Size((*self.batch, self.anchors, self.classes))
        ranks = (torch.randperm(shape.numel()) / shape.numel()).view(shape)
        return [(boxes, ranks * spread + low) for spread, low in ((6, -3), (6, -5.4), (0.5, -3))]


SPELLINGS = (
    Spelling(compress, exporters=("script",)),
    Spelling(row_mask),
    Spelling(cell_mask),
    Spelling(coordinate_pair),
    Spelling(gather_elements),
    Spelling(score_product),
    Spelling(score_maximum),
    Spelling(nms_alone),
    Spelling(topk_per_class),
    Spelling(four_images, batch=(4,), anchors=32),
    Spelling(eighty_classes, anchors=12, classes=80),
    Spelling(yolo_padded),
)


class AsModule(nn.Module):
    def __init__(self, spelling: Spelling):
        super().__init__()
        self.function = spelling.function

    def forward(self, boxes: Tensor, logits: Tensor) -> Tensors:
        return self.function(boxes, logits)


def strip_metadata(path: Path) -> None:
    """Drop the stack traces, which hold the exporting machine's paths."""
    model = onnx.load(path)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, path)


def main() -> None:
    by_name = {spelling.function.__name__: spelling for spelling in SPELLINGS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(by_name))
    args = parser.parse_args()
    for name in args.names or by_name:
        module, data = AsModule(by_name[name]).eval(), by_name[name].data_sets()
        outputs = [f"output_{i}" for i in range(len(module(*data[0])))]
        for exporter in by_name[name].exporters:
            folder = args.out_dir / f"{name}_{exporter}"
            dynamo, opset = (True, 20) if exporter == "dynamo" else (False, 17)
            export(
                Workload(module, data, ("boxes", "logits"), outputs, opset=opset, dynamo=dynamo),
                folder,
            )
            strip_metadata(folder / "model.onnx")


if __name__ == "__main__":
    main()
