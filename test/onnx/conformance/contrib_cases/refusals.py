"""What is not handled, or is malformed, is refused by name."""

import ml_dtypes
import numpy as np
from operator_cases import Case

from .attention import STEPS, filled, grouped_inputs
from .common import MS

X = "float[n,3,32] x"
NBITS = f"{MS}MatMulNBits<K=32, N=2, block_size=16"
EXPERTS = "float[n,4] x, float[n,2] r, float[2,4,4] w, uint8[2,4,3] b, float[2,4] s"
GROUPED = f"y = {MS}GroupQueryAttention<num_heads=4, kv_num_heads=2"
USUAL = "(q, k, v, pk, pv, last, total)"


def cases():
    rows = {
        "new_attribute": (
            X,
            f"y = {MS}QuickGelu<beta=1.0>(x)",
            "attribute 'beta' is not supported",
        ),
        "new_input": (X, f"y = {MS}Gelu(x, x)", "input 1 ('x') is not supported"),
        "short_weights": (
            f"{X}, uint8[2,2,7] w, float[4] s",
            f"y = {NBITS}>(x, w, s)",
            "'B' has 28 bytes, but 2 rows of 32 codes of 4 bits take 32",
        ),
        "short_scales": (
            f"{X}, uint8[2,2,8] w, float[3] s",
            f"y = {NBITS}>(x, w, s)",
            "'scales' has 3 values, but 4 are needed",
        ),
        "long_zero_points": (
            f"{X}, uint8[2,2,8] w, float[4] s, uint8[4] z",
            f"y = {NBITS}>(x, w, s, z)",
            "'zero_points' has 4 bytes",
        ),
        "bits": (X, f"y = {NBITS}, bits=3>(x, x, x)", "'bits' is 3"),
        "prepacked": (X, f"y = {NBITS}, weight_prepacked=1>(x, x, x)", "'weight_prepacked' is 1"),
        "expert_bytes": (
            EXPERTS,
            f'y = {MS}QMoE(x, r, b, s, "", b, s)',
            "'fc1_experts_weights' has 24 bytes",
        ),
        "expert_type": (
            EXPERTS,
            f'y = {MS}QMoE<quant_type="fp4">(x, r, b, s, "", b, s)',
            "'quant_type' is 'fp4'",
        ),
        "late_limit": (
            EXPERTS,
            f'y = {MS}MoE<swiglu_limit_after_activation=1>(x, r, w, "", w)',
            "'swiglu_limit_after_activation' is 1",
        ),
        "mask_rank": (
            f"{X}, int32[n,1,3,3] m",
            f'y = {MS}MultiHeadAttention<num_heads=2>(x, x, x, "", m)',
            "'key_padding_mask' is i32",
        ),
        "shared_buffer": (
            f"{X}, float[32,12] w",
            f"y = {MS}Attention<num_heads=2, past_present_share_buffer=1>(x, w)",
            "'past_present_share_buffer' is 1",
        ),
        "windowed_cache": (
            grouped_inputs(),
            f"{GROUPED}, sliding_window_cache=1>{USUAL}",
            "'sliding_window_cache' is 1",
        ),
        "quantized_cache": (
            grouped_inputs(),
            f'{GROUPED}, k_quant_type="PER_TENSOR">{USUAL}',
            "the input 'k_scale' is missing",
        ),
        "largest_of_bins": (
            X,
            "y = mmdeploy.MMCVMultiLevelRoiAlign<pool_mode=0>(x, x)",
            "'pool_mode' is 0",
        ),
    }
    refused = {
        name: Case(inputs, body, error=error) for name, (inputs, body, error) in rows.items()
    }

    def overrun(name, error):
        def feed(**inputs):
            right = filled(**inputs)
            return right | {name: right[name] + 1}

        return Case(grouped_inputs(), f"{GROUPED}>{USUAL}", sizes=STEPS, feed=feed, error=error)

    narrow = {"w": np.ones(3, ml_dtypes.int4)}
    refused |= {
        "sequence_length": overrun("last", "seqlens_k gives a length that does not fit"),
        "total_length": overrun("total", "total_sequence_length is 5, but there are 4 new tokens"),
        "narrow_sum": Case(X, "y = Add(w, w)", weights=narrow, error="input 0 is int4"),
        "narrow_branch": Case(
            "bool c",
            "y = If(c) <then_branch = t() => (int4[3] p) { p = Identity(w) }, "
            "else_branch = e() => (int4[3] q) { q = Identity(w) }>",
            weights=narrow,
            error="is int4, which cannot leave a branch",
        ),
    }
    return {f"bad_contrib_{name}": case for name, case in refused.items()}
