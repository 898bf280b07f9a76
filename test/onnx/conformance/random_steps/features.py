"""Operands for the steps that stand for a network's layers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike
from random_builder import RUNS, Builder, Value
from random_oracle import BFLOAT16, Array

from .common import cast, extent, flat, is_moderate, random_input

# On both sides of the sizes of warps and tiles.
LENGTHS = [0, 1, 1, 2, 5, 16, 31, 33, 64, 77, 130]


def layer_type(g: Builder) -> DTypeLike:
    return g.rng.choice([np.float32, np.float32, np.float16, np.float16, BFLOAT16])


def number(g: Builder, like: Value, value: object) -> Value:
    return g.constant(value, like.dtype)


def quarters(g: Builder, dtype: DTypeLike, shape: Sequence[int], limit: float) -> Array:
    generator = np.random.default_rng(g.rng.getrandbits(32))
    return np.array(generator.integers(-4 * limit, 4 * limit + 1, shape) / 4, dtype)


def features(g: Builder, dtype: DTypeLike, shape: Sequence[int | str], limit: float = 1) -> Value:
    """An input of finite numbers, none beyond the limit."""
    return g.input(shape, lambda sizes: quarters(g, dtype, sizes, limit))


def weights(g: Builder, dtype: DTypeLike, shape: Sequence[int], limit: float = 1) -> Value:
    """The same, but mostly a constant."""
    if g.rng.random() < 0.2:
        return features(g, dtype, shape, limit)
    return g.constant(quarters(g, dtype, shape, limit), dtype)


def length(g: Builder) -> int | str:
    return g.symbol(LENGTHS) if g.rng.random() < 0.6 else g.rng.choice(LENGTHS[1:])


def survivors(g: Builder, tensors: Sequence[Value], axis: int) -> list[Value]:
    """The part of each input that one mask keeps, so that the length comes from data."""
    assert tensors[0].declared
    mask = random_input(g, bool, [tensors[0].declared[axis]])
    return [g.op("Compress", x, mask, axis=axis) for x in tensors]


def rows(g: Builder, dtype: DTypeLike, width: int) -> Value:
    """[..., length, width]: an input, a part of one that data choose, or an earlier result."""
    source = g.rng.choice(["input", "input", "extremes", "survivors", "pool"])
    if source == "pool":
        numbers = flat(g, cast(g, g.pick(lambda x: is_moderate(x, 4)), dtype))
        whole = g.op("Mul", g.op("Div", extent(g, numbers, 0), [width]), [width])
        return g.op("Reshape", g.op("Slice", numbers, [0], whole), [-1, width])
    shape = [*g.rng.choice([[], [], [1], [3], [g.symbol([0, 1, 2])]]), length(g), width]
    x = random_input(g, dtype, shape) if source == "extremes" else features(g, dtype, shape, 2)
    return survivors(g, [x], -2)[0] if source == "survivors" else x


def residual(g: Builder, x: Value) -> Value:
    """`x` plus an input of its shape."""
    shapes = [x.arrays.get(run, next(iter(x.arrays.values()))).shape for run in RUNS]
    shape = x.declared or [g.size_of(sizes) for sizes in zip(*shapes, strict=True)]
    return g.op("Add", *g.rng.sample([x, features(g, x.dtype, shape)], 2))
