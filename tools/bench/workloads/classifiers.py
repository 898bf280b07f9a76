"""Convolutional image classifiers."""

# mypy: allow-subclassing-any, allow-untyped-decorators

from dataclasses import replace

import torch
import torchvision
from torch import nn

from .calibration import calibrate_batch_norm, photos
from .workload import Workload, plain


def classifier(net: nn.Module, size: int, batch: int = 1) -> Workload:
    calibrate_batch_norm(net)
    images = [(image - 0.45) / 0.225 for image in photos(size)]
    batches = [torch.cat((images * batch)[:batch])] if batch > 1 else images
    data = [(x,) for x in batches]
    return Workload(net, data, outputs=("logits",), opset=17)


def efficientnet_b0() -> Workload:
    """Depthwise and 1x1 convolutions with squeeze-and-excitation: bound by launches."""
    return classifier(torchvision.models.efficientnet_b0(), 224)


def efficientnet_b7() -> Workload:
    return classifier(torchvision.models.efficientnet_b7(), 600)


def resnet50() -> Workload:
    return classifier(torchvision.models.resnet50(), 224)


def efficientnet_b0_batch8() -> Workload:
    return classifier(torchvision.models.efficientnet_b0(), 224, batch=8)


def resnet50_batch8() -> Workload:
    return classifier(torchvision.models.resnet50(), 224, batch=8)


def resnet50_batch() -> Workload:
    one = resnet50()
    images = torch.cat([image for (image,) in one.data_sets]).repeat(43, 1, 1, 1)[:128]
    data = [(images,), (images[:1],)]
    return plain(one.module, data, ("images",), ("logits",), {"images": {0: "batch"}}, traced_on=1)


def resnet50_int8() -> Workload:
    return replace(resnet50_batch(), int8=True)
