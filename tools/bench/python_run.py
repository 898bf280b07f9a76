#!/usr/bin/env python3
"""Check and time a workload's first data set through our Python package, as PyTorch is timed."""

import argparse
from functools import partial
from pathlib import Path

import dynagraph
import numpy
import standby
import torch
from detection_metrics import read_array

# Those of `verify`.
FULL_TOLERANCE, HALF_TOLERANCE = 1e-3, 4e-2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="gpu")
    parser.add_argument("--fp16", action="store_true")
    standby.add_arguments(parser)
    args = parser.parse_args()

    program = dynagraph.parse_onnx(args.folder / "model.onnx")
    if args.fp16:
        dynagraph.quantize_fp16(program)
    program.compile(dynagraph.get_target(args.target))
    data = args.folder / "test_data_set_0"
    inputs = {
        name: torch.tensor(read_array(data / f"input_{position}"), device=args.device)
        for position, name in enumerate(program.get_parameter_names())
    }
    tolerance = HALF_TOLERANCE if args.fp16 else FULL_TOLERANCE
    passed = True
    for position, output in enumerate(program.run(inputs)):
        found, wanted = output.numpy(), read_array(data / f"output_{position}")
        passed &= found.shape == wanted.shape and numpy.allclose(
            found, wanted, tolerance, tolerance
        )
    variant = standby.Variant("dynagraph", {0: partial(program.run, inputs)})
    standby.Standby(args, [variant]).serve({"passed": passed})


if __name__ == "__main__":
    main()
