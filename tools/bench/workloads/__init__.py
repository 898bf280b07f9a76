"""The benchmark's models and inputs, as PyTorch builds them. Weights are seeded, not trained."""

from collections.abc import Callable
from functools import partial

import torch
from catalog import NORMS, ROW_WIDTHS

from . import attention, classifiers, decoder, detectors, loops, norms, scatters, selection
from .workload import Workload

BUILDERS = (
    *(selection.select_topk, selection.select_topk_sweep),
    *(selection.retinanet_post, selection.dynamo_post),
    *(detectors.retinanet, detectors.retinanet_batch, detectors.ssd_resnet34),
    *(detectors.faster_rcnn, detectors.faster_rcnn_800, detectors.faster_rcnn_any_size),
    *(detectors.mask_rcnn, detectors.mask_rcnn_800),
    *(classifiers.efficientnet_b0, classifiers.efficientnet_b0_batch8, classifiers.efficientnet_b7),
    *(classifiers.resnet50, classifiers.resnet50_batch8),
    *(classifiers.resnet50_batch, classifiers.resnet50_int8),
    *(attention.bert_base, attention.vit_b16, attention.rt_detr),
    *(attention.matching, attention.experts),
    *(scatters.pillars, scatters.graph_net, scatters.sort),
    *(scatters.graph_net_growth, scatters.sort_growth, scatters.cumsum, scatters.nonzero),
    *(loops.text_lines, loops.greedy_decode),
    *(decoder.decoder_fp16, decoder.decoder_int4),
)
WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{build.__name__: build for build in BUILDERS},
    **{f"{kind}_{n}": partial(norms.on_rows, kind, n) for kind in NORMS for n in ROW_WIDTHS},
}


def seeded(name: str) -> Workload:
    torch.manual_seed(0)
    with torch.no_grad():
        workload = WORKLOADS[name]()
    workload.module.eval()
    return workload
