"""The models that the tests run."""

from pathlib import Path
from typing import Any

import numpy
import onnx
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
SHAPES = ROOT / "examples" / "retinanet_shapes"
PICK = ROOT / "test" / "api" / "pick.onnx"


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
