"""PyTorch's and CuPy's tensors on a real GPU. It exits with status 77 where there is none."""

import importlib.util
import json
import pickle
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import dynagraph
import numpy
from shapes_model import PICK, SHAPES, assert_detections, stored

try:
    import torch

    assert torch.cuda.is_available()
except (ImportError, AssertionError):
    print("Skipped: this needs PyTorch and a GPU")
    sys.exit(77)


def on_host(outputs: Any) -> list[Any]:
    tensors = [torch.from_dlpack(output) for output in outputs]
    for tensor, output in zip(tensors, outputs, strict=True):
        assert tensor.is_cuda and (tensor.data_ptr() == output.data_ptr() or not tensor.numel())
    return [tensor.cpu() for tensor in tensors]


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


if __name__ == "__main__":
    unittest.main()
