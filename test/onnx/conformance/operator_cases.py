"""Small models in ONNX's text form: attributes, types and symbolic sizes that node tests lack."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Sizes = tuple[dict[str, int], ...]
Arrays = dict[str, np.ndarray]

# One compiled program sees the sizes grow and then shrink.
SIZES: Sizes = ({"n": 1, "h": 7, "w": 6}, {"n": 3, "h": 12, "w": 13}, {"n": 2, "h": 5, "w": 8})
WITH_EMPTY_BATCH: Sizes = (*SIZES, {"n": 0, "h": 5, "w": 5})


@dataclass(frozen=True)
class Case:
    inputs: str
    body: str
    opset: int = 19
    sizes: Sizes = SIZES
    reference: "Case | None" = (
        None  # what onnxruntime runs instead, where it lacks the operator or the form
    )
    error: str = ""  # a part of the message, if the model must be refused
    weights: Arrays = field(default_factory=dict)  # further initializers
    # From the random inputs by name: those that replace some of them.
    feed: Callable[..., Arrays] | None = None
    # From the inputs and weights by name: the outputs, where onnxruntime has nothing like them.
    formula: Callable[..., list[np.ndarray]] | None = None


IMAGE = "float[n,4,h,w] x"


def convolutions() -> dict[str, Case]:
    weights = f"{IMAGE}, float[6,2,3,2] k, float[6] b"
    spread = f"{IMAGE}, float[4,3,3,4] k, float[6] b"
    return {
        "conv_groups": Case(
            weights,
            "y = Conv<group=2, strides=[2,1], dilations=[1,2], pads=[1,0,2,3]>(x, k, b)",
            11,
            WITH_EMPTY_BATCH,
        ),
        "conv_same": Case(
            weights,
            'y = Conv<group=2, strides=[2,3], auto_pad="SAME_UPPER">(x, k) '
            'y1 = Conv<group=2, strides=[2,1], auto_pad="SAME_LOWER">(x, k)',
        ),
        "conv_1d": Case(
            "float[n,2,w] x, float[3,2,3] k", 'y = Conv<auto_pad="VALID", strides=[2]>(x, k)', 7
        ),
        "conv_3d": Case(
            "float[1,2,3,h,w] x, float[2,2,2,2,3] k", "y = Conv<pads=[1,0,1,0,1,1]>(x, k)"
        ),
        "conv_symbolic_filter": Case("float[1,2,h] x, float[2,2,n] k", "y = Conv(x, k)"),
        "conv_transpose": Case(
            spread,
            "y = ConvTranspose<group=2, strides=[2,3], dilations=[2,1], pads=[1,0,2,1], "
            "output_padding=[1,2]>(x, k, b)",
        ),
        "conv_transpose_same": Case(
            spread, 'y = ConvTranspose<strides=[2,5], auto_pad="SAME_LOWER">(x, k)'
        ),
        "conv_transpose_shape": Case(
            "float[n,2,4] x, float[2,2,4] k",
            "y = ConvTranspose<strides=[2], output_shape=[7]>(x, k)",
        ),
        "fused_conv": Case(
            f"{IMAGE}, float[3,4,1,1] k, float[3] b, float[n,3,h,w] z",
            'y = com.microsoft.FusedConv<activation="Clip", '
            "activation_params=[-1.0,2.0]>(x, k, b, z) "
            'y1 = com.microsoft.FusedConv<activation="HardSigmoid", '
            "activation_params=[0.3,0.4]>(x, k)",
        ),
        "deform_conv": Case(
            f"{IMAGE}, float[6,2,3,1] k, float[n,12,h,w] o, float[6] b, float[n,6,h,w] m",
            "y = DeformConv<group=2, offset_group=2, dilations=[2,1], "
            "pads=[2,0,2,0]>(x, k, o, b, m)",
        ),
        "col2im": Case(
            "float[n,12,16] x, int64[2] image = {7,6}, int64[2] block = {2,3}",
            "y = Col2Im<strides=[2,1], dilations=[1,2], pads=[1,0,0,2]>(x, image, block)",
        ),
    }


def pools() -> dict[str, Case]:
    window = "kernel_shape=[3,2], strides=[2,3], pads=[1,0,2,1]"
    return {
        "max_pool": Case(
            IMAGE, f"y, y1 = MaxPool<{window}, ceil_mode=1>(x)", sizes=WITH_EMPTY_BATCH
        ),
        "max_pool_column_major": Case(
            IMAGE, f"y, y1 = MaxPool<{window}, storage_order=1, dilations=[2,1]>(x)"
        ),
        "max_pool_bytes": Case("int8[n,h,w,3] x", f"y = com.microsoft.NhwcMaxPool<{window}>(x)"),
        "max_unpool": Case(
            IMAGE,
            "v, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x) s = Shape(x) "
            "y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(v, i, s)",
        ),
        "average_pool": Case(
            IMAGE,
            f"y = AveragePool<{window}, ceil_mode=1>(x) "
            f"y1 = AveragePool<{window}, ceil_mode=1, count_include_pad=1>(x) "
            'y2 = AveragePool<kernel_shape=[3,4], strides=[2,2], auto_pad="SAME_LOWER">(x)',
        ),
        "lp_pool": Case(IMAGE, f"y = LpPool<{window}, p=3>(x) y1 = GlobalLpPool<p=1>(x)"),
        "global_pools": Case(
            "float16[n,3,h,w] x", "y = GlobalAveragePool(x) y1 = GlobalMaxPool(x)"
        ),
    }


def products() -> dict[str, Case]:
    return {
        "matmul_broadcast": Case(
            "float[n,1,h,w] a, float[3,w,2] b, float[w] v",
            "y = MatMul(a, b) y1 = MatMul(v, b) y2 = MatMul(a, v)",
        ),
        "matmul_int64": Case("int64[h,w] a, int64[w,n] b", "y = MatMul(a, b)"),
        "gemm": Case(
            "float[w,n] a, float[h,w] b, float[n,1] c",
            "y = Gemm<transA=1, transB=1, alpha=0.5, beta=-2.0>(a, b, c) "
            'y1 = com.microsoft.FusedGemm<transA=1, transB=1, activation="LeakyRelu", '
            "activation_alpha=0.3>(a, b, c)",
        ),
        "fused_matmul": Case(
            "float[w,n,3] a, float[5,n,w] b",
            "y = com.microsoft.FusedMatMul<transA=1, transB=1, transBatchA=1, transBatchB=1, "
            "alpha=0.25>(a, b)",
        ),
        "einsum_chain": Case(
            "float[n,h,3] a, float[3,w,2] b, float[w,n] c",
            'y = Einsum<equation="bij, jkl, kb -> ib">(a, b, c)',
        ),
        "einsum_implicit": Case(
            "float[n,1,h,3] a, float[1,2,3,w] b", 'y = Einsum<equation="...zj,...ja">(a, b)'
        ),
        "einsum_diagonal": Case(
            "float[h,2,h] a, float[w] b", 'y = Einsum<equation="iji,k->kij">(a, b)'
        ),
        "det": Case(
            "float[n,6,6] a, float[n,n] b, float[3,3] singular = {0,1,2,0,3,4,0,5,6}",
            "y = Det(a) y1 = Det(b) y2 = Det(singular)",
        ),
    }


def normalizations() -> dict[str, Case]:
    channels = f"{IMAGE}, float[4] s, float[4] b"
    statistics = f"{channels}, float[4] m, float[4] v = {{0.5,1,2,3}}"
    rows = "float[n,h,8] x, float[n,h,8] skip, float[8] s, float[8] b"
    return {
        "batch_norm": Case(statistics, "y = BatchNormalization<epsilon=0.1>(x, s, b, m, v)", 9),
        "batch_norm_training": Case(
            statistics, "y, y1, y2 = BatchNormalization<training_mode=1>(x, s, b, m, v)"
        ),
        "batch_norm_per_element": Case(
            "float[n,2,2] x, float[2,2] s, float[2,2] v = {1,2,3,4}",
            "y = BatchNormalization<spatial=0>(x, s, s, s, v)",
            7,
        ),
        "instance_and_group_norm": Case(
            channels,
            "y = InstanceNormalization(x, s, b) y1 = GroupNormalization<num_groups=2>(x, s, b)",
            21,
        ),
        "layer_norm_large_halves": Case(
            "float16[n,8] x, float16[8] s, float c = {1000}",
            "big = CastLike(c, x) wide = Mul(x, big) y = LayerNormalization(wide, s)",
        ),
        "fused_norms": Case(
            rows,
            'y, "", "", y1 = com.microsoft.SkipLayerNormalization(x, skip, s, b, b) '
            "y2 = SimplifiedLayerNormalization(x, s)",
            17,
        ),
        "other_norms": Case(
            IMAGE,
            "y = LRN<size=3, alpha=0.5>(x) y1 = LpNormalization<p=1, axis=2>(x) "
            "y2 = MeanVarianceNormalization(x)",
        ),
        "softmax_before_13": Case(
            IMAGE, "y = Softmax(x) y1 = LogSoftmax<axis=2>(x) y2 = Hardmax<axis=-2>(x)", 11
        ),
        "loss": Case(
            "float[n,3,w] x, int32[n,w] t, float[3] k = {1,2,3}",
            "y, y1 = SoftmaxCrossEntropyLoss<ignore_index=1>(x, t, k)",
        ),
    }


def resizes() -> dict[str, Case]:
    scaled = "float[1,2,h,w] x, float[4] s = {1,1,1.7,0.6}, float[4] whole = {1,1,2,3}"
    sized = "float[1,2,h,w] x, int64[4] s = {1,2,9,4}"
    cases = {}
    for mapping in (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ):
        mode = f'coordinate_transformation_mode="{mapping}"'
        roundings = enumerate(("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"))
        nearest = [
            f'y{i} = Resize<{mode}, nearest_mode="{rounding}">(x, "", whole)'
            for i, rounding in roundings
        ]
        cases[f"resize_whole_{mapping}"] = Case(scaled, " ".join(nearest))
        cases[f"resize_{mapping}"] = Case(
            scaled, f'y = Resize<{mode}>(x, "", s) y1 = Resize<{mode}, mode="linear">(x, "", s)'
        )
    return cases | {
        "resize_cubic": Case(sized, 'y = Resize<mode="cubic", exclude_outside=1>(x, "", "", s)'),
        "resize_antialias": Case(
            sized,
            'y = Resize<mode="linear", antialias=1>(x, "", "", s) '
            'y1 = Resize<mode="cubic", antialias=1, exclude_outside=1>(x, "", "", s)',
        ),
        "resize_aspect_ratio": Case(
            "float[1,2,h,w] x, int64[2] s = {9,4}",
            'y = Resize<axes=[3,2], keep_aspect_ratio_policy="not_smaller">(x, "", "", s)',
        ),
        "resize_crop": Case(
            f"{sized}, float[8] roi = {{0,0,-0.21,0.1,1,1,0.8,1.3}}",
            'y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize", '
            "extrapolation_value=9.0>"
            '(x, roi, "", s)',
        ),
        "resize_keeping_the_shape": Case(
            "float[1,1,2,w] x, float[4] s = {1,1,1,1.15}", 'y = Resize<mode="linear">(x, "", s)'
        ),
        "resize_bytes": Case(
            "uint8[1,1,h,w] x, float[4] s = {1,1,2,0.5}", 'y = Resize<mode="linear">(x, "", s)'
        ),
        "resize_10": Case(scaled, 'y = Resize(x, s) y1 = Resize<mode="linear">(x, s)', 10),
        "upsample_7": Case(IMAGE, "y = Upsample<scales=[1.0,1.0,2.0,1.5]>(x)", 7),
    }


def samplings() -> dict[str, Case]:
    cases = {
        f"grid_sample_{padding}_{corners}": Case(
            "float[n,2,h,w] x, float[n,3,w,2] g",
            " ".join(
                f'y{i} = GridSample<mode="{mode}", padding_mode="{padding}", '
                f"align_corners={corners}>(x, g)"
                for i, mode in enumerate(modes)
            ),
            20,
        )
        for padding, corners, modes in (
            ("zeros", 1, ("nearest", "linear")),
            ("border", 0, ("cubic",)),
            ("reflection", 0, ("nearest", "linear")),
            ("reflection", 1, ("linear",)),
        )
    }
    boxes = "float[3,4] r = {0,1,7,6, 2.5,2.5,3,9, -4,8,30,30}, int64[3] i = {1,0,1}"
    return cases | {
        "roi_align_10": Case(
            f"float[2,3,h,w] x, {boxes}",
            "y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5>(x, r, i)",
            10,
        ),
        "max_roi_pool": Case(
            "float[2,3,h,w] x, float[3,5] r = {1,0,1,7,6, 0,3,5,3,9, 1,-4,8,30,30}",
            "y = MaxRoiPool<pooled_shape=[2,3], spatial_scale=0.5>(x, r)",
        ),
        "affine_grid": Case(f"{IMAGE}, float[n,2,3] t", "s = Shape(x) y = AffineGrid(t, s)", 20),
    }


def recurrences() -> dict[str, Case]:
    def layer(gates: int, directions: int) -> str:
        rows = f"{directions},{3 * gates}"
        return (
            f"float[h,n,2] x, float[{rows},2] k, float[{rows},3] r, "
            f"float[{directions},{6 * gates}] b, "
            f"float[{directions},n,3] h0"
        )

    both = 'hidden_size=3, direction="bidirectional"'
    return {
        "rnn": Case(
            layer(1, 2),
            f'y, y1 = RNN<{both}, activations=["Tanh","Softsign"], clip=1.5>(x, k, r, b, "", h0)',
        ),
        "gru": Case(
            layer(3, 1), 'y, y1 = GRU<hidden_size=3, direction="reverse">(x, k, r, b, "", h0)'
        ),
        "gru_lengths": Case(
            f"{layer(3, 2)}, int32[n] lengths",
            f"y, y1 = GRU<{both}, linear_before_reset=1>(x, k, r, b, lengths, h0)",
        ),
        "lstm": Case(
            f"{layer(4, 2)}, int32[n] lengths, float[2,n,3] c0, float[2,9] p",
            f"y, y1, y2 = LSTM<{both}, clip=2.0>(x, k, r, b, lengths, h0, c0, p)",
        ),
        "lstm_activations": Case(
            layer(4, 1),
            "y, y1, y2 = LSTM<hidden_size=3, input_forget=1, "
            'activations=["HardSigmoid","Tanh","ScaledTanh"], '
            "activation_alpha=[0.3,0.7], activation_beta=[0.4,1.2]>(x, k, r, b)",
        ),
    }


def transformers() -> dict[str, Case]:
    heads = "float[n,4,3,2] q, float[n,2,w,2] k, float[n,2,w,5] v"
    return {
        "attention_cap_and_mask": Case(
            f"{heads}, float[3,w] m",
            'y, "", "", y1 = Attention<softcap=1.5, qk_matmul_output_mode=1>(q, k, v, m) '
            'y2, "", "", y3 = Attention<softcap=1.5, qk_matmul_output_mode=2>(q, k, v, m)',
            23,
        ),
        "attention_hidden_rows": Case(
            f"{heads}, bool[n,1,3,w] m", "y = Attention<is_causal=1>(q, k, v, m)", 23
        ),
        "attention_past": Case(
            "float[n,3,8] q, float[n,3,4] k, float[n,3,4] v, float[n,2,h,2] pk, float[n,2,h,2] pv",
            "y, y1, y2 = Attention<is_causal=1, q_num_heads=4, "
            'kv_num_heads=2>(q, k, v, "", pk, pv)',
            23,
        ),
        "attention_key_counts": Case(
            f"{heads}, int64[n] counts",
            'y = Attention<is_causal=1>(q, k, v, "", "", "", counts)',
            24,
        ),
        "rotary_embedding": Case(
            "float[n,h,12] x, float[20,2] c, float[20,2] s, int64[n,h] p",
            "y = RotaryEmbedding<num_heads=2, rotary_embedding_dim=4, interleaved=1>(x, c, s, p)",
            23,
        ),
        "gelu_forms": Case(
            "float[n,5] x, float[5] b",
            "y = com.microsoft.Gelu(x) y1 = com.microsoft.BiasGelu(x, b) "
            "y2 = com.microsoft.FastGelu(x, b) "
            "y3 = com.microsoft.QuickGelu(x)",
        ),
    }


def quantizations() -> dict[str, Case]:
    steps = "float s = {0.0213}, uint8 z = {120}, float t = {0.0371}, uint8 u = {101}"
    columns = "uint8[w,3] b, float[3] bs = {0.011,0.007,0.013}, uint8[3] bz = {125,130,100}"
    return {
        "qlinear_conv_per_filter": Case(
            f"uint8[n,2,h,w] x, uint8[2,2,2,2] k, float[2] ks = {{0.011,0.007}}, "
            f"int32[2] b = {{900,-400}}, {steps}",
            "y = QLinearConv<pads=[1,1,0,0]>(x, s, z, k, ks, u, t, u, b) "
            "y1 = ConvInteger<strides=[2,1]>(x, k, z, u)",
        ),
        "integer_products": Case(
            f"uint8[h,w] a, float[h,w] f, {columns}, float[3] c, int32[3] ci = {{900,-400,7}}, "
            f"{steps}",
            "y = QLinearMatMul(a, s, z, b, bs, bz, t, u) "
            "y1 = com.microsoft.QGemm(a, s, z, b, bs, bz, ci, t, u) "
            "y2 = com.microsoft.MatMulIntegerToFloat(a, b, s, bs, z, bz, c) "
            "y3 = com.microsoft.DynamicQuantizeMatMul(f, b, bs, bz, c)",
        ),
        "qlinear_pointwise": Case(
            f"uint8[h,w] a, uint8[w] b, bool[h,w] c, {steps}",
            "y = com.microsoft.QLinearAdd(a, s, z, b, t, u, t, z) "
            "y1 = com.microsoft.QLinearMul(a, s, z, b, t, u, t, z) "
            "y2 = com.microsoft.QLinearSigmoid(a, s, z, t, u) "
            "y3 = com.microsoft.QLinearLeakyRelu(a, s, z, t, u) "
            "y4 = com.microsoft.QLinearWhere(c, a, s, z, b, t, u, t, z) "
            "y5 = com.microsoft.QLinearConcat<axis=-1>(t, z, a, s, z, a, t, u)",
        ),
        "qlinear_reductions": Case(
            f"uint8[n,4,h,w] x, {steps}, float share = {{0.00390625}}, uint8 none = {{0}}",
            "y = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, s, z, t, u) "
            "y1 = com.microsoft.QLinearAveragePool<kernel_shape=[3,3], "
            "strides=[2,1]>(x, s, z, t, u) "
            "y2 = com.microsoft.QLinearSoftmax<opset=13, axis=1>(x, s, z, share, none)",
        ),
        "qlinear_reduce_mean": Case(
            f"uint8[n,h,w] x, {steps}",
            "y = com.microsoft.QLinearReduceMean<axes=[1], keepdims=0>(x, s, z, t, u)",
            reference=Case(
                f"uint8[n,h,w] x, {steps}",
                "f = DequantizeLinear(x, s, z) m = ReduceMean<axes=[1], keepdims=0>(f) "
                "y = QuantizeLinear(m, t, u)",
                13,
            ),
        ),
        "quantize_ragged_blocks": Case(
            "float[2,5] x, float[2,2] s = {0.01,0.02,0.03,0.04}, int8[2,2] z = {1,-2,3,-4}",
            "y = QuantizeLinear<block_size=3>(x, s, z) "
            "y1 = DequantizeLinear<block_size=3>(y, s, z)",
            21,
        ),
        "dynamic_quantize_zeros": Case(
            "float[n,w] x", "z = Sub(x, x) y, y1, y2 = DynamicQuantizeLinear(z)"
        ),
    }


def signals() -> dict[str, Case]:
    return {
        "dft_cut_and_padded": Case(
            "float[n,h,3,2] x, int64 length = {8}",
            "y = DFT(x, length) y1 = DFT<inverse=1, axis=-2>(x)",
            17,
        ),
        "dft_long": Case("double[2,2048,1] x", "y = DFT<onesided=1>(x)", 20, SIZES[:1]),
        "dft_prime_factor": Case(
            "double[2,1042,2] x", "y = DFT(x) y1 = DFT<inverse=1>(x)", 20, SIZES[:1]
        ),
        "dft_any_length": Case(
            "double[n,w,1] x",
            "y = DFT<onesided=1>(x) y1 = DFT(x) y2 = DFT<inverse=1>(y1)",
            20,
            tuple(
                {"n": n, "w": w} for n, w in ((2, 1), (1, 2), (3, 513), (0, 5), (1, 1024), (2, 3))
            ),
        ),
        # A table of this length's square would take 70 GB.
        "dft_very_long": Case("double[1,w,2] x", "y = DFT(x)", 20, ({"w": 2**16},)),
        "dft_length_from_data": Case(
            "float[n,h,2] x, int64 extra, int64 least = {6}",
            "length = Add(least, extra) y = DFT(x, length)",
            20,
        ),
        "stft_any_length": Case(
            "float[n,40,1] x, float[w] window, int64 hop = {3}", "y = STFT(x, hop, window)"
        ),
        "stft": Case(
            "float[n,h,1] x, float[4] window, int64 hop = {3}",
            "y = STFT(x, hop, window) y1 = STFT<onesided=0>(x, hop, window)",
        ),
        "tf_idf": Case(
            "int64[n,w] x",
            'y = TfIdfVectorizer<mode="TFIDF", min_gram_length=1, max_gram_length=3, '
            "max_skip_count=2, "
            "ngram_counts=[0,2,4], pool_int64s=[0,2,1,1,2,0,1], ngram_indexes=[0,1,2,3], "
            "weights=[0.5,2.0,3.0,4.0]>(x)",
        ),
    }


def old_and_lax_forms() -> dict[str, Case]:
    return {
        "experimental_arithmetic": Case(
            IMAGE,
            "y = Affine<alpha=2.0, beta=-1.0>(x) y1 = ScaledTanh<alpha=2.0, beta=0.5>(x) "
            "y2 = ParametricSoftplus<alpha=2.0, beta=-3.0>(x) y3 = Scale<scale=0.3>(x) "
            "y4 = ImageScaler<scale=0.5, bias=[1.0,2.0,3.0,4.0]>(x) "
            "y5 = ThresholdedRelu<alpha=0.5>(x)",
            7,
        ),
        "experimental_crops": Case(
            f"{IMAGE}, int64[1] start = {{1}}, int64[1] end = {{-2}}, int64[1] axis = {{3}}",
            "y = Crop<border=[1,2,3,0]>(x) y1 = Crop<border=[2,1,0,0], scale=[3,4]>(x) "
            "y2 = DynamicSlice(x, start, end, axis)",
            8,
        ),
        "experimental_normalization": Case(
            IMAGE,
            "y = MeanVarianceNormalization<across_channels=1>(x) "
            "y1 = MeanVarianceNormalization<normalize_variance=0>(x)",
            8,
        ),
        "undefined_stash_type": Case(
            "float[n,h,w] x, float[w] s",
            "y = LayerNormalization<stash_type=0>(x, s) "
            "y1 = SimplifiedLayerNormalization<stash_type=0>(x, s)",
        ),
    }


def distributions() -> dict[str, Case]:
    """Ours cannot equal onnxruntime's, so each case gives a mean and a mean square, in tenths."""

    def moments(inputs: str, draw: str, mean: float, square: float) -> Case:
        inputs = ", ".join(filter(None, (inputs, "float ten = {10}")))
        summary = (
            "f = Cast<to=1>(r) f2 = Mul(f, f) m = ReduceMean<keepdims=0>(f) "
            "m2 = ReduceMean<keepdims=0>(f2) "
            "t = Mul(m, ten) t2 = Mul(m2, ten) y = Round(t) y1 = Round(t2)"
        )
        expected = (
            f"y = Constant<value_float={10.0 * mean}>() "
            f"y1 = Constant<value_float={10.0 * square}>()"
        )
        return Case(inputs, f"{draw} {summary}", sizes=SIZES[:1], reference=Case(inputs, expected))

    return {
        "random_uniform": moments(
            "", "r = RandomUniform<shape=[200,200], low=-1.0, high=2.0>()", 0.5, 1
        ),
        "random_normal": moments(
            "",
            "r = RandomNormal<shape=[40000], mean=0.5, scale=0.5, seed=3.0, dtype=11>()",
            0.5,
            0.5,
        ),
        "random_nodes_differ": moments(
            "float[200,200] x",
            "a = RandomNormalLike(x) b = RandomNormalLike(x) r = Mul(a, b)",
            0,
            1,
        ),
        "bernoulli": moments(
            "int64[1] n = {40000}",
            "p = ConstantOfShape<value=float[1]{0.3}>(n) r = Bernoulli<dtype=9>(p)",
            0.3,
            0.3,
        ),
        "multinomial": moments(
            "float[1,3] p = {2,1,7}", "l = Log(p) r = Multinomial<sample_size=40000>(l)", 1.5, 2.9
        ),
    }


def refusals() -> dict[str, Case]:
    conv = f"{IMAGE}, float[2,4,3,3] k"
    rows = {
        "stride": (
            conv,
            "y = Conv<strides=[1,0]>(x, k)",
            "strides is [1, 0], but no value may be below 1",
        ),
        "pads": (conv, "y = Conv<pads=[1,1]>(x, k)", "pads is [1, 1], but 4 values are needed"),
        "kernel_shape": (
            conv,
            "y = Conv<kernel_shape=[2,2]>(x, k)",
            "kernel_shape is [2, 2], but the weights",
        ),
        "groups": (
            conv,
            "y = ConvTranspose<group=3>(x, k)",
            "2 channels cannot be split evenly into 3 groups",
        ),
        "window": (
            IMAGE,
            "y = MaxPool<kernel_shape=[9,1]>(x)",
            "a window of 9 does not fit the 7 elements of axis 2",
        ),
        "pool_rank": ("float[n,4] x", "y = GlobalAveragePool(x)", "[batch, channels, spatial...]"),
        "gemm_rank": (IMAGE, "y = Gemm(x, x)", "expected two matrices"),
        "square": ("float[h,w] x", "y = Det(x)", "a matrix of 7 by 6 is not square"),
        "einsum_term": (
            IMAGE,
            'y = Einsum<equation="ab...cde">(x)',
            "the term 'ab...cde' does not suit",
        ),
        "einsum_result": (
            IMAGE,
            'y = Einsum<equation="abcd->e">(x)',
            "the result's 'e' must appear",
        ),
        "channels": (
            f"{IMAGE}, float[3] s",
            "y = InstanceNormalization(x, s, s)",
            "3 values, but there are 4 channels",
        ),
        "scale": (
            "float[w] x, float[1] s = {-1}",
            'y = Resize(x, "", s)',
            "the scale of axis 0 is -1",
        ),
        "scales": (
            f"{IMAGE}, float[2] s",
            'y = Resize(x, "", s)',
            "scales has 2 elements, but 4 are needed",
        ),
        "no_size": (IMAGE, "y = Resize(x)", "either scales or sizes must be given"),
        "recurrence": (
            "float[h,n,2] x, float[1,3,2] k",
            "y = RNN<hidden_size=3>(x, k, k)",
            "input 2 has size 2 where 3 is needed",
        ),
        "crop": (IMAGE, "y = Crop<border=[4,0,3,0]>(x)", "axis 3 has 6 elements, too few"),
        "image_bias": (IMAGE, "y = ImageScaler<bias=[1.0]>(x)", "1 values, but there are 4"),
        "frame": (
            "float[n,h,1] x, int64 s = {9}",
            'y = STFT(x, s, "", s)',
            "a frame of 9 is longer than the signal of 7",
        ),
    }
    return {
        f"bad_{name}": Case(inputs, body, error=error)
        for name, (inputs, body, error) in rows.items()
    }


FAMILIES = (
    convolutions,
    pools,
    products,
    normalizations,
    resizes,
    samplings,
    recurrences,
    transformers,
    quantizations,
    signals,
    old_and_lax_forms,
    distributions,
    refusals,
)
CASES = {name: case for family in FAMILIES for name, case in family().items()}
