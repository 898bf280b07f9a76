"""Fetches trained models from Hugging Face by name, and verifies them against onnxruntime.

Each is compiled once for each target, and runs inputs of several sizes. Those that are not
published as ONNX are exported by the Python that EXPORTER_PYTHON names, which needs torch, onnx,
timm and transformers. tools/test.sh installs one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
import numpy as np
from data_sets import Inputs, write_data_sets
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

SKIPPED = 77
EXPORTER = "EXPORTER_PYTHON"


class Unavailable(Exception):
    """This machine cannot get the model."""


def sentences(batch: int, length: int) -> Inputs:
    """Each sentence is one token shorter than the one before it, and padded."""
    random = np.random.default_rng(length)
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }


def phonemes(ids: list[int], length_scale: float) -> Inputs:
    """Both noise scales are 0. How long the speech is depends on the phonemes."""
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, length_scale, 0], np.float32),
    }


def images(batch: int, height: int, width: int) -> Inputs:
    return {
        "images": np.random.default_rng(width).standard_normal(
            (batch, 3, height, width), np.float32
        )
    }


@dataclass(frozen=True)
class Model:
    repository: str
    file: str | None  # None if the model has to be exported
    data_sets: Callable[[], list[Inputs]]


MODELS = {
    "minilm": Model(
        "Xenova/all-MiniLM-L6-v2",
        "onnx/model.onnx",
        lambda: [sentences(1, 5), sentences(3, 9), sentences(2, 2)],
    ),
    "piper": Model(
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        lambda: [phonemes([1, 0, 20, 0, 14, 0, 2], 0.5), phonemes([1, 0, 27, 0, 2], 0.3)],
    ),
    "resnet18": Model(
        "timm/resnet18.a1_in1k", None, lambda: [images(1, 64, 64), images(2, 40, 56)]
    ),
    "detr": Model("facebook/detr-resnet-50", None, lambda: [images(1, 64, 96), images(1, 33, 64)]),
    "vit": Model("google/vit-base-patch16-224", None, lambda: [images(1, 224, 224)]),
    "minilm_exported": Model(
        "sentence-transformers/all-MiniLM-L6-v2", None, lambda: [sentences(1, 5), sentences(3, 9)]
    ),
}


def download(repository: str, file: str) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise Unavailable(f"cannot download {repository}: {error}") from error


def export(repository: str, file: Path) -> Path:
    exporter = os.environ.get(EXPORTER)
    if not exporter:
        raise Unavailable(
            f"{EXPORTER} is not set to a Python with torch, onnx, timm and transformers"
        )
    # Being offline is then a skip, and any failure of the export a real one.
    download(repository, "model.safetensors")
    script = Path(__file__).with_name("export_trained.py")
    subprocess.run([exporter, "-W", "ignore", script, repository, file], check=True)
    return file


def verify(model: Model, folder: Path, driver: Path, targets: list[str]) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    file = (
        download(model.repository, model.file)
        if model.file
        else export(model.repository, folder / "model.onnx")
    )
    write_data_sets(file, model.data_sets(), folder)
    runs = [
        subprocess.run([driver, "verify", file, f"--{target}", "--data", folder])
        for target in targets
    ]
    return all(run.returncode == 0 for run in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--targets", nargs="+", choices=["ref", "cpu", "sim", "gpu"], default=["ref", "sim"]
    )
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to leave the exports and the data sets"
    )
    options = parser.parse_args()

    failed = skipped = False
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.models:
            try:
                passed = verify(
                    MODELS[name],
                    Path(options.keep or scratch, name),
                    options.driver,
                    options.targets,
                )
                print(f"{name}: {'passed' if passed else 'FAILED'}", flush=True)
                failed |= not passed
            except Unavailable as reason:
                print(f"{name}: SKIPPED, {reason}", flush=True)
                skipped = True
    return 1 if failed else SKIPPED if skipped else 0


if __name__ == "__main__":
    sys.exit(main())
