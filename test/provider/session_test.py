"""What the provider claims, what it leaves, its errors and its options."""

import gc
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from dynagraph import onnxruntime_ep
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from sessions import (
    ABOVE_ZERO,
    DEVICE,
    DEVICES,
    FALLBACK_REFUSED,
    FINE,
    NAME,
    PRODUCT,
    ROOT,
    THROUGH_TEXT,
    assert_outputs,
    model_of,
    open_session,
    run_and_count,
    session_options,
)

BRANCHES_IN_A_LOOP = """g (int64 trips, float[2] x, float[2] step) => (float[2] y, float[t, 2] all)
  <float[2] weight = {2, 3}, int64 one = {1}> {
  outer = Neg(step)
  y, all = Loop(trips, "", x) <body = b (int64 i, bool go, float[2] a)
                                      => (bool on, float[2] z, float[2] seen) {
    on = Identity(go) first = Less(i, one) seen = Identity(a)
    z = If(first) <then_branch = t () => (float[2] p) { p = Mul(a, weight) },
                   else_branch = e () => (float[2] q) <float[2] own = {10, 20}> {
                     r = Add(a, own) q = Sub(r, outer) }> }> }"""
TEXT_IN_A_BRANCH = """g (bool c, int64[2] x) => (int64[2] y) {
  minus = Neg(x)
  z = If(c) <then_branch = t () => (int64[2] p) { s = Cast<to = 8>(minus) p = Cast<to = 7>(s) },
             else_branch = e () => (int64[2] q) { q = Abs(minus) }>
  y = Add(z, z) }"""


def stored(folder, role):
    files = sorted(folder.glob(f"{role}_*.pb"))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(str(file))) for file in files]


class Claims(unittest.TestCase):
    @unittest.skipIf(DEVICE in ("sim", "hip"), "it is slow on the simulator")
    def test_the_shapes_detector_matches(self):
        folder = ROOT / "examples" / "retinanet_shapes"
        session = open_session(folder / "model.onnx")
        for number in range(3):
            data = folder / f"test_data_set_{number}"
            found = session.run(None, {session.get_inputs()[0].name: stored(data, "input")[0]})
            for actual, expected in zip(found, stored(data, "output"), strict=True):
                np.testing.assert_allclose(actual, expected, 1e-3, 1e-3, strict=True)

    def test_outputs_have_their_true_sizes(self):
        session = open_session(ABOVE_ZERO)
        for x in map(np.float32, ([1, -1, 2], [-1, -1], [], [4, 5, 6, 7, -8])):
            assert_outputs(session.run(None, {"x": x}), x[x > 0], np.nonzero(x > 0))

    def test_control_flow_and_what_it_captures_are_one_piece(self):
        inputs = {"trips": np.array(3), "x": np.float32([1, 1]), "step": np.float32([1, 2])}
        outputs, pieces, left = run_and_count(BRANCHES_IN_A_LOOP, inputs)
        assert_outputs(outputs, [24, 47], [[1, 1], [2, 3], [13, 25]])
        self.assertEqual((pieces, left), (1, {}))

    def test_strings_are_left_to_onnxruntime(self):
        for x in (np.int64([1, 2, 3]), np.int64([])):
            outputs, pieces, left = run_and_count(THROUGH_TEXT, {"x": x})
            assert_outputs(outputs, 2 * x * x)
            self.assertEqual((pieces, left), (2, {"Cast": 2}))
        with self.assertRaisesRegex(Fail, FALLBACK_REFUSED):
            open_session(THROUGH_TEXT)

    def test_an_operator_that_we_lack_is_left(self):
        graph = """g (float[3] x) => (float[3] y) {
          a = Neg(x) b = ai.onnx.ml.Binarizer<threshold = 0.0>(a) c = Abs(x) y = Add(b, c) }"""
        model = model_of(graph, '"": 17, "ai.onnx.ml": 1')
        outputs, pieces, left = run_and_count(model, {"x": np.float32([-2, 0, 2])})
        assert_outputs(outputs, [3, 0, 2])
        self.assertEqual((pieces, left), (2, {"Binarizer": 1}))

    def test_a_branch_with_strings_is_left_whole(self):
        inputs = {"c": np.array(True), "x": np.int64([1, 2])}
        outputs, pieces, left = run_and_count(TEXT_IN_A_BRANCH, inputs)
        assert_outputs(outputs, [-2, -4])
        self.assertEqual((pieces, left["If"]), (2, 1))

    def test_a_node_that_the_importer_refuses_is_left(self):
        # The importer takes at most 64 axes.
        axes = ", ".join(map(str, range(65)))
        graph = f"""g (float x) => (int64[1] y, float z) <int64[65] axes = {{{axes}}}> {{
          z = Neg(x) deep = Unsqueeze(z, axes) flat = Flatten<axis = 0>(deep)
          y = ArgMax<axis = 0, keepdims = 0>(flat) }}"""
        outputs, pieces, left = run_and_count(graph, {"x": np.array(2, np.float32)})
        assert_outputs(outputs, [0], -2)
        self.assertGreater(pieces, 0)
        self.assertIn("Unsqueeze", left)
        self.assertNotIn("Neg", left)

    def test_a_sequence_crosses_no_border(self):
        graph = """g (float[2] x) => (seq(float[2]) y) { a = Neg(x) y = SequenceConstruct(a, x) }"""
        outputs, pieces, left = run_and_count(graph, {"x": np.float32([1, 2])})
        assert_outputs(outputs, [[-1, -2], [1, 2]])
        self.assertEqual((pieces, left), (1, {"SequenceConstruct": 1}))

    def test_a_sequence_may_be_an_input(self):
        graph = """g (seq(float[2]) x) => (float[n] y) {
          all = ConcatFromSequence<axis = 0>(x) y = Neg(all) }"""
        outputs, pieces, left = run_and_count(graph, {"x": list(np.float32([[1, 2], [3, 4]]))})
        assert_outputs(outputs, [-1, -2, -3, -4])
        self.assertEqual((pieces, left), (1, {} if DEVICE == "cpu" else {"ConcatFromSequence": 1}))

    def test_an_initializer_may_be_overridden(self):
        session = open_session(
            "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
        )
        x = np.float32([1, 1])
        assert_outputs(session.run(None, {"x": x}), [2, 3])
        assert_outputs(session.run(None, {"x": x, "w": x}), [2, 2])

    def test_external_weights_and_functions(self):
        graph = """g (float[300] x) => (float[300] y) { y = local.Twice(x, w) }
          <domain: "local", opset_import: ["": 17]>
          Twice (a, b) => (c) { d = Add(a, b) c = Add(d, b) }"""
        model = model_of(graph, '"": 17, "local": 1')
        w = np.arange(300, dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, f"{folder}/model.onnx", save_as_external_data=True)
            session = open_session(Path(folder, "model.onnx"))
        assert_outputs(session.run(None, {"x": w}), 3 * w)

    def test_threads_share_a_session(self):
        session = open_session(ABOVE_ZERO)
        inputs = [np.arange(-3, size, dtype=np.float32) for size in range(40)]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda x: session.run(["y"], {"x": x}), inputs))
        for x, outputs in zip(inputs, results, strict=True):
            assert_outputs(outputs, x[x > 0])


class Errors(unittest.TestCase):
    def test_a_bad_index_names_the_node_and_the_session_stays_ours(self):
        model = model_of("g (float[3] x, int64[n] i) => (float[n] y) { y = Gather(x, i) }")
        model.graph.node[0].name = "pick"
        session = open_session(model, fallback=True)
        x = np.float32([5, 6, 7])
        with self.assertRaisesRegex(Fail, "Gather 'pick': index 9"):
            session.run(None, {"x": x, "i": np.int64([9])})
        self.assertEqual(session.get_providers()[0], NAME)
        assert_outputs(session.run(None, {"x": x, "i": np.int64([2])}), [7])

    def test_a_bad_option_is_an_error_even_with_fallback(self):
        for options, message in (
            ({"precison": "fp16"}, "no option 'precison'; did you mean 'precision'"),
            ({"precision": "int3"}, "'precision'.*fp32, fp16 or bf16, not 'int3'"),
            ({"threads": -1}, "'threads'.*from 0 to 1024"),
            ({"use_tf32": "maybe"}, "'use_tf32'.*0 or 1"),
            ({"user_compute_stream": "mine"}, "'user_compute_stream'.*not 'mine'"),
            ({"target": "tpu"}, "no target 'tpu'"),
        ):
            with self.subTest(options), self.assertRaisesRegex(InvalidArgument, message):
                open_session(PRODUCT, fallback=True, **options)


class Options(unittest.TestCase):
    def test_precision(self):
        model = model_of(PRODUCT)
        model.graph.node[0].name = "head"
        assert_outputs(open_session(model).run(None, FINE), [[1 + 2**-12]])
        for half in ("fp16", "bf16"):
            assert_outputs(open_session(model, precision=half).run(None, FINE), [[1]])
        kept = open_session(model, precision="fp16", keep_fp32="he*")
        assert_outputs(kept.run(None, FINE), [[1 + 2**-12]])

    def test_switches(self):
        unrounded = open_session(
            PRODUCT, precision="fp16", DYNAGRAPH_DISABLE_PASSES="mixed_precision"
        )
        assert_outputs(unrounded.run(None, FINE), [[1 + 2**-12]])

    def test_any_target_serves_on_any_device(self):
        x = np.float32([1, -1, 2])
        for target in ("cpu", "ref", "sim:sm_90"):
            assert_outputs(open_session(ABOVE_ZERO, target=target).run(["y"], {"x": x}), [1, 2])
        # Only the reference ignores the precision.
        reference = open_session(PRODUCT, target="ref", precision="fp16")
        assert_outputs(reference.run(None, FINE), [[1 + 2**-12]])


class Registration(unittest.TestCase):
    def test_a_session_may_choose_the_device_itself(self):
        options = session_options()
        options.add_provider_for_devices(DEVICES[:1], {"precision": "fp16"})
        session = ort.InferenceSession(model_of(PRODUCT).SerializeToString(), options)
        assert_outputs(session.run(None, FINE), [[1]])

    def test_it_may_be_registered_again(self):
        self.assertEqual(onnxruntime_ep.register(), "DynagraphExecutionProvider")
        gc.collect()
        ort.unregister_execution_provider_library(NAME)
        self.assertNotIn(NAME, [device.ep_name for device in ort.get_ep_devices()])
        ort.register_execution_provider_library("any name", onnxruntime_ep.get_library_path())
        onnxruntime_ep.register()
        DEVICES[:] = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
        assert_outputs(open_session(PRODUCT).run(None, FINE), [[1 + 2**-12]])


if __name__ == "__main__":
    unittest.main()
