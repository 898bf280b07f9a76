"""Builds a graph node by node, while onnxruntime evaluates each node for every data set.

A node that onnxruntime refuses is dropped, so a graph is valid without any shape rule of ours.
"""

import functools
import itertools
import random
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

MAX_ELEMENTS = 400_000
MAX_RANK = 5


class Rejected(Exception):
    """The step that was drawn does not suit its operands."""


def require(condition: object) -> None:
    if not condition:
        raise Rejected


@dataclass(eq=False)
class Value:
    name: str
    arrays: dict[int, Array]  # by data set
    node: "Node | None" = None
    declared: Sequence[int | str] | None = None  # the shape of an input

    @property
    def dtype(self) -> np.dtype[Any]:
        return next(iter(self.arrays.values())).dtype

    @property
    def rank(self) -> int:
        return next(iter(self.arrays.values())).ndim

    def everywhere(self, holds: Callable[[Array], object]) -> bool:
        return all(holds(array) for array in self.arrays.values())

    def info(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, element, shape)


@dataclass(eq=False)
class Node:
    proto: onnx.NodeProto
    reads: Sequence[Value]  # with what its subgraphs capture
    owner: "Builder"


def trace(
    outputs: Iterable[Value], is_leaf: Callable[[Value], bool]
) -> tuple[list[Value], list[Value]]:
    """The computed values behind `outputs`, in order, and the leaves that they start from."""
    computed: list[Value] = []
    leaves: list[Value] = []

    def visit(value: Value) -> None:
        if value in computed or value in leaves:
            return
        if value.node is None or is_leaf(value):
            leaves.append(value)
            return
        for read in value.node.reads:
            visit(read)
        computed.append(value)

    for output in outputs:
        visit(output)
    return computed, leaves


def protos_of(values: Iterable[Value]) -> list[onnx.NodeProto]:
    return [node.proto for node in dict.fromkeys(value.node for value in values) if node]


def model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


@functools.lru_cache(maxsize=1024)
def session_of(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options)


def evaluate(
    proto: onnx.NodeProto, reads: Sequence[Value], runs: Iterable[int]
) -> dict[int, list[Array]]:
    results = [onnx.ValueInfoProto(name=name) for name in proto.output]
    graph = helper.make_graph([proto], "node", [read.info() for read in reads], results)
    try:
        session = session_of(model_of(graph).SerializeToString())
        return {
            run: session.run(None, {read.name: read.arrays[run] for read in reads}) for run in runs
        }
    except Exception as error:  # onnxruntime's errors share no other base
        raise Rejected from error


@dataclass(eq=False)
class Builder:
    """One graph or subgraph."""

    rng: random.Random
    runs: Collection[int]  # the data sets that reach it
    pool: list[Value] = field(default_factory=list)  # what later steps may read
    names: Iterable[int] = field(default_factory=itertools.count)
    depth: int = 0

    def value(self, arrays: dict[int, Array], node: Node | None = None) -> Value:
        return Value(f"v{next(iter(self.names))}", arrays, node)

    def nested(self, runs: Collection[int]) -> "Builder":
        return Builder(self.rng, runs, list(self.pool), self.names, self.depth + 1)

    def constant(self, data: object, dtype: DTypeLike = np.int64) -> Value:
        array = np.array(data, dtype)
        result = self.value(dict.fromkeys(self.runs, array))
        proto = helper.make_node(
            "Constant", [], [result.name], value=numpy_helper.from_array(array)
        )
        result.node = Node(proto, [], self)
        return result

    def op(self, kind: str, *inputs: object, **attributes: Any) -> Value:
        return self.ops(kind, inputs, 1, **attributes)[0]

    def ops(
        self,
        kind: str,
        inputs: Sequence[object],
        count: int,
        captured: Sequence[Value] = (),
        **attributes: Any,
    ) -> list[Value]:
        """A node with `count` results. An input that is not a Value becomes an int64 constant."""
        operands = [x if isinstance(x, Value) else self.constant(x) for x in inputs]
        # Under plain names, like nodes share one session.
        plain = [Value(f"in{i}", x.arrays) for i, x in enumerate(operands)]
        proto = helper.make_node(
            kind, [x.name for x in plain], [f"out{i}" for i in range(count)], **attributes
        )
        found = evaluate(proto, [*plain, *captured], self.runs)
        node = Node(proto, [*operands, *captured], self)
        results = [self.value({run: found[run][i] for run in found}, node) for i in range(count)]
        for result in results:
            require(result.rank <= MAX_RANK)
            require(result.everywhere(lambda array: array.size <= MAX_ELEMENTS))
            require(len({array.ndim for array in result.arrays.values()}) == 1)
        proto.input[:] = [x.name for x in operands]
        proto.output[:] = [x.name for x in results]
        return results

    def pick(self, suits: Callable[[Value], object] = lambda _: True) -> Value:
        """Prefers recent values, so that chains grow long enough to fuse."""
        suitable = [value for value in self.pool if suits(value)]
        require(suitable)
        return suitable[-1] if self.rng.random() < 0.55 else self.rng.choice(suitable)

    def subgraph(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[Value]
    ) -> tuple[onnx.GraphProto, list[Value]]:
        """This builder's nodes as a graph, and what they capture."""
        results = [self.op("Identity", output) for output in outputs]
        computed, leaves = trace(results, lambda x: x.node is None or x.node.owner is not self)
        graph = helper.make_graph(protos_of(computed), "body", inputs, [x.info() for x in results])
        return graph, [x for x in leaves if all(x.name != own.name for own in inputs)]
