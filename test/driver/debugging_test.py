"""The references of `verify`, its searches, `run --dump` and the accuracy checker."""

import csv
import sys
import unittest
from pathlib import Path

import numpy
import onnx
from driver_case import DRIVER, ROOT, DriverCase

CHAIN = """g (float[n] x) => (float[n] y, int64[1, m] at) {
    a = Neg(x)  b = Relu(a)  at = NonZero(b)  y = Exp(b) }"""
BAD_INDEX = """g (float[3] x, int64[1] i) => (float[1] y) {
    a = Neg(x)  b = Gather(a, i)  y = Exp(b) }"""
# 1 + 2^-12 is 1 in fp16, so the difference is lost in the product and shows in the quotient.
AMPLIFIED = """g (float[1, 1] x) => (float[1, 1] y)
    <float[1, 1] one = {1}, float small = {0.000244140625}> {
    a = Abs(x)  b = MatMul(a, one)  c = Sub(b, one)  y = Div(c, small) }"""


class ReferenceTest(DriverCase):
    def python(self, body: str) -> dict[str, str]:
        """Stands for a Python with onnxruntime, and runs `body` in place of a model."""
        path = self.folder / "python"
        path.write_text(f"#!/bin/sh\nif [ $# = 1 ]; then echo 0.1; else {body}; fi\n")
        path.chmod(0o755)
        return {"DYNAGRAPH_PYTHON": str(path)}

    def test_onnxruntime_is_the_default_and_stored_outputs_come_first(self) -> None:
        words = ("verify", self.model(CHAIN), "--ref")
        self.assertRegex(self.drive(*words, "--batch", 9), r"Reference: onnxruntime \d")
        self.assertIn("Reference: the ref target", self.drive(*words, "--reference", "ref"))
        self.array("set/input_0", [-1])
        self.array("set/output_0", [0])
        self.array("set/output_1", [[0]], "int64")
        self.drive(*words, "--data", "set", "--reference", "onnxruntime")
        text = self.drive(*words, "--data", "set", "--locate", status=1)
        self.assertIn("No node differs from this reference", text)

    def test_without_onnxruntime(self) -> None:
        words, env = ("verify", "--test", "--ref"), {"DYNAGRAPH_PYTHON": "false"}
        self.assertIn("Reference: the ref target", self.drive(*words, env=env))
        self.assertIn("onnxruntime was not found", self.errors)
        self.drive(*words, "--reference", "onnxruntime", status=2, env=env)

    def test_its_crash_or_refusal_is_no_verdict(self) -> None:
        for body, message in (
            ("kill -SEGV $$", "crashed (Segmentation fault)"),
            ("echo no kernel; exit 1", "It said:\nno kernel"),
            ("true", "too few outputs"),
        ):
            self.drive("verify", "--test", "--ref", status=2, env=self.python(body))
            self.assertIn(message, self.errors)

    def test_external_data_sequences_and_captures(self) -> None:
        path = self.model("""g (float[2] x, bool c) => (float[2] y) <int64 first = {0}> {
            s = SequenceConstruct(x, x)  t = Identity(s)  a = SequenceAt(t, first)
            y = If(c) <then_branch = p () => (float[2] u) { u = Mul(a, w) },
                       else_branch = q () => (float[2] v) { v = Add(a, w) }> }""")
        model = onnx.load(path)
        model.graph.initializer.append(onnx.numpy_helper.from_array(numpy.float32([2, 3]), "w"))
        onnx.save(model, path, save_as_external_data=True, size_threshold=0)
        for reference in ("onnxruntime", "ref"):
            text = self.drive("verify", path, "--cpu", "-i", "--reference", reference)
            self.assertIn("skipped node 1, SequenceConstruct", text)
            self.assertIn("ok      node 4, If", text)

    def test_mistakes(self) -> None:
        for cause, *words in (
            ("onnxruntime or ref", "--reference", "torch"),
            ("do not go together", "--locate", "--bisect"),
            ("needs --locate", "--reproducer", "here"),
            ("--reference ref", "--trim", "1", "--reference", "onnxruntime"),
        ):
            self.assert_refused(cause, "verify", "--test", "--ref", *words)


class SearchTest(DriverCase):
    def search(self, flag: str) -> str:
        x = self.array("x", [[1 + 2**-12]])
        words = (self.model(AMPLIFIED), "--cpu", "--fp16", "--input", f"x={x}")
        return self.drive("verify", *words, flag, status=1)

    def test_locate_traces_inherited_error_to_where_it_began(self) -> None:
        text = self.search("--locate")
        self.assertIn("First wrong node: Div 'y'", text)
        self.assertIn("it takes nodes 2 to 4, from MatMul 'b'", text)
        self.assertIn("Cause: rounding to f16", text)

    def test_each_node_and_each_beginning(self) -> None:
        self.assertEqual(self.search("--per-instruction").count("ok      node "), 4)
        self.assertRegex(self.search("--reduce"), r"DIFFERS nodes 1 to 4.*\n  ok      nodes 1 to 3")

    def test_a_right_model_leaves_nothing_to_locate(self) -> None:
        self.drive("verify", self.model(CHAIN), "--cpu", "--locate")
        self.assertFalse((self.folder / "dynagraph-fault").exists())

    def test_a_bad_input_is_not_taken_for_a_fault(self) -> None:
        words = (self.model(BAD_INDEX), "--input", f"i={self.array('i', [7], 'int64')}")
        self.assert_refused("Gather 'b'", "verify", *words, "--locate", "--reference", "ref")


class TraceTest(DriverCase):
    def test_each_step_is_printed_with_the_range_of_its_results(self) -> None:
        x = self.array("x", [-2, numpy.nan, 3, numpy.inf])
        words = (self.model("g (float[n] x) => (float[n] y) { y = Neg(x) }"), "--input", f"x={x}")
        for target in ("--ref", "--cpu"):
            self.drive("run", *words, target, env={"DYNAGRAPH_TRACE_EVAL": "2"})
            self.assertIn("Run instruction: ", self.errors)
            self.assertIn("; min -3, max 2, 1 NaN, 1 infinite\n", self.errors)


class DumpTest(DriverCase):
    def dump(self, *words: object, status: int = 0) -> dict[str, dict[str, str]]:
        self.drive("run", *words, "--cpu", "--dump", "out/dump", status=status)
        with (self.folder / "out/dump/index.tsv").open() as index:
            return {row["name"]: row for row in csv.DictReader(index, delimiter="\t")}

    def test_tensors_have_their_true_sizes_and_ranges(self) -> None:
        x = self.array("x", [-2, numpy.nan, 3, numpy.inf])
        rows = self.dump(self.model(CHAIN), "--input", f"x={x}")
        self.assertEqual(list(rows), ["x", "a", "b", "at", "y"])
        figures = [rows["a"][key] for key in ("min", "max", "nans", "infinities")]
        self.assertEqual(figures, ["-3", "2", "1", "1"])
        self.assertEqual(numpy.load(self.folder / "out/dump/at.npy").tolist(), [[0, 1]])

    def test_names_stay_inside_the_folder_and_apart(self) -> None:
        names = ["../up", "/up", "UP", "..", "a\tb", "n" * 999]
        nodes = [
            onnx.helper.make_node("Neg", [source], [result])
            for source, result in zip(["x", *names], [*names, "y"], strict=True)
        ]
        path = self.model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
        model = onnx.load(path)
        del model.graph.node[:]
        model.graph.node.extend(nodes)
        onnx.save(model, path)
        files = {row["file"] for row in self.dump(path).values()}
        self.assertEqual(len(files), len(names) + 2)
        written = {file.relative_to(self.folder) for file in self.folder.rglob("*.npy")}
        self.assertEqual(written, {Path("out/dump", file) for file in files})

    def test_a_run_that_fails_leaves_what_came_before(self) -> None:
        i = self.array("i", [7], "int64")
        rows = self.dump(self.model(BAD_INDEX), "--input", f"i={i}", status=2)
        self.assertEqual(list(rows), ["x", "i", "a"])


class AccuracyCheckerTest(DriverCase):
    def check(self, graph: str, *words: object, status: int = 0) -> str:
        script = (sys.executable, ROOT / "tools/accuracy_checker.py", "--driver", DRIVER)
        return self.execute(*script, "--onnx", self.model(graph), *words, status=status)

    def test_passes_with_given_sizes_and_fills(self) -> None:
        text = self.check(CHAIN, "--input-dim", "x:3", "--fill1", "--show-test-data")
        self.assertIn("[1., 1., 1.]", text)
        self.assertIn("PASSED:", text)

    def test_any_output_can_fail(self) -> None:
        graph = (
            "g (float[8, 8] x) => (float[8, 8] y, float[8, 8] z) { y = MatMul(x, x) z = Neg(x) }"
        )
        text = self.check(graph, "--target", "cpu", "--fp16", "--tolerance", 1e-6, status=1)
        self.assertRegex(text, r"y: \d+ of 64 values are off\nz: ok\nFAILED:")

    def test_an_unknown_provider_is_no_verdict(self) -> None:
        self.check(CHAIN, "--provider", "Abacus", status=2)
        self.assertIn("CPUExecutionProvider", self.errors)


if __name__ == "__main__":
    unittest.main()
