"""Builds a graph node by node, while the oracle evaluates each node for every data set.

A node that the oracle refuses is dropped, so a graph is valid without any shape rule of ours.
"""

import itertools
import random
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper
from random_oracle import (
    HALVES,
    Array,
    DType,
    evaluate,
    has_nan,
    kind_of,
    require,
    result_types,
    widened,
)

# The last data set has the sizes of the one before, so that a recording is replayed.
RUNS = (0, 1, 2, 3)
MAX_ELEMENTS = 400_000
MAX_RANK = 5
# Their floats may differ in the last digits from one target to the next.
ROUNDING = {"Erf", "Gelu", "GridSample", "LayerNormalization", "LogSoftmax", "Pow", "Reciprocal"}
ROUNDING |= {"ReduceMean", "Sigmoid", "Softmax", "Sqrt", "Tanh"}


@dataclass(eq=False)
class Value:
    name: str
    arrays: dict[int, Array]  # by data set
    node: "Node | None" = None
    declared: Sequence[int | str] | None = None  # the shape of an input
    # Only if targets may differ on it: what it would be had no step been rounded to a half type.
    unrounded: dict[int, Array] | None = None

    @property
    def dtype(self) -> DType:
        return next(iter(self.arrays.values())).dtype

    @property
    def kind(self) -> str:
        return kind_of(self.dtype)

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


@dataclass(eq=False)
class Builder:
    """One graph or subgraph."""

    rng: random.Random
    runs: Collection[int]  # the data sets that reach it
    pool: list[Value] = field(default_factory=list)  # what later steps may read
    names: Iterable[int] = field(default_factory=itertools.count)
    symbols: dict[str, list[int]] = field(default_factory=dict)  # their sizes, by data set
    depth: int = 0
    in_loop: bool = False  # onnxruntime runs a loop whole, with its own half types and NaN

    def value(self, arrays: dict[int, Array], node: Node | None = None) -> Value:
        return Value(f"v{next(iter(self.names))}", arrays, node)

    def nested(self, runs: Collection[int]) -> "Builder":
        return replace(self, runs=runs, pool=list(self.pool), depth=self.depth + 1)

    def symbol(self, choices: Sequence[int]) -> str:
        """The name of a new size that varies between data sets."""
        sizes = self.rng.choices(choices, k=len(RUNS) - 1)
        name = f"n{len(self.symbols)}"
        self.symbols[name] = [*sizes, sizes[-1]]
        return name

    def size_of(self, sizes: Sequence[int]) -> int | str:
        """A number or a name for an axis that has these sizes, by data set."""
        if len(set(sizes)) == 1:
            return sizes[0]
        known = (name for name, held in self.symbols.items() if held == list(sizes))
        name = next(known, f"n{len(self.symbols)}")
        self.symbols[name] = list(sizes)
        return name

    def input(self, shape: Sequence[int | str], draw: Callable[[list[int]], Array]) -> Value:
        arrays = {
            run: draw([self.symbols[d][run] if isinstance(d, str) else d for d in shape])
            for run in RUNS
        }
        return replace(self.value(arrays), declared=shape)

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
        self, kind: str, inputs: Sequence[object], count: int, **attributes: Any
    ) -> list[Value]:
        """A node with `count` results. An input that is not a Value becomes an int64 constant."""
        operands = [x if isinstance(x, Value) else self.constant(x) for x in inputs]
        # Under plain names, like nodes share one session.
        names = [f"in{i}" for i in range(len(operands))], [f"out{i}" for i in range(count)]
        proto = helper.make_node(kind, *names, **attributes)
        types = result_types(proto, [x.dtype for x in operands])
        wide = {r: evaluate(proto, [x.arrays[r] for x in operands]) for r in self.runs}
        rounded = {
            r: [x.astype(x.dtype if to is None else to) for x, to in zip(xs, types, strict=True)]
            for r, xs in wide.items()
        }
        results = self.attach(proto, operands, [], rounded)

        is_derived = any(x.unrounded for x in operands)
        if is_derived:
            given = [x.unrounded or x.arrays for x in operands]
            wide = {r: evaluate(proto, [x[r] for x in given]) for r in self.runs}
        for i, result in enumerate(results):
            # A target may keep a half result in float for the next node, but must obey a Cast.
            was_rounded = result.dtype in HALVES and kind != "Cast"
            was_rounded = was_rounded and not all(
                np.array_equal(rounded[r][i].astype(float), wide[r][i], equal_nan=True)
                for r in wide
            )
            if result.kind == "f" and (is_derived or was_rounded or kind in ROUNDING):
                result.unrounded = {r: widened(wide[r][i], result.dtype) for r in wide}
        return results

    def attach(
        self,
        proto: onnx.NodeProto,
        operands: Sequence[Value],
        captured: Sequence[Value],
        found: dict[int, list[Array]],
    ) -> list[Value]:
        """Adds a node whose results are known, and names its inputs and outputs."""
        node = Node(proto, [*operands, *captured], self)
        count = len(proto.output)
        results = [self.value({run: found[run][i] for run in found}, node) for i in range(count)]
        for result in results:
            require(result.rank <= MAX_RANK)
            require(result.everywhere(lambda array: array.size <= MAX_ELEMENTS))
            require(len({array.ndim for array in result.arrays.values()}) == 1)
        for x in (*operands, *results) if self.in_loop else ():
            require(x.dtype not in HALVES and not any(map(has_nan, x.arrays.values())))
            # Its integer sums saturate.
            require(
                not proto.op_type.startswith("Reduce")
                or x.everywhere(lambda a: np.all(np.abs(a.astype(float)) < 2**20))
            )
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
