#!/usr/bin/env python3
"""Quantise the shapes detector to QDQ with onnxruntime's quantiser.

    quantize_shapes.py OUT_DIR

OUT_DIR gets the ONNX test layout: model.onnx, and the detector's inputs with onnxruntime's outputs
for the quantised model.
"""

import argparse
import logging
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper
from onnxruntime import quantization

SOURCE = Path(__file__).resolve().parents[2] / "examples" / "retinanet_shapes"
DATA_SETS = sorted(SOURCE.glob("test_data_set_*"))

Inputs = dict[str, NDArray[np.float32]]


def inputs_of(data_set: Path) -> Inputs:
    return {"images": numpy_helper.to_array(onnx.load_tensor(data_set / "input_0.pb"))}


class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, data_sets: list[Path]) -> None:
        self.remaining = map(inputs_of, data_sets)

    def get_next(self) -> Inputs | None:
        return next(self.remaining, None)


def quantize(file: Path) -> None:
    logging.disable(logging.WARNING)
    # The network is quantised; decoding boxes and choosing among them stays in float.
    quantization.quantize_static(
        SOURCE / "model.onnx",
        file,
        Calibration(DATA_SETS),
        quant_format=quantization.QuantFormat.QDQ,
        op_types_to_quantize=["Conv"],
        per_channel=True,
    )


def literal_session(model: Path) -> onnxruntime.InferenceSession:
    """Runs the graph as written. The integer kernels that it would fuse into vary by CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)

    quantize(out / "model.onnx")
    session = literal_session(out / "model.onnx")
    for source in DATA_SETS:
        data = out / source.name
        data.mkdir(exist_ok=True)
        shutil.copyfile(source / "input_0.pb", data / "input_0.pb")
        for position, array in enumerate(session.run(None, inputs_of(source))):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"output_{position}.pb")


if __name__ == "__main__":
    main()
