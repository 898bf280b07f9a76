"""The models that the tests run."""

from pathlib import Path
from typing import Any

import dynagraph
import numpy
import onnx
import onnx.parser
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
SHAPES = ROOT / "examples" / "retinanet_shapes"
PICK = ROOT / "test" / "api" / "pick.onnx"
COUNT = """g (int64 trips, float[2] x) => (float[2] y) {
  y = Loop(trips, "", x) <body = b (int64 i, bool go, float[2] a) => (bool on, float[2] z) {
    on = Identity(go) one = Constant<value_float = 1.0>() z = Add(a, one) }> }"""


def stored(name: str, data_set: int = 0) -> NDArray[Any]:
    path = SHAPES / f"test_data_set_{data_set}" / f"{name}.pb"
    return onnx.numpy_helper.to_array(onnx.load_tensor(str(path))).copy()


def assert_detections(outputs: Any, data_set: int = 0) -> None:
    """They equal onnxruntime's."""
    assert len(outputs) == 3
    for position, output in enumerate(outputs):
        actual, expected = numpy.asarray(output), stored(f"output_{position}", data_set)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        numpy.testing.assert_allclose(actual, expected, atol=1e-3, rtol=1e-3)


def model_of(graph: str) -> bytes:
    """From ONNX's text form, at opset 17."""
    header = '<ir_version: 8, opset_import: ["" : 17]>'
    return onnx.parser.parse_model(header + graph).SerializeToString()


def compiled_for(target: str, graph: str, **options: Any) -> dynagraph.program:
    program = dynagraph.parse_onnx(model_of(graph))
    program.compile(dynagraph.get_target(target), **options)
    return program
