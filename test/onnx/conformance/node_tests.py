"""Runs ONNX's node tests, and fails unless exactly those in failures.txt fail."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx
import runner
from onnx import TensorProto

# The tolerances of ONNX's own runner.
ATOL = 1e-7
RTOL = 1e-3

REQUIRED_SHARE = {"ref": 0.97, "cpu": 0.97, "sim": 0.95, "gpu": 0.95}
FAILURES = Path(__file__).with_name("failures.txt")


def type_codes(pattern: str) -> set[int]:
    return {code for name, code in TensorProto.DataType.items() if re.fullmatch(pattern, name)}


NUMPY_TYPES = type_codes(r"BOOL|U?INT(8|16|32|64)|FLOAT(16)?|DOUBLE")
NUMERIC_TYPES = NUMPY_TYPES | type_codes(r"U?INT[24]|FLOAT[48]E.*")
RANDOM = ("Random", "Bernoulli", "Multinomial")


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def element_type(kind: onnx.TypeProto) -> int:
    if kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    if kind.HasField("sequence_type"):
        kind = kind.sequence_type.elem_type
    return kind.tensor_type.elem_type


def is_eligible(folder: Path, types: set[int] = NUMERIC_TYPES) -> bool:
    """In the default domain, on elements of those types, not random or for training."""
    graph = onnx.load(folder / "model.onnx").graph
    return (
        "training" not in folder.name
        and all(element_type(value.type) in types for value in [*graph.input, *graph.output])
        and all(
            node.domain in ("", "ai.onnx") and not node.op_type.startswith(RANDOM)
            for node in nodes_of(graph)
        )
    )


def listed_failures(target: str) -> set[str]:
    """A paragraph of the file is a reason, as a comment, and then lines of NAME [TARGET...]."""
    rows = [
        line.split()
        for line in FAILURES.read_text().splitlines()
        if line and not line.startswith("#")
    ]
    return {name for name, *targets in rows if not targets or target in targets}


def main() -> int:
    parser = runner.argument_parser(__doc__)
    parser.add_argument(
        "--data", type=Path, default=Path(onnx.__file__).parent / "backend/test/data/node"
    )
    options = parser.parse_args()
    target = options.target.partition(":")[0]

    eligible = {
        folder.name: folder for folder in sorted(options.data.glob("test_*")) if is_eligible(folder)
    }
    if not eligible:
        sys.exit(f"{options.data} holds no node tests; pass those of onnx 1.21 as --data")
    listed = listed_failures(target)
    problems = [
        f"{name} is listed, but is no eligible test" for name in sorted(listed - eligible.keys())
    ]
    if 1 - len(listed) / len(eligible) < REQUIRED_SHARE[target]:
        problems.append(
            f"{len(listed)} of {len(eligible)} fail, but {REQUIRED_SHARE[target]:.0%} must pass"
        )

    tests = runner.selected(eligible, options)
    passed = 0
    for name, outcome in zip(
        tests, runner.outcomes(options, list(tests.values()), ATOL, RTOL), strict=True
    ):
        passed += outcome == runner.OK
        if outcome == runner.OK and name in listed:
            problems.append(f"{name} is listed, but passes")
        if outcome != runner.OK and name not in listed:
            problems.append(f"{name} fails: {outcome}")

    print(f"{options.target}: {passed} of {len(tests)} pass ({passed / len(tests):.1%})")
    if problems:
        print(f"{FAILURES.name} is out of date:", *problems, sep="\n  ")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
