"""Weights of a few bits, mixtures of experts, and the narrow element types."""

import ml_dtypes
import numpy as np
from operator_cases import WITH_EMPTY_BATCH, Case

from .common import MS, codes, floats, sigmoid, softmax
from .layers import swiglu


def nbits(bits, dtype=np.float32):
    """The last of three blocks is half full."""
    call = f"{MS}MatMulNBits<K=40, N=5, block_size=16, bits={bits}>"
    name = "float" if dtype == np.float32 else "float16"
    return Case(
        f"{name}[n,h,40] x, uint8[5,3,{2 * bits}] fed",
        f'y = {call}(x, w, scales) y1 = {call}(x, w, scales, zeros, "", b) '
        f"y2 = {call}(x, fed, scales, zeros)",
        sizes=WITH_EMPTY_BATCH,
        weights={
            "w": codes(5, 3, 2 * bits),
            "scales": floats(5, 3, scale=0.5**bits).astype(dtype),
            "zeros": codes(5, -(-3 * bits // 8)),
            "b": floats(5).astype(dtype),
        },
    )


def products():
    call = f"{MS}MatMulNBits<K=32, N=5, block_size=16>"
    blocks = {"w": codes(5, 2, 8), "scales": floats(5, 2, scale=0.1), "zeros": codes(5, 1)}
    bnb = f"{MS}MatMulBnb4<K=7, N=5, block_size=16"
    return {f"ms_nbits_{bits}": nbits(bits) for bits in (2, 4, 8)} | {
        "ms_nbits_half": nbits(4, np.float16),
        "ms_nbits_groups": Case(
            "float[n,32] x",
            f'y = {call}(x, w, scales, real) y1 = {call}(x, w, scales, "", groups)',
            weights=blocks
            | {
                "real": floats(5, 2, scale=8),
                "groups": codes(32, end=2, dtype=np.int32),
            },
        ),
        # onnxruntime ignores the zero points of groups, so it gets them as plain blocks.
        "ms_nbits_groups_with_zero_points": Case(
            "float[n,32] x",
            f"y = {call}(x, w, scales, zeros, groups)",
            weights=blocks | {"groups": np.arange(32, dtype=np.int32) // 16},
            reference=Case("float[n,32] x", f"y = {call}(x, w, scales, zeros)", weights=blocks),
        ),
        "ms_bnb4": Case(
            "float[n,7] x",
            f"y = {bnb}, quant_type=0>(x, w, scales) y1 = {bnb}, quant_type=1>(x, w, scales)",
            weights={
                "w": np.uint8([0x01, 0x23, 0x45, 0x67, 0x89, 0xAB, 0xCD, 0xEF, *codes(10)]),
                "scales": floats(3),
            },
        ),
    }


def gathers():
    call = f"{MS}GatherBlockQuantized<block_size=16"

    def anywhere(i):
        return {"i": np.resize([0, -1, 4, -5, 2, 5, 3, -6], i.shape)}

    def of_bytes(bits):
        return Case(
            "int64[n,h] i",
            f"y = {call}, bits={bits}>(w, i, scales) y1 = {call}, bits={bits}>"
            "(w, i, scales, zeros)",
            21,
            WITH_EMPTY_BATCH,
            weights={
                "w": codes(5, 6 * bits),
                "scales": floats(5, 3),
                "zeros": codes(5, -(-3 * bits // 8)),
            },
            feed=anywhere,
        )

    return {f"ms_gather_bytes_{bits}": of_bytes(bits) for bits in (2, 4, 8)} | {
        "ms_gather_narrow": Case(
            "int32[n,h] i",
            f"y = {call}>(w, i, scales, zeros) y1 = {call}, gather_axis=1>(w, i, scales) "
            f"y2 = {call}, gather_axis=2>(u, i, scales) "
            f"y3 = {MS}GatherBlockQuantized<block_size=0>(f, i, one)",
            21,
            weights={
                "w": codes(5, 21, 5, dtype=ml_dtypes.int4),
                "u": codes(5, 21, 5, dtype=ml_dtypes.uint4),
                "scales": floats(5, 2, 5),
                "zeros": codes(5, 2, 5, dtype=ml_dtypes.int4),
                "f": floats(5, 7).astype(ml_dtypes.float8_e4m3fn),
                "one": floats(1, 1),
            },
            feed=anywhere,
        )
    }


def mixed(x, router, expert):
    """Two experts for each token, whose shares are not normalised."""
    shares = softmax(router)
    shares = np.where(shares >= np.sort(shares)[:, -2:-1], shares, 0)
    return sum(shares[:, [number]] * expert(x, number) for number in range(4))


def gated_mixtures(x, router, w1, w2, w3):
    def silu(x, e):
        gate = x @ w1[e].T
        return (gate * sigmoid(gate) * (x @ w3[e].T)) @ w2[e].T

    def halves(x, e):
        return swiglu(x @ w1[e].T, x @ w3[e].T, limit=0.5) @ w2[e].T

    def squared(x, e):
        return np.maximum(x @ w1[e].T, 0) ** 2 @ w2[e].T

    return [mixed(x, router, expert) for expert in (silu, halves, halves, squared)]


def sparsely_mixed(x, router, w1, w2):
    y = np.zeros_like(x)
    for token, logits in enumerate(router.copy()):
        for _ in range(2):
            best = logits.argmax()
            near = logits[best] - logits <= 0.02 * np.maximum(abs(router[token]), logits[best])
            share = softmax(np.where(near, logits, -np.inf))[best]
            y[token] += share * w2[best] @ np.maximum(w1[best] @ x[token], 0)
            logits[best] = -np.inf
    return [y]


def quantized_mixture(bits, block):
    call = (
        f'{MS}QMoE<k=2, activation_type="swiglu", swiglu_fusion=1, expert_weight_bits={bits}, '
        f"activation_alpha=1.702, swiglu_limit=1.0{f', block_size={block}' if block else ''}"
    )
    blocks = (32 // block,) if block else ()
    layers = 'w1, s1, b1, w2, s2, b2, "", "", ""'
    zeros = (
        f"y3 = {call}, normalize_routing_weights=1>(x, router, {layers}, z1, z2)" if block else ""
    )
    return Case(
        "float[h,32] x, float[h,4] router, float[h,4] shares",
        f"y = {call}, normalize_routing_weights=1>(x, router, {layers}) "
        f'y1 = {call}>(x, router, {layers}, "", "", "", shares) '
        f"y2 = {call}, normalize_routing_weights=1>"
        f'(x, router, {layers}, "", "", "", shares) {zeros}',
        weights={
            "w1": codes(4, 64, 4 * bits),
            "s1": floats(4, 64, *blocks, scale=0.5**bits),
            "b1": floats(4, 64),
            "w2": codes(4, 32, 4 * bits),
            "s2": floats(4, 32, *blocks, scale=0.5**bits),
            "b2": floats(4, 32),
        }
        | ({"z1": codes(4, 64, 1), "z2": codes(4, 32, 1)} if block else {}),
        feed=lambda shares, **_: {"shares": abs(shares)},
    )


def mixtures():
    call = f"{MS}MoE<k=2, activation_type="
    layers = {"w1": floats(4, 5, 6), "w2": floats(4, 6, 5)}
    return {
        "ms_moe": Case(
            "float[1,h,6] x, float[h,4] router, float[4,5] b1, float[4,6] b2, float[4,10,6] both",
            f"y = {MS}MoE(x, router, w1, b1, w2, b2) "
            f'y1 = {call}"gelu", normalize_routing_weights=1>(x, router, w1, "", w2) '
            f'y2 = {call}"silu">(x, router, w1, b1, w2) '
            f'y3 = {call}"identity">(x, router, w1, b1, w2) '
            f'y4 = {call}"swiglu", swiglu_fusion=1, activation_alpha=1.7, activation_beta=1.0, '
            'swiglu_limit=1.5>(x, router, both, "", w2, b2)',
            weights=layers,
        ),
        "ms_moe_gated": Case(
            "float[n,6] x, float[n,4] router",
            f'y = {call}"silu">(x, router, w1, "", w2, "", w3) '
            f'y1 = {call}"swiglu", swiglu_limit=0.5>(x, router, w1, "", w2, "", w3) '
            "both = Concat<axis=1>(w1, w3) "
            f'y2 = {call}"swiglu", swiglu_limit=0.5, swiglu_fusion=2>(x, router, both, "", w2) '
            f'y3 = {call}"relu2">(x, router, w1, "", w2)',
            sizes=WITH_EMPTY_BATCH,
            weights=layers | {"w3": floats(4, 5, 6, seed=1)},
            formula=gated_mixtures,
        ),
        "ms_moe_sparse_mixer": Case(
            "float[h,6] x, float[h,4] router",
            f'y = {MS}MoE<k=2, use_sparse_mixer=1>(x, router, w1, "", w2)',
            weights=layers,
            feed=lambda router, **_: {"router": 1 + router / 50},
            formula=sparsely_mixed,
        ),
        "ms_qmoe_rows_4": quantized_mixture(4, 0),
        "ms_qmoe_rows_8": quantized_mixture(8, 0),
        "ms_qmoe_blocks_2": quantized_mixture(2, 16),
        "ms_qmoe_blocks_4": quantized_mixture(4, 16),
    }


def float_casts(code, dtype):
    """Every code as a weight; and as inputs every value, every tie, and their neighbours."""
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    values = np.unique(np.float32(every[np.isfinite(every)]))
    marks = np.concatenate([values, (values[1:] + values[:-1]) / 2, values * 1.04, values * 3])
    points = np.concatenate([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)])
    return Case(
        "float[m] x",
        f"y = Cast<to=1>(every) a = Cast<to={code}>(x) y1 = Cast<to=1>(a) "
        "b = CastLike<saturate=0>(x, every) y2 = Cast<to=1>(b)",
        23,
        ({"m": len(points) + 2},),
        weights={"every": every},
        feed=lambda x: {"x": [*points, np.inf, -np.inf]},
        formula=lambda x, every: [
            np.float32(every),
            np.float32(np.clip(x, values[0], values[-1]).astype(dtype)),
            np.float32(x.astype(dtype)),
        ],
    )


def narrow_types():
    names = ["8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz", "4_e2m1fn"]
    casts = {
        f"narrow_float{name}": float_casts(code, getattr(ml_dtypes, f"float{name}"))
        for code, name in zip((17, 18, 19, 20, 23), names, strict=True)
    }
    return casts | {
        "narrow_blocks": Case(
            "float[n,6] x, float[n,7] ragged, float[n,2] s, float[n,3] t",
            "a = QuantizeLinear<block_size=3, output_dtype=22>(x, s) "
            "y = DequantizeLinear<block_size=3>(a, s) "
            "b = QuantizeLinear<block_size=3, output_dtype=21>(ragged, t) "
            "y1 = DequantizeLinear<block_size=3>(b, t) "
            "y2 = DequantizeLinear<axis=0, block_size=2>(w, scales, zeros) "
            "turned = Transpose(w) y3 = Cast<to=1>(turned)",
            21,
            weights={
                "w": codes(5, 3, dtype=ml_dtypes.int4),
                "scales": floats(3, 3),
                "zeros": codes(3, 3, dtype=ml_dtypes.int4),
            },
            feed=lambda s, t, **_: {"s": s / 8, "t": t / 8},
        ),
        "narrow_zero_points": Case(
            "float[n,h,3] x, float[3] s = {0.1,0.2,0.3}",
            "z = Transpose(zeros) a = QuantizeLinear<axis=2>(x, s, z) "
            "y = DequantizeLinear<axis=2>(a, s, z) "
            "b = QuantizeLinear<axis=2>(x, s, none) y1 = DequantizeLinear<axis=2>(b, s, none) "
            "wide = Div(x, s) c = Cast<to=22>(wide) y2 = Cast<to=6>(c)",
            21,
            weights={
                "zeros": np.array([3, 8, 12], ml_dtypes.uint4),
                "none": np.zeros(3, ml_dtypes.float8_e5m2),
            },
        ),
    }


def cases():
    return products() | gathers() | mixtures() | narrow_types()
