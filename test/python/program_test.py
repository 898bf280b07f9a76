"""Programs and arguments, under MIGraphX's names."""

import gc
import os
import pickle
import re
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import dynagraph
import ml_dtypes
import numpy
import onnx.parser
from shapes_model import PICK, ROOT, SHAPES, assert_detections, stored


def compiled(path: Path | bytes = PICK, target: str = "ref", **options: Any) -> dynagraph.program:
    program = dynagraph.parse_onnx(path, **options)
    program.compile(dynagraph.get_target(target))
    return program


class OnlyDlpack:
    """Stands for another framework's tensor."""

    def __init__(self, tensor: Any) -> None:
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class ArgumentTest(unittest.TestCase):
    def test_every_type_goes_in_and_out_with_no_copy(self) -> None:
        for dtype in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split():  # noqa: SIM905
            array = numpy.ones((2, 3), dtype).T
            for source in (array, OnlyDlpack(array)):
                value = dynagraph.argument(source)
                for back in (numpy.asarray(value), numpy.from_dlpack(value)):
                    self.assertEqual(back.__array_interface__["data"][0], array.ctypes.data)
                    self.assertEqual((back.dtype, back.strides), (array.dtype, array.strides))

    def test_awkward_arrays_keep_their_values(self) -> None:
        values = numpy.arange(6, dtype="f4")
        awkward = (
            values[::-2],
            values.astype(">f4"),
            values.astype(ml_dtypes.bfloat16),
            values[:0],
        )
        for array in (*awkward, numpy.broadcast_to(values, (2, 6)), numpy.float32(2)):
            numpy.testing.assert_array_equal(
                numpy.array(dynagraph.argument(array)), array.astype("f4")
            )
        with self.assertRaises(dynagraph.InputError):
            dynagraph.argument(["text"])

    def test_memory_lives_as_long_as_any_view(self) -> None:
        view = numpy.from_dlpack(dynagraph.argument(numpy.full(1 << 20, 7.0)))
        gc.collect()
        self.assertEqual(view.sum(), 7 << 20)

    def test_makers(self) -> None:
        layout = dynagraph.shape(type="bf16_type", lens=[2, 2])
        self.assertEqual(dynagraph.fill_argument(layout, 1.5).tolist(), [1.5] * 4)
        rounded = pickle.loads(pickle.dumps(dynagraph.fill_argument(layout, 0.1)))
        self.assertEqual(rounded.get_shape(), layout)
        self.assertEqual(rounded.tolist(), [float(ml_dtypes.bfloat16(0.1))] * 4)
        self.assertEqual(dynagraph.generate_argument(layout).get_shape(), layout)
        array = numpy.arange(3, dtype="i4")
        borrowed = dynagraph.argument_from_pointer(dynagraph.shape("int32", [3]), array.ctypes.data)
        self.assertEqual(borrowed.tolist(), [0, 1, 2])


class ProgramTest(unittest.TestCase):
    def test_finds_the_shapes(self) -> None:
        program = compiled(SHAPES / "model.onnx", "auto")
        self.assertEqual(program.get_output_names(), ["boxes", "scores", "labels"])
        for data_set in range(3):
            assert_detections(program.run({"images": stored("input_0", data_set)}), data_set)

    def test_size_options(self) -> None:
        ranged = dynagraph.shape.dynamic_dimension(2, 8, {4})
        for options, expected in (
            ({}, "f32[n]"),
            ({"default_dim_value": 3}, "f32[3]"),
            ({"default_dyn_dim_value": ranged}, "f32[n in 2..8]"),
            ({"dim_params": {"n": 5}}, "f32[5]"),
            ({"map_input_dims": {"values": [4]}}, "f32[4]"),
            ({"map_dyn_input_dims": {"values": [ranged]}}, "f32[n in 2..8]"),
        ):
            program = dynagraph.parse_onnx_buffer(PICK.read_bytes(), **options)
            self.assertEqual(repr(program.get_parameter_shapes()["values"]), expected)

    def test_errors_are_typed(self) -> None:
        program = compiled()
        with self.assertRaisesRegex(dynagraph.RunError, "Gather 'pick'"):
            program.run({"values": [1.0], "at": [1]})
        with self.assertRaisesRegex(dynagraph.InputError, "did you mean 'values'"):
            program.run({"value": [1.0], "at": [0]})
        with self.assertRaises(dynagraph.ModelError):
            dynagraph.parse_onnx_buffer(b"this is no model")
        with self.assertRaisesRegex(dynagraph.InputError, "already compiled"):
            dynagraph.quantize_int8(program)

    def test_pickles_and_saves(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            dynagraph.save(pickle.loads(pickle.dumps(compiled())), Path(folder) / "saved")
            program = dynagraph.load(Path(folder) / "saved")
        outputs = pickle.loads(pickle.dumps(program.run({"values": [-1.0, 2.0], "at": [0]})))
        self.assertEqual([output.tolist() for output in outputs], [[2], [-1]])

    def test_device_memory_stays_on_the_device(self) -> None:
        program = compiled(target="sim")
        values = dynagraph.to_gpu(numpy.float32([3, -1, 4]), program.get_target())
        positive, _ = program.run({"values": OnlyDlpack(values), "at": [0]})
        self.assertTrue(positive.on_device())
        pending = program.run_async({"values": positive, "at": [1]}, 0, on_device=False)
        self.assertEqual(
            [(y.on_device(), y.tolist()) for y in pending], [(False, [3, 4]), (False, [4])]
        )
        self.assertGreater(program.profile({"values": positive, "at": [0]}).kernel_launches, 0)
        with self.assertRaises(dynagraph.RunError):
            program.run_async({"values": values, "at": [9]}, 0).wait()
        with self.assertRaisesRegex(dynagraph.InputError, "no use to ref"):
            compiled().run({"values": values, "at": [0]})

    def test_from_gpu_takes_the_results_of_a_host_target(self) -> None:
        positive, _ = compiled().run({"values": [1.0], "at": [0]}, on_device=True)
        self.assertEqual(dynagraph.from_gpu(positive).tolist(), [1])

    def test_threads_share_a_program(self) -> None:
        program = compiled()
        with ThreadPoolExecutor(4) as pool:
            outputs = pool.map(
                lambda n: program.run({"values": [1.0] * n, "at": [0]}), range(1, 50)
            )
        self.assertEqual([len(positive.tolist()) for positive, _ in outputs], list(range(1, 50)))

    def test_other_threads_go_on_during_a_run(self) -> None:
        # The input shows whether this thread got to write it while the other was in its one run.
        model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
            g (float[300, 300] x) => (float[] before, float[] slow, float[] after) {
              before = ReduceMax(x) slow = MatMul(x, x) after = ReduceMin(x) }""")
        program, x = compiled(model.SerializeToString()), numpy.zeros((300, 300), "f4")
        outputs: list[dynagraph.argument] = []
        runner = threading.Thread(target=lambda: outputs.extend(program.run({"x": x})))
        runner.start()
        while runner.is_alive():
            x += 1
        self.assertGreater(outputs[2].tolist(), outputs[0].tolist())


class DocsTest(unittest.TestCase):
    def test_the_manual_runs(self) -> None:
        text = (ROOT / "docs" / "python.md").read_text()
        blocks = re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        self.assertTrue(blocks)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(ROOT)
        exec("".join(blocks), {})


if __name__ == "__main__":
    unittest.main()
