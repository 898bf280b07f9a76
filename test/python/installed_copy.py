"""Checks the package in this Python's environment; tools/test_install.sh runs it.

With --alone it must hold the provider, and use no library of the system's but C's, C++'s and zlib.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import dynagraph as ort
import numpy

TESTS = Path(__file__).resolve().parents[1]
SHAPES = TESTS.parent / "examples" / "retinanet_shapes"
MODEL, DATA = SHAPES / "model.onnx", SHAPES / "test_data_set_0"
PICK = TESTS / "api" / "pick.onnx"
HELD = r"/\S*/lib(?:absl|protobuf|dnnl|gomp|OpenCL)\S*"


def drive(*words: object) -> str:
    """Returns the loader's log."""
    command = [Path(sys.prefix, "bin", "dynagraph-driver"), *words]
    env = {**os.environ, "LD_DEBUG": "libs"}
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stderr


def check_detections(session) -> None:
    outputs = session.run(None, {"images": ort.argument.load(DATA / "input_0.pb").numpy()})
    assert len(outputs) == 3
    for position, output in enumerate(outputs):
        expected = ort.argument.load(DATA / f"output_{position}.pb").numpy()
        numpy.testing.assert_allclose(output, expected, atol=1e-3, rtol=1e-3)


def check_standing_alone() -> None:
    import dynagraph.onnxruntime_ep
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    provider = dynagraph.onnxruntime_ep.register()
    check_detections(onnxruntime.InferenceSession(MODEL, options, [provider]))

    loaded = re.findall(HELD, Path("/proc/self/maps").read_text())
    loaded += re.findall(f"calling init: ({HELD})", drive("run", PICK, "--cpu"))
    assert any("dnnl" in path for path in loaded)
    outside = {path for path in loaded if not Path(path).resolve().is_relative_to(sys.prefix)}
    assert not outside, outside

    ort.parse_onnx(PICK).compile(ort.get_target("gpu:sm_90"))
    drive("compile", PICK, "--gpu", "--arch", "sm_90")


if __name__ == "__main__":
    ort.get_target("cpu")  # fails without oneDNN, where a session would fall back
    check_detections(ort.InferenceSession(MODEL, providers=["CPUExecutionProvider"]))
    drive("verify", MODEL, "--data", SHAPES, "--cpu")
    if "--alone" in sys.argv:
        check_standing_alone()
    print(f"{ort.__file__} finds the shapes")
