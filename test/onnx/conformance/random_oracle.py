"""Says what one node must give: onnxruntime's result, or NumPy's where ONNX leaves NaN open.

onnxruntime lacks many operators on half types and narrow integers. Those are computed in a wider
type, and the caller rounds or wraps the result once.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto, helper

Array = NDArray[Any]
DType = np.dtype[Any]

OPSET = 22
BFLOAT16: DType = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
HALVES = (np.dtype("float16"), BFLOAT16)
WIDER: dict[DType, DTypeLike] = dict.fromkeys(HALVES, np.float32)
WIDER |= {np.dtype(name): np.int64 for name in ("int8", "uint8", "int16", "uint16", "uint32")}


class Rejected(Exception):
    """The step that was drawn does not suit its operands."""


def require(condition: object) -> None:
    if not condition:
        raise Rejected


def kind_of(dtype: DTypeLike) -> str:
    return "f" if dtype == BFLOAT16 else np.dtype(dtype).kind


def has_nan(array: Array) -> bool:
    return kind_of(array.dtype) == "f" and bool(np.isnan(array).any())


def widened(array: Array, dtype: DType) -> Array:
    """In the type that `dtype` is computed in."""
    return array.astype(WIDER.get(dtype, dtype), copy=False)


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])


@functools.lru_cache(maxsize=1024)
def session_of(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def run_node(node: onnx.NodeProto, feeds: Mapping[str, Array]) -> list[Array]:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
        for name, x in feeds.items()
    ]
    results = [onnx.ValueInfoProto(name=name) for name in node.output]
    model = model_of(helper.make_graph([node], "node", inputs, results))
    try:
        return list(session_of(model.SerializeToString()).run(None, feeds))
    except Exception as error:  # onnxruntime's errors share no other base
        raise Rejected from error


def extreme_position(find: Callable[..., Array]) -> Callable[..., Array]:
    def formula(x: Array, axis: int, keepdims: int, select_last_index: int) -> Array:
        first = find(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - first if select_last_index else first

    return formula


def top_k(x: Array, k: Array, axis: int, largest: int) -> list[Array]:
    """NaN is the largest key, and ties go to the lower index."""
    require(0 <= k[0] <= x.shape[axis])
    missing = np.isnan(x)
    numbers = np.where(missing, 0, x)
    order = np.lexsort((-numbers, ~missing) if largest else (numbers, missing), axis)
    positions = np.take(order, np.arange(k[0]), axis)
    return [np.take_along_axis(x, positions, axis), positions]


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True, initial=-np.inf)
    return np.array(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def layer_normalization(
    x: Array, scale: Array, bias: Array | float = 0, *, axis: int, epsilon: float
) -> Array:
    axes = tuple(range(axis % x.ndim, x.ndim))
    require(all(x.shape[i] for i in axes))
    centered = x - x.mean(axes, np.float64, keepdims=True)
    spread = np.sqrt((centered**2).mean(axes, keepdims=True) + epsilon)
    return np.array(centered / spread * scale + bias)


# onnxruntime's own lose digits, or clamp infinities.
FORMULAS: dict[str, Callable[..., Array | list[Array]]] = {
    "LayerNormalization": layer_normalization,
    "LogSoftmax": log_softmax,
    "Softmax": lambda x, axis: np.exp(log_softmax(x, axis)),
}
# dynagraph's rule is that NaN wins. What onnxruntime gives depends on where in a vector it lies.
FORMULAS_FOR_NAN: dict[str, Callable[..., Array | list[Array]] | None] = {
    "ArgMax": extreme_position(np.argmax),
    "ArgMin": extreme_position(np.argmin),
    "Clip": np.clip,
    "Max": np.maximum,
    "Min": np.minimum,
    "ReduceMax": lambda x, axes, keepdims: x.max(tuple(axes), keepdims=bool(keepdims)),
    "ReduceMin": lambda x, axes, keepdims: x.min(tuple(axes), keepdims=bool(keepdims)),
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Tanh": np.tanh,
    "TopK": top_k,
    **dict.fromkeys(["MaxPool", "NonMaxSuppression", "ScatterElements", "Unique"]),
}


def result_types(node: onnx.NodeProto, operands: Sequence[DType]) -> list[DType | None]:
    """None where it is not that of an operand. Rejects types that ONNX does not allow."""
    if node.op_type == "Cast":
        return [helper.tensor_dtype_to_np_dtype(node.attribute[0].i)]
    schema = onnx.defs.get_schema(node.op_type, OPSET)
    bound = {}
    for position, dtype in enumerate(operands):
        formal = schema.inputs[min(position, len(schema.inputs) - 1)]
        name = TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()
        require(f"tensor({name})" in formal.types)
        require(bound.setdefault(formal.type_str, dtype) == dtype)
    last = len(schema.outputs) - 1
    return [bound.get(schema.outputs[min(i, last)].type_str) for i in range(len(node.output))]


def evaluate(node: onnx.NodeProto, operands: Sequence[Array]) -> list[Array]:
    """The results, before they are rounded or wrapped to the types that `result_types` gives."""
    wide = [widened(x, x.dtype) for x in operands]
    if node.op_type == "Cast":
        return wide
    formula = FORMULAS.get(node.op_type)
    if node.op_type in FORMULAS_FOR_NAN and any(map(has_nan, wide)):
        formula = FORMULAS_FOR_NAN[node.op_type]
        require(formula)
    if not formula:
        return run_node(node, dict(zip(node.input, wide, strict=True)))
    try:
        found = formula(*wide, **{a.name: helper.get_attribute_value(a) for a in node.attribute})
    except ValueError as error:  # the shapes do not suit
        raise Rejected from error
    return found if isinstance(found, list) else [np.asarray(found)]
