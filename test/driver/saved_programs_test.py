"""Programs saved by `compile -o`."""

import re
import unittest
from pathlib import Path

from driver_case import DRIVER, PICK, SHAPES, DriverCase

# One file of each format, as users have kept them: never write them again. Each came from
#   compile test/api/pick.onnx --gpu --arch gfx90a --fp16 --dim-param @n "{min:1,max:64}" -o FILE
# with --trim 1 for 1-trimmed.dgp, and --int8 with --calibration for 3.dgp.
FORMATS = sorted((Path(__file__).resolve().parent / "formats").glob("*.dgp"))


class SavedProgramsTest(DriverCase):
    def test_every_format_still_opens_and_says_that_it_was_rebuilt(self) -> None:
        self.assertTrue(FORMATS)
        values, at = self.array("values", [-1, 2, 3]), self.array("at", [2], "int64")
        for path in FORMATS:
            self.assertIn("values: f32[n in 1..64]", self.drive("params", path))
            inputs = ("--input", f"values={values}", "--input", f"at={at}")
            self.assertEqual([list(y) for y in self.outputs(path, *inputs)], [[2, 3], [3]])
            self.assertIn("has been rebuilt", self.errors)

    def test_a_count_of_instructions_from_format_1_is_dropped_with_a_warning(self) -> None:
        for path in FORMATS:
            self.drive("params", path)
            self.assertEqual("cut is gone" in self.errors, path.name == "1-trimmed.dgp")

    def test_a_cut_is_saved_by_name(self) -> None:
        model = self.model(
            "g (float[2] x) => (float[2] y) { a = Neg(x) b = Softmax(a) y = Abs(b) }"
        )
        inputs = ("--ref", "--fill1", "x")
        for trim, expected, moves in ((1, 0.5, False), (2, 0.5, True)):
            self.drive("read", model, "--trim", trim, "-o", "saved")
            self.assertEqual("it moves to 'b'" in self.errors, moves)
            self.assertEqual([list(y) for y in self.outputs("saved", *inputs)], [[expected] * 2])
        to_neg = len(re.findall(r"^ *%", self.drive("read", "saved"), re.MULTILINE)) - 1
        self.drive("compile", "saved", "--sim", "--trim", to_neg, "-o", "saved")
        self.assertEqual([list(y) for y in self.outputs("saved", "--fill1", "x")], [[-1, -1]])
        self.assertNotIn("rebuilt", self.errors)
        self.drive("verify", "saved")

    def test_the_same_target_compiles_no_kernel(self) -> None:
        cold = {"DYNAGRAPH_CACHE_DIR": str(self.folder / "cache")}
        self.drive("compile", PICK, "--sim", "-o", "saved")
        self.drive("verify", "saved", "--batch", 9, env=cold)
        self.assertNotIn("rebuilt", self.errors)
        self.assertEqual(list(self.folder.glob("cache/**/*")), [])
        self.drive("verify", "saved", "--sim", "--arch", "gfx1030", env=cold)
        self.assertIn("has been rebuilt", self.errors)
        self.assertNotEqual(list(self.folder.glob("cache/**/*")), [])

    def test_an_absent_gpu_gets_its_code_objects(self) -> None:
        cold = {"DYNAGRAPH_CACHE_DIR": "cache", "DYNAGRAPH_GPU_COMPILE_PARALLEL": "4"}
        self.drive("compile", PICK, "--gpu", "--arch", "gfx803", "-o", "saved", env=cold)
        contents = (self.folder / "saved").read_bytes()
        self.assertIn(b"\x7fELF", contents)
        self.assertIn(b"amdgcn-amd-amdhsa--gfx803", contents)

    def test_external_weights_travel_with_it(self) -> None:
        case = PICK.parents[1] / "cases" / "external_weights"
        self.drive("read", case / "model.onnx", "-o", "saved")
        self.drive("verify", "saved", "--ref", "--data", case)

    def test_a_write_that_fails_midway_leaves_the_old_file_and_no_other(self) -> None:
        saved = self.folder / "saved"
        saved.write_text("old")
        small_files_only = ("bash", "-c", 'trap "" XFSZ; ulimit -f 4; exec "$@"', "bash")
        self.execute(
            *small_files_only, DRIVER, "read", SHAPES / "model.onnx", "-o", saved, status=2
        )
        self.assertIn("cannot write", self.errors)
        self.assertEqual(saved.read_text(), "old")
        self.assertEqual(list(self.folder.iterdir()), [saved])

    def test_a_failed_compile_leaves_the_old_file(self) -> None:
        self.drive("compile", PICK, "--ref", "-o", "saved")
        before = (self.folder / "saved").read_bytes()
        self.drive("compile", PICK, "--ref", "--int8", "-o", "saved", status=2)
        self.assertEqual((self.folder / "saved").read_bytes(), before)
        (self.folder / "cut").write_bytes(before[:-1])
        self.assert_refused("damaged", "run", "cut")


if __name__ == "__main__":
    unittest.main()
