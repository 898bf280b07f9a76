"""Registers the provider on the device that the first argument names: cpu, sim, gpu or hip.

The last is a GPU behind the stand-in for HIP's runtime.
It exits with status 77 where there is no GPU.
"""

import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from dynagraph import onnxruntime_ep

DEVICE = sys.argv.pop(1)
CPU = "CPUExecutionProvider"
ROOT = Path(__file__).resolve().parents[2]
FALLBACK_REFUSED = "fallback to CPU EP has been explicitly disabled"

if DEVICE in ("cpu", "sim"):
    # Two simulated GPUs, each with its own memory, which callers know as "cuda".
    os.environ["DYNAGRAPH_PROVIDER_DEVICES"] = {"cpu": "cpu", "sim": "sim:sm_90,sim:sm_80"}[DEVICE]
NAME = onnxruntime_ep.register()
DEVICES = [device for device in ort.get_ep_devices() if device.ep_name == NAME]

if DEVICE == "hip":
    assert [device.ep_metadata["target"] for device in DEVICES] == ["gpu:0", "gpu:1"]
if DEVICE == "gpu" and not DEVICES[0].ep_metadata["target"].startswith("gpu"):
    if os.environ.get("DYNAGRAPH_REQUIRE_GPU", "") not in ("", "0", "false", "off", "no"):
        sys.exit("DYNAGRAPH_REQUIRE_GPU is set, but the provider offers no GPU")
    print("Skipped: this needs a GPU")
    sys.exit(77)

ABOVE_ZERO = """g (float[n] x) => (float[m] y, int64[1, m] at) {
  zero = Constant<value_float = 0.0>() mask = Greater(x, zero)
  y = Compress(x, mask) at = NonZero(mask) }"""
# onnxruntime turns the numbers into strings and back.
THROUGH_TEXT = """g (int64[n] x) => (int64[n] y) {
  doubled = Add(x, x) text = Cast<to = 8>(doubled) back = Cast<to = 7>(text) y = Mul(back, x) }"""
PRODUCT = """g (float[1, 2] x) => (float[1, 1] y) <float[2, 1] w = {1, 1}> { y = MatMul(x, w) }"""
# The first element has too many digits for either half type.
FINE = {"x": np.float32([[1 + 2**-12, 0]])}


def model_of(graph, opsets='"": 17'):
    return onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{opsets}]> {graph}")


def session_options(config=None, fallback=False):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "0" if fallback else "1")
    for key, value in (config or {}).items():
        options.add_session_config_entry(key, str(value))
    return options


def open_session(model, config=None, fallback=False, settings=None, **provider_options):
    """`model` is a graph in ONNX's text form, a ModelProto, bytes or a Path."""
    if isinstance(model, str):
        model = model_of(model)
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    settings = settings or session_options(config, fallback)
    session = ort.InferenceSession(model, settings, providers=[(NAME, provider_options)])
    assert session.get_providers()[0] == NAME, "the session has moved to onnxruntime's CPU"
    return session


def run_and_count(model, inputs):
    """The outputs, how many pieces we ran, and the operators that onnxruntime's CPU ran."""
    with tempfile.TemporaryDirectory() as folder:
        settings = session_options(fallback=True)
        settings.enable_profiling = True
        settings.profile_file_prefix = f"{folder}/profile"
        session = open_session(model, settings=settings)
        outputs = session.run(None, inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    nodes = [node for node in nodes if not node["op_name"].startswith("Memcpy")]
    pieces = sum(node["provider"] == NAME for node in nodes)
    return outputs, pieces, Counter(node["op_name"] for node in nodes if node["provider"] == CPU)


def assert_outputs(found, *wanted):
    assert len(found) == len(wanted)
    for actual, expected in zip(found, wanted, strict=True):
        assert np.shape(actual) == np.shape(expected), (actual, expected)
        np.testing.assert_array_equal(actual, expected)
