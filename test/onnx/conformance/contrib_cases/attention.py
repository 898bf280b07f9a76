"""Attention, its caches and masks, and what tells it the positions."""

import numpy as np
import onnx
import onnxruntime
from operator_cases import WITH_EMPTY_BATCH, Case

from .common import MS, codes, floats, sigmoid, sizes, softmax

# Batch, new tokens, past ones, all, and twice and three times the batch.
STEPS = sizes("n s p t n2 n3", (2, 4, 0, 4, 4, 8), (3, 1, 6, 7, 6, 11), (1, 3, 2, 5, 2, 5))
PROJECTION = {"w": floats(6, 24, scale=0.5), "b": floats(24)}
TABLES = {"cos": floats(20, 8), "sin": floats(20, 8, seed=1)}


def others(name, count):
    """Variants of a value. Nodes that shared one would share their scores, and not be fused."""
    steps = (f"{name}{i} = LeakyRelu<alpha=0.{i}>({name}) " for i in range(1, count + 1))
    return "".join(steps)


def heads(x, count):
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).transpose(0, 2, 1, 3)


def attend(q, k, v, bias=0):
    y = softmax(q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5 + bias) @ v
    merged = y.swapaxes(1, 2).reshape(y.shape[0], y.shape[2], y.shape[1] * y.shape[3])
    return merged.astype(np.float32)


def neox_attention(x, past, w, b):
    q, k, v = (heads(part, 1) for part in np.split(x @ w + b, 3, -1))
    position = past.shape[3] + np.arange(x.shape[1])[:, None]
    turn = np.exp(1j * position * 10000 ** -(np.arange(2) / 2))

    def rotated(x):
        z = (x[..., :2] + 1j * x[..., 2:4]) * turn
        return np.concatenate([z.real, z.imag, x[..., 4:]], -1)

    k, v = np.concatenate([past[0], rotated(k)], 2), np.concatenate([past[1], v], 2)
    causal = np.where(np.arange(k.shape[2]) <= position, 0, -np.inf)
    return [attend(rotated(q), k, v, causal), np.stack([k, v]).astype(np.float32)]


def self_attention():
    x = "float[n,s,6] x"
    call = f"{MS}Attention<num_heads=2"
    return {
        "ms_attention_masks": Case(
            f"{x}, int32[n] ends, int32[n2] both, int32[n,s] keys, int32[n,s,s] pairs",
            f"{others('x', 4)} y = {call}>(x, w, b) y1 = {call}, scale=0.3>(x1, w, b, ends) "
            f"y2 = {call}, mask_filter_value=-3.0>(x2, w, b, both) "
            f"y3 = {call}, mask_filter_value=-2.0, unidirectional=1>(x3, w, b, keys) "
            f"y4 = {call}, mask_filter_value=-5.0, qkv_hidden_sizes=[6,6,12]>(x4, w, b, pairs)",
            sizes=STEPS,
            weights=PROJECTION,
            feed=lambda ends, **_: {"ends": ends + 1},
        ),
        "ms_attention_past": Case(
            f"{x}, int32[n,t] keys, float[2,n,2,p,4] past, float[1,2,s,s] bias",
            f"y, y1 = {call}, unidirectional=1, mask_filter_value=-4.0>(x, w, b, keys, past) "
            f'y2 = {call}>(x, w, b, "", "", bias)',
            sizes=STEPS,
            weights=PROJECTION,
        ),
        "ms_attention_empty": Case(
            f"{x}, int32[n] ends",
            f"y = {call}, unidirectional=1>(x, w, b, ends)",
            sizes=sizes("n s", (0, 3), (2, 0)),
            weights=PROJECTION,
            formula=lambda x, **_: [np.zeros((*x.shape[:2], 8), np.float32)],
        ),
        "ms_attention_rotary": Case(
            f"{x}, float[2,n,1,p,8] past",
            f"y, y1 = {MS}Attention<num_heads=1, unidirectional=1, do_rotary=1, "
            'rotary_embedding_dim=4>(x, w, b, "", past)',
            sizes=STEPS,
            weights=PROJECTION,
            formula=neox_attention,
        ),
        "ms_qattention": Case(
            "uint8[n,s,6] x, int32[n,t] keys, float[2,n,2,p,4] past, float xs = {0.01}, "
            "uint8 xz = {120}, float one = {0.004}",
            f"y, y1 = {MS}QAttention<num_heads=2, unidirectional=1, mask_filter_value=-4.0>"
            "(x, w, b, xs, each, keys, xz, zeros, past) "
            f'y2 = {MS}QAttention<num_heads=2>(x, w, b, xs, one, "", xz, xz)',
            sizes=STEPS,
            weights={
                "w": codes(6, 24),
                "b": floats(24),
                "each": floats(24, scale=0.005),
                "zeros": codes(24),
            },
        ),
    }


def multi_head():
    call = f"{MS}MultiHeadAttention<num_heads=2"
    bias = {"b": floats(24)}
    return {
        "ms_multi_head_past": Case(
            "float[n,s,8] q, float[n,s,8] k, float[n,s,8] v, int32[n,t] keys, float[n,1,s,t] bias, "
            "float[n,2,p,4] pk, float[n,2,p,4] pv",
            f"y, y1, y2 = {call}, unidirectional=1, mask_filter_value=-4.0>"
            "(q, k, v, b, keys, bias, pk, pv) "
            f'y3, y4, y5 = {call}, scale=0.7>(q, k, v, "", "", bias, pk, pv)',
            sizes=STEPS,
            weights=bias,
        ),
        "ms_multi_head_room_to_spare": Case(
            "float[n,s,8] q, float[n,s,8] k, float[n,2,9,4] pk, float[n,2,9,4] pv, int32[1] used",
            f'y, y1, y2 = {call}, unidirectional=1>(q, k, q, b, "", "", pk, pv, used)',
            sizes=STEPS,
            weights=bias,
        ),
        "ms_multi_head_beams": Case(
            "float[6,1,8] q, float[6,1,8] k, float[6,2,9,4] pk, float[6,2,9,4] pv, int32[1] used, "
            "int32[2,3,9] beams",
            f'y, y1, y2 = {call}, unidirectional=1>(q, k, q, "", "", "", pk, pv, used, beams)',
            feed=lambda used, **_: {"used": used + 3},
        ),
        "ms_multi_head_scores": Case(
            "float[n,s,8] q, float[n,t,8] k, float[n,2,s,t] bias",
            f'y, "", "", y1 = {call}>(q, k, k, "", "", bias)',
            sizes=STEPS,
            formula=lambda q, k, bias: [
                attend(heads(q, 2), heads(k, 2), heads(k, 2), bias),
                heads(q, 2) @ heads(k, 2).swapaxes(2, 3) / 2 + bias,
            ],
        ),
        "ms_multi_head_cross": Case(
            "float[n,s,8] q, float[n,t,8] k, float[n,t,6] v, int32[n] ends, int32[n3] more, "
            "float[n,2,t,4] ck, float[n,2,t,4] cv",
            f"{others('q', 2)} "
            f'y = {call}>(q, k, v, "", ends) y1 = {call}>(q, ck, cv, b) '
            f'y2 = {call}, mask_filter_value=-3.0>(q1, k, v, "", more) '
            f"y3 = {call}, unidirectional=1>(q2, k, v)",
            sizes=STEPS,
            weights=bias,
            feed=lambda ends, **_: {"ends": ends + 1},
        ),
        "ms_multi_head_interleaved": Case(
            "float[n,s,2,3,4] qkv, float[n,s,8] q, float[n,t,2,2,4] kv",
            f'y = {call}>(qkv, "", "", b) y1 = {call}>(q, kv)',
            sizes=STEPS,
            weights=bias,
            formula=lambda qkv, q, kv, b: [
                attend(*qkv.transpose(3, 0, 2, 1, 4) + b.reshape(3, 1, 2, 1, 4)),
                attend(heads(q, 2), *kv.transpose(3, 0, 2, 1, 4)),
            ],
        ),
    }


def without_padding(x, lengths, bias, w, b):
    is_token = np.arange(x.shape[1]) < lengths[:, None]
    parts = [heads(part, 2) for part in np.split(x @ w + b, 3, -1)]
    y = attend(*parts, np.where(is_token[:, None, None], bias, -1e30))
    offsets = np.argsort(~is_token.ravel(), kind="stable").reshape(is_token.shape)
    counts = offsets, np.cumsum([0, *lengths]), [lengths.max(initial=0)]
    return [*map(np.int32, counts), y[is_token], y * is_token[..., None], y[is_token]]


def packed():
    return {
        "ms_packed_attention": Case(
            "float[n,h,6] x, int32[n] lengths, float[1,2,h,h] bias",
            f"tokens, y, y1, y2 = {MS}RemovePadding(x, lengths) "
            f"y3 = {MS}PackedAttention<num_heads=2>(tokens, w, b, y, y1, bias) "
            f"y4 = {MS}RestorePadding(y3, y) "
            "all = MatMul(tokens, w) q, k, v = Split<axis=1, num_outputs=3>(all) "
            f"y5 = {MS}PackedMultiHeadAttention<num_heads=2>(q, k, v, b, y, y1, bias)",
            sizes=WITH_EMPTY_BATCH,
            weights=PROJECTION,
            feed=lambda lengths, **_: {"lengths": [5, 0, 3][: len(lengths)]},
            formula=without_padding,
        )
    }


def grouped_inputs(dtype="float", past="p"):
    return (
        f"{dtype}[n,s,64] q, {dtype}[n,s,32] k, {dtype}[n,s,32] v, {dtype}[n,2,{past},16] pk, "
        f"{dtype}[n,2,{past},16] pv, int32[n] last, int32 total"
    )


def filled(q, pk, **_):
    """In a step of one token, the sequences differ in length."""
    batch, length = q.shape[:2]
    total = pk.shape[2] + length
    return {"total": total, "last": total - 1 - np.arange(batch) * (length == 1) * 2}


SPARSE = f"{MS}SparseAttention<num_heads=4, kv_num_heads=2, sparse_block_size=16, do_rotary=1>"
SPARSE_WEIGHTS = {
    "rows": np.int32([[0, 1, 3, 5, 8], [0, 1, 2, 4, 6]]),
    "columns": np.int32([[0, 0, 1, 1, 2, 0, 2, 3], [0, 1, 0, 2, 1, 3, -1, -1]]),
    "cos": floats(64, 8),
    "sin": floats(64, 8, seed=1),
}


def sparse_in_place(**arrays):
    """onnxruntime runs it only where each present is bound to its past."""
    arrays = {name: np.array(array) for name, array in arrays.items()}
    names = "q, k, v, pk, pv, rows, columns, total, ends, cos, sin"
    inputs = ", ".join(
        f"{'int32' if array.dtype == np.int32 else 'float'}[] {name}"
        for name, array in arrays.items()
    )
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 19, "com.microsoft": 1]> g ({inputs}) '
        f"=> (float[] y, float[] keys, float[] values) {{ y, keys, values = {SPARSE}({names}) }}"
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    bound = {name: onnxruntime.OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()}
    for name, value in bound.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y")
    binding.bind_ortvalue_output("keys", bound["pk"])
    binding.bind_ortvalue_output("values", bound["pv"])
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()


def grouped():
    call = f"{MS}GroupQueryAttention<num_heads=4, kv_num_heads=2"
    rest = "k, v, pk, pv, last, total"
    usual = f"q, {rest}"
    rotary = f"{call}, do_rotary=1"
    norms = {"qn": floats(16), "kn": floats(16, seed=1)}
    # What a padded query gets is not defined.
    is_token = "one = Constant<value_ints=[2]>() shown = Unsqueeze(tokens, one) y = Mul(all, shown)"

    def in_room(q, **_):
        return filled(q, np.zeros((0, 0, 0 if q.shape[1] == 4 else 5)))

    def quantized(dtype, bits, mode, scales):
        return Case(
            grouped_inputs().replace("float[n,2,p,16]", f"{dtype}[n,2,p,{2 * bits}]"),
            f'y, y1, y2 = {call}, kv_cache_bit_width={bits}, k_quant_type="{mode}", '
            f'v_quant_type="{mode}">({usual}, "", "", "", "", "", scales, scales)',
            sizes=STEPS[:1] + STEPS[2:],
            weights={"scales": (floats(*scales) + 3) * np.float32(0.5**bits)},
            feed=filled,
        )

    def normed(name):
        return (
            f"{name}1 = Reshape({name}, split) "
            f"{name}2 = SimplifiedLayerNormalization<epsilon=0.1>({name}1, {name}n) "
            f"{name}3 = Reshape({name}2, merged) "
        )

    return {
        "ms_grouped_cache": Case(
            grouped_inputs(),
            f"{others('q', 2)} y, y1, y2 = {call}>({usual}) "
            f"y3, a, b = {call}, scale=0.1, softcap=1.5, local_window_size=2>(q1, {rest}) "
            f"y4, c, d = {call}, causal=0>(q2, {rest})",
            sizes=STEPS,
            feed=filled,
        ),
        "ms_grouped_scores": Case(
            grouped_inputs(),
            f"y, a, b, y1 = {call}, qk_output=1, local_window_size=3>({usual}) "
            f"y2, c, d, y3 = {call}, qk_output=2, smooth_softmax=1>({usual})",
            sizes=STEPS,
            feed=filled,
        ),
        "ms_grouped_borrowed_cache": Case(
            grouped_inputs(past="t").replace("s,32", "0,32"),
            f"y, a, b = {rotary}>({usual}, cos, sin)",
            sizes=STEPS,
            weights=TABLES,
            feed=lambda q, pk, **_: filled(q, pk[:, :, q.shape[1] :]),
        ),
        "ms_grouped_8_bits": quantized("int8", 8, "PER_CHANNEL", (1, 2, 1, 16)),
        "ms_grouped_4_bits": quantized("uint8", 4, "PER_TENSOR", (1,)),
        "ms_sparse_attention": Case(
            grouped_inputs(past="64").replace("last", "ends"),
            f"y, y1, y2 = {SPARSE}(q, k, v, pk, pv, rows, columns, total, ends, cos, sin)",
            sizes=sizes("n s", (2, 50), (2, 1)),
            weights=SPARSE_WEIGHTS,
            feed=lambda q, pk, pv, **_: {
                "total": 50,
                "ends": [50, 50],
                "pk": pk * (np.arange(64) < 50)[:, None],
                "pv": pv * (np.arange(64) < 50)[:, None],
            },
            formula=sparse_in_place,
        ),
        "ms_grouped_half": Case(
            grouped_inputs("float16"), f"y, y1, y2 = {call}>({usual})", sizes=STEPS, feed=filled
        ),
        "ms_grouped_room_to_spare": Case(
            grouped_inputs(past="12"),
            f"y, y1, y2 = {rotary}>({usual}, cos, sin)",
            sizes=STEPS,
            weights=TABLES,
            feed=in_room,
        ),
        "ms_grouped_rotary": Case(
            f"{grouped_inputs()}, int64[n,s] places",
            "qkv = Concat<axis=2>(q, k, v) "
            f"y, y1, y2 = {rotary}, rotary_interleaved=1>"
            '(qkv, "", "", pk, pv, last, total, cos, sin) '
            f"y3, y4, y5 = {rotary}>({usual}, cos, sin, places)",
            sizes=STEPS,
            weights=TABLES,
            feed=filled,
        ),
        "ms_grouped_sinks": Case(
            f"{grouped_inputs()}, float[1,4,s,t] bias, float[4] sink",
            f'y, a, b = {call}, softcap=2.0>({usual}, "", "", "", bias, sink) '
            f"{others('q', 1)} y1, c, d = {call}, smooth_softmax=1>(q1, {rest})",
            sizes=STEPS,
            feed=filled,
        ),
        "ms_grouped_padded_prompt": Case(
            f"{grouped_inputs()}, float[n,s] tokens",
            f"all, a, b = {rotary}>({usual}, cos, sin) {is_token}",
            sizes=sizes("n s p", (2, 4, 0)),
            weights=TABLES,
            feed=lambda **_: {"total": 4, "last": [1, 3], "tokens": [[1, 1, 0, 0], [1, 1, 1, 1]]},
        ),
        "ms_grouped_padded_chunk": Case(
            f"{grouped_inputs()}, float[n,s] tokens, int32[n] counts",
            f"all, a, b = {rotary}>"
            f'({usual}, cos, sin, "", "", "", "", "", "", "", counts) {is_token}',
            sizes=sizes("n s p", (2, 3, 9)),
            weights=TABLES,
            feed=lambda **_: {
                "total": 9,
                "last": [3, 7],
                "counts": [2, 3],
                "tokens": [[1, 1, 0], [1, 1, 1]],
            },
        ),
        "ms_grouped_norms": Case(
            grouped_inputs(),
            f"y, y1, y2 = {rotary}, qk_norm_epsilon=0.1>"
            f'({usual}, cos, sin, "", "", "", "", "", qn, kn)',
            sizes=STEPS,
            weights=TABLES | norms,
            feed=filled,
            reference=Case(
                f"{grouped_inputs()}, int64[4] split = {{0,0,-1,16}}, int64[3] merged = {{0,0,-1}}",
                f"{normed('q')} {normed('k')} "
                f"y, y1, y2 = {rotary}>(q3, k3, v, pk, pv, last, total, cos, sin)",
                weights=TABLES | norms,
            ),
        ),
        "ms_grouped_empty": Case(
            grouped_inputs(),
            f"y, y1, y2 = {rotary}>({usual}, cos, sin)",
            sizes=sizes("n s p", (0, 2, 3), (2, 0, 3), (1, 0, 0)),
            weights=TABLES,
            feed=filled,
            formula=lambda q, pk, pv, total, **_: [
                q,
                *(np.resize(past, (len(q), 2, total, 16)) for past in (pk, pv)),
            ],
        ),
    }


def t5_bias(table, length, is_bidirectional):
    offset = np.arange(length) - np.arange(length)[:, None]
    buckets = 16 if is_bidirectional else 32
    distance = abs(offset) if is_bidirectional else np.maximum(-offset, 0)
    exact = buckets // 2
    far = exact + np.log2(np.maximum(distance, 1) / exact) / np.log2(128 / exact) * exact
    bucket = np.where(distance < exact, distance, np.minimum(far.astype(int), buckets - 1))
    return table.reshape(2, 32)[None, :, bucket + (offset > 0) * is_bidirectional * buckets]


def gated_bias(x, xb, bias, w, b, a):
    sums = (heads(x + xb, 2) @ w + b).reshape(len(x), 2, -1, 2, 3).sum(-1, keepdims=True)
    u, r = sigmoid(sums).transpose(3, 0, 1, 2, 4)
    return [(u * (r * a - 1) + 2) * bias]


def positions():
    call = f"{MS}RotaryEmbedding"
    multimodal = f"{MS}MRotaryEmbedding<mrope_section=[4,3,1]"
    return {
        "ms_rotary": Case(
            "float[n,h,48] x, float[n,2,h,16] z, int64[n,h] p, int64[1] first",
            f"y = {call}(x, p, cos, sin) y1 = {call}<interleaved=1>(z, first, cos, sin) "
            f"y2 = {call}<num_heads=2, rotary_embedding_dim=16>(x, p, cos, sin)",
            weights=TABLES,
        ),
        "ms_rotary_multimodal": Case(
            "float[n,h,48] x, float[n,2,h,16] z, int64[3,n,h] p",
            f"y = {multimodal}, num_heads=2, rotary_embedding_dim=16, scale=0.5>(x, p, cos, sin) "
            f"y1 = {multimodal}, mrope_layout=1, interleaved=1>(z, p, cos, sin)",
            weights=TABLES,
        ),
        "ms_rotary_gemma": Case(
            "float[n,h,4] a, float16[n,2,h,4] q, float16[n,2,h,4] r",
            f"y, y1 = {MS}GemmaRotaryEmbedding(a, q, r, r, q)",
            formula=lambda a, q, r: [
                np.float16(u * np.cos(a[:, None]) + v * np.sin(a[:, None]))
                for u, v in ((q, r), (r, q))
            ],
        ),
        "ms_relative_bias": Case(
            "float[32,2] table, int64 length",
            f"y = {MS}RelativePositionBias<max_distance=128>(table, length, length) "
            f"y1 = {MS}RelativePositionBias<max_distance=128, is_bidirectional=1>"
            "(table, length, length)",
            sizes=({},),
            feed=lambda **_: {"length": 140},
            formula=lambda table, length: [t5_bias(table, length, both) for both in (0, 1)],
        ),
        "ms_relative_bias_gated": Case(
            "float[n,h,8] x, float[8] xb, float[1,2,h,h] bias, float[4,6] w, float[6] b, "
            "float[1,2,1,1] a",
            f"y = {MS}GatedRelativePositionBias<num_heads=2>(x, xb, bias, w, b, a)",
            formula=gated_bias,
        ),
    }


def cases():
    return self_attention() | multi_head() | packed() | grouped() | positions()
