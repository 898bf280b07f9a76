"""GridSample and a weighted sum of its samples, as in deformable attention."""

from collections.abc import Sequence

from numpy.typing import DTypeLike
from random_builder import Builder, Value

from .common import step
from .features import features, layer_type, length, number


def sampled_level(
    g: Builder, dtype: DTypeLike, sizes: Sequence[int | str], how: dict[str, object]
) -> Value:
    """[batch, channels, queries, points] from an image of its own."""
    batch, channels, queries, points = sizes
    sides = [g.rng.choice([1, 4, 7, g.symbol([1, 2, 5, 12])]) for _ in range(2)]
    if g.rng.random() < 0.5:
        image = features(g, dtype, [batch, channels, *sides])
    else:
        image = g.op("Transpose", features(g, dtype, [batch, *sides, channels]), perm=[0, 3, 1, 2])
    # Sixteenths, from a little before the image to a little after it.
    places = features(g, dtype, [batch, queries, points, 2], 5)
    return g.op("GridSample", image, g.op("Mul", places, number(g, places, 0.25)), **how)


@step(2)
def weighted_samples(g: Builder) -> Sequence[Value]:
    dtype = layer_type(g)
    batch, queries = g.rng.choice([1, 2, 8]), length(g)
    channels, points, count = (g.rng.choice(n) for n in ([1, 3, 8, 32], [1, 3, 4], [1, 1, 2, 4]))
    how: dict[str, object] = {
        "mode": g.rng.choice(["linear"] * 4 + ["nearest"]),
        "padding_mode": g.rng.choice(["zeros"] * 3 + ["border"]),
        "align_corners": int(g.rng.random() < 0.2),
    }
    levels = [
        sampled_level(g, dtype, [batch, channels, queries, points], how) for _ in range(count)
    ]
    if g.rng.random() < 0.5:
        samples = g.op("Concat", *levels, axis=-1)
    else:
        stacked = g.op("Concat", *(g.op("Unsqueeze", x, [-2]) for x in levels), axis=-2)
        samples = g.op("Reshape", stacked, [0, 0, 0, count * points])
    shares = features(g, dtype, [batch, 1, queries, count * points])
    if g.rng.random() < 0.5:
        shares = g.op("Softmax", shares, axis=-1)
    terms = g.op("Mul", *g.rng.sample([samples, shares], 2))
    y = g.op("ReduceSum", terms, [-1], keepdims=0)
    return [g.op("Transpose", y, perm=[0, 2, 1]) if g.rng.random() < 0.5 else y]
