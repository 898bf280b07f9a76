"""Verifies what onnxruntime's tools make of a model, and that all its attention is fused.

MiniLM goes through the transformer optimiser and then the dynamic quantiser. A seeded decoder has
the form that the model builder gives, with 4-bit weights.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from data_sets import write_data_sets
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from trained_models import MODELS, SKIPPED, Unavailable, download, sentences

PROJECTION = "com.microsoft.MatMulNBits<K=64, N={}, block_size=32>"
ATTENTION = "com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1"
NORM = "com.microsoft.SkipSimplifiedLayerNormalization"
DECODER = f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
decoder (int64[n, s] ids, int64[n, t] mask, float[n, 2, p, 16] keys, float[n, 2, p, 16] values)
    => (float[] y, float[] k0, float[] v0, float[] k1, float[] v1) <int64[1] one = {{1}}> {{
  counts = ReduceSum(mask, one)  ends = Sub(counts, one)  last = Cast<to=6>(ends)
  width = Shape<start=1>(mask)  total = Cast<to=6>(width)
  x0 = com.microsoft.GatherBlockQuantized<block_size=32>(table, ids, table_scales)
  n0 = SimplifiedLayerNormalization(x0, gain)
  q0 = {PROJECTION.format(128)}(n0, qkv, qkv_scales)
  a0, k0, v0 = {ATTENTION}>(q0, "", "", keys, values, last, total, cos, sin)
  o0 = {PROJECTION.format(64)}(a0, out, out_scales)
  n1, "", "", x1 = {NORM}(x0, o0, gain)
  q1 = {PROJECTION.format(128)}(n1, qkv, qkv_scales)
  a1, k1, v1 = {ATTENTION}, local_window_size=3, softcap=5.0>
      (q1, "", "", keys, values, last, total, cos, sin, "", "", sinks)
  o1 = {PROJECTION.format(64)}(a1, out, out_scales)
  y = {NORM}(x1, o1, gain)
}}"""


def write_decoder(file):
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(DECODER)
    angles = np.arange(32)[:, None] * 0.5 ** np.arange(8)
    weights = {"gain": random.uniform(0.5, 1, 64), "sinks": random.normal(size=4)}
    weights |= {"cos": np.cos(angles), "sin": np.sin(angles)}
    for name, shape in {"table": (50, 32), "qkv": (128, 2, 16), "out": (64, 2, 16)}.items():
        weights[name] = random.integers(0, 256, shape, np.uint8)
        weights[f"{name}_scales"] = random.uniform(0.01, 0.04, (shape[0], 2))
    for name, array in weights.items():
        stored = array if array.dtype == np.uint8 else np.float32(array)
        model.graph.initializer.append(onnx.numpy_helper.from_array(stored, name))
    onnx.save(model, file)
    return [
        {
            "ids": random.integers(0, 50, (batch, new)),
            "mask": np.ones((batch, past + new), np.int64),
            "keys": random.standard_normal((batch, 2, past, 16), np.float32),
            "values": random.standard_normal((batch, 2, past, 16), np.float32),
        }
        for batch, new, past in ((2, 6, 0), (2, 1, 6), (1, 3, 7))
    ]


def passes(options, file, data_sets, operator, may_differ=0):
    """Each node of that operator must become the attention primitive."""
    folder = file.with_suffix("")
    folder.mkdir()
    write_data_sets(file, data_sets, folder)
    flags = [f"--{options.target}", "--atol", "1e-4", "--rtol", "1e-4"]
    ran = subprocess.run(
        [options.driver, "verify", file, "--data", folder, *flags],
        capture_output=True,
        text=True,
        env={**os.environ, "DYNAGRAPH_TRACE_PASSES": "1"},
    )
    last_pass = ran.stderr.rpartition("after the pass finish")[2].partition("after the pass")[0]
    fused = last_pass.count(" = attention")
    graph = onnx.load(file).graph
    nodes = sum(node.op_type == operator for node in graph.node)
    print(f"{file.stem}: {fused} of {nodes} {operator} nodes are fused\n{ran.stdout}", flush=True)
    agrees = ran.stdout.count("  ok ") >= len(graph.output) * (len(data_sets) - may_differ)
    if not agrees:
        print(ran.stderr[-1000:])
    return agrees and fused == nodes > 0


def minilm_passes(options, folder):
    original = download(MODELS["minilm"].repository, MODELS["minilm"].file)
    fusions = FusionOptions("bert")
    fusions.enable_shape_inference = False  # it needs sympy
    optimized, quantized = folder / "optimized.onnx", folder / "quantized.onnx"
    optimize_model(str(original), opt_level=0, optimization_options=fusions).save_model_to_file(
        str(optimized)
    )
    quantize_dynamic(
        optimized,
        quantized,
        weight_type=QuantType.QUInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    # A value that falls on the other side of a rounding boundary is a whole step off, and that
    # spreads. Few of these short inputs have one, and the others must agree as closely as floats.
    short = [sentences(batch, length) for batch in (1, 2) for length in (2, 3, 4)]
    return [
        passes(options, optimized, [sentences(1, 5), sentences(3, 9)], "Attention"),
        passes(options, quantized, short, "QAttention", may_differ=2),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cpu", "sim", "gpu"], default="cpu")
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        decoder = Path(scratch, "decoder.onnx")
        if not passes(options, decoder, write_decoder(decoder), "GroupQueryAttention"):
            return 1
        try:
            return 0 if all(minilm_passes(options, Path(scratch))) else 1
        except Unavailable as reason:
            print(f"SKIPPED: {reason}")
            return SKIPPED


if __name__ == "__main__":
    sys.exit(main())
