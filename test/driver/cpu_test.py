"""The CPU target, as the driver offers it."""

import unittest

from driver_case import PICK, SHAPES, DriverCase


class CpuTest(DriverCase):
    def test_the_detector_repeats_on_several_threads_and_runs_in_half_precision(self) -> None:
        detector = ("verify", SHAPES / "model.onnx", "--cpu", "--data", SHAPES, "--detections")
        self.drive(*detector, "--threads", 3, "--repeat", 3)
        self.drive(*detector, "--fp16")

    def test_the_driver_runs_without_onednn(self) -> None:
        for release in (2, 3):
            (self.folder / f"libdnnl.so.{release}").write_text("not a library")
        hidden = {"LD_LIBRARY_PATH": str(self.folder)}
        self.drive("run", PICK, env=hidden)
        self.drive("run", PICK, "--cpu", status=2, env=hidden)
        self.assertIn("the cpu target needs oneDNN", self.errors)


if __name__ == "__main__":
    unittest.main()
