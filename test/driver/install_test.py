"""The installed copy, as a new user meets it."""

import os
import unittest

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
        self.execute(prefix / "bin" / "dynagraph-driver", "run", "--test")

    def test_the_library_exports_only_its_api(self) -> None:
        listing = self.execute("nm", "-DC", "--defined-only", BUILD / "lib" / "libdynagraph.so")
        symbols = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
        self.assertIn("dynagraph::program::print() const", symbols)
        for symbol in symbols:
            self.assertRegex(
                symbol, r"^((typeinfo|typeinfo name|vtable) for )?dynagraph::(?!detail)"
            )

    def test_the_driver_needs_no_library_that_a_gpu_machine_may_lack(self) -> None:
        needed = self.execute("ldd", DRIVER)
        self.assertIn("libc.so", needed)
        self.assertNotRegex(needed, "absl|protobuf|dnnl|hwy|boost|hip|cuda|dynagraph")


if __name__ == "__main__":
    unittest.main()
