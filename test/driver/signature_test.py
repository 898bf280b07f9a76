"""Sequences, optionals and fed initializers, through files."""

import unittest

import numpy
import onnx
from driver_case import ROOT, DriverCase
from onnx import numpy_helper

CASES = ROOT / "test" / "cases"
MIXED = """g (seq(float[n]) list, optional(float[1]) extra, float scale)
    => (seq(float[n]) longer, optional(float[1]) same, float y) <float scale = {2}> {
  one = Constant<value_floats = [1.0]>()
  longer = SequenceInsert(list, one)
  same = Identity(extra)
  y = Neg(scale) }"""


class SignatureTest(DriverCase):
    def write(self, name, message):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(message.SerializeToString())

    def test_files_go_by_name_when_their_number_differs(self):
        model = self.model(MIXED, 18)
        elements = [numpy.float32([1, 2]), numpy.float32([])]
        self.write("few/input_0.pb", numpy_helper.from_list(elements, "list"))
        self.write("many/input_0.pb", numpy_helper.from_array(numpy.float32([5]), "scale"))
        self.write("many/input_1.pb", numpy_helper.from_optional(numpy.float32([7]), "extra"))
        self.write("many/input_2.pb", numpy_helper.from_list([], "list", onnx.SequenceProto.TENSOR))
        for data, lines in (
            ("few", ["longer: a sequence of 3", "same: an empty optional", "y: f32[]{-2}"]),
            ("many", ["longer: a sequence of 1", "same: f32[1]{7}", "y: f32[]{-5}"]),
        ):
            copy = f"{data}_copy"
            saving = ("--save-inputs", copy, "--save-outputs", copy)
            text = self.drive("run", model, "--ref", "--data", data, *saving)
            self.assertLessEqual(set(lines), set(text.splitlines()))
            self.drive("verify", model, "--sim", "--data", copy)
            self.drive("verify", model, "--cpu", "--data", copy, "--reference", "ref")
        self.drive("verify", model, "--ref", "--data", "few", "--reference", "onnxruntime")
        stored = onnx.SequenceProto.FromString((self.folder / "few_copy/output_0.pb").read_bytes())
        numpy.testing.assert_equal(numpy_helper.to_list(stored), [*elements, [1]])

        self.write("few_copy/output_0.pb", numpy_helper.from_list(elements))
        text = self.drive("verify", model, "--ref", "--data", "few_copy", status=1)
        self.assertIn("a sequence of 3, but a sequence of 2 was expected", text)
        self.array("nameless/input_0", [1])
        self.assert_refused("holds no name", "run", model, "--ref", "--data", "nameless")

    def test_flags_give_or_generate_them(self):
        model = self.model(MIXED, 18)
        self.assertIn("list: seq(f32[n])\nextra: optional(f32[1])", self.drive("params", model))
        self.assertIn("longer: a sequence of 2", self.drive("run", model, "--ref"))
        numpy.savez(self.folder / "list.npz", *numpy.ones((3, 2), "f4"))
        given = ("--input", "list=list.npz", "--input", f"scale={self.array('scale', 3)}")
        text = self.drive("run", model, "--ref", *given)
        for line in ("longer: a sequence of 4", "same: an empty optional", "y: f32[]{-3}"):
            self.assertIn(line, text)

    def test_the_other_commands_take_the_variant(self):
        for name in ("overridden_initializer", "sequence_output", "shared_dim_name"):
            words = (CASES / name / "model.onnx", "--cpu", "--data", CASES / name)
            self.drive("verify", *words, "--reference", "onnxruntime", "--per-instruction")
            self.drive("run", *words, "--dump", name)
            self.drive("perf", *words, "-n", 1)

    def test_sizes_that_disagree_warn_once(self):
        case = CASES / "shared_dim_name"
        self.drive("time", case / "model.onnx", "--ref", "--data", case / "test_data_set_0")
        self.assertEqual(self.errors, "")
        self.drive("time", case / "model.onnx", "--ref", "--data", case)
        self.assertEqual(self.errors.count("dimensions named 'sequence' differ"), 1)
        self.assertNotIn("batch", self.errors)

    def test_verify_repeats_the_random_numbers(self):
        model = self.model("g (float[8] x) => (float[8] y) { y = RandomUniformLike(x) }")
        self.drive("verify", model, "--sim", "--reference", "ref", "--repeat", 3)

    def test_a_pattern_that_keeps_nothing_warns(self):
        model = self.model("g (float[2,2] x) => (float[2,2] head) { head = MatMul(x, x) }")
        self.drive("compile", model, "--cpu", "--fp16", "--keep-fp32", "he*", "haed")
        self.assertIn("'haed' matches no node", self.errors)
        self.assertNotIn("'he*'", self.errors)


if __name__ == "__main__":
    unittest.main()
