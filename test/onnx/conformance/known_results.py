"""Operators whose result fits its type where a step inside does not. Every bit must be right.

onnxruntime is no oracle here: it lacks most of these types, or computes them in double.
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import against_onnxruntime
import numpy as np
import onnx
import runner
from numpy.typing import NDArray
from onnx import TensorProto, helper
from operator_cases import Case


class Known(NamedTuple):
    name: str
    inputs: str
    body: str
    data_sets: Sequence[Sequence[Any]]  # the inputs and then y, which has the first one's type


def truncated_mean(numbers: Sequence[int]) -> int:
    total = sum(numbers)
    return abs(total) // max(len(numbers), 1) * (-1 if total < 0 else 1)


def integer_cases() -> Iterator[Known]:
    for name in ("int8", "uint8", "int32", "uint32", "int64", "uint64"):
        low, high = int(np.iinfo(name).min), int(np.iinfo(name).max)
        rows = [[high] * 5, [low] * 7, [high, high - 1, 3], [low, low, 2, 2], [high, low, high], []]
        if low < 0:
            rows += [[6, -1, -1], [-6, 1, 1], [low, high]]
        sets = [(row, [truncated_mean(row)]) for row in rows]
        yield Known(f"reduce_mean_{name}", f"{name}[n] x", "y = ReduceMean(x)", sets)
    big = 2**30
    yield Known("mean", "int32[1] a, int32 b", "y = Mean(a, b, a)", [([big], big + 3, [big + 1])])
    yield Known(
        "gemm_fraction",
        "int32[1,2] x, int32[1] c",
        "y = Gemm<transB=1, alpha=0.125, beta=0.5>(x, x, c)",
        [([[2**16, 2]], [1], [[2**29 + 1]])],
    )
    yield Known(
        "gemm_difference",
        "int64[1,1] x, int64[1] c",
        "y = Gemm<alpha=4.0, beta=-3.0>(x, x, c)",
        [([[2**31 + 1]], [2**62], [[4 * (2**31 + 1) ** 2 - 3 * 2**62]])],
    )
    far = 3 * 2**61
    yield Known(
        "range",
        "int64 start, int64 limit, int64 step",
        "y = Range(start, limit, step)",
        [
            (*ends, list(range(*ends)))
            for ends in [(-far, far, 2**62), (far, -far, -(2**63)), (far, -far, 1), (1, 8, 3)]
        ],
    )
    yield Known(
        "nearest_sample",
        "int64[1,1,1,2] x, float[1,1,2,2] grid",
        'y = GridSample<mode="nearest">(x, grid)',
        [([[[[1, 2**60 + 1]]]], [[[[0.5, 0], [9, 0]]]], [[[[2**60 + 1, 0]]]])],
    )


def half_cases(name: str, odd: int) -> Iterator[Known]:
    """`odd` is the least integer that the type cannot hold. It rounds down, and odd + 1 is held."""
    pair = [odd - 1, 1]
    matrices = f"{name}[n,2] a, {name}[2,1] b"
    ones = [[1], [1]]
    yield Known(
        f"gemm_alpha_{name}",
        f"{name}[n,2] x",
        "y = Gemm<transB=1, alpha=0.0078125>(x, x)",
        [([[256, 256]], [[1024]])],
    )
    for form, shape, c in (("bias", "[1]", [1]), ("matrix", "[n,1]", [[1]])):
        yield Known(
            f"gemm_{form}_{name}",
            f"{matrices}, {name}{shape} c",
            "y = Gemm(a, b, c)",
            [([pair], ones, c, [[odd + 1]])],
        )
    yield Known(
        f"gemm_beta_{name}",
        f"{matrices}, {name} c",
        "y = Gemm<beta=-4.0>(a, b, c)",
        [([[256, 1]], [[256], [1]], 2**14, [[1]])],
    )
    yield Known(
        f"fused_gemm_{name}",
        matrices,
        'y = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.25>(a, b)',
        [([[256, 256]], [[-256], [-256]], [[-(2**15)]])],
    )
    yield Known(
        f"fused_matmul_{name}",
        matrices,
        "y = com.microsoft.FusedMatMul<alpha=3.0>(a, b)",
        [([pair], ones, [[3 * odd + 1]])],
    )
    yield Known(
        f"fused_conv_{name}",
        f"{name}[n,2,1] x, {name}[1,2,1] k, {name}[n,1,1] z",
        'y = com.microsoft.FusedConv<activation="Relu">(x, k, "", z)',
        [([[[odd - 1], [1]]], [ones], [[[1]]], [[[odd + 1]]])],
    )
    yield Known(
        f"sum_{name}",
        f"{name}[n] a, {name}[n] b, {name}[n] c",
        "y = Sum(a, b, c)",
        [([odd - 1, 2**15], [1, 2**15], [1, -(2**15)], [odd + 1, 2**15])],
    )
    yield Known(
        f"einsum_chain_{name}",
        f"{matrices}, {name}[1,1] c",
        'y = Einsum<equation="ij,jk,kl">(a, b, c)',
        [([pair], ones, [[3]], [[3 * odd + 1]])],
    )
    yield Known(
        f"einsum_sum_first_{name}",
        f"{name}[n] a, {name}[1] b",
        'y = Einsum<equation="i,j->j">(a, b)',
        [(pair, [3], [3 * odd + 1])],
    )
    yield Known(
        f"einsum_elements_{name}",
        f"{name}[n] a, {name}[n] b",
        'y = Einsum<equation="i,i,i->i">(a, a, b)',
        [([512], [0.125], [2**15])],
    )
    yield Known(
        f"scatter_{name}",
        f"{name}[1] x, int64[n] at, {name}[n] updates",
        'y = ScatterElements<reduction="add">(x, at, updates)',
        [([odd - 1], [0, 0], [1, 1], [odd + 1]), ([1], [], [], [1])],
    )
    for kind, y in (("ReduceSum", odd + 1), ("ReduceL1", odd + 1), ("ReduceMean", (odd + 1) / 4)):
        yield Known(f"{kind}_{name}", f"{name}[n] x", f"y = {kind}(x)", [([*pair, 1, 0], [y])])
    yield Known(
        f"cumulative_sum_{name}",
        f"{name}[n] x",
        "axis = Constant<value_int=0>() y = CumSum(x, axis)",
        [([*pair, 1], [odd - 1, odd - 1, odd + 1])],
    )


CASES = {
    case.name: case
    for case in (*integer_cases(), *half_cases("float16", 2049), *half_cases("bfloat16", 257))
}


def array_of(numbers: object, element: TensorProto.DataType) -> NDArray[Any]:
    return np.array(numbers, helper.tensor_dtype_to_np_dtype(element))


def write_folder(folder: Path, case: Known) -> None:
    model = against_onnxruntime.parse(Case(case.inputs, case.body, 22))
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    elements = [port.type.tensor_type.elem_type for port in model.graph.input]
    for number, (*inputs, y) in enumerate(case.data_sets):
        given = [array_of(x, element) for x, element in zip(inputs, elements, strict=True)]
        runner.write_data_set(folder, number, given, [array_of(y, elements[0])])


def main() -> int:
    options = runner.argument_parser(__doc__).parse_args()
    cases = runner.selected(CASES, options)
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, name) for name in cases]
        for folder in folders:
            write_folder(folder, cases[folder.name])
        outcomes = dict(zip(cases, runner.outcomes(options, folders, 0, 0), strict=True))
    wrong = [f"{name}: {outcome}" for name, outcome in outcomes.items() if outcome != runner.OK]
    print(
        *wrong, f"{options.target}: {len(cases) - len(wrong)} of {len(cases)} are right", sep="\n"
    )
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
