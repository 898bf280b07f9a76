#!/usr/bin/env python3
"""Check and time a workload's first data set through our Python package, as PyTorch is timed."""

import argparse
import random
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import dynagraph
import numpy
import standby
import torch
from detection_metrics import LEAST_SHARE, Array, Detections, matched_share, read_array

# Those of `verify`.
FULL_TOLERANCE, HALF_TOLERANCE = 1e-3, 4e-2
MOST_STRETCH = 40  # pixels


def is_right(outputs: list[Array], data: Path, args: argparse.Namespace) -> bool:
    if args.detections:
        found = Detections(outputs[0].astype(float), outputs[1].astype(float), outputs[2])
        return matched_share([found], [Detections.read(data)]) >= LEAST_SHARE
    tolerance = HALF_TOLERANCE if args.fp16 else FULL_TOLERANCE
    wanted = [read_array(data / f"output_{position}") for position in range(len(outputs))]
    return all(
        a.shape == b.shape and numpy.allclose(a, b, tolerance, tolerance)
        for a, b in zip(outputs, wanted, strict=True)
    )


def at_new_sizes(program: Any, inputs: Mapping[str, Any], runs: int) -> Callable[[], object]:
    """Each call has an image of another size, near that of the one given."""
    ((name, image),) = inputs.items()
    height, width = image.shape[-2:]
    changes = [change for change in range(-MOST_STRETCH, MOST_STRETCH + 1) if change != 0]
    sizes = random.Random(0).sample(
        [(height + a, width + b) for a, b in product(changes, changes)], runs
    )
    images = [torch.nn.functional.interpolate(image, size) for size in sizes]
    unseen = iter(images)
    return lambda: program.run({name: next(unseen)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--target", default="gpu")
    add("--fp16", action="store_true")
    add("--detections", action="store_true", help="compare the rows as a set")
    add("--numpy", action="store_true", help="also time it from and to NumPy's arrays")
    add("--new-sizes", action="store_true", help="also time images of sizes that come only once")
    standby.add_arguments(parser)
    args = parser.parse_args()

    program = dynagraph.parse_onnx(args.folder / "model.onnx")
    if args.fp16:
        dynagraph.quantize_fp16(program)
    program.compile(dynagraph.get_target(args.target))
    data = args.folder / "test_data_set_0"
    arrays = {
        name: read_array(data / f"input_{position}")
        for position, name in enumerate(program.get_parameter_names())
    }
    tensors = {name: torch.tensor(array, device=args.device) for name, array in arrays.items()}

    def through_numpy() -> list[Array]:
        return [output.numpy() for output in program.run(arrays)]

    runs: list[Callable[[], object]] = [partial(program.run, tensors)]
    passed = is_right([output.numpy() for output in program.run(tensors)], data, args)
    if args.numpy:
        passed &= is_right(through_numpy(), data, args)
        runs.append(through_numpy)
    if args.new_sizes:
        runs.append(at_new_sizes(program, tensors, args.repeats + standby.WARM_UPS))
    variant = standby.Variant("dynagraph", dict(enumerate(runs)))
    standby.Standby(args, [variant]).serve({"passed": bool(passed)})


if __name__ == "__main__":
    main()
