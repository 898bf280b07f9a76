"""If and Loop, around steps of any kind."""

from collections.abc import Sequence

import numpy as np
from onnx import helper
from random_builder import Builder, Value
from random_oracle import require, run_node

from .common import cast, extent, flat, grow, scalar, small_size, step


def last_operand(g: Builder, steps: int) -> Value:
    grow(g, steps)
    return g.pool[-1]


@step(2)
def branch(g: Builder) -> Sequence[Value]:
    """A branch need only be valid for the data sets that take it."""
    require(g.depth < 2)
    condition = scalar(g, g.op("Greater", small_size(g), [g.rng.randint(0, 3)]))
    sides = [
        g.nested([r for r in g.runs if condition.arrays[r] == taken] or g.runs)
        for taken in (True, False)
    ]
    results = [last_operand(side, g.rng.randint(0, 3)) for side in sides]
    results[1] = cast(sides[1], results[1], results[0].dtype)
    if results[0].rank != results[1].rank:
        results = [flat(side, x) for side, x in zip(sides, results, strict=True)]
    then, then_reads = sides[0].subgraph([], results[:1])
    otherwise, other_reads = sides[1].subgraph([], results[1:])
    captured = list(dict.fromkeys(then_reads + other_reads))
    node = helper.make_node("If", [], ["y"], then_branch=then, else_branch=otherwise)
    taken = {r: [results[0 if condition.arrays[r] else 1].arrays[r]] for r in g.runs}
    return g.attach(node, [condition], captured, taken)


@step(1)
def loop(g: Builder) -> Sequence[Value]:
    """Carries a vector of varying length, and collects its sums."""
    require(g.depth == 0)
    start = flat(g, cast(g, g.pick(lambda x: x.everywhere(lambda a: a.size < 200)), np.int64))
    body = g.nested(g.runs)
    body.in_loop = True
    turn, proceed = (body.value(dict.fromkeys(g.runs, np.array(x))) for x in (0, True))
    carried = body.value(start.arrays)
    body.pool += [turn, carried]
    result = flat(body, cast(body, last_operand(body, g.rng.randint(1, 3)), np.int64))
    result = body.op("Mod", body.op("Slice", result, [0], [200]), 11)
    total = body.op("ReduceSum", result, keepdims=0)
    graph, captured = body.subgraph(
        [turn.info([]), proceed.info([]), carried.info([None])],
        [body.op("Less", total, g.rng.choice([20, 9999])), result, total],
    )
    graph.output[2].type.tensor_type.shape.SetInParent()
    turns = scalar(g, g.op("Min", small_size(g), [3]))
    operands = [turns, g.constant(True, bool), start]
    node = helper.make_node("Loop", [x.name for x in operands], ["last", "sums"], body=graph)
    found = {r: run_node(node, {x.name: x.arrays[r] for x in operands + captured}) for r in g.runs}
    return g.attach(node, operands, captured, found)


@step(2)
def each_row(g: Builder) -> Sequence[Value]:
    """A loop whose trips are independent, with a counter as TensorFlow writes it or without."""
    require(g.depth == 0)
    rows = g.pick(lambda x: x.rank > 0 and x.everywhere(lambda a: a.size < 2000 and len(a) < 20))
    first = [r for r in g.runs if len(rows.arrays[r]) > 0]
    require(bool(first))
    body = g.nested(first)
    body.in_loop = True
    turn, proceed, counter = (body.value(dict.fromkeys(first, np.array(x))) for x in (0, True, 0))
    count = scalar(g, extent(g, rows, 0))
    counts = g.rng.random() < 0.5
    body.pool.append(body.op("Gather", rows, counter if counts else turn))
    result = flat(body, cast(body, last_operand(body, g.rng.randint(1, 3)), np.int64))
    total = body.op("ReduceSum", body.op("Mod", result, 11), keepdims=0)
    following = body.op("Add", counter, 1)
    graph, captured = body.subgraph(
        [turn.info([]), proceed.info([]), counter.info([])],
        [
            body.op("Less", following, count) if counts else body.op("Identity", proceed),
            following,
            total,
        ],
    )
    graph.output[2].type.tensor_type.shape.SetInParent()
    turns = g.constant(2**63 - 1, np.int64) if counts else count
    operands = [turns, g.op("Less", g.constant(0, np.int64), count), g.constant(0, np.int64)]
    node = helper.make_node("Loop", [x.name for x in operands], ["count", "sums"], body=graph)
    found = {r: run_node(node, {x.name: x.arrays[r] for x in operands + captured}) for r in g.runs}
    return g.attach(node, operands, captured, found)


@step(1)
def leaping_range(g: Builder) -> Sequence[Value]:
    """A length with no bound, which differs severalfold from run to run."""
    size = g.op("Mod", g.op("Abs", small_size(g)), [60])
    limit = scalar(
        g, cast(g, g.op("Mul", cast(g, size, np.float32), cast(g, size, np.float32)), np.int64)
    )
    return [g.op("Range", g.constant(g.rng.choice([0, 3]), np.int64), limit, 1)]
