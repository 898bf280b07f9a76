"""Compares us with onnxruntime where the node tests are silent, and checks error messages."""

import itertools
import re
import sys
import tempfile
import zlib
from pathlib import Path

import contrib_cases
import numpy as np
import onnx
import onnxruntime
import operator_cases
import runner
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from operator_cases import Case

CASES = operator_cases.CASES | contrib_cases.CASES
TOLERANCE = 1e-4
# For a model with float16 in it, whose last digit is worth this much.
HALF_TOLERANCE = 2e-3


def parse(case: Case) -> onnx.ModelProto:
    """The outputs are the values named y, y1, y2 and so on."""
    opsets = f'"": {case.opset}, "com.microsoft": 1'
    model = onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{opsets}]> g ({case.inputs}) => () {{{case.body}}}"
    )
    names = [
        name for node in model.graph.node for name in node.output if re.fullmatch(r"y\d*", name)
    ]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    model.graph.initializer.extend(
        numpy_helper.from_array(array, name) for name, array in case.weights.items()
    )
    return model


def random_inputs(
    graph: onnx.GraphProto, sizes: dict[str, int], seed: int
) -> dict[str, NDArray[np.generic]]:
    """Floats lie in [-2, 2) and bytes anywhere; wider integers are indices, from 0 to 2."""
    random = np.random.default_rng(seed)
    inputs: dict[str, NDArray[np.generic]] = {}
    for value in graph.input:
        if any(value.name == initializer.name for initializer in graph.initializer):
            continue
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        shape = [
            sizes.get(size.dim_param, size.dim_value) for size in value.type.tensor_type.shape.dim
        ]
        if dtype.kind == "f":
            inputs[value.name] = random.uniform(-2, 2, shape).astype(dtype)
        else:
            end = 2 if dtype.kind == "b" else 256 if dtype.itemsize == 1 else 3
            inputs[value.name] = random.integers(0, end, shape).astype(dtype)
    return inputs


def write_folder(folder: Path, case: Case) -> None:
    model = parse(case)
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    session = None
    if not case.error and not case.formula:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(
            parse(case.reference or case).SerializeToString(), options
        )
    for number, sizes in enumerate(case.sizes):
        inputs = random_inputs(model.graph, sizes, zlib.crc32(folder.name.encode()) + number)
        if case.feed:
            inputs |= {
                name: np.asarray(array, inputs[name].dtype)
                for name, array in case.feed(**inputs).items()
            }
        if case.formula:
            outputs = case.formula(**inputs, **case.weights)
        else:
            outputs = session.run(None, inputs) if session else [np.zeros(0)]
        runner.write_data_set(folder, number, inputs.values(), outputs)


def is_right(case: Case, outcome: str) -> bool:
    return (
        case.error in outcome and "internal error" not in outcome
        if case.error
        else outcome == runner.OK
    )


def tolerance_of(case: Case) -> float:
    return HALF_TOLERANCE if "float16" in case.inputs else TOLERANCE


def main() -> int:
    options = runner.argument_parser(__doc__).parse_intermixed_args()
    cases = runner.selected(CASES, options)
    wrong = 0
    with tempfile.TemporaryDirectory() as root:
        names = sorted(cases, key=lambda name: tolerance_of(cases[name]))
        for tolerance, group in itertools.groupby(
            names, key=lambda name: tolerance_of(cases[name])
        ):
            folders = [Path(root, name) for name in group]
            for folder in folders:
                write_folder(folder, cases[folder.name])
            for folder, outcome in zip(
                folders, runner.outcomes(options, folders, tolerance, tolerance), strict=True
            ):
                case = cases[folder.name]
                if not is_right(case, outcome):
                    print(f"{folder.name}: expected '{case.error or runner.OK}', got '{outcome}'")
                    wrong += 1
    print(f"{options.target}: {len(cases) - wrong} of {len(cases)} are right")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
