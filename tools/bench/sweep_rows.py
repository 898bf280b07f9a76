"""The rows of the operator sweep: each family at a few sizes that real models have."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy
import onnx
from numpy.typing import DTypeLike, NDArray

Array = NDArray[numpy.generic]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Uniform:
    """An array that is drawn only if its row is timed."""

    shape: Shape
    low: float = -1
    high: float = 1
    dtype: DTypeLike = numpy.float32

    def draw(self, random: numpy.random.Generator) -> Array:
        return numpy.asarray(random.uniform(self.low, self.high, self.shape)).astype(self.dtype)


@dataclass(frozen=True)
class Row:
    family: str
    what: str
    nodes: str  # in ONNX's text form; they give `y`
    inputs: Mapping[str, Uniform]
    constants: Mapping[str, Uniform | Array] = field(default_factory=dict)
    steps: int = 0  # the tolerance of a quantised output

    @property
    def name(self) -> str:
        sizes = "x".join(map(str, next(iter(self.inputs.values())).shape))
        return f"{self.family}/{self.what} {sizes}"

    def build(self) -> tuple[bytes, dict[str, Array]]:
        """The model and its inputs."""
        random = numpy.random.default_rng(0)
        header = '<ir_version: 9, opset_import: ["" : 20, "com.microsoft" : 1]>'
        model = onnx.parser.parse_model(f"{header} row () => (y) {{ {self.nodes} }}")
        feed = {name: source.draw(random) for name, source in self.inputs.items()}
        for name, array in feed.items():
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, array.shape))
        for name, source in self.constants.items():
            array = source.draw(random) if isinstance(source, Uniform) else source
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return onnx.shape_inference.infer_shapes(model).SerializeToString(), feed


def reals(*shape: int) -> Uniform:
    return Uniform(shape)


def weights(*shape: int) -> Uniform:
    return Uniform(shape, -0.1, 0.1)


def indices(size: int, *shape: int) -> Uniform:
    return Uniform(shape, 0, size, numpy.int64)


def unsigned(*shape: int) -> Uniform:
    return Uniform(shape, 0, 256, numpy.uint8)


def signed(*shape: int) -> Uniform:
    """Of seven bits, since onnxruntime's sums of more saturate on some processors."""
    return Uniform(shape, -64, 64, numpy.int8)


def ints(*values: int) -> Array:
    return numpy.array(values, numpy.int64)


def scalar(value: float, dtype: DTypeLike = numpy.float32) -> Array:
    return numpy.array(value, dtype)


def of_x(family: str, what: str, nodes: str, shape: Shape, **constants: Uniform | Array) -> Row:
    return Row(family, what, nodes, {"x": Uniform(shape)}, constants)


def pointwise() -> Iterator[Row]:
    for name in ("Relu", "Sigmoid", "Tanh", "Gelu", "Erf", "Exp", "Sin", "Softplus", "Round"):
        yield of_x("pointwise", name, f"y = {name}(x)", (128, 1536))
    positive = {"x": Uniform((128, 1536), 0.1, 9)}
    yield Row("pointwise", "Log", "y = Log(x)", positive)
    for power in (3, 0.7):
        yield Row("pointwise", f"Pow {power}", "y = Pow(x, p)", positive, {"p": scalar(power)})
    for name in ("Div", "Mod"):
        whole = {"x": indices(1 << 20, 100_000)}
        yield Row("pointwise", f"integer {name}", f"y = {name}(x, d)", whole, {"d": ints(91)})
    yield of_x("pointwise", "Cast", "y = Cast<to = 6>(x)", (128, 1536))
    yield of_x("pointwise", "Where", "m = Less(x, z) y = Where(m, z, x)", (128, 1536), z=scalar(0))
    for shape, other in (
        ((1, 64, 56, 56), (64, 1, 1)),
        ((25_000, 4), (4,)),
        ((25_000, 4), (25_000, 1)),
        ((300, 8, 12, 2), (300, 1, 1, 2)),
        ((128, 768), (128, 1)),
    ):
        both = {"x": Uniform(shape), "s": Uniform(other)}
        yield Row("pointwise", f"Mul by {list(other)}", "y = Mul(x, s)", both)


def movement() -> Iterator[Row]:
    for shape, order in (
        ((1, 3, 480, 640), [0, 2, 3, 1]),
        ((1, 480, 640, 3), [0, 3, 1, 2]),
        ((1, 256, 56, 56), [0, 2, 3, 1]),
        ((1, 384, 12, 64), [0, 2, 1, 3]),
        ((1024, 1024), [1, 0]),
    ):
        yield of_x("movement", f"Transpose {order}", f"y = Transpose<perm = {order}>(x)", shape)
    for shape in ((50_000, 2), (1000, 256)):
        yield of_x("movement", "Concat", "y = Concat<axis = 1>(x, x, x)", shape)
        half = {"b": ints(0), "e": ints(shape[1]), "a": ints(1), "s": ints(2)}
        yield of_x("movement", "Slice", "y = Slice(x, b, e, a, s)", shape, **half)
        yield of_x("movement", "Tile", "y = Tile(x, r)", shape, r=ints(1, 3))
    for mode in ("constant", "reflect"):
        nodes, pads = f'y = Pad<mode = "{mode}">(x, p)', ints(0, 0, 1, 1, 0, 0, 1, 1)
        yield of_x("movement", f"Pad {mode}", nodes, (1, 32, 112, 112), p=pads)
    yield of_x("movement", "DepthToSpace", "y = DepthToSpace<blocksize = 2>(x)", (1, 64, 60, 80))


def indexing() -> Iterator[Row]:
    for width in (1, 4, 384):
        count = 400_000 // (width + 3)
        table = {"x": reals(count, width), "i": indices(count, count)}
        yield Row("indexing", "Gather", "y = Gather(x, i)", table)
        each = {"x": reals(count, width), "i": indices(count, count, width)}
        yield Row("indexing", "GatherElements", "y = GatherElements(x, i)", each)
        rows = {**table, "i": indices(count, count, 1), "u": reals(count, width)}
        for kind in ("add", "max"):
            nodes = f'y = ScatterND<reduction = "{kind}">(x, i, u)'
            yield Row("indexing", f"ScatterND {kind}", nodes, rows)
        nodes = 'y = ScatterElements<reduction = "add">(x, i, x)'
        yield Row("indexing", "ScatterElements add", nodes, each)
    pairs = {"x": reals(300, 300), "i": indices(300, 50_000, 2)}
    yield Row("indexing", "GatherND", "y = GatherND(x, i)", pairs)


def reductions() -> Iterator[Row]:
    shape: Shape
    for shape, axes in (
        ((76_800, 12), [1]),
        ((512, 768), [1]),
        ((512, 768), [0]),
        ((5000, 8, 4), [1]),
        ((100_000, 3), [0]),
        ((8, 32, 28, 28), [0, 2, 3]),
    ):
        for name in ("ReduceSum", "ReduceMax"):
            yield of_x("reduction", f"{name} {axes}", f"y = {name}(x, a)", shape, a=ints(*axes))
    for shape in ((8400, 80), (8, 50_257), (1, 21, 128, 128)):
        yield of_x("reduction", "ArgMax", "y = ArgMax<axis = 1>(x)", shape)
    counts = {"x": indices(9, 512, 768)}
    yield Row("reduction", "integer ReduceSum", "y = ReduceSum(x, a)", counts, {"a": ints(1)})
    parts = {"x": reals(8, 32, 300, 4), "w": reals(8, 1, 300, 12)}
    nodes = "c = Concat<axis = 3>(x, x, x) p = Mul(c, w) y = ReduceSum(p, a)"
    yield Row("reduction", "Concat, Mul and ReduceSum", nodes, parts, {"a": ints(3)})
    for shape, axis in (((200_000,), 0), ((512, 512), 0), ((20_000, 8), 1)):
        nodes, whole = "y = CumSum(x, a)", {"x": Uniform(shape, 0, 1)}
        yield Row("reduction", f"CumSum {axis}", nodes, whole, {"a": scalar(axis, numpy.int64)})


def norms() -> Iterator[Row]:
    for shape in ((20_000, 12), (1536, 128), (8, 50_257), (1, 65, 60, 80)):
        yield of_x("norm", "Softmax", "y = Softmax<axis = 1>(x)", shape)
    for shape in ((4096, 32), (128, 768), (8192, 768)):
        nodes = "y = LayerNormalization(x, g, g)"
        yield of_x("norm", "LayerNormalization", nodes, shape, g=reals(shape[1]))
    nodes = "y = InstanceNormalization(x, g, g)"
    yield of_x("norm", "InstanceNormalization", nodes, (1, 32, 112, 112), g=reals(32))
    nodes, positive = "y = BatchNormalization(x, g, g, g, g)", Uniform((64,), 1, 2)
    yield of_x("norm", "BatchNormalization", nodes, (1, 64, 56, 56), g=positive)


def pooling() -> Iterator[Row]:
    for shape, taps, stride in (
        ((1, 1, 240, 320), 9, 1),
        ((1, 3, 224, 224), 2, 2),
        ((1, 64, 112, 112), 3, 2),
        ((1, 256, 20, 20), 5, 1),
    ):
        window = f"kernel_shape = {[taps] * 2}, strides = {[stride] * 2}"
        for name in ("MaxPool", "AveragePool"):
            nodes = f"y = {name}<{window}, pads = {[(taps - 1) // 2] * 4}>(x)"
            yield of_x("pooling", f"{name} {taps}x{taps}/{stride}", nodes, shape)
    for shape in ((1, 2048, 7, 7), (1, 32, 112, 112)):
        yield of_x("pooling", "GlobalAveragePool", "y = GlobalAveragePool(x)", shape)


def sampling() -> Iterator[Row]:
    for shape in ((1, 3, 240, 320), (1, 128, 20, 20)):
        for mode in ("nearest", "linear", "cubic"):
            nodes, twice = f'y = Resize<mode = "{mode}">(x, , s)', numpy.array([1, 1, 2, 2], "f")
            yield of_x("sampling", f"Resize {mode}", nodes, shape, s=twice)
    for shape, points in (((1, 3, 120, 160), (120, 160)), ((8, 32, 40, 40), (300, 4))):
        grid = {"x": Uniform(shape), "g": reals(shape[0], *points, 2)}
        yield Row("sampling", "GridSample", "y = GridSample(x, g)", grid)
    nodes = """c = Add(b, o)
        y = RoiAlign<output_height = 7, output_width = 7, sampling_ratio = 2>(x, c, i)"""
    boxes = {"x": reals(1, 256, 50, 50), "b": Uniform((100, 4), 1, 20), "i": indices(1, 100)}
    yield Row("sampling", "RoiAlign", nodes, boxes, {"o": numpy.array([0, 0, 25, 25], "f")})


def selection() -> Iterator[Row]:
    for shape, k in (
        ((4096, 16), 2),
        ((64, 1000), 5),
        ((1, 200_000), 300),
        ((1, 200_000), 200_000),
    ):
        yield of_x("selection", f"TopK {k}", "y, i = TopK(x, k)", shape, k=ints(k))
    yield of_x("selection", "NonZero", "m = Less(x, z) y = NonZero(m)", (480, 640), z=scalar(0))
    yield Row("selection", "Unique", "y = Unique(x)", {"x": indices(10_000, 50_000)})
    for classes, count in ((1, 3000), (80, 1000)):
        nodes = "y = NonMaxSuppression<center_point_box = 1>(b, s, most, overlap, floor)"
        found = {"s": reals(1, classes, count), "b": Uniform((1, count, 4), 10, 100)}
        limits = {"most": ints(300), "overlap": scalar(0.5), "floor": scalar(0.5)}
        yield Row("selection", "NonMaxSuppression", nodes, found, limits)


def products() -> Iterator[Row]:
    for m, k, n in ((1, 768, 3072), (64, 384, 1536), (1500, 384, 384), (30_000, 9, 64)):
        yield of_x("product", f"MatMul to {n}", "y = MatMul(x, w)", (m, k), w=weights(k, n))
    for batch, m, k, n in ((12, 128, 64, 128), (5000, 4, 4, 4), (12, 1, 64, 512)):
        both = {"x": reals(batch, m, k), "w": reals(batch, k, n)}
        yield Row("product", f"batched MatMul to {n}", "y = MatMul(x, w)", both)
    for shape in ((12, 128, 32), (6, 1500, 64)):
        nodes = """t = Transpose<perm = [0, 2, 1]>(k) p = MatMul(q, t) s = Mul(p, scale)
            w = Softmax(s) y = MatMul(w, v)"""
        heads = {name: Uniform(shape) for name in "qkv"}
        yield Row("product", "attention", nodes, heads, {"scale": scalar(0.125)})


def convolutions() -> Iterator[Row]:
    for channels, side, filters, taps, stride, groups in (
        (3, 224, 32, 3, 2, 1),
        (1, 240, 64, 3, 1, 1),
        (64, 56, 64, 3, 1, 1),
        (512, 7, 512, 3, 1, 1),
        (128, 56, 256, 3, 2, 1),
        (256, 28, 64, 1, 1, 1),
        (64, 256, 8, 3, 2, 1),
        (64, 120, 1, 3, 1, 1),
        (144, 56, 144, 3, 1, 144),
        (128, 28, 128, 3, 1, 32),
    ):
        window = f"strides = {[stride] * 2}, pads = {[taps // 2] * 4}, group = {groups}"
        what = f"{taps}x{taps}/{stride} to {filters}" + (f", {groups} groups" * (groups > 1))
        shape, kernel = (1, channels, side, side), (filters, channels // groups, taps, taps)
        yield of_x("conv", f"Conv {what}", f"y = Conv<{window}>(x, w)", shape, w=weights(*kernel))
        if channels in (3, 64, 144) and filters > 1:
            nodes = f"y = QLinearConv<{window}>(x, s, z, w, s, wz, t, z)"
            scales = {"s": scalar(0.01), "t": scalar(0.1), "z": scalar(120, numpy.uint8)}
            given: dict[str, Uniform | Array] = {"w": signed(*kernel), "wz": scalar(0, numpy.int8)}
            yield Row(
                "int8", f"QLinearConv {what}", nodes, {"x": unsigned(*shape)}, given | scales, 1
            )
    yield of_x("conv", "Conv 3 to 384", "y = Conv(x, w)", (1, 80, 3000), w=weights(384, 80, 3))
    nodes = "y = Conv<dilations = [3], pads = [9, 9]>(x, w)"
    yield of_x("conv", "Conv 7 dilated", nodes, (1, 32, 13_312), w=weights(32, 32, 7))
    for taps in (2, 4):
        nodes, kernel = "y = ConvTranspose<strides = [2, 2]>(x, w)", (64, 32, taps, taps)
        what = f"ConvTranspose {taps}x{taps}/2"
        yield of_x("conv", what, nodes, (1, 64, 56, 56), w=weights(*kernel))


def quantised() -> Iterator[Row]:
    for m, k, n in ((1, 768, 3072), (64, 384, 1536)):
        given: dict[str, Uniform | Array] = {"w": signed(k, n), "z": scalar(120, numpy.uint8)}
        nodes = "y = MatMulInteger(x, w, z)"
        yield Row("int8", f"MatMulInteger to {n}", nodes, {"x": unsigned(m, k)}, given)
    for m in (1, 64):
        nodes = """p = com.microsoft.MatMulNBits<K = 2048, N = 4096, block_size = 32>(x, w, s)
            y = Cast<to = 1>(p)"""
        packed = {"w": unsigned(4096, 64, 16), "s": Uniform((4096 * 64,), 0.001, 0.01)}
        yield of_x("int4", "MatMulNBits to 4096", nodes, (m, 2048), **packed)
    shape, scale = (128, 1536), scalar(0.01)
    nodes = "y, s, z = DynamicQuantizeLinear(x)"
    yield Row("int8", "DynamicQuantizeLinear", nodes, {"x": Uniform(shape)}, steps=1)
    nodes = "y = QuantizeLinear(x, s)"
    yield Row("int8", "QuantizeLinear", nodes, {"x": Uniform(shape)}, {"s": scale}, 1)
    nodes = "y = DequantizeLinear(x, s)"
    yield Row("int8", "DequantizeLinear", nodes, {"x": unsigned(*shape)}, {"s": scale})


def recurrent() -> Iterator[Row]:
    for name, gates in (("LSTM", 4), ("GRU", 3)):
        for batch, hidden in ((1, 64), (1, 256), (16, 256)):
            nodes = f"y = {name}<hidden_size = {hidden}>(x, w, w)"
            matrix = weights(1, gates * hidden, hidden)
            yield of_x("recurrent", name, nodes, (100, batch, hidden), w=matrix)


def growing(scale: int) -> Iterator[Row]:
    """At a scale of 1, each already touches about 128 MiB or more."""
    rows, keys = 32_768 * scale, 4_000_000 * scale
    wide, narrow, image = (rows, 1024), (256 * rows, 4), (8 * scale, 64, 256, 256)
    yield of_x("pointwise", "Gelu", "y = Gelu(x)", wide)
    yield of_x("movement", "Transpose", "y = Transpose(x)", wide)
    yield of_x("movement", "Concat", "y = Concat<axis = 1>(x, x)", narrow)
    yield of_x("reduction", "ReduceSum", "y = ReduceSum(x, a)", wide, a=ints(0))
    yield of_x("reduction", "CumSum", "y = CumSum(x, a)", wide, a=scalar(1, numpy.int64))
    yield of_x("norm", "Softmax", "y = Softmax(x)", wide)
    table = {"x": reals(8 * rows, 128), "i": indices(8 * rows, 8 * rows, 1)}
    yield Row("indexing", "Gather", "y = Gather(x, i)", table)
    yield Row("indexing", "ScatterND add", 'y = ScatterND<reduction = "add">(x, i, x)', table)
    yield of_x("selection", "sort", "y, i = TopK(x, k)", (keys,), k=ints(keys))
    yield of_x("selection", "NonZero", "m = Less(x, z) y = NonZero(m)", wide, z=scalar(-0.8))
    yield of_x("pooling", "MaxPool", "y = MaxPool<kernel_shape = [3, 3]>(x)", image)
    yield of_x("product", "MatMul to 256", "y = MatMul(x, w)", wide, w=weights(1024, 256))
    yield of_x("conv", "Conv 3x3 to 32", "y = Conv(x, w)", image, w=weights(32, 64, 3, 3))


FAMILIES = (pointwise, movement, indexing, reductions, norms, pooling, sampling, selection)
ROWS = [row for rows in (*FAMILIES, products, convolutions, quantised, recurrent) for row in rows()]
