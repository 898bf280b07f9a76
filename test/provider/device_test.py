"""Tensors in device memory, and the caller's stream."""

import unittest

import numpy as np
import onnxruntime as ort
from sessions import ABOVE_ZERO, DEVICE, THROUGH_TEXT, assert_outputs, open_session

if DEVICE == "gpu":
    import torch


def on_device(array, number=0):
    value = ort.OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype.type, "cuda", number)
    ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(array)], [value])
    return value


def run_at(session, address, array, number=0):
    """The input, of `array`'s type and shape, lies at that address. `y` stays on the device."""
    binding = session.io_binding()
    binding.bind_input("x", "cuda", number, array.dtype.type, array.shape, address)
    binding.bind_output("y", "cuda", session.get_output_memory_infos()[0].device_id)
    session.run_with_iobinding(binding)
    return binding


class Bindings(unittest.TestCase):
    def test_bound_tensors_stay_on_the_device(self):
        session = open_session(ABOVE_ZERO)
        inputs = [np.float32(x) for x in ([1, -1, 2], [-1], [], np.arange(-5, 30_000))]
        values = [on_device(x) for x in inputs]
        runs = [run_at(session, v.data_ptr(), x) for v, x in zip(values, inputs, strict=True)]
        for x, binding in zip(inputs, runs, strict=True):
            self.assertEqual(binding.get_outputs()[0].device_name(), "cuda")
            assert_outputs(binding.copy_outputs_to_cpu(), x[x > 0])

    def test_a_binding_is_read_in_place_and_may_be_reused(self):
        session = open_session(ABOVE_ZERO)
        x = np.float32([1, -1, 2])
        value = on_device(x)
        binding = run_at(session, value.data_ptr(), x)
        ort.copy_tensors([ort.OrtValue.ortvalue_from_numpy(np.float32([7, 8, 9]))], [value])
        binding.bind_output("y", "cuda")
        session.run_with_iobinding(binding)
        assert_outputs(binding.copy_outputs_to_cpu(), [7, 8, 9])

    def test_the_callers_output_buffer_is_filled(self):
        session = open_session("g (float[n] x) => (float[n] y) { y = Neg(x) }")
        x, y = on_device(np.float32([1, 2])), on_device(np.float32([0, 0]))
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_output("y", "cuda", 0, np.float32, [2], y.data_ptr())
        session.run_with_iobinding(binding)
        found = np.zeros(2, np.float32)
        ort.copy_tensors([y], [ort.OrtValue.ortvalue_from_numpy(found)])
        assert_outputs([found], [-1, -2])

    def test_onnxruntimes_own_nodes_get_copies(self):
        x = np.int64([1, 2, 3])
        value = on_device(x)
        session = open_session(THROUGH_TEXT, fallback=True, user_compute_stream=0)
        assert_outputs(run_at(session, value.data_ptr(), x).copy_outputs_to_cpu(), 2 * x * x)

    @unittest.skipUnless(DEVICE == "sim", "it needs two devices")
    def test_device_id_chooses_and_tensors_move_between_devices(self):
        session = open_session(ABOVE_ZERO, device_id=1)
        self.assertEqual(session.get_input_memory_infos()[0].device_id, 1)
        x = np.float32([1, -1, 2])
        for number in (0, 1):
            value = on_device(x, number)
            binding = run_at(session, value.data_ptr(), x, number)
            assert_outputs(binding.copy_outputs_to_cpu(), [1, 2])


@unittest.skipUnless(DEVICE == "gpu", "it needs PyTorch and a GPU")
class Streams(unittest.TestCase):
    def assert_follows(self, stream, session, dtype, expected):
        """The input is zeros that become ones once the stream has slept."""
        x = torch.from_numpy(np.zeros(3, dtype)).cuda().add_(0)  # and the kernel is loaded
        for _ in range(3):  # until nothing is allocated or recorded, which might wait
            run_at(session, x.data_ptr(), np.zeros(3, dtype))
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(3 * 10**8)
            x.add_(1)
        binding = run_at(session, x.data_ptr(), np.zeros(3, dtype))
        assert_outputs(binding.copy_outputs_to_cpu(), expected)

    def test_a_run_follows_the_default_stream(self):
        self.assert_follows(
            torch.cuda.default_stream(), open_session(ABOVE_ZERO), np.float32, [1, 1, 1]
        )

    def test_a_run_follows_the_callers_stream(self):
        stream = torch.cuda.Stream()
        whole = open_session(ABOVE_ZERO, user_compute_stream=stream.cuda_stream)
        self.assert_follows(stream, whole, np.float32, [1, 1, 1])
        shared = open_session(THROUGH_TEXT, fallback=True, user_compute_stream=stream.cuda_stream)
        self.assert_follows(stream, shared, np.int64, [2, 2, 2])


if __name__ == "__main__":
    unittest.main()
