"""The steps that random graphs are made of. Each adds a few nodes and returns their results.

Floats stay small multiples of 1/16, so sums are exact in any order, and thresholds and ties fall
the same way on every target. A result that may be rounded can be an output, but not an operand.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper
from random_builder import MAX_ELEMENTS, Array, Builder, Rejected, Value, require

Step = Callable[[Builder], Sequence[Value]]

DTYPES = ["float32"] * 6 + ["int64"] * 3 + ["int32"] * 2
DTYPES += ["bool", "uint8", "int8", "float16", "float64"]
ROUNDING = {"Sigmoid", "Tanh", "Softmax", "ReduceMean", "Erf"}
EXACT_BELOW = 2**19
INT64_MAX = 2**63 - 1

STEPS: list[Step] = []


def step(weight: int) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        STEPS.extend([function] * weight)
        return function

    return register


def random_array(g: Builder, dtype: DTypeLike, shape: Sequence[int]) -> Array:
    """Few distinct values, hence many ties; now and then with the extremes of the type."""
    generator = np.random.default_rng(g.rng.getrandbits(32))
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.array(generator.random(shape) < g.rng.choice([0, 0.1, 0.5, 0.5, 0.9, 1]))
    span = g.rng.choice([1, 4, 12, 12])
    numbers = generator.integers(0 if kind == "u" else -span, span + 1, shape)
    array = np.array(numbers / 4 if kind == "f" else numbers, dtype)
    if g.rng.random() < 0.2:
        limits: Any = None if kind == "f" else np.iinfo(array.dtype)
        for extreme in (limits.min, limits.max) if limits else (-np.inf, np.inf, -0.0):
            array[generator.random(shape) < 0.1] = extreme
    return array


def is_exact(value: Value) -> bool:
    def on_grid(array: Array) -> bool:
        finite = array[~np.isinf(array)].astype(np.float64)
        return bool(np.all((np.abs(finite) < EXACT_BELOW) & (finite * 16 % 1 == 0)))

    if value.dtype.kind != "f":
        return True
    return not (value.node and value.node.proto.op_type in ROUNDING) and value.everywhere(on_grid)


def is_summable(x: Value) -> bool:
    """onnxruntime sums some integers as floats, and float16 in more than one precision."""
    return (
        is_number(x)
        and x.dtype.itemsize >= 4
        and x.everywhere(lambda a: np.abs(a[np.isfinite(a)].astype(float)).sum() < EXACT_BELOW)
    )


def is_moderate(x: Value, limit: float) -> bool:
    return x.everywhere(lambda a: np.all(np.abs(a.astype(float)) <= limit))


def is_number(x: Value) -> bool:
    return x.dtype.kind != "b"


def has_axes(x: Value) -> bool:
    return x.rank > 0


def grow(g: Builder, count: int) -> list[Value]:
    """Takes `count` steps, and returns all their results."""
    made: list[Value] = []
    while count > 0:
        with contextlib.suppress(Rejected):
            results = g.rng.choice(STEPS)(g)
            made += results
            g.pool += filter(is_exact, results)
            count -= 1
    return made


def any_axis(g: Builder, x: Value) -> int:
    return g.rng.randrange(-x.rank, x.rank)


def cast(g: Builder, x: Value, dtype: DTypeLike) -> Value:
    to = np.dtype(dtype)
    if x.dtype.kind == "f" and to.kind in "iu":  # undefined outside the range
        limit = min(np.iinfo(to).max, EXACT_BELOW)
        require(
            is_moderate(x, limit) and (to.kind == "i" or x.everywhere(lambda a: np.all(a >= 0)))
        )
    return x if x.dtype == to else g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))


def flat(g: Builder, x: Value) -> Value:
    return g.op("Reshape", x, [-1])


def extent(g: Builder, x: Value, axis: int) -> Value:
    return g.op("Gather", g.op("Shape", x), [axis])


def scalar(g: Builder, x: Value) -> Value:
    return g.op("Squeeze", x, [0])


def small_size(g: Builder) -> Value:
    """An int64[1] that is constant, or depends on a shape, or on data."""
    source = g.rng.choice(["constant", "shape", "shape", "data"])
    if source == "constant":
        return g.constant([g.rng.choice([0, 1, 2, 3, 5, 40, 1500])])
    x = g.pick(has_axes)
    if source == "data":
        return g.op("ReduceSum", cast(g, flat(g, mask_of(g, x)), np.int64))
    size = extent(g, x, any_axis(g, x))
    if g.rng.random() < 0.5:
        return size
    if g.rng.random() < 0.3:
        size = g.op("Sub", size, [g.rng.randint(1, 4)])
    return g.op(
        g.rng.choice(["Add", "Mul", "Div", "Mod", "Min", "Max"]), size, [g.rng.randint(1, 4)]
    )


def partner(g: Builder, x: Value) -> Value:
    """A value of the same type that broadcasts with `x`."""

    def fits(y: Value) -> bool:
        try:
            shapes = [np.broadcast_shapes(x.arrays[r].shape, y.arrays[r].shape) for r in g.runs]
        except ValueError:
            return False
        return y is not x and all(np.prod(shape) <= MAX_ELEMENTS for shape in shapes)

    if g.rng.random() < 0.7:
        with contextlib.suppress(Rejected):
            return cast(g, g.pick(fits), x.dtype)
    last = {array.shape[-1:] for array in x.arrays.values()}
    shape = last.pop() if len(last) == 1 and g.rng.random() < 0.5 else ()
    return g.constant(random_array(g, x.dtype, shape), x.dtype)


def mask_of(g: Builder, x: Value) -> Value:
    if not is_number(x):
        return x
    kind = g.rng.choice(["Greater", "Greater", "Less", "GreaterOrEqual", "LessOrEqual", "Equal"])
    return g.op(kind, x, g.constant(random_array(g, x.dtype, ()), x.dtype))


def positions_in(g: Builder, x: Value, axis: int, like: Value) -> Value:
    """Valid indices, negative ones too, in the shape of `like`."""
    size = scalar(g, g.op("Max", extent(g, x, axis), [1]))
    positions = g.op("Mod", cast(g, like, np.int64), size)
    return g.op("Sub", positions, size) if g.rng.random() < 0.3 else positions


@step(4)
def unary(g: Builder) -> Sequence[Value]:
    x = g.pick()
    kinds = {
        "b": ["Not"],
        "f": ["Neg", "Abs", "Relu", "Floor", "Ceil", "Round", "Sign", "Sigmoid", "Tanh", "IsInf"],
    }
    kind = g.rng.choice(kinds.get(x.dtype.kind, ["Neg", "Abs", "Sign", "BitwiseNot"]))
    require(kind not in ROUNDING or x.dtype.itemsize >= 4)
    return [g.op(kind, x)]


@step(9)
def binary(g: Builder) -> Sequence[Value]:
    x = g.pick()
    kinds = ["Add", "Add", "Sub", "Mul", "Min", "Max", "Less", "Equal"]
    if x.dtype.kind in "iu":
        kinds += ["BitwiseAnd", "BitwiseXor"]
    operands = g.rng.sample([x, partner(g, x)], 2)
    return [g.op(g.rng.choice(kinds if is_number(x) else ["And", "Or", "Xor"]), *operands)]


@step(2)
def divide(g: Builder) -> Sequence[Value]:
    x = g.pick(is_number)
    divisors = {"f": [2, -4, 0.5], "u": [1, 2, 7], "i": [1, 2, 3, -2, -7]}[x.dtype.kind]
    kind = "Div" if x.dtype.kind == "f" else g.rng.choice(["Div", "Mod"])
    return [g.op(kind, x, g.constant(g.rng.choice(divisors), x.dtype))]


@step(2)
def convert(g: Builder) -> Sequence[Value]:
    x = g.pick()
    result = cast(g, x, g.rng.choice(DTYPES))
    require(result is not x)
    return [result]


@step(2)
def where(g: Builder) -> Sequence[Value]:
    x = g.pick()
    y = partner(g, x)
    return [g.op("Where", mask_of(g, g.rng.choice([x, y])), x, y)]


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


@step(6)
def reduce(g: Builder) -> Sequence[Value]:
    kind = g.rng.choice(["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean"])
    x = g.pick(lambda x: has_axes(x) and (kind in ("ReduceMax", "ReduceMin") or is_summable(x)))
    require(kind == "ReduceSum" or x.everywhere(np.size))
    require(kind != "ReduceMean" or x.dtype.kind == "f")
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
    x = g.pick(lambda x: has_axes(x) and x.dtype == np.float32 and is_moderate(x, 100))
    return [g.op("Softmax", x, axis=any_axis(g, x))]


@step(1)
def matmul(g: Builder) -> Sequence[Value]:
    x = g.pick(
        lambda x: x.rank > 1 and is_moderate(x, 16) and x.everywhere(lambda a: a.size < 2000)
    )
    x = cast(g, x, np.float32)
    swapped = g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    return [g.op("MatMul", *g.rng.sample([g.op("Floor", x), swapped], 2))]


@step(2)
def window(g: Builder) -> Sequence[Value]:
    x = g.pick(lambda x: 0 < x.rank < 5 and is_moderate(x, 16) and x.everywhere(np.size))
    x = cast(g, x if x.rank > 2 else g.op("Unsqueeze", x, list(range(3 - x.rank))), np.float32)
    axes = x.rank - 2
    kernel, strides = (g.rng.choices(sizes, k=axes) for sizes in ([2, 3], [1, 2]))
    pads = g.rng.choices([0, 1], k=2 * axes)
    require(x.everywhere(lambda a: np.all(np.add(a.shape[2:], pads[:axes]) >= kernel)))
    channels = {array.shape[1] for array in x.arrays.values()}
    if len(channels) > 1 or max(channels) > 16 or g.rng.random() < 0.5:
        return [g.op("MaxPool", x, kernel_shape=kernel, strides=strides, pads=pads)]
    weights = random_array(g, np.int64, [g.rng.randint(1, 4), *channels, *kernel]) % 3 - 1
    return [g.op("Conv", x, g.constant(weights, np.float32), strides=strides, pads=pads)]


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
    return g.ops("If", [condition], 1, captured, then_branch=then, else_branch=otherwise)


@step(1)
def loop(g: Builder) -> Sequence[Value]:
    """Carries a vector of varying length, and collects its sums."""
    require(g.depth == 0)
    start = flat(g, cast(g, g.pick(lambda x: x.everywhere(lambda a: a.size < 200)), np.int64))
    body = g.nested(g.runs)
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
    return g.ops("Loop", [turns, g.constant(True, bool), start], 2, captured, body=graph)
