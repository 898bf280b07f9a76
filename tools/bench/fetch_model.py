#!/usr/bin/env python3
"""Fetch a trained model from Hugging Face, and write it with inputs of a usual size.

Those that are not published as ONNX are exported, which needs torch, timm and transformers.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "test" / "models"))

from data_sets import Inputs, write_data_sets
from trained_models import EXPORTER, MODELS, download, export, images, phonemes, sentences

SPEECH = [1, *(code for sound in range(14, 34) for code in (0, sound)), 0, 2]
DATA_SETS: dict[str, list[Inputs]] = {
    "minilm": [sentences(1, 128)],
    "minilm_int8": [sentences(1, 128), sentences(1, 5)],
    "piper": [phonemes(SPEECH, 1)],
    "resnet18": [images(1, 224, 224)],
    "detr": [images(1, 320, 480)],
    "vit": [images(1, 224, 224)],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name", choices=DATA_SETS)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    file = options.folder / "model.onnx"
    model = MODELS[options.name.removesuffix("_int8")]
    published = "onnx/model_quantized.onnx" if options.name.endswith("_int8") else model.file
    if published:
        shutil.copyfile(download(model.repository, published), file)
    else:
        os.environ.setdefault(EXPORTER, sys.executable)
        export(model.repository, file)
    write_data_sets(file, DATA_SETS[options.name], options.folder)


if __name__ == "__main__":
    main()
