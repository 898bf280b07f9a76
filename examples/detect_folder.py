#!/usr/bin/env python3
"""Run a detector on a folder of images with Ray Data, one program for each GPU.

The model is as for detect.cpp, with a fixed input size. Needs ray[data] and pillow.
"""

import argparse
from pathlib import Path
from typing import Any

import dynagraph
import numpy
import ray


class Detector:
    """Lives in one worker, to which Ray shows only that worker's GPU."""

    def __init__(self, program: dynagraph.program, threads: int) -> None:
        self.program = program
        self.program.compile(dynagraph.get_target("auto"), threads=threads)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        planes = row["image"].transpose(2, 0, 1)[None] / numpy.float32(255)
        boxes, scores, labels = self.program.run({self.program.get_parameter_names()[0]: planes})
        found = {"boxes": boxes.tolist(), "scores": scores.tolist(), "labels": labels.tolist()}
        return {"path": row["path"], **found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, help="the default is one for each GPU, or else 2")
    parser.add_argument("--least-score", type=float, default=0.3)
    args = parser.parse_args()

    # The program travels to the workers by pickling, so they need no access to the model's file.
    program = dynagraph.parse_onnx(args.model)
    *_, height, width = next(iter(program.get_parameter_shapes().values())).lens()
    ray.init()
    gpus = int(ray.cluster_resources().get("GPU", 0))
    images = ray.data.read_images(
        str(args.folder.resolve()), size=(height, width), mode="RGB", include_paths=True
    )
    results = images.map(
        Detector,
        fn_constructor_args=(program, 1),
        compute=ray.data.ActorPoolStrategy(size=args.workers or gpus or 2),
        num_gpus=1 if gpus else 0,
        num_cpus=0,  # which leaves the cores of a small machine free to read the images
    )
    for row in results.iter_rows():
        pairs = zip(row["labels"], row["scores"], strict=True)
        found = [f"{label} ({score:.2f})" for label, score in pairs if score >= args.least_score]
        print(f"{row['path']}: {', '.join(found) or 'nothing'}")


if __name__ == "__main__":
    main()
