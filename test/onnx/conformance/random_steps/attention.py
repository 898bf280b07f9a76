"""Attention, spelt as exporters spell it."""

from collections.abc import Sequence

import numpy as np
from random_builder import Builder, Value

from .common import cast, extent, random_input, scalar, step
from .features import LENGTHS, features, layer_type, length, number, survivors, weights

HEAD_WIDTHS = [1, 3, 8, 16, 20, 32, 33, 40, 64, 64, 80, 128]


def projections(g: Builder, widths: Sequence[int]) -> list[Value]:
    """The queries, keys and values, each [batch, length, width]."""
    dtype = layer_type(g)
    batch = g.rng.choice([1, 1, 2, g.symbol([0, 1, 2, 3])])
    from_data = g.rng.random() < 0.3

    def inputs(sizes: Sequence[int]) -> list[Value]:
        shape = [batch, length(g)]
        made = [features(g, dtype, [*shape, size]) for size in sizes]
        return survivors(g, made, 1) if from_data else made

    source = g.rng.choice(["apart", "cross", "cross", "packed", "products"])
    if source == "packed":
        return g.ops("Split", [*inputs([sum(widths)]), widths], 3, axis=2)
    if source == "products":
        (x,) = inputs([8])
        return [g.op("MatMul", x, weights(g, dtype, [8, width], 0.5)) for width in widths]
    return inputs(widths) if source == "apart" else inputs(widths[:1]) + inputs(widths[1:])


def repeated_heads(g: Builder, x: Value, heads: int, copies: int) -> Value:
    """Each of the heads of [batch, heads, length, width], that many times."""
    if copies == 1 or (heads == 1 and g.rng.random() < 0.5):
        return x
    spread = g.op("Expand", g.op("Unsqueeze", x, [2]), [1, 1, copies, 1, 1])
    sizes = extent(g, x, 0), [heads * copies], extent(g, x, 2), extent(g, x, 3)
    return g.op("Reshape", spread, g.op("Concat", *sizes, axis=0), allowzero=1)


def visible_keys(g: Builder, queries: Value, keys: Value) -> Value:
    """A mask that broadcasts with the scores. Some of its rows may see nothing."""
    counts = [extent(g, x, 1) for x in (queries, keys)]
    query, key = (g.op("Range", 0, scalar(g, count), 1) for count in counts)
    form = g.rng.choice(["causal", "causal", "triangle", "padding", "any"])
    if form == "causal":
        shift = g.rng.choice([[0], [0], [-2], g.op("Sub", counts[1], counts[0])])
        return g.op("LessOrEqual", key, g.op("Unsqueeze", g.op("Add", query, shift), [1]))
    if form == "triangle":
        ones = g.op("Expand", g.constant(1, np.float32), g.op("Concat", *counts, axis=0))
        return cast(g, g.op("Trilu", ones, upper=0), bool)
    if form == "padding":
        ends = g.input(
            [3, 1, 1, 1], lambda _: np.reshape(g.rng.choices(LENGTHS, k=3), (3, 1, 1, 1))
        )
        return g.op("Less", key, g.op("Slice", ends, [0], extent(g, keys, 0)))
    whole = random_input(g, bool, [max(LENGTHS)] * 2)
    return g.op("Slice", whole, [0, 0], g.op("Concat", *counts, axis=0))


def masked(g: Builder, scores: Value, visible: Value) -> Value:
    lowest = -65504 if scores.dtype == np.float16 else -(2.0**127)
    form = g.rng.choice(["select", "select hidden", "add", "add", "add product"])
    if form == "add product":
        hidden = g.op("Sub", number(g, scores, 1), cast(g, visible, scores.dtype))
        return g.op("Add", scores, g.op("Mul", hidden, number(g, scores, lowest)))
    fill = number(g, scores, g.rng.choice([-np.inf, -np.inf, lowest]))
    if form == "add":
        return g.op("Add", scores, g.op("Where", visible, number(g, scores, 0), fill))
    if form == "select":
        return g.op("Where", visible, scores, fill)
    return g.op("Where", g.op("Not", visible), fill, scores)


def scaled_scores(g: Builder, q: Value, k: Value, width: int) -> Value:
    """`k` is transposed already."""
    place = g.rng.choice(["queries", "both", "Mul", "Div"])
    if place == "queries":
        q = g.op("Mul", q, number(g, q, width**-0.5))
    if place == "both":
        q, k = (g.op("Mul", x, number(g, x, width**-0.25)) for x in (q, k))
    scores = g.op("MatMul", q, k)
    if place in ("Mul", "Div"):
        return g.op(place, scores, number(g, q, width ** (-0.5 if place == "Mul" else 0.5)))
    return scores


@step(4)
def attention(g: Builder) -> Sequence[Value]:
    key_heads, copies = g.rng.choice([1, 2, 3]), g.rng.choice([1, 1, 1, 2, 4])
    heads, width = key_heads * copies, g.rng.choice(HEAD_WIDTHS)
    value_width = width if g.rng.random() < 0.8 else g.rng.choice(HEAD_WIDTHS)
    layouts = [(heads, width), (key_heads, width), (key_heads, value_width)]
    given = projections(g, [count * size for count, size in layouts])
    split = [g.op("Reshape", x, [0, 0, *sizes]) for x, sizes in zip(given, layouts, strict=True)]
    q, k, v = (g.op("Transpose", x, perm=[0, 2, 1, 3]) for x in split)
    if copies == 1 and g.rng.random() < 0.5:
        k = g.op("Transpose", split[1], perm=[0, 2, 3, 1])
    else:
        k = g.op("Transpose", repeated_heads(g, k, key_heads, copies), perm=[0, 1, 3, 2])

    scores = scaled_scores(g, q, k, width)
    if g.rng.random() < 0.2:
        table = weights(g, q.dtype, [heads, max(LENGTHS), max(LENGTHS)])
        ends = g.op("Concat", *(extent(g, x, 1) for x in given[:2]), axis=0)
        scores = g.op("Add", scores, g.op("Slice", table, [0, 0], ends, [1, 2]))
    for _ in range(g.rng.choice([0, 1, 1, 1, 2])):
        scores = masked(g, scores, visible_keys(g, *given[:2]))
    if g.rng.random() < 0.3:
        scores = cast(g, scores, np.float32)
    shares = cast(g, g.op("Softmax", scores, axis=-1), q.dtype)
    if g.rng.random() < 0.3:
        shares = g.op("Where", g.op("IsNaN", shares), number(g, shares, 0), shares)

    y = g.op("MatMul", shares, repeated_heads(g, v, key_heads, copies))
    if g.rng.random() < 0.8:
        y = g.op("Reshape", g.op("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, heads * value_width])
    return [shares, y] if g.rng.random() < 0.1 else [y]
