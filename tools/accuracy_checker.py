#!/usr/bin/env python3
"""Compares all the outputs of a model on dynagraph with onnxruntime's, on seeded inputs.

It takes the flags of MIGraphX's script of this name. The exit status is 1 if the outputs differ,
and 2 if either side could not run.
"""

import argparse
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

BUILT_DRIVER = Path(__file__).resolve().parents[1] / "build" / "bin" / "dynagraph-driver"
LOG_ALL, LOG_ERRORS = 0, 3


class NoVerdictError(Exception):
    """One side could not run."""


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--onnx", required=True, type=Path, help="the model")
    add("--provider", default="CPUExecutionProvider", help="onnxruntime's execution provider")
    add("--target", choices=["gpu", "cpu", "ref", "sim"], help="default: the GPU if there is one")
    add("--batch", type=int, default=1, help="the size of unknown dimensions")
    add("--input-dim", action="append", default=[], metavar="NAME:1,3,224,224", help="may repeat")
    add("--tolerance", type=float, default=1e-3, help="both absolute and relative")
    add("--ort-disable-affinity", type=int, default=0, metavar="N", help="N threads, not pinned")
    add("--driver", default=shutil.which(BUILT_DRIVER) or BUILT_DRIVER.name, help="its path")
    for name, meaning in {
        "--fill0": "all inputs are 0",
        "--fill1": "all inputs are 1",
        "--fp16": "run dynagraph in mixed precision",
        "--argmax": "compare only the place of each output's largest value",
        "--verbose": "print the values that differ",
        "--show-test-data": "print the inputs",
        "--ort-run": "run onnxruntime alone",
        "--ort-logging": "print onnxruntime's log",
        "--exhaustive_tune": "time every solver",
        "--disable-offload-copy": "has nothing to do",
        "--disable-fast-math": "with --fp16: use no approximate functions",
    }.items():
        add(name, action="store_true", help=meaning)
    return parser.parse_args()


def open_session(flags: argparse.Namespace) -> Any:
    if flags.provider not in onnxruntime.get_available_providers():
        raise NoVerdictError(f"onnxruntime has only {onnxruntime.get_available_providers()}")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = LOG_ALL if flags.ort_logging else LOG_ERRORS
    options.intra_op_num_threads = flags.ort_disable_affinity
    return onnxruntime.InferenceSession(str(flags.onnx), options, providers=[flags.provider])


def drive(flags: argparse.Namespace, names: list[str], folder: Path) -> None:
    """Has the driver make the inputs, which it fits to their use, and run the model."""
    words = [flags.driver, "run", flags.onnx.resolve(), "--batch", flags.batch]
    words += ["--save-inputs", folder, "--save-outputs", folder]
    words += [f"--{flags.target}"] * bool(flags.target)
    words += ["--fp16"] * flags.fp16 + ["--exhaustive-tune"] * flags.exhaustive_tune
    words += ["--disable-fast-math"] * flags.disable_fast_math
    for shape in flags.input_dim:
        name, _, sizes = shape.rpartition(":")
        words += ["--input-dim", f"@{name}", *sizes.split(",")]
    for fill in ("fill0", "fill1"):
        words += [f"--{fill}={name}" for name in names if getattr(flags, fill)]
    done = subprocess.run([str(word) for word in words], stdout=subprocess.DEVNULL)
    has_inputs = (folder / "input_0.npy").exists()
    if done.returncode != 0 and not (flags.ort_run and has_inputs):
        raise NoVerdictError(f"dynagraph failed with status {done.returncode}")


def load(folder: Path, role: str, names: list[str]) -> Arrays:
    return {name: numpy.load(folder / f"{role}_{k}.npy") for k, name in enumerate(names)}


def difference(actual: NDArray[Any], expected: NDArray[Any], flags: argparse.Namespace) -> str:
    """Empty if they agree."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, but {expected.dtype}{expected.shape} was expected"
    if flags.argmax and actual.size > 0:
        places = actual.argmax(), expected.argmax()
        return "" if places[0] == places[1] else "the largest is at {}, not {}".format(*places)
    if actual.dtype.kind == "f":
        off = ~numpy.isclose(actual, expected, flags.tolerance, flags.tolerance, equal_nan=True)
    else:
        off = actual != expected
    if not off.any():
        return ""
    values = f"\n  dynagraph:   {actual[off]}\n  onnxruntime: {expected[off]}" * flags.verbose
    return f"{off.sum()} of {off.size} values are off{values}"


def check(flags: argparse.Namespace, folder: Path) -> bool:
    session = open_session(flags)
    names = [port.name for port in session.get_inputs()]
    drive(flags, names, folder)
    inputs = load(folder, "input", names)
    if flags.show_test_data:
        print(inputs)
    names = [port.name for port in session.get_outputs()]
    expected = dict(zip(names, session.run(None, inputs), strict=True))
    if flags.ort_run:
        print(expected if flags.verbose else "onnxruntime ran the model")
        return True
    actual = load(folder, "output", names)
    found = {name: difference(actual[name], expected[name], flags) for name in names}
    for name, text in found.items():
        print(f"{name}: {text or 'ok'}")
    if not any(array.size for array in expected.values()):
        print("All the outputs are empty, so this proves little.")
    passed = not any(found.values())
    print(
        "PASSED: dynagraph meets tolerance"
        if passed
        else "FAILED: dynagraph is not within tolerance"
    )
    return passed


def check_or_explain(flags: argparse.Namespace, folder: Path) -> int:
    try:
        return 0 if check(flags, folder) else 1
    except Exception as error:  # onnxruntime's errors have no base class of their own
        print(f"No comparison was made: {error}", file=sys.stderr)
        return 2


def main() -> int:
    flags = parse_flags()
    # In a process of its own, onnxruntime can crash without that looking like a verdict.
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder, pool:
        try:
            return pool.submit(check_or_explain, flags, Path(folder)).result()
        except BrokenProcessPool:
            print("No comparison was made: onnxruntime crashed", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
