#!/usr/bin/env python3
"""Run test/spellings on a GPU target: each must be right and small, with no wait for the host."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_LAUNCHES = 8
MOST_BYTES_PER_INPUT_BYTE = 3.5


def passes(driver: Path, folder: Path, target: str) -> bool:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        command = [
            str(driver),
            "verify",
            f"{folder}/model.onnx",
            f"--{target}",
            "--data",
            str(folder),
        ]
        ran = subprocess.run([*command, "--report", file.name], capture_output=True, text=True)
        if ran.returncode != 0:
            print(f"{folder.name}:\n{ran.stdout}{ran.stderr}")
            return False
        report = json.loads(Path(file.name).read_text())
    launches, waits, size = (report[k] for k in ("kernel_launches", "host_syncs", "device_bytes"))
    print(f"{folder.name}: {launches} launches, {waits} waits, {size} bytes", flush=True)
    inputs = sum(file.stat().st_size for file in folder.glob("test_data_set_0/input_*.pb"))
    is_small = launches <= MOST_LAUNCHES and size <= MOST_BYTES_PER_INPUT_BYTE * inputs
    return bool(waits == 0 and is_small)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["sim", "gpu"], default="sim")
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    options = parser.parse_args()
    folders = sorted(Path("test/spellings").iterdir())
    results = [passes(options.driver, folder, options.target) for folder in folders]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
