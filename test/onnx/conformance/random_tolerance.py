"""How far a target's results may lie from the oracle's."""

import numpy as np
from random_builder import Value, trace
from random_oracle import BFLOAT16

# For one function that rounds in float.
FLOAT_ERROR = 1e-5
LAST_DIGIT = {np.dtype("float16"): 2**-10, BFLOAT16: 2**-7}
# A step that needs more than this would prove little, and is dropped.
LOOSEST = 0.06


def cost_of_rounding(x: Value) -> float:
    """How far it moves if nothing before it is rounded to a half type, relative to 1 + |x|."""
    largest = 0.0
    for run, unrounded in (x.unrounded or {}).items():
        rounded = x.arrays[run].astype(np.float64)
        same = (rounded == unrounded) | (np.isnan(rounded) & np.isnan(unrounded))
        errors = np.abs(rounded - unrounded)[~same] / (1 + np.abs(rounded[~same]))
        largest = max(largest, np.nan_to_num(errors, nan=np.inf).max(initial=0))
    return largest


def tolerance_of(output: Value) -> float:
    """Both absolute and relative. A target that fuses nodes may skip any rounding between them."""
    inexact, _ = trace([output], lambda x: not x.unrounded)
    digit = max((LAST_DIGIT.get(x.dtype, 0) for x in inexact), default=0)
    return float(FLOAT_ERROR * max(len(inexact), 1) + 2 * (digit + cost_of_rounding(output)))
