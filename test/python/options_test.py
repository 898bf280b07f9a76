"""onnxruntime's options are honoured or refused, and a fallback says why."""

import os
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import dynagraph
import numpy
import onnxruntime
from shapes_model import PICK, ROOT, model_of

HOST = ["CPUExecutionProvider"]
FEED = {"values": numpy.float32([3, -1, 4]), "at": numpy.int64([1])}


def with_entry(key, value="1"):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry(key, value)
    return options


def simulated(model=PICK, **options):
    """A session whose GPU is the simulator."""
    with mock.patch("dynagraph._providers.get_target", lambda _: dynagraph.get_target("sim")):
        return dynagraph.InferenceSession(model, providers=[("CUDAExecutionProvider", options)])


class ProviderTest(unittest.TestCase):
    def test_a_fallback_says_why(self):
        for provider, cause in (
            (("CUDAExecutionProvider", {"device_id": 99}), "falling back to cpu.*no GPU 99"),
            ("CudaExecutionProvider", "did you mean 'CUDAExecutionProvider'"),
        ):
            with self.assertWarnsRegex(UserWarning, cause) as caught:
                dynagraph.InferenceSession(PICK, providers=[provider, *HOST])
            self.assertEqual(caught.filename, __file__)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            dynagraph.InferenceSession(PICK, onnxruntime.SessionOptions(), HOST)

    def test_a_broken_onednn_is_named(self):
        script = f"""import dynagraph
dynagraph.get_target("auto")
dynagraph.InferenceSession({str(PICK)!r}, providers={HOST})"""
        with tempfile.TemporaryDirectory() as folder:
            for major in (2, 3):
                Path(folder, f"libdnnl.so.{major}").write_text("damaged")
            hidden = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
            path = f"{folder}:{os.environ.get('LD_LIBRARY_PATH', '')}"
            env = {**os.environ, **hidden, "LD_LIBRARY_PATH": path}
            done = subprocess.run(
                [sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True
            )
        self.assertRegex(done.stderr, "falling back to the ref target: there is no GPU.*libdnnl")
        self.assertRegex(done.stderr, "UserWarning: falling back to ref.*libdnnl")

    def test_half_precision(self):
        model = model_of("g (float[8, 8] x, float[8, 8] w) => (float[] y) { y = MatMul(x, w) }")
        x = 1 + 2**-9 + 2**-20
        feed = {"x": numpy.full((8, 8), x, "f4"), "w": numpy.eye(8, dtype="f4")}
        for option, expected in (("trt_fp16_enable", 1 + 2**-9), ("migraphx_bf16_enable", 1)):
            self.assertEqual(simulated(model, **{option: "1"}).run(None, feed)[0][0, 0], expected)
        self.assertEqual(simulated(model, trt_fp16_enable=False).run(None, feed)[0][0, 0], x)
        unrounded = simulated(model, trt_fp16_enable=1, DYNAGRAPH_DISABLE_PASSES="mixed_precision")
        self.assertEqual(unrounded.run(None, feed)[0][0, 0], x)

    def test_what_is_not_honoured_is_refused_or_named(self):
        for options in (
            {"trt_int8_enable": True},
            {"migraphx_fp8_enable": 1},
            {"trt_fp16_enable": "yes"},
            {"user_compute_stream": "main"},
        ):
            with self.assertRaisesRegex(dynagraph.InputError, next(iter(options))):
                simulated(**options)
        with self.assertWarnsRegex(UserWarning, "deviceid .did you mean 'device_id'"):
            simulated(deviceid=1)

    def test_runs_go_on_the_users_stream(self):
        session = simulated(user_compute_stream="1234")
        core = session._program._handle = mock.Mock(wraps=session._program._handle)
        self.assertEqual(session.run(["picked"], FEED)[0].tolist(), [-1])
        self.assertEqual(core.run_async.call_args.args[2], 1234)


class SessionOptionsTest(unittest.TestCase):
    def test_the_host_can_be_ruled_out(self):
        options = with_entry("session.disable_cpu_ep_fallback")
        with self.assertRaisesRegex(dynagraph.DeviceError, "no GPU 99"):
            dynagraph.InferenceSession(
                PICK, options, ["CUDAExecutionProvider"], [{"device_id": 99}]
            )

    def test_the_folder_of_external_weights(self):
        folder = ROOT / "test" / "cases" / "external_weights"
        model = (folder / "model.onnx").read_bytes()
        with self.assertRaises(dynagraph.Error):
            dynagraph.InferenceSession(model, providers=HOST)
        options = with_entry("session.model_external_initializers_file_folder_path", str(folder))
        dynagraph.InferenceSession(model, options, HOST)

    def test_what_is_not_honoured_is_refused_or_named(self):
        with self.assertRaisesRegex(dynagraph.InputError, "denormal"):
            dynagraph.InferenceSession(PICK, with_entry("session.set_denormal_as_zero"), HOST)
        options = onnxruntime.SessionOptions()
        options.enable_profiling = True
        with self.assertWarnsRegex(UserWarning, "enable_profiling"):
            dynagraph.InferenceSession(PICK, options, HOST)

    def test_an_adapter_is_refused(self):
        weights = onnxruntime.AdapterFormat()
        weights.set_parameters({"w": onnxruntime.OrtValue.ortvalue_from_numpy(FEED["values"])})
        adapter, options = onnxruntime.LoraAdapter(), onnxruntime.RunOptions()
        with tempfile.TemporaryDirectory() as folder:
            weights.export_adapter(f"{folder}/adapter")
            adapter.Load(f"{folder}/adapter")
        options.add_active_adapter(adapter)
        with self.assertRaisesRegex(dynagraph.InputError, "add_active_adapter"):
            dynagraph.InferenceSession(PICK, providers=HOST).run(None, FEED, options)


if __name__ == "__main__":
    unittest.main()
