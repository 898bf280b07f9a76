"""Runs FOLDER/model.onnx on FOLDER/input_K.npy, and writes FOLDER/output_K.npy, .npz or .pb.

The word after the folder is "plain" or "optimized".
Without a folder it prints onnxruntime's version.
"""

import sys
from pathlib import Path
from typing import Any

import numpy
import onnxruntime

ERRORS_ONLY = 3
EMPTY_OPTIONAL_PROTO = b""
EMPTY_SEQUENCE_PROTO = b"\x10\x01"  # elem_type: TENSOR


def save(output: Any, stem: Path) -> None:
    if output is None:
        stem.with_suffix(".pb").write_bytes(EMPTY_OPTIONAL_PROTO)
    elif not isinstance(output, list):
        numpy.save(stem, output, allow_pickle=False)
    elif output:
        numpy.savez(stem, *output)
    else:
        stem.with_suffix(".pb").write_bytes(EMPTY_SEQUENCE_PROTO)


def run(folder: Path, optimized: bool) -> None:
    options = onnxruntime.SessionOptions()
    if not optimized:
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
        save(output, folder / f"output_{number}")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(onnxruntime.__version__)
    else:
        try:
            run(Path(sys.argv[1]), sys.argv[2] == "optimized")
        except Exception as error:
            sys.exit(str(error))
