"""Steps that combine many elements into one."""

from collections.abc import Sequence

import numpy as np
from random_builder import Builder, Value
from random_oracle import require

from .common import any_axis, cast, has_axes, is_moderate, is_summable, random_array, step
from .features import layer_type


@step(6)
def reduce(g: Builder) -> Sequence[Value]:
    kind = g.rng.choice(["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean"])
    x = g.pick(lambda x: has_axes(x) and (kind in ("ReduceMax", "ReduceMin") or is_summable(x)))
    require(kind == "ReduceSum" or x.everywhere(np.size))
    axes = g.rng.sample(range(x.rank), g.rng.randint(1, x.rank))
    return [g.op(kind, x, axes, keepdims=g.rng.randint(0, 1))]


@step(2)
def arg_extreme(g: Builder) -> Sequence[Value]:
    x = g.pick(lambda x: has_axes(x) and x.everywhere(np.size))
    flags = {name: g.rng.randint(0, 1) for name in ("keepdims", "select_last_index")}
    return [g.op(g.rng.choice(["ArgMax", "ArgMin"]), x, axis=any_axis(g, x), **flags)]


@step(2)
def cumulate(g: Builder) -> Sequence[Value]:
    x = g.pick(lambda x: has_axes(x) and is_summable(x))
    flags = {name: g.rng.randint(0, 1) for name in ("exclusive", "reverse")}
    return [g.op("CumSum", x, any_axis(g, x), **flags)]


@step(1)
def softmax(g: Builder) -> Sequence[Value]:
    x = g.pick(lambda x: has_axes(x) and x.kind == "f" and is_moderate(x, 100))
    return [g.op("Softmax", x, axis=any_axis(g, x))]


@step(1)
def matmul(g: Builder) -> Sequence[Value]:
    x = g.pick(
        lambda x: x.rank > 1 and is_moderate(x, 16) and x.everywhere(lambda a: a.size < 2000)
    )
    x = cast(g, x, layer_type(g))
    swapped = g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return [g.op("MatMul", *g.rng.sample([g.op("Floor", x), swapped], 2))]


@step(2)
def window(g: Builder) -> Sequence[Value]:
    x = g.pick(lambda x: 0 < x.rank < 5 and is_moderate(x, 16) and x.everywhere(np.size))
    x = cast(g, x if x.rank > 2 else g.op("Unsqueeze", x, list(range(3 - x.rank))), layer_type(g))
    axes = x.rank - 2
    kernel, strides = (g.rng.choices(sizes, k=axes) for sizes in ([2, 3], [1, 2]))
    pads = g.rng.choices([0, 1], k=2 * axes)
    require(x.everywhere(lambda a: np.all(np.add(a.shape[2:], pads[:axes]) >= kernel)))
    channels = {array.shape[1] for array in x.arrays.values()}
    if len(channels) > 1 or max(channels) > 16 or g.rng.random() < 0.5:
        return [g.op("MaxPool", x, kernel_shape=kernel, strides=strides, pads=pads)]
    filters = random_array(g, np.int64, [g.rng.randint(1, 4), *channels, *kernel]) % 3 - 1
    return [g.op("Conv", x, g.constant(filters, x.dtype), strides=strides, pads=pads)]
