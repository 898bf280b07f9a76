"""The steps that random graphs are made of. Each adds a few nodes and returns their results.

Floats stay small multiples of 1/16, so sums are exact in any order, and thresholds and ties fall
the same way on every target. A result that may be rounded is read only within its own step.
"""

from . import (
    attention,
    control,
    indexing,
    large,
    layers,
    movement,
    normalization,
    pointwise,
    reduction,
    sampling,
    selection,
)
from .common import DTYPES, STEPS, grow, random_input

__all__ = [
    "DTYPES",
    "STEPS",
    "attention",
    "control",
    "grow",
    "indexing",
    "large",
    "layers",
    "movement",
    "normalization",
    "pointwise",
    "random_input",
    "reduction",
    "sampling",
    "selection",
]
