"""Shows how time and memory grow when a graph, or the input of NMS, is ten times as large."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy
import onnx.parser


def save_model(folder: Path, graph: str) -> Path:
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph), path)
    return path


def long_graph(folder: Path, nodes: int) -> list[object]:
    """Residual blocks of five nodes, on a symbolic number of rows."""
    blocks = nodes // 5
    body = "".join(
        f"""p{i} = MatMul(x{i}, w)
            r{i} = Relu(p{i})
            m{i} = ReduceMax<axes = [1]>(r{i})
            s{i} = Sub(r{i}, m{i})
            x{i + 1} = Add(x{i}, s{i})
        """
        for i in range(blocks)
    )
    graph = f"g (float[n, 16] x0, float[16, 16] w) => (float[n, 16] x{blocks}) {{ {body} }}"
    return [save_model(folder, graph)]


def many_boxes(folder: Path, count: int) -> list[object]:
    """Small boxes scattered over an image, of which at most 1,000 are kept."""
    graph = """g (float[1, n, 4] boxes, float[1, 1, n] scores) => (int64[k, 3] kept)
               <int64[1] limit = {1000}, float[1] overlap = {0.5}> {
                 kept = NonMaxSuppression(boxes, scores, limit, overlap) }"""
    random = numpy.random.default_rng(0)
    corners = random.uniform(0, 1000, (1, count, 2))
    boxes = numpy.concatenate([corners, corners + random.uniform(20, 200, corners.shape)], axis=2)
    scores = random.random((1, 1, count), numpy.float32)
    numpy.savez(folder / "inputs.npz", boxes=boxes.astype(numpy.float32), scores=scores)
    return [save_model(folder, graph), "--input", folder / "inputs.npz"]


WORKLOADS: list[tuple[str, Callable[[Path, int], list[object]], int]] = [
    ("nodes", long_graph, 2_500),
    ("boxes", many_boxes, 5_000),
]


def measure(command: list[object]) -> tuple[float, float]:
    """CPU seconds and peak MiB of the second run, which finds its kernels in the cache."""
    # A child of this process would start with this process's peak.
    words = ["/usr/bin/time", "--format=%U %S %M", *map(str, command)]
    for _ in range(2):
        done = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode != 0:
            sys.exit(done.stderr)
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    return user + system, kibibytes / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["ref", "cpu", "sim", "gpu"])
    parser.add_argument("--driver", default="build/bin/dynagraph-driver")
    options = parser.parse_args()
    print("| Model | CPU seconds to compile and run | Peak MiB on the host |\n|---|---|---|")
    for unit, write, small in WORKLOADS:
        for size in (small, 10 * small):
            with tempfile.TemporaryDirectory() as folder:
                arguments = write(Path(folder), size)
                seconds, peak = measure([options.driver, "run", *arguments, f"--{options.target}"])
            print(f"| {size:,} {unit} | {seconds:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
