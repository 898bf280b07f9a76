"""Spoils valid models in a few places, and expects a right answer or a clear refusal for each.

A byte-level fuzzer seldom gets past protobuf. These mutants reach the passes and the cpu target,
whose results must equal the reference's.
"""

import argparse
import enum
import math
import os
import random
import resource
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import against_onnxruntime
import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

NUMBERS = [0, 0, 1, -1, 2, 3, -2, 5, 2**31 - 1, 2**31, 2**47, 2**62, 2**63 - 1, -(2**63)]
TYPES = ["FLOAT", "UINT8", "INT32", "INT64", "BOOL", "FLOAT16", "DOUBLE", "UINT64"]
MOST_BYTES = 3 << 30
MOST_INPUT_ELEMENTS = 1 << 20
HANG_SECONDS = 120
REFUSED = 2
LIMITS = {"DYNAGRAPH_MAX_NODES": "2000", "DYNAGRAPH_MAX_LOOP_ITERATIONS": "1000"}


class Verdict(enum.Enum):
    RIGHT = "right"
    ONLY_COMPILED = "compiled, but too large to run"
    REFUSED = "refused by both targets"
    WRONG = "wrong"


def valid_models() -> list[list[onnx.ModelProto]]:
    """By operator, so that those with many tests are not drawn more often."""
    groups = defaultdict(list)
    for path in sorted(Path(onnx.__file__).parent.glob("backend/test/data/node/*/model.onnx")):
        model = onnx.load(path)
        if len(model.graph.node) == 1:
            groups[model.graph.node[0].op_type].append(model)
    for name, case in against_onnxruntime.CASES.items():
        groups[name].append(against_onnxruntime.parse(case))
    return list(groups.values())


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def extents_of(port: onnx.ValueInfoProto) -> list[int]:
    return [dim.dim_value for dim in port.type.tensor_type.shape.dim]


def change_rank(rng: random.Random, graph: onnx.GraphProto) -> None:
    dims = rng.choice(graph.input).type.tensor_type.shape.dim
    if rng.random() < 0.3:
        dims.add(dim_value=rng.randint(0, 2))
    else:
        del dims[rng.randint(0, len(dims)) :]


def change_size(rng: random.Random, graph: onnx.GraphProto) -> None:
    dim = rng.choice(rng.choice(graph.input).type.tensor_type.shape.dim)
    if rng.random() < 0.4:
        dim.dim_param = rng.choice("pq")
    else:
        dim.dim_value = rng.choice(NUMBERS)


def change_type(rng: random.Random, graph: onnx.GraphProto) -> None:
    rng.choice(graph.input).type.tensor_type.elem_type = getattr(TensorProto, rng.choice(TYPES))


def rewire(rng: random.Random, graph: onnx.GraphProto) -> None:
    names = rng.choice(list(nodes_of(graph))).input
    position = rng.choice(range(len(names)))
    names[position] = rng.choice(["", *names, *(port.name for port in graph.input)])


def change_attribute(rng: random.Random, graph: onnx.GraphProto) -> None:
    attribute = rng.choice(rng.choice(list(nodes_of(graph))).attribute)
    if attribute.type == AttributeProto.INT:
        attribute.i = rng.choice(NUMBERS)
    elif rng.random() < 0.6:
        attribute.ints[rng.choice(range(len(attribute.ints)))] = rng.choice(NUMBERS)
    else:
        del attribute.ints[rng.randint(0, len(attribute.ints)) :]


def add_attribute(rng: random.Random, graph: onnx.GraphProto) -> None:
    node = rng.choice([node for node in nodes_of(graph) if onnx.defs.has(node.op_type)])
    values = {
        AttributeProto.INT: rng.choice(NUMBERS),
        AttributeProto.INTS: rng.choices(NUMBERS, k=rng.randint(1, 4)),
    }
    known = sorted(onnx.defs.get_schema(node.op_type).attributes.items())
    name, kind = rng.choice([(name, int(a.type)) for name, a in known if int(a.type) in values])
    node.attribute.insert(0, helper.make_attribute(name, values[kind]))


def fix_integers(rng: random.Random, graph: onnx.GraphProto) -> None:
    for port in graph.input:
        extents = extents_of(port)
        is_small = all(0 <= extent < 9 for extent in extents)
        if port.type.tensor_type.elem_type == TensorProto.INT64 and is_small and rng.random() < 0.7:
            values = rng.choices(NUMBERS + [1, 2, 3] * 3, k=math.prod(extents))
            array = np.array(values, np.int64).reshape(extents)
            graph.initializer.append(numpy_helper.from_array(array, port.name))


MUTATIONS = [change_rank, change_size, change_type, rewire, change_attribute, add_attribute]
MUTATIONS += [fix_integers] * 2


def mutant(seed: int, groups: list[list[onnx.ModelProto]]) -> onnx.ModelProto:
    rng = random.Random(seed)
    model = onnx.ModelProto()
    model.CopyFrom(rng.choice(rng.choice(groups)))
    for _ in range(rng.randint(1, 4)):
        try:
            rng.choice(MUTATIONS)(rng, model.graph)
        except IndexError:  # the model has nothing of that kind to choose from
            continue
    return model


def drive(driver: Path, *arguments: str | Path) -> tuple[int, str]:
    """The driver's exit status, or 1 for what must never happen; and its output."""
    try:
        done = subprocess.run(
            [driver, *arguments],
            env=os.environ | LIMITS,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=HANG_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return 1, "it hangs"
    is_ours = any(words in done.stdout for words in ("internal error", "std::", "::_M_"))
    return 1 if is_ours else done.returncode, done.stdout


def try_model(driver: Path, model: onnx.ModelProto, path: Path) -> tuple[Verdict, str]:
    onnx.save(model, path)
    sizes = [math.prod(max(n, 1) for n in extents_of(port)) for port in model.graph.input]
    is_huge = max(sizes, default=0) > MOST_INPUT_ELEMENTS
    command = ["compile"] if is_huge else ["verify", "--reference", "ref"]
    status, output = drive(driver, *command, "--onnx", path, "--cpu", "--threads", "1")
    if status == 0:
        return Verdict.ONLY_COMPILED if is_huge else Verdict.RIGHT, output
    if status != REFUSED:
        return Verdict.WRONG, f"status {status}\n{output}"
    status, on_ref = drive(driver, "compile" if is_huge else "run", "--onnx", path, "--ref")
    if status == REFUSED:
        return Verdict.REFUSED, output
    return Verdict.WRONG, f"cpu refuses it:\n{output}but ref gives status {status}:\n{on_ref}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    options = parser.parse_args()
    groups = valid_models()
    verdicts: Counter[Verdict] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.first, options.first + options.count):
            model = mutant(seed, groups)
            verdict, output = try_model(options.driver, model, Path(folder, "model.onnx"))
            verdicts[verdict] += 1
            if verdict is Verdict.WRONG:
                text = onnx.printer.to_text(model.graph)
                print(f"seed {seed}: {output}\n{text[:2000]}", flush=True)
    print(*(f"{verdicts[verdict]} {verdict.value}" for verdict in Verdict), sep="; ")
    return 0 if verdicts[Verdict.RIGHT] > 0 and verdicts[Verdict.WRONG] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
