"""Input files, generated inputs and the flags for dynamic sizes."""

import re
import unittest

import numpy
import onnx
from driver_case import PICK, SHAPES, DriverCase

SUM = "g (float[batch, seq, 2] x, float[batch, seq, 2] y) => (float[] z) { z = Add(x, y) }"


class GivenInputsTest(DriverCase):
    def test_names_may_hold_any_character(self) -> None:
        path = self.model("g (float[1] a, float[1] b) => (float[1] c) { c = Sub(a, b) }")
        model = onnx.load(path)
        for position, name in enumerate(("in/x:0", "in/x:0=b")):
            model.graph.input[position].name = model.graph.node[0].input[position] = name
        onnx.save(model, path)
        first, second = self.array("p=q", [5]), self.array("r", [2])
        flags = ("--input", f"in/x:0={first}", "--input", f"in/x:0=b={second}")
        self.assertEqual(self.outputs(path, "--ref", *flags), [3])

    def test_an_npz_gives_inputs_by_name(self) -> None:
        numpy.savez(self.folder / "all.npz", at=[1], values=numpy.float32([4, 5]))
        self.assertEqual(self.outputs(PICK, "--ref", "--input", "all.npz")[1], [5])

    def test_other_widths_are_converted_with_a_note(self) -> None:
        values, at = self.array("values", [1.5, 2.5], "float64"), self.array("at", [1], "int32")
        outputs = self.outputs(PICK, "--ref", "--input", f"values={values}", "--input", f"at={at}")
        self.assertEqual(outputs[1], [2.5])
        self.assertIn("'values' was converted from f64 to f32", self.errors)
        self.assertIn("'at' was converted from i32 to i64", self.errors)

    def test_integers_that_do_not_fit_are_refused(self) -> None:
        model = self.model("g (int32[2] x) => (int32[2] y) { y = Neg(x) }")
        path = self.array("x", [1, 2**31], "int64")
        self.assert_refused(
            "2147483648 at position 1", "run", model, "--ref", "--input", f"x={path}"
        )

    def test_an_image_in_another_layout_gets_a_hint(self) -> None:
        for shape, hint in (((1, 160, 160, 3), "NHWC"), ((3, 160, 160), "batch axis")):
            path = self.array("image", numpy.zeros(shape))
            self.assert_refused(
                hint, "run", SHAPES / "model.onnx", "--ref", "--input", f"images={path}"
            )

    def test_a_bad_index_names_the_node(self) -> None:
        at = self.array("at", [4], "int64")
        self.assert_refused(
            "Gather 'pick'", "run", PICK, "--ref", "--batch", 4, "--input", f"at={at}"
        )


class GeneratedInputsTest(DriverCase):
    def test_they_suit_their_use(self) -> None:
        model = self.model("""
            g (float[n] table, int32[200] at, int64[200] divisor, float[200] area)
                => (float[200] rows, int32[200] taken, int64[200] ratio, float[200] side) {
              rows = Gather(table, at)
              taken = Identity(at)
              ratio = Div(divisor, divisor)
              side = Sqrt(area)
            }""")
        _, taken, ratio, side = self.outputs(model, "--ref", "--input-dim", "@table", 7)
        self.assertEqual(set(taken), set(range(7)))
        self.assertEqual(set(ratio), {1})
        self.assertTrue((side > 0).all())

    def test_they_repeat_and_differ_by_name(self) -> None:
        model = self.model("g (float[9] a, float[9] b) => (float[9] c) { c = Sub(a, b) }")
        first = self.outputs(model, "--ref")[0]
        self.assertTrue(first.all())
        numpy.testing.assert_array_equal(first, self.outputs(model, "--ref")[0])
        self.assertEqual(set(self.outputs(model, "--ref", "--fill0", "a", "--fill1", "b")[0]), {-1})

    def test_they_share_named_sizes_with_given_ones(self) -> None:
        path = self.array("x", numpy.zeros((3, 5, 2)))
        self.assertEqual(
            self.outputs(self.model(SUM), "--ref", "--input", f"x={path}")[0].shape, (3, 5, 2)
        )
        self.assertIn("'y' was not given", self.errors)


class ChosenSizesTest(DriverCase):
    def chosen(self, graph, *flags):
        """The inputs of a run that succeeds, as the driver prints them."""
        self.drive("run", self.model(graph), "--ref", *flags)
        return re.search("Generated inputs: (.*)", self.errors)[1]

    def test_they_follow_the_kind_of_input(self) -> None:
        for declared, sizes in (
            ("n, 3, h, w", "1, 3, 224, 224"),
            ("n, h, w, 3", "1, 224, 224, 3"),
            ("n, c, h, w", "1, 3, 224, 224"),
            ("3, h, w", "3, 224, 224"),
            ("seq, batch_size, 8", "128, 1, 8"),
            ("s0, s1", "1, 128"),
            ("N, 8", "1, 8"),
            ("boxes, 4", "128, 4"),
            ("n, 4, d, h, w", "1, 4, 64, 64, 64"),
        ):
            with self.subTest(declared):
                graph = f"g (float[{declared}] x) => (float[] y) {{ y = Identity(x) }}"
                self.assertEqual(self.chosen(graph), f"x f32[{sizes}]")
                self.assertIn("--input-dim @x " + sizes.replace(",", ""), self.errors)

    def test_they_pass_the_checks_of_the_model(self) -> None:
        patches = """g (float[n, 3, h, w] x, float[1, 3, 576] places) => (float[] y)
              <int64[3] flat = {0, 0, -1}> {
            pooled = MaxPool<kernel_shape = [16, 16], strides = [16, 16]>(x)
            rows = Reshape(pooled, flat)
            y = Add(rows, places) }"""
        self.assertIn("x f32[1, 3, 384, 384]", self.chosen(patches))
        skip = """g (float[n, 1, h, w] x) => (float[] y) <float[4] scales = {1, 1, 64, 64}> {
            small = MaxPool<kernel_shape = [64, 64], strides = [64, 64]>(x)
            large = Resize(small, , scales)
            y = Concat<axis = 1>(x, large) }"""
        self.assertEqual(self.chosen(skip), "x f32[1, 1, 256, 256]")
        cache = """g (float[batch, past] a, float[batch, new] b, float[batch, total] mask)
              => (float[] y) {
            both = Concat<axis = 1>(a, b)
            y = Concat<axis = 0>(both, mask) }"""
        self.assertEqual(self.chosen(cache), "a f32[1, 128], b f32[1, 128], mask f32[1, 256]")

    def test_no_open_axis_is_stretched(self) -> None:
        graph = """g (float[past] a, float[new] b, float[total] mask) => (float[] y)
              <int64[1] end = {9999}> {
            start = Shape(a)
            tail = Slice(mask, start, end)
            y = Add(b, tail) }"""
        self.assertEqual(self.chosen(graph), "a f32[128], b f32[128], mask f32[256]")

    def test_positions_stay_within_their_table(self) -> None:
        graph = """g (float[length] x, float[77] table) => (float[] y)
              <int64 zero = {0}, int64 one = {1}> {
            count = Size(x)
            positions = Range(zero, count, one)
            y = Gather(table, positions) }"""
        self.assertIn("x f32[77]", self.chosen(graph))

    def test_a_window_fits_more_than_once(self) -> None:
        graph = """g (float[n, 1, samples] x) => (float[] y) {
            y = MaxPool<kernel_shape = [400], strides = [320]>(x) }"""
        self.assertEqual(self.chosen(graph), "x f32[1, 1, 720]")

    def test_given_sizes_are_kept_and_a_batch_that_sets_more_is_noted(self) -> None:
        self.assertEqual(self.chosen(SUM, "--batch", 3), "x f32[3, 3, 2], y f32[3, 3, 2]")
        self.assertIn("--batch sets every unknown dimension", self.errors)
        self.assertIn("y f32[3, 5, 2]", self.chosen(SUM, "--batch", 3, "--dim-param", "@seq", 5))
        self.assertNotIn("--input-dim", self.errors)

    def test_a_picture_of_bytes_is_not_black(self) -> None:
        model = self.model("g (uint8[h, w, 3] x) => (uint8[] y) { y = Identity(x) }")
        self.assertEqual(len(numpy.unique(self.outputs(model, "--ref")[0])), 256)


class SizeFlagsTest(DriverCase):
    def test_optimals_choose_the_kernels_of_a_saved_program_too(self) -> None:
        model = self.model(
            "g (float[rows, 8] x, float[8, 8] w) => (float[] y) { y = MatMul(x, w) }"
        )
        rows = "{min:1,max:100,optimals:[24,7]}"
        listed = {"DYNAGRAPH_LIST_SOLVERS": "1", "DYNAGRAPH_FORCE_SOLVERS": "fma"}
        for flags in (
            ("--dyn-input-dim", "@x", f"[{rows},8]"),
            ("--dim-param", "@rows", rows),
            ("--default-dyn-dim", rows),
        ):
            self.drive("compile", model, "--ref", *flags, "-o", "saved.dgp")
            self.drive("compile", "saved.dgp", "--sim", env=listed)
            self.assertIn(" n~24 ", self.errors)

    def test_each_flag_sets_the_ranges_and_the_size_to_run(self) -> None:
        model = self.model(SUM)
        ranged = "f32[batch in 2..8, seq in 2..8, 2]"
        default = ("--default-dyn-dim", "{min:2,max:8,optimals:[2,4]}")
        for flags, takes, runs in (
            ((), "f32[batch, seq, 2]", (1, 128, 2)),
            (("--batch", "3"), "f32[3, 3, 2]", (3, 3, 2)),
            (("--input-dim", "@x", "4", "5", "2"), "f32[4, 5, 2]", (4, 5, 2)),
            (default, ranged, (2, 8, 2)),
            ((*default, "--batch", "4"), ranged, (4, 4, 2)),
            ((*default, "--input-dim", "@x", "3", "7", "2"), ranged, (3, 7, 2)),
            (
                ("--dyn-input-dim", "@x", '[{"min": 1, "max": 4}, 6, 2]'),
                "f32[batch in 1..4, 6, 2]",
                (1, 6, 2),
            ),
            (
                ("--dim-param", "@seq", "9", "@batch", "{min:0,max:5}"),
                "f32[batch in 0..5, 9, 2]",
                (1, 9, 2),
            ),
        ):
            with self.subTest(flags):
                self.assertIn(f"x: {takes}\n", self.drive("params", model, *flags))
                self.assertEqual(self.outputs(model, "--ref", *flags)[0].shape, runs)

    def test_mistakes_name_their_cause(self) -> None:
        model = self.model(SUM)
        for cause, *flags in (
            ("@NAME first", "--input-dim", "1", "2"),
            ("has 3 dimensions, but 2", "--input-dim", "@x", "1", "2"),
            ("did you mean 'seq'?", "--dim-param", "@sek", "2"),
            ("8..2 is not a range", "--default-dyn-dim", "{min:8,max:2}"),
            ("both min and max", "--default-dyn-dim", "{min:8}"),
            ("expected ','", "--dyn-input-dim", "@x", "[1,2,2"),
            ("outside what input 'x' takes", "--default-dyn-dim", "{min:1,max:2}", "--batch", "3"),
        ):
            with self.subTest(flags):
                self.assert_refused(cause, "run", model, "--ref", *flags)


class RunTimeRankTest(DriverCase):
    def shapes_of_runs(
        self, graph: str, data_sets: list[list[numpy.typing.NDArray[numpy.int64]]]
    ) -> list[str]:
        for number, inputs in enumerate(data_sets):
            for position, values in enumerate(inputs):
                self.array(f"sets/test_data_set_{number}/input_{position}", values, "int64")
        text = self.drive("run", self.model(graph), "--ref", "--data", "sets")
        return [line.split("{")[0] for line in text.splitlines() if line.startswith("y")]

    def test_an_input_with_no_rank_takes_any(self) -> None:
        sets = [[numpy.ones(shape, "int64")] for shape in ((2,), (1, 3), (4,))]
        shapes = self.shapes_of_runs("g (int64[] x) => (int64[] y) { y = Neg(x) }", sets)
        self.assertEqual(shapes, ["y: i64[2]", "y: i64[1, 3]", "y: i64[4]"])

    def test_a_computed_axis_is_a_stage_break(self) -> None:
        graph = """g (int64[2, 3] x, int64[1] a) => (int64[] y) {
                     axes = Abs(a)
                     y = ReduceSum<keepdims = 0>(x, axes) }"""
        sets = [[numpy.ones((2, 3), "int64"), numpy.array([axis])] for axis in (0, -1, 0)]
        self.assertEqual(self.shapes_of_runs(graph, sets), ["y: i64[3]", "y: i64[2]", "y: i64[3]"])
        self.assertIn("depends on the contents of", self.drive("perf", "model.onnx", "--ref"))
        self.assertEqual(self.report("run", "model.onnx", "--ref")["host_syncs"], 1)


if __name__ == "__main__":
    unittest.main()
