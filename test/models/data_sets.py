"""Writes inputs and expected outputs in ONNX's test layout."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[np.generic]
Inputs = dict[str, Array]


def write_data_set(folder: Path, inputs: Iterable[Array], outputs: Iterable[Array]) -> None:
    folder.mkdir(exist_ok=True)
    for role, arrays in (("input", inputs), ("output", outputs)):
        for position, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), folder / f"{role}_{position}.pb")


def write_data_sets(file: Path, data_sets: list[Inputs], folder: Path) -> None:
    """With onnxruntime's outputs."""
    session = onnxruntime.InferenceSession(file)
    for number, inputs in enumerate(data_sets):
        ordered = [inputs[port.name] for port in session.get_inputs()]
        write_data_set(folder / f"test_data_set_{number}", ordered, session.run(None, inputs))
