"""A decoder of Llama-3.2-1B's shape, in the form that onnxruntime's model builder writes."""

from dataclasses import dataclass
from typing import Any

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from .workload import Workload

WIDTH, INNER, WORDS, LAYERS = 2048, 8192, 128_256, 16
HEADS, CACHED_HEADS, HEAD_WIDTH = 32, 8, 64
PLACES, CACHED = 4096, 512
BLOCK = 32  # of weights that share a scale
MICROSOFT = "com.microsoft"
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
INPUTS = ("input_ids", "attention_mask", *(f"past_key_values.{name}" for name in CACHES))
OUTPUTS = ("logits", *(f"present.{name}" for name in CACHES))


@dataclass
class Decoder:
    packed: bool

    def __post_init__(self) -> None:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        empty = onnx.GraphProto(name="decoder")
        self.whole = helper.make_model(empty, opset_imports=opsets, ir_version=10)
        self.graph = self.whole.graph

    def constant(self, value: Tensor) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(value.numpy(), name))
        return name

    def node(self, kind: str, *inputs: str, to_names: tuple[str, ...] = (), **rest: Any) -> str:
        name = f"{kind}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, inputs, to_names or [name], name, **rest))
        return to_names[0] if to_names else name

    def weights(self, rows: int, depth: int, spread: float) -> list[str]:
        """Codes and scales, or else what a product or a gather reads in half precision."""
        if not self.packed:
            return [
                self.constant(torch.empty(rows, depth, dtype=torch.half).uniform_(-spread, spread))
            ]
        codes = torch.randint(256, (rows, depth // 2), dtype=torch.uint8)
        scales = (torch.rand(rows, depth // BLOCK) + 0.5) * spread / 8
        # Codes lie half a step below zero on average; scales of both signs cancel that.
        scales[:, ::2] *= -1
        return [self.constant(codes), self.constant(scales.half())]

    def embed(self, tokens: str) -> str:
        table, *scales = self.weights(WORDS, WIDTH, 1)
        if not self.packed:
            return self.node("Gather", table, tokens)
        layout: dict[str, Any] = {"bits": 4, "block_size": BLOCK, "domain": MICROSOFT}
        return self.node("GatherBlockQuantized", table, tokens, *scales, **layout)

    def dense(self, x: str, depth: int, width: int, *to_names: str) -> str:
        if not self.packed:
            return self.node(
                "MatMul", x, *self.weights(depth, width, depth**-0.5), to_names=to_names
            )
        weights = self.weights(width, depth, depth**-0.5)
        self.graph.initializer[-2].dims[1:] = [depth // BLOCK, BLOCK // 2]
        layout = {"K": depth, "N": width, "bits": 4, "block_size": BLOCK, "domain": MICROSOFT}
        return self.node("MatMulNBits", x, *weights, to_names=to_names, **layout)

    def gain(self) -> str:
        return self.constant((torch.rand(WIDTH) + 0.5).half())

    def add_and_norm(self, residual: str, x: str) -> tuple[str, str]:
        total = f"sum{len(self.graph.node)}"
        names = (f"normal_{total}", "", "", total)
        kind, inputs = "SkipSimplifiedLayerNormalization", (residual, x, self.gain())
        return total, self.node(kind, *inputs, to_names=names, epsilon=1e-5, domain=MICROSOFT)

    def positions(self) -> list[str]:
        """The inputs of GroupQueryAttention from the lengths on."""
        one = self.constant(torch.tensor([1]))
        last = self.node("Sub", self.node("ReduceSum", "attention_mask", one, keepdims=0), one)
        shape = self.node("Shape", "attention_mask")
        total = self.node("Gather", shape, self.constant(torch.tensor(1)))
        rates = 500_000 ** -(torch.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
        angles = torch.outer(torch.arange(PLACES), rates)
        lengths = [self.node("Cast", length, to=TensorProto.INT32) for length in (last, total)]
        return [*lengths, self.constant(angles.cos().half()), self.constant(angles.sin().half())]

    def attend(self, x: str, layer: int, positions: list[str]) -> str:
        qkv = self.dense(x, WIDTH, (HEADS + 2 * CACHED_HEADS) * HEAD_WIDTH)
        past, present = INPUTS[2 + 2 * layer :][:2], OUTPUTS[1 + 2 * layer :][:2]
        seen = self.node(
            "GroupQueryAttention",
            *(qkv, "", "", *past, *positions),
            to_names=(f"seen{layer}", *present),
            num_heads=HEADS,
            kv_num_heads=CACHED_HEADS,
            do_rotary=1,
            domain=MICROSOFT,
        )
        return self.dense(seen, WIDTH, WIDTH)

    def feed_forward(self, x: str) -> str:
        gate, up = self.dense(x, WIDTH, INNER), self.dense(x, WIDTH, INNER)
        opening = self.node("Mul", gate, self.node("Sigmoid", gate))
        return self.dense(self.node("Mul", opening, up), INNER, WIDTH)

    def model(self) -> onnx.ModelProto:
        residual, positions = self.embed("input_ids"), self.positions()
        x = self.node("SimplifiedLayerNormalization", residual, self.gain(), epsilon=1e-5)
        for layer in range(LAYERS):
            residual, x = self.add_and_norm(residual, self.attend(x, layer, positions))
            residual, x = self.add_and_norm(residual, self.feed_forward(x))
        self.dense(x, WIDTH, WORDS, "logits")

        port, half = helper.make_tensor_value_info, TensorProto.FLOAT16
        self.graph.input.append(port("input_ids", TensorProto.INT64, ["batch", "length"]))
        self.graph.input.append(port("attention_mask", TensorProto.INT64, ["batch", "total"]))
        self.graph.output.append(port("logits", half, ["batch", "length", WORDS]))
        for past, present in zip(INPUTS[2:], OUTPUTS[1:], strict=True):
            self.graph.input.append(port(past, half, ["batch", CACHED_HEADS, "past", HEAD_WIDTH]))
            self.graph.output.append(
                port(present, half, ["batch", CACHED_HEADS, "total", HEAD_WIDTH])
            )
        return self.whole


def decoder(packed: bool) -> Workload:
    caches = (torch.randn(1, CACHED_HEADS, CACHED, HEAD_WIDTH).half() for _ in CACHES)
    data = (torch.tensor([[17]]), torch.ones(1, CACHED + 1, dtype=torch.int64), *caches)
    return Workload(nn.Identity(), [data], INPUTS, OUTPUTS, written=Decoder(packed).model)


def decoder_fp16() -> Workload:
    return decoder(packed=False)


def decoder_int4() -> Workload:
    return decoder(packed=True)
