"""One command names the node and the cause of each fault planted in retinanet_shapes."""

import re
import shlex
import unittest
from pathlib import Path

import onnx
from driver_case import BUILD, SHAPES, DriverCase

MODEL = SHAPES / "model.onnx"
DATA = ("--data", SHAPES / "test_data_set_0")
REPRODUCER = ("dynagraph-fault/reproducer.onnx", "--data", "dynagraph-fault/reproducer_data")
BODY = "/model/backbone/body"
LAYER = f"{BODY}/body.2/branch/branch.2/branch.2.0/Conv"


class PlantedFaultsTest(DriverCase):
    def verify(self, fault: str, *words: object, status: int = 1, **switches: str) -> str:
        env = {"PLANTED_FAULT": fault, **switches}
        driver = BUILD / "bin" / "planted-driver"
        return self.execute(driver, "verify", *words, status=status, env=env)

    def reproducer_operators(self) -> list[str]:
        model = onnx.load(self.folder / REPRODUCER[0])
        onnx.checker.check_model(model)
        return [node.op_type for node in model.graph.node]

    def test_wrong_solver(self) -> None:
        text = self.verify("solver", MODEL, *DATA, "--sim", "--locate")
        self.assertIn(f"First wrong node: Conv '{LAYER}'", text)
        self.assertIn("Kernel: conv by the solver hasty", text)
        self.assertIn("The error is made here", text)
        self.assertIn("Cause: the solver hasty\n", text)
        self.assertEqual(self.reproducer_operators(), ["Conv"])
        self.verify("solver", *REPRODUCER, "--sim")
        self.verify("solver", *REPRODUCER, "--sim", status=0, DYNAGRAPH_DISABLE_SOLVERS="hasty")

    def test_racy_kernel(self) -> None:
        text = self.verify("race", MODEL, *DATA, "--sim", "--locate")
        self.assertIn(
            f"first kernel that varies: conv by the solver racy, for Conv '{LAYER}'", text
        )
        self.assertIn(f"First wrong node: Conv '{LAYER}'", text)
        self.assertIn("Cause: a race in the solver racy\n", text)
        text = self.verify("race", *REPRODUCER, "--sim", "--repeat", 3, "--atol", 100)
        self.assertIn("run 2 gave other bits", text)

    def test_wrong_rewrite(self) -> None:
        text = self.verify("rewrite", MODEL, *DATA, "--cpu", "--locate")
        self.assertIn(f"First wrong node: Relu '{BODY}/body.1/Relu'", text)
        self.assertIn("The node is right on the reference's own inputs", text)
        self.assertIn("Cause: the rewrite split_relu\n", text)
        self.assertEqual(self.reproducer_operators(), ["Add", "Relu"])
        self.verify("rewrite", *REPRODUCER, "--cpu", "--locate", status=2)
        self.assertIn("would overwrite", self.errors)
        self.verify("rewrite", *REPRODUCER, "--cpu")
        self.verify(
            "rewrite", *REPRODUCER, "--cpu", status=0, DYNAGRAPH_DISABLE_PASSES="split_relu"
        )

    def test_bisect_gives_the_value_for_trim(self) -> None:
        words = (MODEL, *DATA, "--cpu", "--reference", "ref")
        text = self.verify("rewrite", *words, "--bisect")
        trim = int(re.findall(r"^Failure starts at: (\d+)$", text, re.MULTILINE)[0])
        self.verify("rewrite", *words, "--trim", trim)
        self.verify("rewrite", *words, "--trim", trim + 1, status=0)

    def overflowing_model(self) -> Path:
        """The same function, with one activation 2^16 times as large."""
        model = onnx.load(MODEL)
        branch = "model.backbone.body.2.branch"
        # Two layers undo it, since one would need weights too small for fp16, and stay in fp32.
        powers = {"1.1.weight": 16, "1.1.bias": 16, "2.0.weight": -8}
        powers |= {"2.1.running_mean": 8, "2.1.bias": 8, "3.0.weight": -8}
        factors = {f"{branch}.{name}": 2.0**power for name, power in powers.items()}
        for tensor in model.graph.initializer:
            if tensor.name in factors:
                scaled = onnx.numpy_helper.to_array(tensor) * factors[tensor.name]
                tensor.CopyFrom(onnx.numpy_helper.from_array(scaled, tensor.name))
        onnx.save(model, self.folder / "overflowing.onnx")
        return self.folder / "overflowing.onnx"

    def test_fp16_overflow(self) -> None:
        words = (self.overflowing_model(), *DATA, "--cpu", "--fp16", "--detections")
        text = self.verify("", *words, "--locate")
        self.assertIn(
            f"First wrong node: Relu '{BODY}/body.2/branch/branch.1/branch.1.2/Relu'", text
        )
        self.assertIn("It goes away in fp32", text)
        self.assertIn("Cause: an fp16 overflow\n", text)
        advice = re.findall(r"It goes away .*: (--keep-fp32 .*)", text)[0]
        self.verify("", *words, *shlex.split(advice), status=0)


if __name__ == "__main__":
    unittest.main()
