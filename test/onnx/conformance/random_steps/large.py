"""Sorts, scans and scatters that take many blocks, and mixtures of experts."""

from collections.abc import Sequence

import numpy as np
from random_builder import Builder, Value

from .common import DTYPES, cast, extent, random_input, step
from .features import weights
from .layers import linear

# On both sides of the sizes of tiles, and of the lengths at which the methods change.
LENGTHS = [0, 1, 700, 4096, 4097, 9001, 20_000]


def long_vector(g: Builder, dtype: object, length: str | None = None) -> Value:
    """Its length comes from an input's shape or from data."""
    x = random_input(g, dtype, [length or g.symbol(LENGTHS)])
    if length or g.rng.random() < 0.5:
        return x
    return g.op("Compress", x, random_input(g, np.bool_, x.declared), axis=0)


@step(1)
def long_sort(g: Builder) -> Sequence[Value]:
    x = long_vector(g, g.rng.choice(DTYPES))
    if g.rng.random() < 0.4:
        return g.rng.sample(g.ops("Unique", [x], 4, sorted=g.rng.randint(0, 1)), 2)
    k = g.op("Min", [g.rng.choice([5000, 1 << 20])], extent(g, x, 0))
    return g.ops("TopK", [x, k], 2, axis=0, largest=g.rng.randint(0, 1))


@step(1)
def long_scan(g: Builder) -> Sequence[Value]:
    x = cast(g, long_vector(g, np.bool_), g.rng.choice([np.float32, np.int32, np.int64]))
    flags = {"exclusive": g.rng.randint(0, 1), "reverse": g.rng.randint(0, 1)}
    return [g.op("CumSum", x, 0, **flags)]


@step(1)
def messages(g: Builder) -> Sequence[Value]:
    """Rows are gathered along edges, and combined at their other ends."""
    nodes, edges = g.rng.choice([1, 7, 300, 3000]), g.symbol(LENGTHS)
    dtype = g.rng.choice([np.float32, np.float32, np.int64])
    x = cast(g, random_input(g, np.int8, [nodes, g.rng.choice([1, 3, 16])]), dtype)
    draw = np.random.default_rng(g.rng.getrandbits(32))
    power = g.rng.choice([1, 8])
    source, target = (
        g.input([edges, 1], lambda shape: (nodes * draw.random(shape) ** power).astype(np.int64))
        for _ in range(2)
    )
    for reduction in g.rng.choices(["add", "max", "min"], k=g.rng.randint(1, 2)):
        updates = g.op("Sign", g.op("GatherND", x, source))
        x = g.op("ScatterND", x, target, updates, reduction=reduction)
    return [x]


@step(1)
def experts(g: Builder) -> Sequence[Value]:
    count, depth = g.rng.randint(2, 5), g.rng.choice([3, 16, 64])
    tokens = g.symbol([0, 1, 5, 70, 300])
    x = cast(g, random_input(g, np.bool_, [tokens, depth]), np.float32)
    scores = cast(g, random_input(g, np.int8, [tokens, count]), np.float32)
    _, chosen = g.ops("TopK", [scores, [g.rng.randint(1, 2)]], 2, axis=1, largest=1)
    state, total = g.rng.getstate(), x
    for number in range(count):
        rows = g.op("Gather", g.op("NonZero", g.op("Equal", chosen, number)), 0)
        g.rng.setstate(state)  # all take the same steps
        y = g.op("Relu", linear(g, g.op("Gather", x, rows), depth, 8))
        own = g.op("Mul", weights(g, x.dtype, [8, depth]), g.constant(number - 1, x.dtype))
        y = g.op("MatMul", y, own)
        total = g.op("ScatterND", total, g.op("Unsqueeze", rows, [1]), y, reduction="add")
    return [total]
