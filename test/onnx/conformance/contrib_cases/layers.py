"""onnxruntime's fused norms and gates, and its layers with a state."""

import numpy as np
from operator_cases import WITH_EMPTY_BATCH, Case

from .common import MS, codes, floats, sigmoid, softmax


def group_norm(x, gamma, beta):
    groups = x.reshape(len(x), -1, 2, 3)
    centered = groups - groups.mean((1, 3), keepdims=True)
    spread = np.sqrt((centered**2).mean((1, 3), keepdims=True) + 1e-5)
    return (centered / spread).reshape(x.shape) * gamma + beta


def group_norms(x, gamma, beta, skip, bias):
    y = group_norm(x, gamma, beta)
    total = x + skip[:, None, None] + bias
    return [y * sigmoid(y), y.transpose(0, 3, 1, 2), group_norm(total, gamma, beta), total]


def norms():
    tokens = "int32[n,h] ids, int32[n,h] segments, int32[n,h] mask"
    shapes = {"words": (5, 6), "places": (12, 6), "parts": (3, 6), "gamma": (6,), "beta": (6,)}
    tables = ", ".join(shapes)

    def padded(mask, **_):
        return {"mask": np.sort(mask > 0)[:, ::-1]}

    return {
        "ms_skip_rms_norm": Case(
            "float[n,h,6] x, float[n,h,6] skip, float[h,6] shared, float[6] gamma, float[6] bias",
            f'y, "", "", y1 = {MS}SkipSimplifiedLayerNormalization<epsilon=0.1>'
            "(x, skip, gamma, bias) "
            f"y2, y3, y4 = {MS}SkipSimplifiedLayerNormalization(x, shared, gamma)",
        ),
        "ms_embed_norm": Case(
            f"{tokens}, int32[1,h] given",
            f"y, y1, y2 = {MS}EmbedLayerNormalization<epsilon=0.1>(ids, segments, {tables}, mask) "
            f'y3, y4 = {MS}EmbedLayerNormalization(ids, "", words, places, "", gamma, '
            'beta, "", given)',
            weights={name: floats(*shape, seed=len(name)) for name, shape in shapes.items()},
            feed=padded,
        ),
        "ms_embed_norm_quantized": Case(
            f"{tokens}, float s = {{0.01}}, float t = {{0.02}}, uint8 z = {{120}}, "
            f"uint8 u = {{90}}",
            f"y, y1 = {MS}QEmbedLayerNormalization(ids, segments, {tables}, mask, "
            "s, t, t, s, t, z, u, z, u, u)",
            weights={name: codes(*shape, seed=len(name)) for name, shape in shapes.items()},
            feed=padded,
        ),
        "ms_group_norm": Case(
            "float[n,h,w,6] x, float[6] gamma, float[6] beta, float[n,6] skip, float[6] bias",
            f"y = {MS}GroupNorm<groups=2, activation=1>(x, gamma, beta) "
            "first = Transpose<perm=[0,3,1,2]>(x) "
            f"y1 = {MS}GroupNorm<groups=2, activation=0, channels_last=0>(first, gamma, beta) "
            f"y2, y3 = {MS}SkipGroupNorm<groups=2, activation=0>(x, gamma, beta, skip, bias)",
            formula=group_norms,
        ),
        "ms_gated_norm": Case(
            "float[n,h,6] x, float[3] scale, float[n,h,6] gate",
            f"y = {MS}GatedRMSNorm(x, scale, gate) "
            f'y1 = {MS}GatedRMSNorm<activation="sigmoid", epsilon=0.1>(x, scale, gate)',
        ),
    }


def swiglu(gate, linear, alpha=1.0, beta=0.0, limit=np.inf):
    gate = np.minimum(gate, limit)
    return gate * sigmoid(alpha * gate) * (np.clip(linear, -limit, limit) + beta)


def gates():
    rows = "float[n,h,6] x, float[n,h,6] z, float[6] b, float[6,6] m"
    image = "float[n,h,w,4] x, float[6,3,2,2] k, float[6] b"
    window = "group=2, strides=[2,1], pads=[1,0,2,1]"
    return {
        "ms_bias_forms": Case(
            rows,
            f"y = {MS}BiasAdd(x, b, z) y1 = {MS}BiasSplitGelu(x, b) y2 = {MS}GemmFastGelu(x, m, b) "
            f"y3 = {MS}TransposeMatMul<transB=1, alpha=0.5>(x, m)",
            sizes=WITH_EMPTY_BATCH,
            reference=Case(
                rows,
                "s = Add(x, b) y = Add(s, z) l, r = Split<axis=2, num_outputs=2>(s) "
                f"g = {MS}Gelu(r) y1 = Mul(l, g) p = MatMul(x, m) y2 = {MS}FastGelu(p, b) "
                f"y3 = {MS}TransposeMatMul<transB=1, alpha=0.5>(x, m)",
            ),
        ),
        "ms_bias_softmax": Case(
            "float[n,h,w] x, float[n,1,w] inner, float[1,h,w] outer",
            f"y = {MS}BiasSoftmax<axis=2, is_inner_broadcast=1>(x, inner) "
            f"y1 = {MS}BiasSoftmax<axis=2, is_inner_broadcast=0>(x, outer)",
            sizes=WITH_EMPTY_BATCH,
            formula=lambda x, inner, outer: [softmax(x + inner), softmax(x + outer)],
        ),
        "ms_swiglu": Case(
            "float[n,6] x, float[n,6] z",
            f"y = {MS}SwiGLU(x, z) "
            f"y1 = {MS}SwiGLU<activation_alpha=1.7, activation_beta=1.0, limit=0.9>(x)",
            formula=lambda x, z: [swiglu(x, z), swiglu(x[:, :3], x[:, 3:], 1.7, 1, 0.9)],
        ),
        "ms_gates": Case(
            "float[n,h,6] x, float[n,h,6] z, float[n,h,1] gate, float[6] b, float[6] c",
            f"y = {MS}GatedAdd(x, z, gate) y1, y2 = {MS}LinearAttentionGate(x, b, c, z)",
        ),
        "ms_nhwc_conv": Case(
            image,
            f"y = {MS}NhwcConv<{window}>(x, k, b)",
            reference=Case(
                image,
                "a = Transpose<perm=[0,3,1,2]>(x) f = Transpose<perm=[0,3,1,2]>(k) "
                f"c = Conv<{window}>(a, f, b) y = Transpose<perm=[0,2,3,1]>(c)",
            ),
        ),
    }


def stateful():
    linear = f"{MS}LinearAttention<kv_num_heads=2"
    lstm = {
        "w": codes(2, 5, 12),
        "r": codes(2, 3, 12),
        "each": floats(2, 12, scale=0.002) + np.float32(0.004),
        "zeros": np.full((2, 12), 128, np.uint8),
    }
    return {
        "ms_causal_conv": Case(
            "float[n,4,h] x, float[n,h,4] z, float[4,1,3] k, float[4] b, float[n,4,4] past",
            f'y, y1 = {MS}CausalConvWithState<activation="silu", dilation=2>(x, k, b, past) '
            f"y2, y3 = {MS}CausalConvWithState<channels_last=1>(z, k)",
        ),
        "ms_linear_attention": Case(
            "float[n,h,12] q, float[n,h,3] lone, float[n,h,6] k, float[n,h,4] v, "
            "float[n,2,3,2] past, float[n,h,2] g, float[n,h,6] each, float[n,h,2] b, "
            "float[n,h,1] c",
            f"y, y1 = {linear}, q_num_heads=4>(q, k, v, past, g, b) "
            f'y2, y3 = {linear}, q_num_heads=4, update_rule="gated", scale=0.3>(q, k, v, "", each) '
            f'y4, y5 = {linear}, q_num_heads=1, update_rule="delta">(lone, k, v, past, "", c) '
            f'y6, y7 = {linear}, q_num_heads=4, update_rule="linear">(q, lone, v)',
            feed=lambda k, g, each, **_: {"k": k / 4, "g": -abs(g), "each": -abs(each)},
        ),
        "ms_quantized_lstm": Case(
            "float[h,n,5] x, float[2,24] b, float[2,n,3] h0, float[2,n,3] c0, float[2,9] p, "
            "float[2] s = {0.004,0.006}, uint8[2] z = {120,131}",
            f"y, y1, y2 = {MS}DynamicQuantizeLSTM<hidden_size=3, "
            'direction="bidirectional", clip=3.0>'
            '(x, w, r, b, "", h0, c0, p, s, z, each, zeros)',
            weights=lstm,
        ),
    }


def cases():
    return norms() | gates() | stateful()
