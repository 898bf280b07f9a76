"""Switches, optimals and fast math belong to one program, and to what it saves."""

import contextlib
import os
import pickle
import re
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import dynagraph
import numpy
from shapes_model import PICK, compiled_for, model_of

COUNT = """g (int64 trips, float[2] x) => (float[] y) {
    y = Loop(trips, "", x) <body = b (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
        on = Identity(go)  w = Neg(v) }> }"""
TWICE = "g (float[n] x) => (float[] y) { a = Identity(x)  b = Neg(a)  y = Transpose(b) }"
SHARED_NAME = "g (float[n] a, float[n] b) => (float[] y) { y = Concat<axis = 0>(a, b) }"
NO_RANK = "g (float[] a, float[] b) => (float[] y) { y = Concat<axis = 0>(a, b) }"
PRODUCT = "g (float[rows, 8] x, float[8, 8] w) => (float[] y) { y = MatMul(x, w) }"
GATED = """g (float[4, 8] x, float[8, 8] w) => (float[] y) {
    three = Constant<value = float {3}>()
    a = MatMul(x, w)  b = Div(a, three)  c = Erf(b)  y = MatMul(c, w) }"""


@contextlib.contextmanager
def library_output():
    """Yields a list that afterwards holds what was written to stderr."""
    said, original = [], os.dup(2)
    with tempfile.TemporaryFile("w+") as file:
        os.dup2(file.fileno(), 2)
        try:
            yield said
        finally:
            os.dup2(original, 2)
            os.close(original)
        file.seek(0)
        said.append(file.read())


def count_to(program, trips):
    return program.run({"trips": numpy.int64(trips), "x": numpy.float32([1, 2])})[0].tolist()


class SwitchesTest(unittest.TestCase):
    def test_a_run_has_its_programs_limit(self):
        with mock.patch.dict(os.environ, DYNAGRAPH_MAX_LOOP_ITERATIONS="3"):
            inherited = compiled_for("cpu", COUNT)
            own = compiled_for("cpu", COUNT, switches={"DYNAGRAPH_MAX_LOOP_ITERATIONS": 6})
        with self.assertRaisesRegex(dynagraph.RunError, "after 3 iterations"):
            count_to(inherited, 5)
        for program in (own, pickle.loads(pickle.dumps(own))):
            self.assertEqual(count_to(program, 5), [-1, -2])
            with self.assertRaisesRegex(dynagraph.RunError, "after 6 iterations"):
                count_to(program, 8)
        own.compile(dynagraph.get_target("cpu"))
        self.assertEqual(count_to(own, 8), [1, 2])

    def test_what_compiles_later_has_them_too(self):
        feed = {"a": numpy.float32([1]), "b": numpy.float32([2, 3])}
        for graph in (SHARED_NAME, NO_RANK):
            with library_output():
                traced = compiled_for("cpu", graph, switches={"TIME_PASSES": True})
            quiet = compiled_for("cpu", graph)
            with (
                mock.patch.dict(os.environ, DYNAGRAPH_TIME_PASSES="1"),
                library_output() as said,
            ):
                self.assertEqual(quiet.run(feed)[0].tolist(), [1, 2, 3])
            self.assertNotIn("pass simplify", said[0])
            with library_output() as said:
                traced.run(feed)
            self.assertIn("pass simplify", said[0])

    def test_programs_that_compile_side_by_side_differ(self):
        def solver_of(forced):
            with tempfile.TemporaryDirectory() as cache:
                switches = {"FORCE_SOLVERS": [forced], "CACHE_DIR": Path(cache), "TRACE_EVAL": 1}
                program = compiled_for("sim", PRODUCT, switches=switches)
                self.assertTrue(os.listdir(cache))
            return program

        solvers = ("gemv", "fma")
        with ThreadPoolExecutor(2) as pool:
            programs = list(pool.map(solver_of, solvers))
        feed = {"x": numpy.ones((2, 8), "f4"), "w": numpy.ones((8, 8), "f4")}
        for solver, program in zip(solvers, programs, strict=True):
            with library_output() as said:
                self.assertEqual(program.run(feed)[0].tolist(), [8] * 16)
            self.assertEqual([name for name in solvers if name in said[0]], [solver])

    def test_limits_on_a_model_are_given_with_it(self):
        with self.assertRaisesRegex(dynagraph.ModelError, "MAX_NODES"):
            dynagraph.parse_onnx(model_of(TWICE), switches={"MAX_NODES": 2})
        with mock.patch.dict(os.environ, DYNAGRAPH_MAX_NODES="2"):
            program = dynagraph.parse_onnx(model_of(TWICE), switches={"MAX_NODES": 9})
            self.assertEqual(str(pickle.loads(pickle.dumps(program))), str(program))

    def test_a_bad_one_is_refused(self):
        program = dynagraph.parse_onnx(PICK)
        for name, value, cause in (
            ("FORCE_SOLVER", "fma", "did you mean FORCE_SOLVERS"),
            ("MAX_NODES", "many", "a whole number, not 'many'"),
            ("GPU_DEBUG", "maybe", "0 or 1, not 'maybe'"),
            ("GPU_OPTIMIZE", 4, "one of 0, 1, 2, 3, not '4'"),
            ("DISABLE_PASSES", ["layout", "simplfy"], "did you mean 'simplify'"),
            ("GPU_BACKEND", "hip", "whole process"),
        ):
            with self.assertRaisesRegex(dynagraph.InputError, cause):
                program.compile(dynagraph.get_target("cpu"), switches={name: value})
        self.assertFalse(program.is_compiled())


class OptimalsTest(unittest.TestCase):
    def test_kernels_are_chosen_for_the_largest(self):
        rows = dynagraph.shape.dynamic_dimension(1, 100, {7, 24})
        self.assertEqual((rows.optimals, rows.name), ({7, 24}, ""))
        listed = {"LIST_SOLVERS": 1, "FORCE_SOLVERS": "fma"}
        for options, typical in (
            ({"dim_params": {"rows": dynagraph.shape.dynamic_dimension(1, 100)}}, "100"),
            ({"dim_params": {"rows": rows}}, "24"),
            ({"default_dyn_dim_value": rows}, "24"),
            ({"map_dyn_input_dims": {"x": [rows, 8]}}, "24"),
        ):
            program = pickle.loads(pickle.dumps(dynagraph.parse_onnx(model_of(PRODUCT), **options)))
            with library_output() as said:
                program.compile(dynagraph.get_target("sim"), switches=listed)
            self.assertEqual(re.findall(r"n~(\d+)", said[0]), [typical], options)


class FastMathTest(unittest.TestCase):
    def test_it_can_be_turned_off(self):
        for fast in (True, False):
            program = dynagraph.parse_onnx(model_of(GATED))
            dynagraph.quantize_fp16(program)
            program.compile(dynagraph.get_target("cpu"), fast_math=fast)
            for text in (str(program), str(pickle.loads(pickle.dumps(program)))):
                self.assertEqual("approximate" in text, fast, text)
                self.assertEqual("div" in text, not fast, text)


if __name__ == "__main__":
    unittest.main()
