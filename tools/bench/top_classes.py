"""Check that an ImageNet classifier keeps onnxruntime's top class on photographs.

It runs under --fp16, --int8 or --fp8; the last two are calibrated on the same photographs.
test/models/export_trained.py exports such a model, for example timm/resnet18.a1_in1k.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy
import onnxruntime
import skimage.data
import skimage.transform
from numpy.typing import NDArray

PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def views() -> Iterator[NDArray[numpy.float32]]:
    """Each photograph whole and cropped, as it is and mirrored."""
    for name in PHOTOGRAPHS:
        image = getattr(skimage.data, name)()
        for margin in (0, 60):
            crop = image[margin : image.shape[0] - margin, margin : image.shape[1] - margin]
            scaled = (skimage.transform.resize(crop, (224, 224)) - MEAN) / DEVIATION
            for view in (scaled, scaled[:, ::-1]):
                yield view.transpose(2, 0, 1).astype(numpy.float32)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    parser.add_argument("--target", choices=["gpu", "cpu", "sim"], default="gpu")
    parser.add_argument("--precision", choices=["fp16", "int8", "fp8"], default="fp16")
    options = parser.parse_args()

    images = numpy.stack(list(views()))
    session = onnxruntime.InferenceSession(options.model)
    name = session.get_inputs()[0].name
    expected = session.run(None, {name: images})[0].argmax(axis=1)
    with tempfile.TemporaryDirectory() as folder:
        numpy.save(Path(folder, "input_0.npy"), images)
        run = [
            options.driver,
            "run",
            options.model,
            f"--{options.target}",
            f"--{options.precision}",
        ]
        if options.precision != "fp16":
            run += ["--calibration", folder]
        files = ["--data", folder, "--save-outputs", folder]
        subprocess.run([*run, *files], check=True, stdout=subprocess.DEVNULL)
        found = numpy.load(Path(folder, "output_0.npy")).argmax(axis=1)
    kept = int((found == expected).sum())
    print(f"{kept} of {len(images)} views keep their top class: {found.tolist()}")
    return 0 if kept == len(images) else 1


if __name__ == "__main__":
    sys.exit(main())
