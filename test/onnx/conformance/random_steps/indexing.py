"""Gathers and scatters."""

from collections.abc import Sequence

import numpy as np
from random_builder import MAX_ELEMENTS, Builder, Value
from random_oracle import require

from .common import any_axis, cast, extent, has_axes, is_summable, scalar, step


def positions_in(g: Builder, x: Value, axis: int, like: Value) -> Value:
    """Valid indices, negative ones too, in the shape of `like`."""
    size = scalar(g, g.op("Max", extent(g, x, axis), [1]))
    positions = g.op("Mod", cast(g, like, np.int64), size)
    return g.op("Sub", positions, size) if g.rng.random() < 0.3 else positions


@step(4)
def gather(g: Builder) -> Sequence[Value]:
    x, like = g.pick(has_axes), g.pick()
    axis = any_axis(g, x)
    if g.rng.random() < 0.3:
        return [g.op("Gather", x, g.rng.choice([0, -1, [1, 0], [[0], [-1]]]), axis=axis)]
    rows = {r: np.prod(np.delete(x.arrays[r].shape, axis)) for r in g.runs}
    require(all(rows[r] * like.arrays[r].size <= MAX_ELEMENTS for r in g.runs))
    return [g.op("Gather", x, positions_in(g, x, axis, like), axis=axis)]


@step(2)
def gather_elements(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    axis = any_axis(g, x)
    like = g.pick(lambda y: y.rank == x.rank)
    return [g.op("GatherElements", x, positions_in(g, x, axis, like), axis=axis)]


@step(2)
def scatter_elements(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    axis = any_axis(g, x)
    updates = cast(g, g.pick(lambda y: y.rank == x.rank), x.dtype)
    reduction = g.rng.choice(["none", "add", "max", "min"])
    require(reduction != "add" or (is_summable(x) and is_summable(updates)))
    positions = positions_in(g, x, axis, updates)
    return [g.op("ScatterElements", x, positions, updates, axis=axis, reduction=reduction)]
