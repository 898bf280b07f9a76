"""What enters and leaves a model beside plain tensors, and the random numbers of its runs."""

import pickle
import shutil
import tempfile
import unittest
from pathlib import Path

import dynagraph
import numpy
import onnx
import onnxruntime
from numpy.testing import assert_equal
from shapes_model import PICK, ROOT

HOST = ["CPUExecutionProvider"]
EXTERNAL = ROOT / "test" / "cases" / "external_weights" / "model.onnx"
WEIGHTED = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"


def model_of(text):
    header = '<ir_version: 8, opset_import: ["" : 18, "local" : 1]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def compiled(text, target="ref", **options):
    program = dynagraph.parse_onnx(model_of(text), **options)
    program.compile(dynagraph.get_target(target))
    return program


def plain(value):
    if isinstance(value, list):
        return [plain(element) for element in value]
    return None if value is None else numpy.array(value)


class OnTarget:
    """Mixed into a test case for each target."""

    def setUp(self):
        try:
            dynagraph.get_target(self.target)
        except dynagraph.DeviceError as absent:
            self.skipTest(str(absent))

    def assert_as_onnxruntime(self, text, *feeds):
        program = compiled(text, self.target)
        oracle = onnxruntime.InferenceSession(model_of(text), providers=HOST)
        for feed in feeds:
            expected = oracle.run(None, feed)
            for on_device in (False, True):
                assert_equal(plain(program.run(feed, on_device=on_device)), expected)

    def test_sequences_of_any_length_and_sizes(self):
        lists = ([[1, 2], [], [3]], [], [[4], [5, 6], [7]])
        self.assert_as_onnxruntime(
            """g (seq(float[n]) list, float[1] x) => (seq(float[n]) longer, float[m] all) {
              longer = SequenceInsert(list, x) all = ConcatFromSequence<axis = 0>(longer) }""",
            *({"list": list(map(numpy.float32, x)), "x": numpy.float32([9])} for x in lists),
        )

    def test_a_sequence_whose_length_depends_on_data(self):
        rows = numpy.arange(6, dtype="f4").reshape(3, 2)
        self.assert_as_onnxruntime(
            """g (float[3,2] x, bool[3] keep) => (seq(float[2]) rows, float[3,2] y) {
              kept = Compress<axis = 0>(x, keep)
              rows = SplitToSequence<keepdims = 0>(kept) y = Neg(x) }""",
            *({"x": rows, "keep": numpy.bool_(keep)} for keep in ([1, 0, 1], [0, 0, 0])),
        )

    def test_an_optional_input_may_be_left_out(self):
        self.assert_as_onnxruntime(
            """g (optional(float[2]) x) => (bool given, optional(float[2]) same) {
              given = OptionalHasElement(x) same = Identity(x) }""",
            {},
            {"x": numpy.float32([1, 2])},
            {"x": None},
        )

    def test_an_initializer_is_a_constant_until_it_is_fed(self):
        x = numpy.arange(6, dtype="f4").reshape(2, 3)
        text = """g (float[2,3] x, int64[1] axes) => (float[n] y) <int64[1] axes = {0}> {
          y = ReduceSum<keepdims = 0>(x, axes) }"""
        self.assert_as_onnxruntime(text, {"x": x}, {"x": x, "axes": numpy.int64([1])}, {"x": x})
        self.assertEqual(compiled(text).get_output_shapes()[0].lens(), [3])

    def test_one_name_for_unequal_sizes(self):
        self.assert_as_onnxruntime(
            "g (float[n,n] a, float[n] b) => (float[n,n] y) { y = Add(a, b) }",
            *(
                {"a": numpy.ones(a, "f4"), "b": numpy.arange(b, dtype="f4")}
                for a, b in (((2, 2), 2), ((2, 3), 3), ((2, 2), 1), ((0, 3), 1))
            ),
        )

    def test_a_seed_fixes_the_sequence_of_runs(self):
        text = """g (int64 trips) => (float[n,2,4] y) {
          y = Loop(trips, "") <body = outer (int64 i, bool a) => (bool b, float[2,4] rows) {
            b = Identity(a) two = Constant<value_int = 2>()
            rows = Loop(two, "") <body = inner (int64 k, bool c) => (bool d, float[4] row) {
              d = Identity(c) row = RandomUniform<shape = [4], seed = 5.0>() }> }> }"""
        ours, again = compiled(text, self.target), compiled(text)
        runs = [plain(ours.run({"trips": 3}))[0] for _ in range(3)]
        self.assertEqual(len(numpy.unique(runs)), 3 * 3 * 2 * 4)
        assert_equal([plain(again.run({"trips": 3}))[0] for _ in range(3)], runs)


class RefTest(OnTarget, unittest.TestCase):
    target = "ref"


class CpuTest(OnTarget, unittest.TestCase):
    target = "cpu"


class SimTest(OnTarget, unittest.TestCase):
    target = "sim"


class GpuTest(OnTarget, unittest.TestCase):
    target = "gpu"


class RandomTest(unittest.TestCase):
    def test_without_a_seed_programs_and_calls_differ(self):
        text = """g (double[4] x) => (double[4] a, double[4] b) {
          a = local.noise(x) b = local.noise(x) }
          <domain: "local", opset_import: ["" : 18]> noise (p) => (q) { q = RandomNormalLike(p) }"""
        draws = [plain(compiled(text).run({"x": numpy.zeros(4)})) for _ in range(2)]
        self.assertEqual(len(numpy.unique(draws)), 2 * 2 * 4)

    def test_a_random_rank_agrees_with_the_numbers_of_its_run(self):
        program = compiled("""g (float[1] half) => (float[1] coin, int64[n] sizes) {
          coin = Bernoulli<seed = 1.0>(half) axes = Cast<to = 7>(coin)
          pair = Constant<value_floats = [1.0, 2.0]>() wide = Unsqueeze(pair, axes)
          sizes = Shape(wide) }""")
        runs = [plain(program.run({"half": [0.5]})) for _ in range(16)]
        self.assertEqual({(coin[0], *sizes) for coin, sizes in runs}, {(0, 1, 2), (1, 2, 1)})


class InputTest(unittest.TestCase):
    def test_one_element_stands_for_a_scalar(self):
        program = compiled("g (float s, float[1] v) => (float[1] y) { y = Mul(s, v) }")
        assert_equal(plain(program.run({"s": [2], "v": [3]})), [[6]])
        for feed in ({"s": [2, 2], "v": [3]}, {"s": 2, "v": 3}):
            with self.assertRaisesRegex(dynagraph.InputError, "has the shape"):
                program.run(feed)

    def test_a_session_describes_them_as_onnxruntime_does(self):
        model = model_of("""g (seq(float[n]) a, optional(int64[2]) b, float[2] w)
          => (seq(float[n]) c, optional(int64[2]) d, float[2] y) <float[2] w = {1, 2}> {
          c = Identity(a) d = Identity(b) y = Neg(w) }""")

        def described(module):
            session = module.InferenceSession(model, providers=HOST)
            ports = (session.get_inputs, session.get_outputs, session.get_overridable_initializers)
            outputs = session.run(None, {"a": [numpy.float32([1])], "w": numpy.float32([3, 4])})
            return [[(p.name, p.type) for p in get()] for get in ports], outputs

        assert_equal(described(dynagraph), described(onnxruntime))
        session = dynagraph.InferenceSession(model, providers=HOST)
        for feed, cause in (({}, "'a' .* is missing"), ({"a": numpy.ones(1)}, "give a list")):
            with self.assertRaisesRegex(dynagraph.InputError, cause):
                session.run(None, feed)

    def test_saving_keeps_the_model(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(shutil.copy(PICK, folder))
            with self.assertRaisesRegex(dynagraph.InputError, "would overwrite"):
                dynagraph.save(dynagraph.parse_onnx(path), path)
            self.assertEqual(path.read_bytes(), PICK.read_bytes())


class InitializerTest(unittest.TestCase):
    def test_add_initializer_replaces_the_weight_for_good(self):
        value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.float32([10, 20]))
        options = onnxruntime.SessionOptions()
        options.add_initializer("w", value)
        session = dynagraph.InferenceSession(model_of(WEIGHTED), options, HOST)
        for runner in (session._program, pickle.loads(pickle.dumps(session._program))):
            assert_equal(plain(runner.run({"x": [1, 1]})), [[11, 21]])
        self.assertEqual(
            options.log_severity_level, onnxruntime.SessionOptions().log_severity_level
        )

    def test_constant_nodes_and_subgraphs_count_as_in_onnxruntime(self):
        model = model_of("""g (bool c) => (float[2] y) {
          k = Constant<value_floats = [1.0, 2.0]>()
          y = If(c) <then_branch = a () => (float[2] p) <float[2] w = {3, 4}> { p = Add(k, w) },
                     else_branch = b () => (float[2] q) { q = Neg(k) }> }""")
        value = onnxruntime.OrtValue.ortvalue_from_numpy(numpy.float32([10, 20]))
        options = onnxruntime.SessionOptions()
        for name in ("k", "w"):
            options.add_initializer(name, value)
        session = dynagraph.InferenceSession(model, options, HOST)
        assert_equal(session.run(None, {"c": True}), [[20, 40]])

    def test_add_external_initializers(self):
        weight = onnx.load(EXTERNAL).graph.initializer[0]
        zeros = numpy.zeros_like(onnx.numpy_helper.to_array(weight))
        value = onnxruntime.OrtValue.ortvalue_from_numpy(zeros)
        options = onnxruntime.SessionOptions()
        options.add_external_initializers([weight.name], [value])
        x = onnx.load_tensor(str(EXTERNAL.parent / "test_data_set_0" / "input_0.pb"))
        feed = {x.name: onnx.numpy_helper.to_array(x)}
        ours, theirs, old = (
            module.InferenceSession(EXTERNAL, given, HOST).run(None, feed)[0]
            for module, given in ((dynagraph, options), (onnxruntime, options), (dynagraph, None))
        )
        numpy.testing.assert_allclose(ours, theirs, atol=1e-5)
        self.assertFalse(numpy.allclose(ours, old))

    def test_what_cannot_be_honoured_is_refused(self):
        for given, cause in (
            ({"w": numpy.ones(3, "f4")}, r"is f32\[2\], so f32\[3\] cannot"),
            ({"v": numpy.ones(2, "f4")}, "no initializer 'v'"),
        ):
            with self.assertRaisesRegex(dynagraph.InputError, cause):
                compiled(WEIGHTED, initializers=given)
        options, contents = onnxruntime.SessionOptions(), bytes(8)
        options.add_external_initializers_from_files_in_memory(["w.bin"], [contents], [8])
        with self.assertRaisesRegex(dynagraph.InputError, "from_files_in_memory"):
            dynagraph.InferenceSession(EXTERNAL, options, HOST)


if __name__ == "__main__":
    unittest.main()
