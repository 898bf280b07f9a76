"""What the steps share: their registry, their numbers, and ways to find operands."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper
from random_builder import MAX_ELEMENTS, Builder, Value
from random_oracle import BFLOAT16, Array, Rejected, kind_of, require
from random_tolerance import LOOSEST, tolerance_of

Step = Callable[[Builder], Sequence[Value]]

DTYPES: list[DTypeLike] = (
    ["float32"] * 8 + ["int64", "int32"] * 3 + ["float16", BFLOAT16, "bool"] * 2
)
DTYPES += ["uint8", "int8", "int16", "uint16", "uint32", "float64"]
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
    kind = kind_of(dtype)
    if kind == "b":
        return np.array(generator.random(shape) < g.rng.choice([0, 0.1, 0.5, 0.5, 0.9, 1]))
    span = g.rng.choice([1, 4, 12, 12])
    numbers = generator.integers(0 if kind == "u" else -span, span + 1, shape)
    array = np.array(numbers / 4 if kind == "f" else numbers, dtype)
    if g.rng.random() < 0.2:
        limits: Any = None if kind == "f" else np.iinfo(array.dtype)
        extremes = [limits.min, limits.max] if limits else [-np.inf, np.inf, -0.0, np.nan]
        share = g.rng.choice([0.1, 0.1, 1 / max(array.size, 1)])
        for extreme in g.rng.sample(extremes, g.rng.randint(1, len(extremes))):
            array[generator.random(shape) < share] = extreme
    return array


def random_input(g: Builder, dtype: DTypeLike, shape: Sequence[int | str]) -> Value:
    return g.input(shape, lambda sizes: random_array(g, dtype, sizes))


def is_exact(value: Value) -> bool:
    def on_grid(array: Array) -> bool:
        finite = array[np.isfinite(array)].astype(np.float64)
        return bool(np.all((np.abs(finite) < EXACT_BELOW) & (finite * 16 % 1 == 0)))

    if value.kind != "f":
        return True
    return not value.unrounded and value.everywhere(on_grid)


def is_summable(x: Value) -> bool:
    """Whether its sums are exact in float, in which onnxruntime also sums some integers."""
    return is_number(x) and x.everywhere(
        lambda a: np.abs(a[np.isfinite(a)].astype(float)).sum() < EXACT_BELOW
    )


def is_moderate(x: Value, limit: float) -> bool:
    return x.everywhere(lambda a: np.all(np.abs(a.astype(float)) <= limit))


def is_number(x: Value) -> bool:
    return x.kind != "b"


def has_axes(x: Value) -> bool:
    return x.rank > 0


def grow(g: Builder, count: int, steps: Sequence[Step] = STEPS) -> list[Value]:
    """Takes `count` steps, and returns all their results. If these keep failing, any will do."""
    made: list[Value] = []
    for attempt in itertools.count():
        if count == 0:
            break
        with contextlib.suppress(Rejected):
            results = g.rng.choice(steps if attempt < 50 else STEPS)(g)
            require(all(tolerance_of(x) <= LOOSEST for x in results))
            made += results
            g.pool += filter(is_exact, results)
            count -= 1
    return made


def any_axis(g: Builder, x: Value) -> int:
    return g.rng.randrange(-x.rank, x.rank)


def cast(g: Builder, x: Value, dtype: DTypeLike) -> Value:
    to = np.dtype(dtype)
    if x.kind == "f" and kind_of(to) in "iu":  # undefined outside the range
        limit = min(np.iinfo(to).max, EXACT_BELOW)
        require(
            is_moderate(x, limit) and (to.kind == "i" or x.everywhere(lambda a: np.all(a >= 0)))
        )
        if g.in_loop:  # only the first trip's values are known
            size = g.op("Abs", x)
            x = g.op(
                "Where", g.op("Less", size, min(limit, 2048)), x if to.kind == "i" else size, 0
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
