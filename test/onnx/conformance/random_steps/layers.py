"""Matrix products, with what follows them and with their siblings."""

import math
from collections.abc import Sequence

from random_builder import Builder, Value

from .common import cast, step
from .features import layer_type, number, residual, rows, weights

DEPTHS = [1, 3, 8, 16, 24, 33, 64, 200]
WIDTHS = [1, 2, 6, 8, 16, 30, 64, 136]


def linear(g: Builder, x: Value, depth: int, width: int) -> Value:
    limit = 1 if depth < 30 else 0.25
    bias = [weights(g, x.dtype, [width])] if g.rng.random() < 0.6 else []
    if x.rank == 2 and g.rng.random() < 0.4:
        factors = {"alpha": g.rng.choice([1.0, 1.0, 0.5]), "beta": g.rng.choice([1.0, 1.0, -2.0])}
        matrix = weights(g, x.dtype, [width, depth], limit)
        return g.op("Gemm", x, matrix, *bias, transB=1, **factors)
    y = g.op("MatMul", x, weights(g, x.dtype, [depth, width], limit))
    return g.op("Add", *g.rng.sample([y, *bias], 2)) if bias else y


def gelu_by_hand(g: Builder, x: Value) -> Value:
    if g.rng.random() < 0.6:
        curve = g.op("Erf", g.op("Div", x, number(g, x, math.sqrt(2))))
    else:
        cubic = g.op("Mul", g.op("Pow", x, number(g, x, 3)), number(g, x, 0.044715))
        curve = g.op(
            "Tanh", g.op("Mul", g.op("Add", x, cubic), number(g, x, math.sqrt(2 / math.pi)))
        )
    a, b, c = g.rng.sample([x, g.op("Add", curve, number(g, x, 1)), number(g, x, 0.5)], 3)
    return g.op("Mul", g.op("Mul", a, b), c)


def activated(g: Builder, x: Value) -> Value:
    kind = g.rng.choice(["Gelu", "by hand", "by hand", "SiLU", "SiLU", "Relu", "Sigmoid", "Tanh"])
    if kind == "Gelu":
        return g.op(kind, x, approximate=g.rng.choice(["none", "tanh"]))
    if kind == "SiLU":
        scaled = g.op("Mul", x, number(g, x, 1.702)) if g.rng.random() < 0.3 else x
        return g.op("Mul", x, g.op("Sigmoid", scaled))
    return gelu_by_hand(g, x) if kind == "by hand" else g.op(kind, x)


def rearranged(g: Builder, x: Value, width: int) -> Value:
    """Transposed, perhaps after a split into heads."""
    if width % 2 == 0 and g.rng.random() < 0.6:
        x = g.op("Reshape", x, [0] * (x.rank - 1) + [2, width // 2])
    return g.op("Transpose", x, perm=g.rng.sample(range(x.rank), x.rank))


def epilogue(g: Builder, y: Value, width: int) -> Value:
    kinds = ["activation", "activation", "scale", "channels", "residual", "gate", "cast"]
    for kind in g.rng.sample(kinds, g.rng.randint(0, 3)):
        if kind == "activation":
            y = activated(g, y)
        elif kind == "scale":
            y = g.op(g.rng.choice(["Mul", "Div"]), y, number(g, y, g.rng.choice([0.5, -2, 0.3])))
        elif kind == "channels":
            y = g.op("Mul", y, weights(g, y.dtype, [width]))
        elif kind == "residual":
            y = residual(g, y)
        elif kind == "cast":
            y = cast(g, y, layer_type(g))
        elif width % 2 == 0:
            values, gate = g.ops("Split", [y], 2, axis=-1, num_outputs=2)
            y, width = g.op("Mul", values, activated(g, gate)), width // 2
    return rearranged(g, y, width) if g.rng.random() < 0.3 else y


@step(4)
def dense(g: Builder) -> Sequence[Value]:
    depth, width = g.rng.choice(DEPTHS), g.rng.choice(WIDTHS)
    sums = linear(g, rows(g, layer_type(g), depth), depth, width)
    y = epilogue(g, sums, width)
    return [sums, y] if y is not sums and g.rng.random() < 0.15 else [y]


@step(2)
def siblings(g: Builder) -> Sequence[Value]:
    depth = g.rng.choice(DEPTHS)
    x = rows(g, layer_type(g), depth)
    widths = g.rng.choices(g.rng.sample(WIDTHS, 2), k=g.rng.randint(2, 4))
    return [epilogue(g, linear(g, x, depth, width), width) for width in widths]


@step(1)
def gated_unit(g: Builder) -> Sequence[Value]:
    depth, width = g.rng.choice(DEPTHS), g.rng.choice(WIDTHS)
    x = rows(g, layer_type(g), depth)
    gate, values = (linear(g, x, depth, width) for _ in range(2))
    y = g.op("Mul", *g.rng.sample([activated(g, gate), values], 2))
    return [linear(g, y, width, depth) if g.rng.random() < 0.3 else y]
