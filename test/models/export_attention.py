# mypy: allow-subclassing-any, allow-untyped-decorators
"""Exports attention as users write it in PyTorch, through both of its exporters.

Each form lands in OUT_DIR/FORM_EXPORTER, in ONNX's test layout, with PyTorch's outputs. The
batch and the lengths are dynamic, and the data set has other sizes than the export saw. Needs
torch, onnx, onnxscript and onnxruntime.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from data_sets import write_data_set
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

HEADS, HEAD_WIDTH = 4, 8
WIDTH = HEADS * HEAD_WIDTH
TRACED = {"batch": 2, "queries": 6, "keys": 9}
TESTED = {"batch": 3, "queries": 5, "keys": 7}
EXPORTERS: dict[str, dict[str, Any]] = {
    "script": {"dynamo": False, "opset_version": 17},
    "dynamo": {"dynamo": True},
    "dynamo23": {"dynamo": True, "opset_version": 23},
}


@dataclass(frozen=True)
class Port:
    shape: tuple[int | str, ...]
    true_share: float | None = None  # of a boolean mask

    def sample(self, sizes: dict[str, int]) -> Tensor:
        shape = [sizes[size] if isinstance(size, str) else size for size in self.shape]
        if self.true_share is None:
            return torch.randn(shape)
        mask = torch.rand(shape) < self.true_share
        mask[..., 0] = self.true_share > 0.5  # every query sees the first key
        return mask

    def free_axes(self) -> dict[int, str]:
        return {axis: size for axis, size in enumerate(self.shape) if isinstance(size, str)}


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *tensors: Tensor) -> Tensor:
        return self.function(*tensors)


class SelfAttention(nn.Module):
    def __init__(self, need_weights: bool) -> None:
        super().__init__()
        self.layer = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        self.need_weights = need_weights
        for bias in (self.layer.in_proj_bias, self.layer.out_proj.bias):
            nn.init.normal_(bias, std=0.1)

    def forward(self, *tensors: Tensor) -> Any:
        x, *padding = tensors
        mixed, weights = self.layer(x, x, x, *padding, need_weights=self.need_weights)
        return (mixed, weights) if self.need_weights else mixed


def by_hand(q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None = None) -> Tensor:
    scores = q @ k.transpose(-2, -1) / HEAD_WIDTH**0.5
    if visible is not None:
        scores = scores.masked_fill(~visible, float("-inf"))
    return scores.softmax(-1) @ v


def heads(key_heads: int = HEADS) -> dict[str, Port]:
    keys = Port(("batch", key_heads, "keys", HEAD_WIDTH))
    return {"q": Port(("batch", HEADS, "queries", HEAD_WIDTH)), "k": keys, "v": keys}


def sdpa(**options: bool) -> nn.Module:
    return Function(partial(scaled_dot_product_attention, **options))


PAIRS = ("batch", 1, "queries", "keys")
VISIBLE = {"visible": Port(PAIRS, true_share=0.7)}
TOKENS = {"x": Port(("batch", "keys", WIDTH))}
PADDED = {**TOKENS, "padding": Port(("batch", "keys"), true_share=0.3)}
FORMS: dict[str, tuple[Callable[[], nn.Module], dict[str, Port]]] = {
    "sdpa": (sdpa, heads()),
    "sdpa_bool_mask": (sdpa, {**heads(), **VISIBLE}),
    "sdpa_additive_mask": (sdpa, {**heads(), "bias": Port(PAIRS)}),
    "sdpa_causal": (partial(sdpa, is_causal=True), heads()),
    "sdpa_grouped": (partial(sdpa, enable_gqa=True), heads(key_heads=2)),
    "mha": (partial(SelfAttention, False), TOKENS),
    "mha_padded": (partial(SelfAttention, False), PADDED),
    "mha_weights": (partial(SelfAttention, True), TOKENS),
    "mha_weights_padded": (partial(SelfAttention, True), PADDED),
    "by_hand": (partial(Function, by_hand), heads()),
    "by_hand_masked": (partial(Function, by_hand), {**heads(), **VISIBLE}),
}
REFUSED = {("sdpa_grouped", "script")}  # by PyTorch


def strip_metadata(file: Path) -> None:
    """Drops the stack traces, which hold the exporting machine's paths."""
    model = onnx.load(file)
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    onnx.save(model, file)


@torch.no_grad()
def export(form: str, exporter: str, folder: Path) -> None:
    torch.manual_seed(0)
    build, ports = FORMS[form]
    axes = {name: port.free_axes() for name, port in ports.items()}
    options = dict(EXPORTERS[exporter])
    if options["dynamo"]:
        options.update(dynamic_shapes=(tuple(axes.values()),), external_data=False, verbose=False)
    else:
        options.update(dynamic_axes=axes)
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "model.onnx"
    module, sizes = build().eval(), TRACED
    if isinstance(module, SelfAttention) and not options["dynamo"]:
        sizes = TESTED  # the older exporter fixes this layer's sizes
    traced = tuple(port.sample(sizes) for port in ports.values())
    torch.onnx.export(module, traced, file, input_names=list(ports), **options)
    strip_metadata(file)
    inputs = [port.sample(TESTED) for port in ports.values()]
    result = module(*inputs)
    outputs = result if isinstance(result, tuple) else (result,)
    write_data_set(
        folder / "test_data_set_0", map(Tensor.numpy, inputs), map(Tensor.numpy, outputs)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=list(EXPORTERS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.backends.mha.set_fastpath_enabled(False)  # the exporters cannot read the fused layer
    for exporter in options.exporters:
        for form in options.forms:
            if (form, exporter) not in REFUSED:
                export(form, exporter, options.out_dir / f"{form}_{exporter}")


if __name__ == "__main__":
    main()
