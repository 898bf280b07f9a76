"""--int8, --fp8 and --calibration. test/python/quantization_test.py checks the arithmetic."""

import unittest
from pathlib import Path

import numpy
import onnx
from driver_case import ROOT, SHAPES, DriverCase

INT8 = ("--int8", "--calibration", "data")
FP8 = ("--fp8", "--calibration", "data")


class QuantizationTest(DriverCase):
    def setUp(self) -> None:
        super().setUp()
        self.network = self.model("""g (float[n, 8, 6, 6] x) => (float[n, 8, 3, 3] y) {
          [stem] a = Conv<pads = [1, 1, 1, 1]>(x, w) b = Relu(a)
          c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
          d = Conv<pads = [1, 1, 1, 1]>(c, w) e = Add(c, d)
          [head] y = Conv<pads = [1, 1, 1, 1]>(e, w) }""")
        random = numpy.random.default_rng(0)
        model = onnx.load(self.network)
        weights = random.standard_normal((8, 8, 3, 3), "f") / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        onnx.save(model, self.network)
        for number, images in enumerate((2, 0, 1)):
            self.array(
                f"data/test_data_set_{number}/input_0", random.normal(size=(images, 8, 6, 6))
            )

    def result(self, model: Path | str, *flags: object) -> list[float]:
        (y,) = self.outputs(model, "--cpu", "--data", "data/test_data_set_0", *flags)
        return list(y.flat)

    def test_verify_allows_for_what_quantising_costs(self) -> None:
        for flags in (
            (*INT8, "--sim"),
            (*FP8, "--sim"),
            (*INT8, "--ref"),
            (*INT8, "--cpu", "--fp16", "--reference", "ref"),
        ):
            report = self.report("verify", self.network, *flags, "--data", "data")
            first = report["runs"][0]
            self.assertGreater(first["floor"], 0.01, flags)
            self.assertAlmostEqual(first["largest_error"] / first["floor"], 1, delta=0.5, msg=flags)

    def test_verify_fails_a_poor_calibration_and_keeps_a_given_tolerance(self) -> None:
        verify = ("verify", self.network, "--cpu", "--data", "data", "--reference", "ref")
        self.array("faint/input_0", numpy.full((1, 8, 6, 6), 0.01))
        text = self.drive(*verify, "--int8", "--calibration", "faint", status=1)
        self.assertRegex(text, "in literal int8 .* too much to excuse")
        self.drive(*verify, *INT8, "--atol", 1e-3, status=1)

    def test_verify_compares_detections(self) -> None:
        flags = ("--cpu", "--int8", "--calibration", SHAPES, "--data", SHAPES, "--detections")
        self.assertEqual(self.report("verify", SHAPES / "model.onnx", *flags)["matched_share"], 1)

    def test_packed_weights_stay(self) -> None:
        case = ROOT / "test" / "cases" / "ms_matmul_nbits"
        self.drive(
            "verify", case / "model.onnx", "--ref", "--int8", "--calibration", case, "--data", case
        )
        self.assertIn("nothing is in int8", self.errors)

    def test_a_saved_program_needs_no_data(self) -> None:
        self.drive("compile", self.network, "--cpu", *INT8, "--keep-fp32", "he*", "-o", "saved")
        kept = self.result(self.network, *INT8, "--keep-fp32", "head")
        self.assertEqual(self.result("saved"), kept)
        self.assertNotEqual(self.result(self.network, *INT8), kept)
        in_fp8 = self.result(self.network, *FP8, "--keep-fp32", "head")
        self.assertEqual(self.result("saved", "--fp8"), in_fp8)
        self.result("saved", "--keep-fp32", "stem")
        self.assertIn("Conv 'head' was not calibrated", self.errors)

    def test_only_a_quantised_program_has_the_later_format(self) -> None:
        for flags, number in (((), 2), (INT8, 3)):
            self.drive("compile", self.network, "--ref", *flags, "-o", "saved")
            self.assertEqual((self.folder / "saved").read_bytes()[8], number)

    def test_the_ranges_of_an_earlier_release_still_find_their_layers(self) -> None:
        # Never write it again. It is y = MatMul(x, [[1]]), calibrated on [[-1], [254]].
        saved = Path(__file__).resolve().parent / "formats" / "quantized" / "3.dgp"
        x = self.array("x", [[0.4], [1.6], [300]])
        (y,) = self.outputs(saved, "--input", f"x={x}")
        numpy.testing.assert_allclose(y, [[0], [2], [254]], rtol=1e-6)

    def test_a_saved_cut_keeps_its_ranges(self) -> None:
        self.drive("compile", self.network, "--cpu", *INT8, "--trim", 4, "-o", "saved")
        trimmed = self.result("saved")
        self.assertEqual(self.errors, "")
        self.assertEqual(trimmed, self.result(self.network, *INT8, "--trim", 4))
        self.assertNotEqual(trimmed, self.result(self.network, "--trim", 4))

    def test_says_what_it_leaves_in_fp32(self) -> None:
        self.result(self.network, *INT8, "--keep-fp32", "*")
        self.assertIn("nothing is in int8", self.errors)
        self.result(self.network, "--fp8", "--calibration", "data/test_data_set_1")
        self.assertIn("and 2 more layers; they are not in fp8", self.errors)

    def test_mistakes(self) -> None:
        self.array("narrow/input_0", numpy.ones((1, 8, 6, 5)))
        self.array("nan/input_0", numpy.full((1, 8, 6, 6), numpy.nan))
        for cause, *flags in (
            ("Give --calibration DIR", "--int8"),
            ("Give --calibration DIR", "--fp8"),
            ("--calibration needs --int8 or --fp8", "--calibration", "data"),
            ("--fp8", *INT8, "--fp8"),
            ("'absent' is not a folder", "--int8", "--calibration", "absent"),
            ("calibration data narrow: input 'x'", "--int8", "--calibration", "narrow"),
            ("nan: the input of Conv 'stem' holds NaN", "--int8", "--calibration", "nan"),
            ("--locate does not take a program in int8", *INT8, "--locate"),
            ("input_0.npy", *INT8, "--report", "data/test_data_set_0/input_0.npy"),
        ):
            self.assert_refused(cause, "verify", self.network, "--cpu", *flags)


if __name__ == "__main__":
    unittest.main()
