"""A softmax or a norm on rows, with the residual and the conversions around it."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import torch
from torch import Tensor, nn

from .workload import Workload, plain

INPUT_BYTES = 128 << 20


class RmsNorm(nn.Module):
    """Written out, as language models have it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.weight


class AfterResidual(nn.Module):
    """Takes and gives fp16, and computes in fp32."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return self.layer(x.float() + residual.float()).half()


def on_rows(kind: str, width: int) -> Workload:
    layers = {
        "softmax": nn.Softmax(-1),
        "layer_norm": nn.LayerNorm(width),
        "rms_norm": RmsNorm(width),
    }
    for parameter in layers[kind].parameters():
        parameter.uniform_(0.5, 1.5)
    x, residual = torch.randn(2, INPUT_BYTES // (4 * width), width).half()
    return plain(AfterResidual(layers[kind]), [(x, residual)], ("x", "residual"), ("y",))
