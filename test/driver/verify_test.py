"""What `verify` says where a plain comparison would mislead."""

import json
import unittest

import numpy
import onnx
from driver_case import DriverCase
from onnx import numpy_helper

NOISE = "g (float[64] x) => (float[64] y) { noise = RandomNormalLike(x) y = Add(x, noise) }"


class CautionsTest(DriverCase):
    def test_random_operators_are_checked_against_the_same_numbers(self) -> None:
        model = self.model(NOISE)
        text = self.drive("verify", model, "--cpu")
        self.assertIn("has random operators", text)
        self.assertIn("Reference: the ref target", text)
        self.assertTrue(self.report("verify", model, "--cpu")["random_operators"])
        text = self.drive("verify", model, "--cpu", "--reference", "onnxruntime", status=1)
        self.assertIn("has random operators", text)
        self.assertNotIn("floor", text)

    def test_an_output_of_nan_is_named(self) -> None:
        model = self.model("""g (float[4] x) => (float[4] y, float[4] z) {
            z = Sub(x, x)
            y = Div(z, z) }""")
        text = self.drive("verify", model, "--cpu")
        self.assertIn("Every value of y is NaN on both sides", text)
        self.assertNotIn("value of z", text)
        report = self.report("verify", model, "--cpu", "--reference", "ref")
        self.assertEqual((report["nan_outputs"], report["random_operators"]), (1, False))

    def test_rows_in_another_order_point_to_detections(self) -> None:
        model = self.model("g (float[1, 2, 6] x) => (float[1, 2, 6] y) { y = Identity(x) }")
        rows = [[0, 0, 9, 9, 0.5, 1], [20, 0, 29, 9, 0.5, 2]]
        self.array("set/input_0", [rows])
        self.array("set/output_0", [rows[::-1]])
        words = ("verify", model, "--ref", "--data", "set")
        self.assertIn("see --detections", self.drive(*words, status=1))
        self.drive(*words, "--detections")


class FloorTest(DriverCase):
    def quantized_model(self):
        """onnxruntime's optimiser makes an integer product of it, which rounds its bias."""
        path = self.model("""g (float[64, 32] x) => (float[64, 32] y)
              <float step = {0.05}, uint8 middle = {128}> {
            q = QuantizeLinear(x, step, middle)
            a = DequantizeLinear(q, step, middle)
            b = DequantizeLinear(weights, step, middle)
            sums = Gemm(a, b, bias)
            r = QuantizeLinear(sums, step, middle)
            y = DequantizeLinear(r, step, middle) }""")
        model = onnx.load(path)
        random = numpy.random.default_rng(0)
        model.graph.initializer.extend(
            [
                numpy_helper.from_array(random.integers(120, 137, (32, 32), "uint8"), "weights"),
                numpy_helper.from_array(random.random(32, "float32"), "bias"),
            ]
        )
        onnx.save(model, path)
        return path

    def test_rounding_passes_and_a_fault_does_not(self) -> None:
        model = self.quantized_model()
        report = self.report("verify", model, "--cpu")
        self.assertAlmostEqual(report["floor"], 0.05, places=4)

        self.drive("run", model, "--cpu", "--save-inputs", "set", "--save-outputs", "set")
        outputs = numpy.load(self.folder / "set" / "output_0.npy")
        words = ("verify", model, "--cpu", "--data", "set")
        outputs[0, :3] += 0.05
        self.array("set/output_0", outputs)
        self.assertRegex(
            self.drive(*words, "--report", "a.json"), r"noise +y: .*\n +floor: .* 0.05"
        )
        report = json.loads((self.folder / "a.json").read_text())
        self.assertAlmostEqual(report["largest_error"], 0.05, places=4)
        self.assertIn("floor", self.drive(*words, "--atol", 0.001, status=1))
        outputs[0, 0] += 0.1
        self.array("set/output_0", outputs)
        self.drive(*words, status=1)

    def test_a_rounding_that_only_last_bits_tip_is_found_too(self) -> None:
        model = self.model("""g (float[64] x) => (uint8[64] y) <float step = {1}> {
            y = QuantizeLinear(x, step) }""")
        self.array("set/input_0", numpy.full(64, 100.5))
        self.array("set/output_0", [100, 101] * 32, "uint8")
        words = ("verify", model, "--cpu", "--data", "set")
        self.assertIn("last bits of its floats changed moves by up to 1", self.drive(*words))
        self.array("set/input_0", numpy.full(64, 100.4))
        self.drive(*words, status=1)


if __name__ == "__main__":
    unittest.main()
