"""Views, copies and sizes."""

from collections.abc import Sequence

import numpy as np
from random_builder import MAX_ELEMENTS, Builder, Value
from random_oracle import require

from .common import INT64_MAX, any_axis, cast, has_axes, scalar, small_size, step


@step(4)
def transpose(g: Builder) -> Sequence[Value]:
    x = g.pick(lambda x: x.rank > 1)
    return [g.op("Transpose", x, perm=g.rng.sample(range(x.rank), x.rank))]


@step(5)
def reshape(g: Builder) -> Sequence[Value]:
    x = g.pick()
    kind = g.rng.choice(["Flatten", "Unsqueeze", "factor", "factor", "like", "reverse"])
    if kind == "Flatten":
        return [g.op(kind, x, axis=g.rng.randint(0, x.rank))]
    if kind == "Unsqueeze":
        return [g.op(kind, x, [g.rng.randint(0, x.rank)])]
    if kind == "factor":
        factors = g.rng.choices([1, 2, 2, 3, 4, 8], k=g.rng.randint(0, 2))
        return [g.op("Reshape", x, g.rng.sample([-1, *factors], len(factors) + 1))]
    if kind == "reverse":
        require(has_axes(x))
        shape = g.op("Gather", g.op("Shape", x), list(reversed(range(x.rank))))
    else:
        like = g.pick(lambda y: all(y.arrays[r].size == x.arrays[r].size for r in g.runs))
        shape = g.op("Shape", like)
    return [g.op("Reshape", x, shape, allowzero=1)]


@step(5)
def slice_(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    stride = g.rng.choice([1, 1, 1, 2, 3, -1, -2])
    start: object = [g.rng.choice([0, 0, 1, 2, -3, -INT64_MAX] if stride > 0 else [-1, -2, 99])]
    end: object = [g.rng.choice([INT64_MAX, INT64_MAX, -1, 4] if stride > 0 else [-INT64_MAX, 0])]
    if g.rng.random() < 0.4:
        start, end = g.rng.choice([(small_size(g), end), (start, small_size(g))])
    return [g.op("Slice", x, start, end, [any_axis(g, x)], [stride])]


@step(4)
def concat(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    axis = any_axis(g, x)

    def fits(y: Value) -> bool:
        return y.rank == x.rank and all(
            np.array_equal(np.delete(x.arrays[r].shape, axis), np.delete(y.arrays[r].shape, axis))
            for r in g.runs
        )

    parts = [x] + [cast(g, g.pick(fits), x.dtype) for _ in range(g.rng.randint(1, 3))]
    return [g.op("Concat", *g.rng.sample(parts, len(parts)), axis=axis)]


@step(1)
def split(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    return g.ops("Split", [x], 2, axis=any_axis(g, x), num_outputs=2)


@step(2)
def expand(g: Builder) -> Sequence[Value]:
    x, size = g.pick(), small_size(g)
    require(all(0 <= size.arrays[r][0] * x.arrays[r].size <= MAX_ELEMENTS for r in g.runs))
    axis = g.rng.randint(0, x.rank)
    sizes = [size if i == axis else [1] for i in range(x.rank + 1)]
    return [g.op("Expand", g.op("Unsqueeze", x, [axis]), g.op("Concat", *sizes, axis=0))]


@step(1)
def tile(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    return [g.op("Tile", x, g.rng.choices([1, 1, 2, 3], k=x.rank))]


@step(2)
def pad(g: Builder) -> Sequence[Value]:
    x = g.pick(has_axes)
    mode = g.rng.choice(["constant", "constant", "edge", "reflect"])
    require(mode == "constant" or x.everywhere(lambda a: min(a.shape) > 2))
    return [g.op("Pad", x, g.rng.choices([0, 0, 1, 2], k=2 * x.rank), mode=mode)]


@step(2)
def sizes(g: Builder) -> Sequence[Value]:
    size = small_size(g)
    if g.rng.random() < 0.4:
        return [size]
    start, stride = g.rng.choice([(0, 1), (0, 1), (1, 2), (-2, 3), (9, -1)])
    return [g.op("Range", start, scalar(g, size), stride)]
