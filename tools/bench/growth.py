"""Shows how time and memory grow when a graph, or the input of NMS, is ten times as large."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy
import onnx.parser


def save_model(folder: Path, graph: str) -> Path:
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph), path)
    return path


@dataclass(frozen=True)
class Chain:
    """A graph of links, each of which makes x{next} from x{i}, and perhaps an output y{i}."""

    nodes: int  # of one link
    link: str
    output: str = ""

    def __call__(self, folder: Path, nodes: int) -> list[object]:
        count = nodes // self.nodes
        body = "\n".join(self.link.format(i=i, next=i + 1) for i in range(count))
        outputs = [f"{self.output} y{i}" for i in range(count) if self.output]
        outputs.append(f"float[] x{count}")
        graph = f"""g (float[1, n, 4] x0, float[4, 4] w) => ({", ".join(outputs)})
                    <float zero = {{0}}, int64[1] one = {{1}}, int64[1] end = {{{2**63 - 1}}}>
                    {{ {body} }}"""
        return [save_model(folder, graph)]


LAYERS = Chain(
    5,
    """p{i} = MatMul(x{i}, w)
       r{i} = Relu(p{i})
       m{i} = ReduceMax<axes = [2]>(r{i})
       s{i} = Sub(r{i}, m{i})
       x{next} = Add(x{i}, s{i})""",
)
SELECTIONS = Chain(
    5,
    """x{next} = MatMul(x{i}, w)
       m{i} = ReduceMax<axes = [2]>(x{i})
       s{i} = Transpose<perm = [0, 2, 1]>(m{i})
       k{i} = NonMaxSuppression(x{i}, s{i}, end)
       y{i} = Gather<axis = 1>(k{i}, one)""",
    "int64[]",
)
BRANCHES = Chain(
    5,
    """m{i} = ReduceMax<keepdims = 0>(x{i})
       c{i} = Less(m{i}, zero)
       x{next} = If(c{i}) <then_branch = t() => (float[] a{i}) {{ a{i} = Sin(x{i}) }},
                           else_branch = e() => (float[] b{i}) {{ b{i} = Cos(x{i}) }}>""",
)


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
    ("nodes of residual layers", LAYERS, 2_500),
    ("nodes, every fifth an NMS", SELECTIONS, 2_500),
    ("nodes, every fifth an If", BRANCHES, 2_500),
    ("boxes into one NMS", many_boxes, 5_000),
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
