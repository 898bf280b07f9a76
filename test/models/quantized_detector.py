"""Checks that the shapes detector in QDQ form matches onnxruntime within its quantisation steps.

A sum that lands on the other side of a rounding boundary is a whole step off, and later layers
spread that. So the heads of the network must agree to one step in the root mean square, and each
detection to a few.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools" / "bench"))
import quantize_shapes  # noqa: E402

# onnxruntime's own integer and float kernels differ by up to 7 steps on these images.
MOST_STEPS = 8
# A detection with a lower score may fall on either side of the threshold.
CONFIDENT = 0.5

Arrays = list[NDArray[np.float32]]


def expose_heads(model: onnx.ModelProto) -> dict[str, float]:
    """Adds the last quantised tensors to the outputs, and gives the step of each."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    reshaped = {node.input[0] for node in graph.node if node.op_type == "Reshape"}
    heads = [
        node
        for node in graph.node
        if node.op_type == "DequantizeLinear" and node.output[0] in reshaped
    ]
    graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in heads)
    return {
        node.output[0]: float(numpy_helper.to_array(constants[node.input[1]])) for node in heads
    }


def unmatched(found: Arrays, others: Arrays, steps: dict[str, float]) -> int:
    """Counts the confident detections that have no counterpart among the others."""
    logit_step = max(step for name, step in steps.items() if "cls_logits" in name)
    box_step = max(step for name, step in steps.items() if "bbox_reg" in name)
    boxes, scores, labels = others[:3]
    missing = 0
    for box, score, label in zip(*found[:3], strict=True):
        score_error = (
            np.abs(np.log(scores / (1 - scores)) - np.log(score / (1 - score))) / logit_step
        )
        box_error = np.abs(boxes - box).max(axis=1) / (box[2:] - box[:2]).max() / box_step
        near = (labels == label) & (np.maximum(score_error, box_error) <= MOST_STEPS)
        missing += bool(score >= CONFIDENT and not near.any())
    return missing


def matches(actual: Arrays, expected: Arrays, steps: dict[str, float]) -> bool:
    heads = zip(actual[3:], expected[3:], steps.values(), strict=True)
    errors = np.concatenate([((ours - theirs) / step).ravel() for ours, theirs, step in heads])
    rms = np.sqrt(np.mean(errors**2))
    missing = unmatched(actual, expected, steps) + unmatched(expected, actual, steps)
    print(
        f"heads: {rms:.2f} steps RMS, {np.abs(errors).max():.0f} at most; "
        f"{len(actual[0])} detections for onnxruntime's {len(expected[0])}, {missing} unmatched"
    )
    return bool(rms <= 1 and missing == 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--targets", nargs="+", choices=["ref", "cpu", "sim", "gpu"], default=["ref", "sim"]
    )
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    options = parser.parse_args()

    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file = folder / "model.onnx"
        quantize_shapes.quantize(file)
        model = onnx.load(file)
        steps = expose_heads(model)
        onnx.save(model, file)
        session = quantize_shapes.literal_session(file)
        for data in quantize_shapes.DATA_SETS:
            expected = session.run(None, quantize_shapes.inputs_of(data))
            for target in options.targets:
                command = [
                    options.driver,
                    "run",
                    file,
                    f"--{target}",
                    "--data",
                    data,
                    "--save-outputs",
                    folder,
                ]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                print(f"{data.name} on {target}:", end=" ")
                passed &= matches(
                    [np.load(folder / f"output_{i}.npy") for i in range(len(expected))],
                    expected,
                    steps,
                )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
