"""Saved programs as EPContext nodes."""

import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from sessions import (
    ABOVE_ZERO,
    DEVICES,
    FINE,
    PRODUCT,
    THROUGH_TEXT,
    assert_outputs,
    model_of,
    open_session,
    session_options,
)


def attribute(model, name):
    return next(item for item in model.graph.node[0].attribute if item.name == name)


class Contexts(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name, "models")
        self.folder.mkdir()
        self.path = self.folder / "saved.onnx"

    def save(self, graph, embed, **options):
        config = {
            "ep.context_enable": 1,
            "ep.context_file_path": self.path,
            "ep.context_embed_mode": embed,
        }
        open_session(graph, config, **options)
        return onnx.load(self.path)

    def test_an_embedded_program_keeps_its_precision(self):
        saved = self.save(PRODUCT, 1, precision="fp16")
        self.assertEqual([node.op_type for node in saved.graph.node], ["EPContext"])
        self.assertEqual(list(self.folder.iterdir()), [self.path])
        assert_outputs(open_session(saved).run(None, FINE), [[1]])

    def test_a_program_beside_the_model_moves_with_it(self):
        self.save(ABOVE_ZERO, 0)
        self.assertEqual(len(list(self.folder.glob("saved_*.dgp"))), 1)
        moved = self.folder.rename(self.folder.with_name("moved")) / self.path.name
        from_memory = open_session(moved.read_bytes(), {"ep.context_file_path": moved})
        for session in (open_session(moved), from_memory):
            assert_outputs(session.run(None, {"x": np.float32([-1, 3])}), [3], [[1]])
        with self.assertRaisesRegex(InvalidArgument, "set ep.context_file_path"):
            open_session(moved.read_bytes())

    def test_each_piece_is_a_node(self):
        saved = self.save(THROUGH_TEXT, 0, fallback=True)
        kinds = [node.op_type for node in saved.graph.node]
        self.assertEqual(sorted(kinds), ["Cast", "Cast", "EPContext", "EPContext"])
        session = open_session(self.path, fallback=True)
        assert_outputs(session.run(None, {"x": np.int64([1, 2])}), [2, 8])

    def test_the_compile_interface(self):
        source = self.folder / "source.onnx"
        onnx.save(model_of(PRODUCT), source)
        options = session_options()
        options.add_provider_for_devices(DEVICES[:1], {"precision": "bf16"})
        ort.ModelCompiler(options, source).compile_to_file(str(self.path))
        source.unlink()
        assert_outputs(open_session(self.path).run(None, FINE), [[1]])

    def test_the_program_must_be_whole_and_in_the_folder(self):
        saved = self.save(PRODUCT, 0)
        (program,) = self.folder.glob("*.dgp")
        outside = self.folder.parent / "outside.dgp"
        outside.write_bytes(program.read_bytes())
        (self.folder / "cut.dgp").write_bytes(program.read_bytes()[:-1])
        (self.folder / "link.dgp").symlink_to(outside)
        for location, message in (
            ("../outside.dgp", "inside the model's folder"),
            (str(outside), "inside the model's folder"),
            ("link.dgp", "leaves the model's folder"),
            ("absent.dgp", "absent.dgp' is missing"),
            ("cut.dgp", "damaged"),
        ):
            attribute(saved, "ep_cache_context").s = location.encode()
            onnx.save(saved, self.path)
            with self.subTest(location), self.assertRaisesRegex((Fail, InvalidArgument), message):
                open_session(self.path, fallback=True)

    def test_the_program_must_fit_its_node(self):
        other = attribute(self.save(ABOVE_ZERO, 1), "ep_cache_context").s
        self.path.unlink()
        saved = self.save(PRODUCT, 1)
        attribute(saved, "ep_cache_context").s = other
        with self.assertRaisesRegex(Fail, "not those of the program"):
            open_session(saved)

    def test_another_providers_node_is_not_claimed(self):
        saved = self.save(PRODUCT, 1)
        attribute(saved, "source").s = b"Another"
        with self.assertRaisesRegex(Exception, "EPContext"):
            open_session(saved, fallback=True)


if __name__ == "__main__":
    unittest.main()
