"""InferenceSession, beside onnxruntime's, and the onnx.backend module."""

import unittest
from typing import Any

import dynagraph
import dynagraph.backend
import numpy
import onnx
import onnxruntime
from shapes_model import PICK, SHAPES, assert_detections, stored

FEED = {"values": numpy.float32([3, -1, 4]), "at": numpy.int64([1])}


def both_sessions() -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return [
        module.InferenceSession(PICK, sess_options=options, providers=["CPUExecutionProvider"])
        for module in (dynagraph, onnxruntime)
    ]


class SessionTest(unittest.TestCase):
    def assert_same(self, script: Any) -> None:
        ours, theirs = map(script, both_sessions())
        numpy.testing.assert_equal(ours, theirs)

    def test_describes_the_model(self) -> None:
        self.assert_same(
            lambda s: [(p.name, p.type, p.shape) for p in s.get_inputs() + s.get_outputs()]
        )
        self.assert_same(
            lambda s: (s.get_modelmeta().graph_name, s.get_modelmeta().custom_metadata_map)
        )
        self.assert_same(lambda s: s.get_providers())

    def test_runs(self) -> None:
        self.assert_same(lambda s: s.run(None, FEED))
        self.assert_same(lambda s: s.run(["picked", "positive"], FEED))
        with self.assertRaisesRegex(dynagraph.InputError, "no output 'pickd'"):
            both_sessions()[0].run(["pickd"], FEED)

    def test_takes_arrays_of_any_layout_and_gives_its_own(self) -> None:
        session, values = both_sessions()[0], FEED["values"]
        wanted = session.run(None, FEED)
        frozen = values.copy()
        frozen.flags.writeable = False
        reversed_view = values[::-1].copy()[::-1]
        for given in (frozen, reversed_view, values.repeat(2)[::2], values.astype(">f4")):
            outputs = session.run(None, {**FEED, "values": given})
            numpy.testing.assert_equal(outputs, wanted)
            for output in outputs:
                output[...] = 0
        with self.assertRaisesRegex(dynagraph.InputError, "cannot be an argument"):
            session.run(None, {**FEED, "values": values.astype("c8")})

    def test_binds(self) -> None:
        def script(session: Any) -> Any:
            picked, binding = numpy.zeros(1, "f4"), session.io_binding()
            binding.bind_ortvalue_input("at", onnxruntime.OrtValue.ortvalue_from_numpy(FEED["at"]))
            binding.bind_input("values", "cpu", 0, numpy.float32, [3], FEED["values"].ctypes.data)
            binding.bind_output("picked", "cpu", 0, numpy.float32, [1], picked.ctypes.data)
            binding.bind_output("positive")
            session.run_with_iobinding(binding)
            return picked, binding.copy_outputs_to_cpu(), binding.get_outputs()[1].numpy()

        self.assert_same(script)

    def test_a_missing_gpu_falls_back_as_in_onnxruntime(self) -> None:
        providers = [("CUDAExecutionProvider", {"device_id": 99}), "CPUExecutionProvider"]
        with self.assertWarns(UserWarning):
            session = dynagraph.InferenceSession(SHAPES / "model.onnx", providers=providers)
        self.assertEqual(session.get_providers(), ["CPUExecutionProvider"])
        assert_detections(session.run(None, {"images": stored("input_0")}))


class BackendTest(unittest.TestCase):
    def test_runs_models_and_nodes(self) -> None:
        outputs = dynagraph.backend.run_model(onnx.load(PICK), list(FEED.values()))
        self.assertEqual(outputs["positive"].tolist(), [3, 4])
        node = onnx.helper.make_node("Relu", ["x"], ["y"])
        self.assertEqual(dynagraph.backend.run_node(node, [FEED["values"]])[0].tolist(), [3, 0, 4])
        self.assertFalse(dynagraph.backend.supports_device("CUDA:99"))


if __name__ == "__main__":
    unittest.main()
