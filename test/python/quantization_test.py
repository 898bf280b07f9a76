"""What quantize_int8 and quantize_fp8 compute, against the same roundings in NumPy."""

import pickle
import unittest
from collections.abc import Callable, Mapping
from typing import Any

import dynagraph
import ml_dtypes
import numpy
import onnx
import onnx.parser
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

Array = NDArray[Any]
Inputs = Mapping[str, Array]
CPU = dynagraph.get_target("cpu")


def normal(seed: int, *shape: int) -> Array:
    return numpy.random.default_rng(seed).standard_normal(shape, "f")


X, W, V, U = normal(0, 5, 8), normal(1, 8, 8), normal(2, 8, 8), normal(3, 8, 8)
DENSE = "g (float[n, 8] x) => (float[n, 8] y) { [dense] y = MatMul(x, w) }"


def int8(x: Array, seen: Array | None = None) -> Array:
    """`seen` is what the activation was in calibration."""
    seen = x if seen is None else seen
    low, high = float(seen.min(initial=0)), float(seen.max(initial=0))
    scale = numpy.float32((high - low) / 255)
    zero = round(-low / scale)
    return numpy.asarray((numpy.round(x / scale).clip(-zero, 255 - zero)) * scale)


def int8_weights(w: Array) -> Array:
    scale = numpy.abs(w).max(axis=0) / 127
    return numpy.asarray(numpy.round(w / scale) * scale)


def fp8(x: Array, largest: Array) -> Array:
    scale = largest / 448
    codes = (x / scale).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
    return numpy.asarray(codes.astype("f") * scale)


def parsed(graph: str, **weights: Array) -> dynagraph.program:
    """The graph may read w, v and u."""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17, "own" : 1]>' + graph)
    for name, value in {"w": W, "v": V, "u": U, **weights}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return dynagraph.parse_onnx(model.SerializeToString())


def in_int8(program: dynagraph.program, *data: Inputs, **options: Any) -> dynagraph.program:
    dynagraph.quantize_int8(program, CPU, data, **options)
    return program


def results(program: dynagraph.program, inputs: Inputs, target: str = "cpu") -> list[Array]:
    program.compile(dynagraph.get_target(target))
    return [numpy.asarray(output) for output in program.run(inputs)]


class QuantizationCase(unittest.TestCase):
    def assert_gives(self, program: dynagraph.program, inputs: Inputs, *expected: Array) -> None:
        for target in ("ref", "cpu"):
            for actual, wanted in zip(results(program, inputs, target), expected, strict=True):
                assert_allclose(actual, wanted, rtol=1e-5, atol=1e-4, err_msg=target)


class RoundingTest(QuantizationCase):
    def test_int8_spans_all_data_sets_and_saturates_beyond(self) -> None:
        program = in_int8(parsed(DENSE), {"x": X[:2]}, {"x": X[:0]}, {"x": X[2:]})
        for x in (X, 3 * X[:1], X[:0]):
            self.assert_gives(program, {"x": x}, int8(x, X) @ int8_weights(W))

    def test_fp8(self) -> None:
        # The smallest weights become subnormal, or zero.
        w = W * numpy.logspace(0, -7, 8, dtype="f")[:, None]
        program = parsed(DENSE, w=w)
        dynagraph.quantize_fp8(program, CPU, [{"x": X}])
        weights = fp8(w, numpy.abs(w).max(axis=0))
        for x in (X, 3 * X[:1], X[:0]):
            self.assert_gives(program, {"x": x}, fp8(x, numpy.abs(X).max()) @ weights)
        one_hot = numpy.eye(8, dtype="f") * numpy.abs(X).max()
        assert_allclose(results(program, {"x": one_hot})[0], one_hot @ weights, rtol=1e-5)

    def test_each_filter_has_its_own_scale_in_every_layout(self) -> None:
        w = W * numpy.logspace(0, -3, 8, dtype="f")
        w[:, 7] = 0
        expected = int8(X) @ numpy.pad(int8_weights(w[:, :7]), ((0, 0), (0, 1)))
        for node, weights, shape in (
            ("Gemm<transB = 1>", w.T, (5, 8)),
            ("Conv", w.T[..., None], (5, 8, 1)),
            ("ConvTranspose", w[..., None], (5, 8, 1)),
        ):
            graph = f"g (float{list(shape)} x) => (float[] y) {{ y = {node}(x, w) }}"
            inputs = {"x": X.reshape(shape)}
            program = in_int8(parsed(graph, w=weights), inputs)
            self.assert_gives(program, inputs, expected.reshape(shape))

    def test_a_half_precision_model_keeps_its_types(self) -> None:
        graph = "g (float16[n, 8] x) => (float16[n, 8] y) { h = Gemm(x, w, b) y = Relu(h) }"
        x, w, b = X.astype("f2"), W.astype("f2"), V[0].astype("f2")
        (y,) = results(in_int8(parsed(graph, w=w, b=b), {"x": x}), {"x": x})
        expected = int8(x.astype("f")) @ int8_weights(w.astype("f")) + b
        self.assertEqual(y.dtype, numpy.float16)
        assert_allclose(y, expected.clip(min=0), rtol=1e-3)


class PlacementTest(QuantizationCase):
    def test_what_is_compared_or_given_out_is_not_rounded(self) -> None:
        graph = """g (float[n, 8] x) => (float[n, 8] y, float[n, 8] sum, bool[n, 8] less) {
          y = MatMul(x, w) sum = Add(x, y) near = Mul(x, almost) less = Less(near, x) }"""
        program = in_int8(parsed(graph, almost=numpy.float32(0.9999)), {"x": X})
        y = int8(X) @ int8_weights(W)
        self.assert_gives(program, {"x": X}, y, X + y, X > 0)

    def test_a_sum_between_layers_reads_the_rounded_value(self) -> None:
        graph = """g (float[n, 8] x) => (float[n, 8] y) {
          h = MatMul(x, w) s = Add(h, x) y = MatMul(s, v) }"""
        total = int8(int8(X) @ int8_weights(W) + int8(X), X @ W + X)
        self.assert_gives(in_int8(parsed(graph), {"x": X}), {"x": X}, total @ int8_weights(V))

    def test_the_shortcut_of_two_layers_is_rounded_too(self) -> None:
        graph = """g (float[n, 8] x) => (float[n, 8] y) {
          a = MatMul(x, w) b = MatMul(a, v) short = MatMul(x, u) s = Add(b, short)
          y = MatMul(s, w) }"""
        w, v, u = map(int8_weights, (W, V, U))
        total = int8(int8(X) @ w, X @ W) @ v + int8(int8(X) @ u, X @ U)
        expected = int8(total, X @ W @ V + X @ U) @ w
        self.assert_gives(in_int8(parsed(graph), {"x": X}), {"x": X}, expected)

    def test_a_divisor_is_not_rounded(self) -> None:
        graph = """g (float[n, 8] x) => (float[n, 8] y) {
          h = MatMul(x, w) q = Div(h, x) t = Tanh(q) y = MatMul(t, v) }"""
        x = X * numpy.logspace(0, -4, 8, dtype="f")
        hidden = int8(numpy.tanh(int8(x) @ int8_weights(W) / x), numpy.tanh(x @ W / x))
        self.assert_gives(in_int8(parsed(graph), {"x": x}), {"x": x}, hidden @ int8_weights(V))

    def test_pooling_and_padding_work_on_rounded_values(self) -> None:
        graph = """g (float[1, 8, 4] x) => (float[1, 8, 3] y) <int64[6] pads = {0, 0, 1, 0, 0, 0}> {
          p = MaxPool<kernel_shape = [2], strides = [2]>(x) z = Pad(p, pads) y = Conv(z, w) }"""
        x = X[:4].T[None]
        program = in_int8(parsed(graph, w=W.T[..., None]), {"x": x})
        pooled = numpy.pad(int8(X[:4]).reshape(2, 2, 8).max(axis=1), ((1, 0), (0, 0)))
        self.assert_gives(program, {"x": x}, (pooled @ int8_weights(W)).T[None])
        self.assertNotIn("concat", str(program))

    def test_kept_nodes_and_other_operators_stay(self) -> None:
        graph = """g (float[n, 8] x) => (float[n, 8] y, float[n, 8] z) {
          y = MatMul(x, w) [head] z = MatMul(x, v) }"""
        inputs, y = {"x": X}, int8(X) @ int8_weights(W)
        program = in_int8(parsed(graph), inputs, keep_fp32=["he*"])
        self.assert_gives(program, inputs, y, X @ V)
        program = in_int8(parsed(graph), inputs, keep_fp32=["he*"])
        dynagraph.quantize_fp16(program)
        assert_allclose(results(program, inputs)[1], X @ V, atol=1e-5)
        program = pickle.loads(
            pickle.dumps(in_int8(parsed(graph), inputs, ins_names={"convolution"}))
        )
        self.assert_gives(program, inputs, X @ W, X @ V)

    def test_products_of_activations_and_quantised_layers_stay(self) -> None:
        graph = """g (float[8, 8] x) => (float[8, 8] y, float[8, 8] z)
          <float step = {0.25}, int8 zero = {0}> {
          y = MatMul(x, x)
          q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)
          z = MatMul(d, w) }"""
        program = in_int8(parsed(graph), {"x": V})
        self.assert_gives(program, {"x": V}, V @ V, numpy.round(V * 4) / 4 @ W)


class StructureTest(QuantizationCase):
    def test_each_call_of_a_function_has_its_own_range(self) -> None:
        graph = """g (float[n, 8] x, float[n, 8] big) => (float[n, 8] y, float[n, 8] z) {
          y = own.Dense(x, w) z = own.Dense(big, v) }
          <domain: "own", opset_import: ["" : 17]> Dense (a, b) => (c) { c = MatMul(a, b) }"""
        inputs = {"x": X, "big": 64 * X}
        expected = int8(X) @ int8_weights(W), int8(64 * X) @ int8_weights(V)
        self.assert_gives(in_int8(parsed(graph), inputs), inputs, *expected)

    def test_a_branch_is_quantised_if_calibration_took_it(self) -> None:
        graph = """g (bool c, float[n, 8] x) => (float[n, 8] y) { y = If(c) <
          then_branch = t () => (float[n, 8] a) { a = MatMul(x, w) },
          else_branch = e () => (float[n, 8] b) { b = MatMul(x, v) }> }"""
        then, otherwise = ({"c": numpy.array(c), "x": X} for c in (True, False))
        program = in_int8(parsed(graph), otherwise)
        self.assert_gives(program, then, X @ W)
        self.assert_gives(program, otherwise, int8(X) @ int8_weights(V))
        self.assert_gives(in_int8(parsed(graph), then, otherwise), then, int8(X) @ int8_weights(W))

    def test_a_range_covers_every_trip_of_a_loop(self) -> None:
        graph = """g (int64 trips, float[5, 8] x) => (float[5, 8] y) { y = Loop(trips, "", x) <
          body = b (int64 i, bool go, float[5, 8] a) => (bool on, float[5, 8] z) {
            on = Identity(go) z = MatMul(a, w) }> }"""
        twice, never = ({"trips": numpy.array(trips), "x": X} for trips in (2, 0))
        seen, w = numpy.stack([X, X @ W]), int8_weights(W)
        expected = int8(int8(X, seen) @ w, seen) @ w
        self.assert_gives(in_int8(parsed(graph), twice, never), twice, expected)

    def test_rows_that_data_selects(self) -> None:
        graph = """g (float[n, 8] x, bool[n] keep) => (float[k, 8] y) {
          rows = Compress<axis = 0>(x, keep) y = MatMul(rows, w) }"""
        some, none = ({"x": X, "keep": X[:, 0] > limit} for limit in (0, 9))
        program = in_int8(parsed(graph), none, some)
        self.assert_gives(program, some, int8(X[some["keep"]]) @ int8_weights(W))
        self.assert_gives(program, none, X[:0])

    def test_a_model_that_is_built_as_it_runs(self) -> None:
        graph = """g (float[] x, int64[1] axis) => (float[] y) {
          h = MatMul(x, w) y = Unsqueeze(h, axis) }"""
        program = in_int8(parsed(graph), {"x": X, "axis": numpy.array([0])})
        expected = (int8(X) @ int8_weights(W))[None, :, None]
        self.assert_gives(program, {"x": X[None], "axis": numpy.array([2])}, expected)


class CalibrationTest(QuantizationCase):
    def test_a_layer_that_saw_only_zeros_stays(self) -> None:
        self.assert_gives(in_int8(parsed(DENSE), {"x": 0 * X}), {"x": X}, X @ W)

    def test_mistakes_are_refused_and_change_nothing(self) -> None:
        program = parsed(DENSE)
        mistakes: dict[str, Callable[[], object]] = {
            "calibration=": lambda: in_int8(program),
            "quantize_fp8 needs": lambda: dynagraph.quantize_fp8(program, CPU),
            "a dict of inputs": lambda: dynagraph.quantize_int8(program, CPU, {"x": X}),
            "set 1: .*MatMul 'dense' holds NaN": lambda: in_int8(
                program, {"x": X}, {"x": numpy.where(X > 1, numpy.nan, X)}
            ),
            "an infinity": lambda: in_int8(program, {"x": numpy.where(X > 1, -numpy.inf, X)}),
            "set 0: .*'x'": lambda: in_int8(program, {"x": X[:, :7]}, keep_fp32=["dense"]),
            "did you mean 'x'": lambda: in_int8(program, {"xs": X}),
            "not 'add'": lambda: in_int8(program, {"x": X}, ins_names=["add"]),
            "is empty": lambda: in_int8(program, {"x": X}, ins_names=[]),
        }
        saved = dynagraph.save_buffer(program)
        for cause, mistake in mistakes.items():
            self.assertRaisesRegex(dynagraph.InputError, cause, mistake)
        self.assertEqual(dynagraph.save_buffer(program), saved)

    def test_pickles_keep_the_ranges(self) -> None:
        program = in_int8(parsed(DENSE), {"x": X})
        before = pickle.dumps(program)
        (expected,) = results(program, {"x": X})
        for pickled in (before, pickle.dumps(program)):
            assert_array_equal(results(pickle.loads(pickled), {"x": X})[0], expected)


if __name__ == "__main__":
    unittest.main()
