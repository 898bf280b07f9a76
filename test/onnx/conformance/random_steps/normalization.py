"""Softmax and the normalisations, with the sums and casts that models put around them."""

from collections.abc import Sequence

import numpy as np
from random_builder import Builder, Value

from .common import any_axis, cast, mask_of, random_input, step
from .features import layer_type, number, residual, rows, weights

WIDTHS = [1, 3, 8, 17, 32, 64, 96, 200, 768, 1025, 4100, 17_001]


def root_mean_square(g: Builder, x: Value, epsilon: float) -> Value:
    """`x` divided by it."""
    squares = g.op("Pow", x, number(g, x, 2)) if g.rng.random() < 0.6 else g.op("Mul", x, x)
    mean = g.op("ReduceMean", squares, [-1], keepdims=1)
    root = g.op("Sqrt", g.op("Add", mean, number(g, x, epsilon)))
    form = g.rng.choice(["Div", "Reciprocal", "one over"])
    if form == "Div":
        return g.op("Div", x, root)
    inverse = g.op(form, root) if form == "Reciprocal" else g.op("Div", number(g, x, 1), root)
    return g.op("Mul", *g.rng.sample([x, inverse], 2))


def surroundings(g: Builder, width: int) -> tuple[Value, list[Value]]:
    """Rows to normalise, and the sum before them if a later layer reads that too."""
    x = rows(g, layer_type(g), width)
    if g.rng.random() < 0.5:
        return x, []
    if g.rng.random() < 0.3:
        x = g.op("Add", x, weights(g, x.dtype, [width]))
    x = residual(g, x)
    return x, [x] if g.rng.random() < 0.5 else []


@step(3)
def normalize(g: Builder) -> Sequence[Value]:
    width = g.rng.choice(WIDTHS)
    given, shared = surroundings(g, width)
    x = cast(g, given, np.float32) if g.rng.random() < 0.5 else given
    epsilon = g.rng.choice([1e-5, 1e-3])
    form = g.rng.choice(["operator", "operator", "by hand", "rms", "rms"])
    if form == "operator":
        factors = [weights(g, x.dtype, [width]) for _ in range(g.rng.randint(1, 2))]
        y = cast(g, g.op("LayerNormalization", x, *factors, axis=-1, epsilon=epsilon), given.dtype)
    else:
        if form == "by hand":
            x = g.op("Sub", x, g.op("ReduceMean", x, [-1], keepdims=1))
        y = cast(g, root_mean_square(g, x, epsilon), given.dtype)
        for kind in ["Mul", "Add"][: g.rng.randint(0, 2)]:
            y = g.op(kind, *g.rng.sample([y, weights(g, y.dtype, [width])], 2))
    if g.rng.random() < 0.2:
        y = g.op("Add", y, given)
    return [*shared, y]


@step(3)
def softmax_of_rows(g: Builder) -> Sequence[Value]:
    if g.rng.random() < 0.3:
        shape = [g.rng.choice([1, 5]), g.symbol([0, 1, 7, 100, 1500, 20_000])]
        given, shared = random_input(g, layer_type(g), shape), []
    else:
        given, shared = surroundings(g, g.rng.choice(WIDTHS))
    x = cast(g, given, np.float32) if g.rng.random() < 0.3 else given
    if g.rng.random() < 0.3:
        x = g.op(g.rng.choice(["Mul", "Div"]), x, number(g, x, g.rng.choice([0.25, -2, 8])))
    if g.rng.random() < 0.3:
        x = g.op("Where", mask_of(g, x), x, number(g, x, -np.inf))
    axis = -1 if g.rng.random() < 0.7 else any_axis(g, x)
    y = cast(g, g.op(g.rng.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=axis), given.dtype)
    ending = g.rng.random()
    if ending < 0.2:
        y = g.op("Mul", y, given)
    elif ending < 0.3:
        y = g.op("Transpose", y)
    return [*shared, y]
