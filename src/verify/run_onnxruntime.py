"""Runs FOLDER/model.onnx on FOLDER/input_K.npy, and writes FOLDER/output_K.npy.

Without a folder it prints onnxruntime's version.
"""

import sys
from pathlib import Path

import numpy
import onnxruntime

ERRORS_ONLY = 3


def run(folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = ERRORS_ONLY
    session = onnxruntime.InferenceSession(
        str(folder / "model.onnx"), options, providers=["CPUExecutionProvider"]
    )
    inputs = {
        port.name: numpy.load(folder / f"input_{number}.npy")
        for number, port in enumerate(session.get_inputs())
    }
    for number, output in enumerate(session.run(None, inputs)):
        numpy.save(folder / f"output_{number}.npy", output, allow_pickle=False)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(onnxruntime.__version__)
    else:
        try:
            run(Path(sys.argv[1]))
        except Exception as error:
            sys.exit(str(error))
