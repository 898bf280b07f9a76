"""No flag replaces a file that the command reads."""

import shutil
import unittest

from driver_case import PICK, ROOT, DriverCase


class OverwritingTest(DriverCase):
    def contents(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def assert_kept(self, *words):
        before = self.contents()
        self.assert_refused("would overwrite", *words)
        self.assertLessEqual(before.items(), self.contents().items())

    def test_the_model_under_any_name(self):
        model = self.folder / "m.onnx"
        shutil.copy(PICK, model)
        (self.folder / "soft").symlink_to(model)
        (self.folder / "hard").hardlink_to(model)
        for name in ("m.onnx", "./m.onnx", "soft", "hard"):
            self.assert_kept("compile", "m.onnx", "--ref", "-o", name)
            self.assert_kept("read", name, "--text", "-o", model)
            self.assert_kept("run", "m.onnx", "--ref", "--report", name)
            self.assert_kept("perf", "m.onnx", "--ref", "--trace", name)

    def test_weights_and_data_sets(self):
        shutil.copytree(ROOT / "test" / "cases" / "external_weights", self.folder / "case")
        files = list(self.contents())
        self.assertGreaterEqual(len(files), 4)
        for path in files:
            self.assert_kept(
                "verify", "case/model.onnx", "--ref", "--data", "case", "--report", path
            )

    def test_inputs_in_a_folder_that_is_written(self):
        model = self.model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
        for flag, name in (
            ("--save-outputs", "output_0"),
            ("--save-inputs", "input_0"),
            ("--dump", "y"),
        ):
            given = self.array(f"{name}/{name}", [1, 2], "float64")
            self.assert_kept("run", model, "--ref", "--input", f"x={given}", flag, given.parent)
        for _ in range(2):
            self.drive("run", model, "--ref", "--data", "input_0", "--save-outputs", "input_0")

    def test_a_saved_program_is_replaced_only_by_another(self):
        self.drive("read", PICK, "-o", "saved")
        self.assert_kept("read", "saved", "--text", "-o", "saved")
        self.assert_kept("run", "saved", "--ref", "--report", "saved")
        self.drive("compile", "saved", "--ref", "-o", "saved")

    def test_two_flags_do_not_write_one_file(self):
        self.assert_refused("name one file", "compile", PICK, "--ref", "-o", "a", "--report", "./a")


if __name__ == "__main__":
    unittest.main()
