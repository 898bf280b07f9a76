"""PyTorch's and CuPy's tensors on a real GPU. It exits with status 77 where there is none."""

import importlib.util
import json
import multiprocessing
import os
import pickle
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import dynagraph
import numpy
from inputs_test import MASKS, assert_masks
from shapes_model import COUNT, PICK, SHAPES, assert_detections, compiled_for, model_of, stored

try:
    import torch

    assert torch.cuda.is_available()
except (ImportError, AssertionError):
    if os.environ.get("DYNAGRAPH_REQUIRE_GPU", "") not in ("", "0", "false", "off", "no"):
        raise
    print("Skipped: this needs PyTorch and a GPU")
    sys.exit(77)


def on_host(outputs: Any) -> list[Any]:
    tensors = [torch.from_dlpack(output) for output in outputs]
    for tensor, output in zip(tensors, outputs, strict=True):
        assert tensor.is_cuda and (tensor.data_ptr() == output.data_ptr() or not tensor.numel())
    return [tensor.cpu() for tensor in tensors]


SUMS = """g (float[n] x) => (float[n] y) {
  zero = Constant<value_int = 0>() sums = CumSum(x, zero) y = Neg(sums) }"""


def busy_stream() -> Any:
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(3 * 10**8)
    return stream


def written_late(stream: Any) -> Any:
    """Zeros that become ones once the stream has slept."""
    x = torch.zeros(3).cuda().add_(0)  # and the kernel is loaded
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(3 * 10**8)
        return x.add_(1)


def use_the_gpu(inherit: bool) -> str:
    try:
        if inherit:
            GpuTest.program.run({"images": stored("input_0")})
        else:
            dynagraph.get_target("gpu")
    except dynagraph.DeviceError as refusal:
        return str(refusal)
    return "it ran"


class GpuTest(unittest.TestCase):
    program: dynagraph.program

    @classmethod
    def setUpClass(cls) -> None:
        cls.program = dynagraph.parse_onnx(SHAPES / "model.onnx")
        cls.program.compile(dynagraph.get_target("gpu"))

    def setUp(self) -> None:
        self.image = torch.from_numpy(stored("input_0")).cuda()

    def test_tensors_go_in_and_come_out_in_place(self) -> None:
        self.assertEqual(dynagraph.argument(self.image).data_ptr(), self.image.data_ptr())
        for data_set in range(3):
            image = torch.from_numpy(stored("input_0", data_set)).cuda()
            assert_detections(on_host(self.program.run({"images": image})), data_set)

    def test_no_tensor_is_copied_through_the_host(self) -> None:
        def bytes_copied(image: Any) -> int:
            self.program.run({"images": image})
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
                self.program.run({"images": image})
            trace.export_chrome_trace(path := f"{folder}/trace.json")
            events = json.loads(Path(path).read_text())["traceEvents"]
            copies = [e for e in events if e.get("cat") == "gpu_memcpy" and "DtoD" not in e["name"]]
            return sum(copy["args"]["bytes"] for copy in copies)

        with tempfile.TemporaryDirectory() as folder:
            self.assertGreaterEqual(bytes_copied(self.image.cpu()), self.image.nbytes)
            # What is left is the table of addresses and sizes.
            self.assertLess(bytes_copied(self.image), 4096)

    def test_a_run_comes_after_the_work_on_the_producers_stream(self) -> None:
        stream = torch.cuda.Stream()
        for run in (
            self.program.run,
            lambda feed: self.program.run_async(feed, stream.cuda_stream),
        ):
            run({"images": self.image})[0].get_shape()
            late = torch.zeros_like(self.image)
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(10**8)
                outputs = run({"images": late.copy_(self.image)})
            assert_detections(on_host(outputs))

    def test_run_async_does_not_wait(self) -> None:
        stream = torch.cuda.Stream()
        self.program.run_async({"images": self.image}, stream.cuda_stream).wait()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(2 * 10**9)
            pending = self.program.run_async({"images": self.image}, stream.cuda_stream)
        self.assertFalse(stream.query())
        assert_detections(on_host(pending))

    @unittest.skipUnless(importlib.util.find_spec("cupy"), "needs CuPy")
    def test_cupy(self) -> None:
        import cupy

        outputs = self.program.run({"images": cupy.asarray(stored("input_0"))})
        assert_detections([cupy.from_dlpack(output).get() for output in outputs])

    def test_pickle(self) -> None:
        assert_detections(pickle.loads(pickle.dumps(self.program)).run({"images": self.image}))

    def test_io_binding(self) -> None:
        session = dynagraph.InferenceSession(PICK)
        values, picked = torch.tensor([3.0, -1, 4]).cuda(), torch.zeros(1).cuda()
        binding = session.io_binding()
        binding.bind_input("values", "cuda", 0, numpy.float32, [3], values.data_ptr())
        binding.bind_cpu_input("at", numpy.int64([2]))
        binding.bind_output("picked", "cuda", 0, numpy.float32, [1], picked.data_ptr())
        binding.bind_output("positive", "cuda")
        session.run_with_iobinding(binding)
        self.assertEqual(picked.tolist(), [4])
        self.assertEqual(binding.copy_outputs_to_cpu()[1].tolist(), [3, 4])

    def test_synchronizing_waits_for_every_stream(self) -> None:
        binding = dynagraph.InferenceSession(PICK).io_binding()
        for wait in (dynagraph.gpu_sync, binding.synchronize_inputs, binding.synchronize_outputs):
            stream = busy_stream()
            self.assertFalse(stream.query())
            wait()
            self.assertTrue(stream.query())

    def test_synchronizing_does_not_disturb_a_capture(self) -> None:
        program = compiled_for("gpu", SUMS)
        with ThreadPoolExecutor(1) as pool:
            # Each size is captured when it recurs.
            runs = pool.submit(lambda: [program.run({"x": [1] * (n // 2)}) for n in range(2, 200)])
            while not runs.done():
                dynagraph.gpu_sync()
        self.assertEqual(
            [y.tolist()[-1] for (y,) in runs.result()], [-(n // 2) for n in range(2, 200)]
        )

    def test_a_bare_pointer_is_read_after_all_work(self) -> None:
        program = compiled_for("gpu", SUMS)
        program.run({"x": [0, 0, 0]})
        x = written_late(torch.cuda.Stream())
        pointer = dynagraph.argument_from_pointer(dynagraph.shape("float", [3]), x.data_ptr())
        self.assertEqual(program.run({"x": pointer})[0].tolist(), [-1, -2, -3])

    def test_user_compute_stream(self) -> None:
        stream = torch.cuda.Stream()
        provider = ("CUDAExecutionProvider", {"user_compute_stream": str(stream.cuda_stream)})
        session = dynagraph.InferenceSession(model_of(SUMS), providers=[provider])
        session.run(None, {"x": [0, 0, 0]})
        x, binding = written_late(stream), session.io_binding()
        binding.bind_input("x", "cuda", 0, numpy.float32, [3], x.data_ptr())
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        self.assertEqual(binding.copy_outputs_to_cpu()[0].tolist(), [-1, -2, -3])

    def test_bools_of_any_byte(self) -> None:
        program = compiled_for("gpu", MASKS)
        assert_masks(program)
        assert_masks(program, dynagraph.to_gpu)

    def test_copies_through_dlpack(self) -> None:
        value = dynagraph.to_gpu(numpy.float32([1, 2]))
        copy = torch.from_dlpack(value.__dlpack__(copy=True)).add_(1)
        self.assertEqual((copy.is_cuda, copy.tolist(), value.tolist()), (True, [2, 3], [1, 2]))

    def test_ort_values_stay_on_the_gpu(self) -> None:
        self.assertEqual(dynagraph.get_device(), "GPU")
        session = dynagraph.InferenceSession(PICK, providers=dynagraph.get_available_providers())
        values = dynagraph.OrtValue.ortvalue_from_shape_and_type([3], numpy.float32, "cuda")
        values.update_inplace(torch.tensor([3.0, -1, 4], device="cuda"))
        picked = torch.zeros(1, device="cuda")
        binding = session.io_binding()
        binding.bind_ortvalue_input("values", values)
        binding.bind_cpu_input("at", numpy.int64([1]))
        binding.bind_output("positive", "cuda")
        binding.bind_ortvalue_output("picked", dynagraph.OrtValue.from_dlpack(picked))
        session.run_with_iobinding(binding)
        positive = binding.get_outputs()[0]
        self.assertEqual((positive.device_name(), positive.tolist()), ("cuda", [3, 4]))
        self.assertEqual(picked.tolist(), [-1])

    def test_a_loop_stops(self) -> None:
        session, options = dynagraph.InferenceSession(model_of(COUNT)), dynagraph.RunOptions()
        threading.Timer(0.2, setattr, [options, "terminate", True]).start()
        with self.assertRaises(dynagraph.StoppedError):
            session.run(None, {"trips": 2**40, "x": [0, 0]}, options)
        self.assertEqual(session.run(None, {"trips": 3, "x": [0, 0]})[0].tolist(), [3, 3])

    def test_a_compile_stops(self) -> None:
        program, stop = dynagraph.parse_onnx(SHAPES / "model.onnx"), threading.Event()
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.dict(os.environ, DYNAGRAPH_CACHE_DIR=folder),
        ):
            threading.Timer(0.5, stop.set).start()
            with self.assertRaises(dynagraph.StoppedError), dynagraph.stop_scope(stop.is_set):
                program.compile(dynagraph.get_target("gpu"))
        program.compile(dynagraph.get_target("gpu"))
        assert_detections(program.run({"images": stored("input_0")}))

    def test_a_forked_child_is_told_why_it_has_no_gpu(self) -> None:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            for inherit in (False, True):
                self.assertIn("'spawn'", pool.apply_async(use_the_gpu, [inherit]).get(60))
        assert_detections(self.program.run({"images": stored("input_0")}))


if __name__ == "__main__":
    unittest.main()
