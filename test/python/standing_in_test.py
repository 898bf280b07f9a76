"""Scripts written for onnxruntime, run with `import dynagraph as ort`."""

import queue
import unittest
from unittest import mock

import dynagraph
import numpy
import onnx
import onnxruntime
from shapes_model import COUNT, PICK, compiled_for, model_of

HOST = ["CPUExecutionProvider"]
FEED = {"values": numpy.float32([3, -1, 4]), "at": numpy.int64([1])}
# Each module's options with its own session, and onnxruntime's with ours.
PAIRS = ((onnxruntime, onnxruntime), (dynagraph, dynagraph), (onnxruntime, dynagraph))


def scaling_model():
    model = onnx.load_from_string(
        model_of("g (float[b, h, 1] x) => (float[b, h, 1] y) <float[1] w = {2}> { y = Mul(x, w) }")
    )
    sizes = model.graph.input[0].type.tensor_type.shape.dim
    sizes[0].denotation, sizes[2].denotation = "DATA_BATCH", "DATA_CHANNEL"
    return model.SerializeToString()


class ScriptTest(unittest.TestCase):
    def assert_same(self, script):
        numpy.testing.assert_equal(script(dynagraph), script(onnxruntime))

    def test_options_have_the_same_attributes_and_defaults(self):
        for kind in ("SessionOptions", "RunOptions"):
            ours, theirs = getattr(dynagraph, kind)(), getattr(onnxruntime, kind)()
            for name in dir(theirs):
                if name[0] != "_" and not callable(value := getattr(theirs, name)):
                    self.assertEqual(getattr(ours, name), getattr(value, "value", value), name)
        for kind in ("GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"):
            self.assert_same(
                lambda ort, k=kind: {n: int(x) for n, x in getattr(ort, k).__members__.items()}
            )

    def test_a_usual_script(self):
        def script(ort):
            options = ort.SessionOptions()
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
            options.intra_op_num_threads = 1
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            self.assertEqual(ort.get_available_providers()[-1], HOST[0])
            session = ort.InferenceSession(PICK, options, HOST)
            session.disable_fallback()
            session.set_providers(HOST)
            return (
                session.run(None, FEED, ort.RunOptions()),
                session.get_provider_options(),
                session.get_session_options().intra_op_num_threads,
                session.end_profiling(),
            )

        self.assert_same(script)

    def test_values(self):
        def script(ort):
            array = FEED["values"].copy()
            feed = {"values": array, "at": FEED["at"]}
            feed = {name: ort.OrtValue.ortvalue_from_numpy(x) for name, x in feed.items()}
            feed["values"].update_inplace(numpy.float32([5, 6, -7]))
            session = ort.InferenceSession(PICK, providers=HOST)
            picked = ort.OrtValue.ortvalue_from_shape_and_type([1], numpy.float32)
            binding = session.io_binding()
            for name, value in feed.items():
                binding.bind_ortvalue_input(name, value)
            binding.bind_ortvalue_output("picked", picked)
            binding.bind_output("positive")
            session.run_with_iobinding(binding)
            values = [picked, *binding.get_outputs(), *session.run_with_ort_values(None, feed)]
            members = "numpy shape data_type element_type device_name tensor_size_in_bytes"
            return array, [[getattr(x, name)() for name in members.split()] for x in values]

        self.assert_same(script)

    def test_values_on_a_device(self):
        simulator = mock.Mock(return_value=dynagraph.get_target("sim"))
        with (
            mock.patch("dynagraph._ort_value.get_target", simulator),
            mock.patch("dynagraph._providers.get_target", simulator),
        ):
            values = dynagraph.OrtValue.ortvalue_from_numpy(FEED["values"], "cuda", 0)
            picked = dynagraph.OrtValue.ortvalue_from_shape_and_type([1], numpy.float32, "cuda")
            session = dynagraph.InferenceSession(PICK)
        self.assertEqual(values.device_name(), "cuda")
        values.update_inplace(numpy.float32([5, 6, -7]))
        binding = session.io_binding()
        binding.bind_ortvalue_input("values", values)
        binding.bind_cpu_input("at", FEED["at"])
        binding.bind_ortvalue_output("picked", picked)
        session.run_with_iobinding(binding)
        self.assertEqual(picked.numpy().tolist(), [6])

    def test_a_value_refuses_what_does_not_fit(self):
        frozen = numpy.frombuffer(bytes(4), "f4")
        with self.assertRaisesRegex(dynagraph.InputError, "read-only"):
            dynagraph.OrtValue.ortvalue_from_numpy(frozen).update_inplace(frozen)
        with self.assertRaisesRegex(dynagraph.InputError, "cannot copy"):
            dynagraph.OrtValue.ortvalue_from_numpy(frozen.copy()).update_inplace(FEED["values"])
        with self.assertRaisesRegex(dynagraph.InputError, "no device 'npu'"):
            dynagraph.OrtValue.ortvalue_from_numpy(frozen, "npu")

    def test_a_run_calls_back(self):
        session, calls = dynagraph.InferenceSession(PICK, providers=HOST), queue.Queue()
        session.run_async(["picked"], FEED, lambda *call: calls.put(call), 7)
        numpy.testing.assert_equal(calls.get(timeout=60), ([[-1]], 7, ""))
        session.run_async(None, {**FEED, "at": [9]}, lambda *call: calls.put(call), 7)
        self.assertIn("pick", calls.get(timeout=60)[2])


class AddedOptionsTest(unittest.TestCase):
    def test_overrides_fix_sizes_beside_a_new_weight(self):
        for maker, runner in PAIRS:
            with self.subTest(options=maker.__name__, session=runner.__name__):
                options = maker.SessionOptions()
                options.add_free_dimension_override_by_name("h", 3)
                options.add_free_dimension_override_by_name("of another model", 9)
                options.add_free_dimension_override_by_denotation("data_batch", 2)
                weight = maker.OrtValue.ortvalue_from_numpy(numpy.float32([5]))
                options.add_initializer("w", weight)
                session = runner.InferenceSession(scaling_model(), options, HOST)
                self.assertEqual(session.get_inputs()[0].shape, [2, 3, 1])
                self.assertEqual(session.run(None, {"x": numpy.ones((2, 3, 1), "f4")})[0].sum(), 30)
                with self.assertRaisesRegex(Exception, "shape|dimensions"):
                    session.run(None, {"x": numpy.ones((1, 3, 1), "f4")})

    def test_other_sizes_stay_free(self):
        for maker, runner in PAIRS:
            options = maker.SessionOptions()
            options.add_free_dimension_override_by_name("h", 3)
            session = runner.InferenceSession(scaling_model(), options, HOST)
            self.assertEqual(session.get_inputs()[0].shape, ["b", 3, 1])

    def test_an_override_cannot_change_a_fixed_size(self):
        for ort in (dynagraph, onnxruntime):
            options = ort.SessionOptions()
            options.add_free_dimension_override_by_denotation("DATA_CHANNEL", 4)
            with self.assertRaisesRegex(dynagraph.InputError, "is both 1 and 4"):
                dynagraph.InferenceSession(scaling_model(), options, HOST)

    def test_loading_is_cancelled_before_and_while_it_runs(self):
        endless = compiled_for("ref", COUNT)
        for ort in (dynagraph, onnxruntime):
            options = ort.SessionOptions()
            options.set_load_cancellation_flag(True)
            with self.assertRaises(dynagraph.StoppedError):
                dynagraph.InferenceSession(PICK, options, HOST)
            options.set_load_cancellation_flag(False)
            dynagraph.InferenceSession(PICK, options, HOST)

            def compile_slowly(*_, options=options):
                options.set_load_cancellation_flag(True)
                endless.run({"trips": numpy.int64(10**8), "x": numpy.zeros(2, "f4")})

            slow = mock.patch("dynagraph._providers.ChosenProvider.compile", compile_slowly)
            with slow, self.assertRaises(dynagraph.StoppedError):
                dynagraph.InferenceSession(PICK, options, HOST)


if __name__ == "__main__":
    unittest.main()
