"""Steps whose results have sizes that depend on data."""

from collections.abc import Sequence

import numpy as np
from random_builder import Builder, Value

from .common import (
    INT64_MAX,
    any_axis,
    cast,
    extent,
    flat,
    has_axes,
    is_moderate,
    mask_of,
    small_size,
    step,
)


@step(4)
def select(g: Builder) -> Sequence[Value]:
    """x[mask] as exporters spell it, and x[mask] = f(x[mask])."""
    x = g.pick(has_axes)
    coordinates = g.op("Transpose", g.op("NonZero", mask_of(g, x)))
    chosen = g.op("GatherND", x, coordinates)
    if g.rng.random() < 0.3:
        return [g.op("ScatterND", x, coordinates, g.op("Add", chosen, chosen))]
    return g.rng.choice([[chosen], [coordinates, chosen], [coordinates]])


@step(2)
def compress(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    axis = any_axis(g, x)
    mask = mask_of(g, flat(g, g.pick()))
    return [g.op("Compress", x, g.op("Slice", mask, [0], extent(g, x, axis)), axis=axis)]


@step(1)
def unique(g: Builder) -> Sequence[Value]:
    x = g.pick(lambda x: x.everywhere(lambda a: a.size < 5000))
    return g.rng.sample(g.ops("Unique", [flat(g, x)], 4, sorted=g.rng.randint(0, 1)), 2)


def top(g: Builder, x: Value, axis: int) -> list[Value]:
    k = g.op("Min", small_size(g), extent(g, x, axis))
    return g.ops("TopK", [x, k], 2, axis=axis, largest=int(g.rng.random() < 0.7))


@step(3)
def topk(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    return g.rng.sample(top(g, x, any_axis(g, x)), g.rng.randint(1, 2))


@step(2)
def best_candidates(g: Builder) -> Sequence[Value]:
    """A detector's threshold and top-k, which the passes rewrite."""
    scores = flat(g, cast(g, g.pick(), np.float32))
    if is_moderate(scores, 4) and g.rng.random() < 0.5:
        keys = g.op("Sigmoid", scores)
        mask = g.op("Greater", keys, g.constant(g.rng.choice([0.05, 0.3, 0.7]), np.float32))
    else:
        keys, mask = scores, mask_of(g, scores)
    at = g.op("Transpose", g.op("NonZero", mask))
    _, order = top(g, g.op("GatherND", keys, at), 0)
    positions = g.op("Gather", flat(g, at), order)
    return [positions, g.op("Gather", scores, positions)]


@step(2)
def nms(g: Builder) -> Sequence[Value]:
    source = g.pick(lambda x: is_moderate(x, 64) and x.everywhere(lambda a: a.size < 10_000))
    numbers = flat(g, cast(g, source, np.float32))
    classes = g.rng.randint(1, 2)
    count = g.op("Div", extent(g, numbers, 0), [4 + classes])
    corners = g.op("Slice", numbers, [0], g.op("Mul", count, [4]))
    boxes = g.op("Reshape", corners, g.op("Concat", [1], count, [4], axis=0), allowzero=1)
    scores = g.op(
        "Reshape",
        g.op("Slice", numbers, g.op("Mul", count, [4]), g.op("Mul", count, [4 + classes])),
        g.op("Concat", [1, classes], count, axis=0),
        allowzero=1,
    )
    limit = g.rng.choice([small_size(g), [INT64_MAX]])
    thresholds = [[g.rng.choice([0, 0.25, 0.5, 1])], [g.rng.choice([-9, 0, 0.5])]]
    given = [g.constant(x, np.float32) for x in thresholds[: g.rng.randint(1, 2)]]
    kept = g.op("NonMaxSuppression", boxes, scores, limit, *given)
    return [kept, g.op("Gather", boxes, g.op("Gather", kept, 2, axis=1), axis=1)]
