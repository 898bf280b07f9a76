"""Checks that trained models stay accurate under --int8.

The shapes detector must keep 99% of its mAP on drawn scenes, and timm/resnet18.a1_in1k its top
class on photographs. tools/bench has the longer forms of both.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from trained_models import SKIPPED, Unavailable, export

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tools" / "bench"))
from detection_metrics import Detections, mean_average_precision  # noqa: E402

SHAPES = ROOT / "examples" / "retinanet_shapes"
SIZE, SCENES = 160, 60
# scikit-image's chelsea (Stefan van der Walt, CC0), coffee (Rachel Michetti, CC0) and rocket
# (SpaceX, public domain), at 160 x 160.
PHOTOGRAPHS = Path(__file__).with_name("photographs.npz")
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def outline(label: int, side: int) -> NDArray[np.bool_]:
    """A disc, a ring, a square, a triangle or a cross."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, side)] * 2, indexing="ij")
    radius = np.hypot(x, y)
    return (
        radius <= 1,
        abs(radius - 0.8) <= 0.2,
        radius >= 0,
        2 * abs(x) <= y + 1,
        np.minimum(abs(x), abs(y)) <= 0.2,
    )[label]


def draw_scene(random: np.random.Generator, folder: Path) -> Detections:
    """One shape in each quarter."""
    image = random.uniform(0.1, 0.4, (3, 1, 1)) * np.ones((SIZE, SIZE))
    boxes, labels = [], random.integers(5, size=4)
    for quarter, label in enumerate(labels):
        side = int(random.integers(28, 64))
        top, left = random.integers(SIZE // 2 - side, size=2) + SIZE // 2 * np.array(
            divmod(quarter, 2)
        )
        colour = random.permutation([random.uniform(0, 0.35), random.uniform(), 1])
        image[:, top : top + side, left : left + side][:, outline(label, side)] = colour[:, None]
        boxes.append([left, top, left + side - 1, top + side - 1])
    folder.mkdir(parents=True)
    np.save(folder / "input_0.npy", image[None].astype(np.float32))
    return Detections(np.array(boxes), np.ones(len(labels)), labels)


def run(command: list[object], folder: Path, calibration: Path | None) -> Path:
    """On the data sets in folder/data. Gives the folder of the outputs."""
    out = folder / ("int8" if calibration else "fp32")
    flags = ["--int8", "--calibration", calibration] if calibration else []
    words = [*command, *flags, "--data", folder / "data", "--save-outputs", out]
    subprocess.run([str(word) for word in words], check=True, stdout=subprocess.DEVNULL)
    return out


def check_shapes(command: list[object], folder: Path) -> bool:
    random = np.random.default_rng(0)
    names = [f"test_data_set_{number}" for number in range(SCENES)]
    truth = [draw_scene(random, folder / "data" / name) for name in names]

    def precision(calibration: Path | None) -> float:
        out = run([*command, SHAPES / "model.onnx"], folder, calibration)
        return mean_average_precision([Detections.read(out / name) for name in names], truth)

    full, quantized = precision(None), precision(SHAPES)
    print(f"mAP {quantized:.4f} in int8, {full:.4f} in fp32")
    return full > 0.8 and quantized >= 0.99 * full


def check_resnet18(command: list[object], folder: Path) -> bool:
    command = [*command, export("timm/resnet18.a1_in1k", folder / "model.onnx")]
    images = ((np.load(PHOTOGRAPHS)["images"] / 255 - MEAN) / DEVIATION).transpose(0, 3, 1, 2)
    for name, views in (("data", images), ("mirrored", images[..., ::-1])):
        (folder / name).mkdir()
        np.save(folder / name / "input_0.npy", np.ascontiguousarray(views, np.float32))
    full, quantized = (
        np.load(run(command, folder, calibration) / "output_0.npy")
        for calibration in (None, folder / "mirrored")
    )
    print(f"top classes {quantized.argmax(1)} in int8, {full.argmax(1)} in fp32")
    return bool((full.argmax(1) == quantized.argmax(1)).all() and (full != quantized).any())


CHECKS = {"shapes": check_shapes, "resnet18": check_resnet18}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=CHECKS)
    parser.add_argument("--target", choices=["ref", "cpu", "sim", "gpu"], default="cpu")
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            command = [options.driver, "run", f"--{options.target}"]
            return 0 if CHECKS[options.model](command, Path(scratch)) else 1
        except Unavailable as reason:
            print(f"SKIPPED, {reason}")
            return SKIPPED


if __name__ == "__main__":
    sys.exit(main())
