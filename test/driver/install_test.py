"""The installed copy, as a new user meets it."""

import os
import re
import unittest

import numpy
import onnx
from driver_case import BUILD, DRIVER, ROOT, SHAPES, DriverCase

CMAKE = os.environ.get("CMAKE", "cmake")


class InstallTest(DriverCase):
    def test_the_example_builds_on_its_own_and_finds_the_shapes(self) -> None:
        prefix = self.folder / "prefix"
        for component in ("library", "driver"):
            self.execute(CMAKE, "--install", BUILD, "--prefix", prefix, "--component", component)
        self.execute(
            CMAKE, "-S", ROOT / "examples", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}"
        )
        self.execute(CMAKE, "--build", "out")

        lines = self.execute("out/detect", SHAPES / "model.onnx", SHAPES / "scene.png", "out.png")
        self.assertRegex(
            lines, r"^7 detections on .*\nring +0\.870 +\[18\.6, 71\.8, 62\.6, 115\.9\]\n"
        )
        self.assertEqual((self.folder / "out.png").read_bytes()[1:4], b"PNG")
        self.execute(
            "out/detect", SHAPES / "model.onnx", SHAPES / "labels.txt", "out.png", status=2
        )
        self.assertIn("cannot read the image", self.errors)
        self.execute(prefix / "bin" / "dynagraph-driver", "run", "--test", "--cpu")

    def test_a_c_program_finds_the_shapes(self) -> None:
        prefix = self.folder / "prefix"
        self.execute(CMAKE, "--install", BUILD, "--prefix", prefix, "--component", "library")
        library = next(prefix.rglob("libdynagraph.so")).parent
        flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{prefix / 'include'}"]
        link = [f"-L{library}", f"-Wl,-rpath,{library}", "-ldynagraph"]
        self.execute("cc", *flags, ROOT / "examples" / "detect_tensor.c", *link, "-o", "detect")

        for data in sorted(SHAPES.glob("test_data_set_*")):
            lines = self.execute(
                "./detect", SHAPES / "model.onnx", data / "input_0.pb"
            ).splitlines()
            boxes, scores, labels = (
                onnx.numpy_helper.to_array(onnx.load_tensor(data / f"output_{k}.pb"))
                for k in range(3)
            )
            self.assertEqual(lines[0], f"{len(scores)} detections")
            rows = numpy.array([line.split() for line in lines[1:]], float).reshape(-1, 6)
            numpy.testing.assert_array_equal(rows[:, 0], labels)
            numpy.testing.assert_allclose(rows[:, 1], scores, atol=1e-3)
            numpy.testing.assert_allclose(rows[:, 2:], boxes, atol=0.06)
        self.execute("./detect", "absent.onnx", "absent.pb", status=2)
        self.assertIn("absent.onnx", self.errors)

    def test_the_library_exports_only_its_api(self) -> None:
        listing = self.execute("nm", "-DC", "--defined-only", BUILD / "lib" / "libdynagraph.so")
        symbols = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
        self.assertIn("dynagraph::program::print() const", symbols)
        header = self.execute("cc", "-E", ROOT / "include" / "dynagraph" / "dynagraph.h")
        declared = set(re.findall(r"\b(dynagraph_\w+)\(", header))
        self.assertIn("dynagraph_program_destroy", declared)
        self.assertEqual(declared - set(symbols), set())
        for symbol in set(symbols) - declared:
            self.assertRegex(
                symbol, r"^((typeinfo|typeinfo name|vtable) for )?dynagraph::(?!detail)"
            )

    def test_the_driver_needs_no_library_that_a_gpu_machine_may_lack(self) -> None:
        needed = self.execute("ldd", DRIVER)
        self.assertIn("libc.so", needed)
        self.assertNotRegex(needed, "absl|protobuf|dnnl|hwy|boost|hip|cuda|dynagraph")


if __name__ == "__main__":
    unittest.main()
