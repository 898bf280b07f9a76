"""Arithmetic, comparisons and casts."""

from collections.abc import Sequence

from random_builder import Builder, Value
from random_oracle import HALVES, require

from .common import DTYPES, cast, is_number, mask_of, partner, random_input, step


@step(4)
def unary(g: Builder) -> Sequence[Value]:
    x = g.pick()
    kinds = {
        "b": ["Not"],
        "f": [
            "Neg",
            "Abs",
            "Relu",
            "Floor",
            "Ceil",
            "Round",
            "Sign",
            "Sigmoid",
            "Tanh",
            "IsInf",
            "IsNaN",
        ],
    }
    kind = g.rng.choice(kinds.get(x.kind, ["Neg", "Abs", "Sign", "BitwiseNot"]))
    return [g.op(kind, x)]


@step(9)
def binary(g: Builder) -> Sequence[Value]:
    x = g.pick()
    kinds = ["Add", "Add", "Sub", "Mul", "Min", "Max", "Less", "Equal"]
    if x.kind in "iu":
        kinds += ["BitwiseAnd", "BitwiseXor"]
    operands = g.rng.sample([x, partner(g, x)], 2)
    return [g.op(g.rng.choice(kinds if is_number(x) else ["And", "Or", "Xor"]), *operands)]


@step(2)
def divide(g: Builder) -> Sequence[Value]:
    x = g.pick(is_number)
    divisors = {"f": [2, -4, 0.5], "u": [1, 2, 7], "i": [1, 2, 3, -2, -7]}[x.kind]
    kind = "Div" if x.kind == "f" else g.rng.choice(["Div", "Mod"])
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


def chosen_extreme(g: Builder, a: Value, b: Value) -> Value:
    """The larger or the smaller, in one of the ways that compilers merge with their neighbours."""
    if g.rng.random() < 0.4:
        return g.op(g.rng.choice(["Min", "Max"]), a, b)
    comparison = g.rng.choice(["Greater", "Less", "GreaterOrEqual", "LessOrEqual"])
    condition = g.op(comparison, a, b)
    if g.rng.random() < 0.2:
        condition = g.op("Not", condition)
    return g.op("Where", condition, *g.rng.sample([a, b], 2))


@step(5)
def extremes(g: Builder) -> Sequence[Value]:
    """A chain of negations, absolute values, minima and maxima, which fuses into one expression."""
    if g.rng.random() < 0.6:
        dtype = g.rng.choice(["int32"] * 6 + ["int8", "int16", "int64", "float32", *HALVES])
        shape = [g.rng.choice([8, 33, g.symbol([0, 5, 64, 70_000])])]
        operands = [random_input(g, dtype, shape) for _ in range(g.rng.randint(2, 4))]
    else:
        x = g.pick(lambda x: x.kind in "if")
        operands = [x, *(partner(g, x) for _ in range(g.rng.randint(1, 3)))]

    def signed(x: Value) -> Value:
        kind = g.rng.choice(["", "", "Neg", "Neg", "Neg", "Abs", "Abs by hand", "Sub"])
        if kind == "Abs by hand":
            return chosen_extreme(g, x, g.op("Neg", x))
        if kind == "Sub":
            return g.op("Sub", g.constant(0, x.dtype), x)
        return g.op(kind, x) if kind else x

    result = signed(operands[0])
    for operand in operands[1:]:
        result = chosen_extreme(g, *g.rng.sample([result, signed(operand)], 2))
        if g.rng.random() < 0.3:
            result = signed(result)
    ending = g.rng.random()
    if ending < 0.2:
        return [mask_of(g, result)]
    if ending < 0.3:
        return [g.op("Clip", result, *(g.constant(end, result.dtype) for end in (-2, 1)))]
    return [result]


@step(2)
def flags(g: Builder) -> Sequence[Value]:
    """Bools straight from inputs, where run_models gives true any byte but 0."""
    shape = [g.rng.choice([7, 64, g.symbol([0, 3, 40, 70_000])])]
    a, b = (random_input(g, bool, shape) for _ in range(2))
    kind = g.rng.choice(["And", "Or", "Xor", "Equal", "Not", "NonZero", "Identity", "Cast"])
    if kind == "Cast":
        return [cast(g, a, g.rng.choice(["float32", "float16", "uint8", "int32"]))]
    return [g.op(kind, a) if kind in ("Not", "NonZero", "Identity") else g.op(kind, a, b)]
