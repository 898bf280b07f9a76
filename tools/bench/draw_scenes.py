#!/usr/bin/env python3
"""Draw scenes for retinanet_shapes: OUT_DIR/test_data_set_N/{input_0.npy,truth.npz}."""

import argparse
import random
from pathlib import Path

import numpy
import torch
import train_shapes
from torchvision.transforms.functional import to_tensor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("count", type=int)
    args = parser.parse_args()
    # Training used the seed 0.
    random.seed(1)
    torch.manual_seed(1)
    for number in range(args.count):
        image, truth = train_shapes.scene(random.randint(1, 5))
        folder = args.out_dir / f"test_data_set_{number}"
        folder.mkdir(parents=True, exist_ok=True)
        numpy.save(folder / "input_0.npy", to_tensor(image)[None].numpy())
        numpy.savez(folder / "truth.npz", boxes=truth["boxes"], labels=truth["labels"])


if __name__ == "__main__":
    main()
