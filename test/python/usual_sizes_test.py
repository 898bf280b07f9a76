"""Models that are compiled for their usual sizes, and the runs that have other ones."""

import pickle
import re
import unittest
from concurrent.futures import ThreadPoolExecutor

import dynagraph
import numpy
import onnxruntime
from shapes_model import compiled_for, model_of


def attention(queries="x", keys="keys", mask="mask"):
    return f"""turned = Transpose<perm = [0, 2, 1]>({keys})
      products = MatMul({queries}, turned)
      scores = Add(products, {mask})
      weights = Softmax(scores)
      y = MatMul(weights, {keys})"""


# The mask has a length of its own, and could be broadcast either way.
DECODER = f"""g (float[2, new, 8] x, float[2, past, 8] cache, float[total] mask) => (float[] y) {{
  keys = Concat<axis = 1>(cache, x)
  {attention()} }}"""

# Only the Concat's check says that the two batches are equal, and so that the -1 is a sum.
UNSHARED_BATCH = f"""g (float[b, new, 8] x, float[c, past, 8] cache, float[total] mask)
    => (float[] y) <int64[2] rest = {{-1, 8}}> {{
  joined = Concat<axis = 1>(cache, x)
  batch = Shape<end = 1>(x)
  shape = Concat<axis = 0>(batch, rest)
  keys = Reshape<allowzero = 1>(joined, shape)
  {attention()} }}"""

# As view(-1, length, 8): where the length is 0, Reshape copies the number of heads in its place.
ENCODER = f"""g (float[1, 2, n, 8] x, float[2, n, n] bias) => (float[] y)
    <int64[1] rest = {{-1}}, int64[1] width = {{8}}> {{
  length = Shape<start = 2, end = 3>(x)
  shape = Concat<axis = 0>(rest, length, width)
  heads = Reshape(x, shape)
  {attention("heads", "heads", "bias")} }}"""

# The exporter works out the number of frames again, by a formula that fails for a short input.
SPEECH = """g (float[1, 8, n] x) => (float[] y)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 four = {4}, int64 six = {6}> {
  pooled = MaxPool<kernel_shape = [10], strides = [4]>(x)
  frames = Transpose<perm = [0, 2, 1]>(pooled)
  sizes = Shape(x)
  samples = Gather(sizes, two)
  inner = Sub(samples, six)
  signed = Div(inner, four)
  count = Abs(signed)
  places = Range(zero, count, one)
  bias = Cast<to = 1>(places)
  products = MatMul(frames, pooled)
  scores = Add(products, bias)
  weights = Softmax(scores)
  y = MatMul(weights, frames) }"""

# The same for an image, with ONNX's division towards zero, which differs only where a side is 0.
IMAGE = """g (float[1, 2, h, w] x) => (float[] y)
    <int64[2] one = {1, 1}, int64[2] two = {2, 2}, int64[2] lead = {1, 2}> {
  pooled = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)
  sides = Shape<start = 2>(x)
  inner = Sub(sides, one)
  halves = Div(inner, two)
  small = Add(halves, one)
  shape = Concat<axis = 0>(lead, small)
  ones = ConstantOfShape<value = float[1] {1}>(shape)
  y = Add(pooled, ones) }"""


def seeded(**shapes):
    random = numpy.random.default_rng(0)
    return {name: random.standard_normal(shape, "f") for name, shape in shapes.items()}


def tokens(new, past, total):
    return seeded(x=(2, new, 8), cache=(2, past, 8), mask=total)


def assert_right(program, graph, inputs):
    (expected,) = onnxruntime.InferenceSession(model_of(graph)).run(None, inputs)
    (actual,) = program.run(inputs)
    numpy.testing.assert_allclose(numpy.asarray(actual), expected, 1e-4, 1e-5, strict=True)


class UsualSizesTest(unittest.TestCase):
    def fused(self, target, graph, assumed):
        program = compiled_for(target, graph)
        self.assertIn("= attention", str(program))
        self.assertRegex(str(program).splitlines()[0], assumed)
        return program

    def test_a_mask_covers_all_tokens_and_the_cache_may_be_empty(self):
        for target in ("cpu", "sim"):
            program = self.fused(target, DECODER, r"%mask: f32\[n\d \+ n\d\]")
            self.assertEqual(re.findall(r"in (\d+)\.\.", str(program)), ["0", "0"])
            for sizes in ((5, 0, 5), (1, 5, 6), (3, 4, 1), (1, 0, 1), (0, 2, 2), (2, 7, 9)):
                assert_right(program, DECODER, tokens(*sizes))

    def test_sizes_that_a_check_makes_equal_count_as_one(self):
        program = self.fused("cpu", UNSHARED_BATCH, r"%cache: f32\[n0, ")
        for total in (7, 1):
            assert_right(program, UNSHARED_BATCH, tokens(3, 4, total))

    def test_a_length_is_not_zero(self):
        for target in ("cpu", "sim"):
            program = self.fused(target, ENCODER, r"n0 in 1\.\.")
            for n in (5, 1):
                assert_right(program, ENCODER, seeded(x=(1, 2, n, 8), bias=(2, n, n)))

    def test_a_batch_is_not_taken_to_equal_a_length(self):
        # The mask's batch meets the queries in a broadcast, so the model is meant for a batch of 1.
        ports = "g (float[b, n, 8] x, float[b, n] mask) => (float[] y)"
        graph = f"{ports} {{ {attention(keys='x')} }}"
        program = compiled_for("cpu", graph)
        self.assertIn("%mask: f32[n0, n1]", str(program))
        assert_right(program, graph, seeded(x=(1, 5, 8), mask=(1, 5)))

    def test_an_input_is_as_long_as_its_window(self):
        program = self.fused("cpu", SPEECH, r"n0 in 10\.\.")
        for n in (10, 41):
            assert_right(program, SPEECH, seeded(x=(1, 8, n)))

    def test_an_image_is_not_empty(self):
        for target in ("cpu", "sim"):
            program = compiled_for(target, IMAGE)
            self.assertNotIn("select(", str(program))
            for sides in ((1, 1), (7, 4)):
                assert_right(program, IMAGE, seeded(x=(1, 2, *sides)))

    def test_an_axis_that_no_window_shrinks_may_be_empty(self):
        points = SPEECH.replace("kernel_shape = [10], strides = [4]", "kernel_shape = [1]")
        self.assertIn("n0 in 0..", str(compiled_for("cpu", points)))

    def test_sizes_that_no_variant_takes_name_the_node_and_compile_nothing(self):
        program = compiled_for("sim", DECODER)
        lean = len(pickle.dumps(program))
        with self.assertRaisesRegex(dynagraph.RunError, "Add.*broadcast"):
            program.run(tokens(3, 4, 5))
        self.assertEqual(len(pickle.dumps(program)), lean)
        assert_right(program, DECODER, tokens(3, 4, 7))

    def test_the_general_variant_waits_for_its_first_run_and_is_saved(self):
        program = compiled_for("sim", DECODER)
        lean = len(pickle.dumps(program))
        assert_right(program, DECODER, tokens(3, 4, 7))
        self.assertEqual(len(pickle.dumps(program)), lean)
        assert_right(program, DECODER, tokens(3, 4, 1))
        whole = pickle.dumps(program)
        self.assertGreater(len(whole), lean)
        self.assertEqual(len(pickle.dumps(pickle.loads(whole))), len(whole))
        assert_right(pickle.loads(whole), DECODER, tokens(2, 2, 1))

    def test_threads_may_meet_both_variants_at_once(self):
        program = compiled_for("cpu", DECODER)
        inputs = [tokens(n, 2, total) for n in range(1, 9) for total in (1, n + 2)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda one: assert_right(program, DECODER, one), inputs))

    def test_nothing_is_assumed_where_it_fuses_nothing(self):
        read = DECODER.replace("(float[] y)", "(float[] y, float[] weights)")
        self.assertIn("%mask: f32[n2]", str(compiled_for("cpu", read)))


if __name__ == "__main__":
    unittest.main()
