"""Gives seeded networks activations and candidate counts of a trained model's size."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import math
from collections.abc import Callable

import skimage.data
import torch
import torchvision
from torch import Tensor, nn

SCORE_THRESHOLD = 0.05
THRESHOLD_LOGIT = math.log(SCORE_THRESHOLD / (1 - SCORE_THRESHOLD))


def photos(height: int, width: int | None = None) -> list[Tensor]:
    loaders = (skimage.data.astronaut, skimage.data.coffee, skimage.data.chelsea)
    images = [torch.from_numpy(load()).permute(2, 0, 1)[None] / 255 for load in loaders]
    size = (height, width or height)
    return [nn.functional.interpolate(x, size, mode="bilinear") for x in images]


def calibrate_batch_norm(net: nn.Module) -> None:
    """Set running statistics from photographs; damp residual branches as training does."""
    for block in net.modules():
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            block.bn3.weight.fill_(0.2)
        elif isinstance(block, torchvision.models.resnet.BasicBlock):
            block.bn2.weight.fill_(0.2)
        elif getattr(block, "use_res_connect", False):
            norms = [m for m in block.modules() if isinstance(m, nn.BatchNorm2d)]
            norms[-1].weight.fill_(0.2)
    net.eval()
    for norm in net.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = None
            norm.train()
    net((torch.cat(photos(256)) - 0.45) / 0.225)
    net.eval()


def calibrate_layer(
    run: Callable[[], object], layer: nn.Module, spread: float, passing: float | None = None
) -> None:
    """Scale a layer's outputs to `spread`; shift them so `passing` of them beat the threshold."""
    seen: list[Tensor] = []
    layer.bias.zero_()
    hook = layer.register_forward_hook(lambda _m, _x, y: seen.append(y.flatten()))
    run()
    hook.remove()
    values = torch.cat(seen)
    scale = spread / values.std()
    layer.weight.mul_(scale)
    if passing is not None:
        cut = values.topk(max(1, int(passing * len(values)))).values[-1]
        layer.bias.fill_(THRESHOLD_LOGIT + 1e-2 - cut * scale)
