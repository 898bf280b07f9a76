"""Verifies what export_attention.py wrote, and that attention is found in each export.

attention_exports.tar.xz holds that script's output. The forms that return their weights need the
scores stored, so in those it must not be found.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def passes(driver: Path, folder: Path, flags: list[str]) -> bool:
    ran = subprocess.run(
        [driver, "verify", folder / "model.onnx", "--data", folder, *flags],
        capture_output=True,
        text=True,
        env={**os.environ, "DYNAGRAPH_TRACE_PASSES": "1"},
    )
    last_pass = ran.stderr.rpartition("after the pass finish")[2]
    found = " = attention" in last_pass
    passed = ran.returncode == 0 and found != ("weights" in folder.name)
    print(folder.name, *flags, "with attention" if found else "without attention", flush=True)
    if not passed:
        print(f"{last_pass}{ran.stdout}FAILED", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["cpu", "sim", "gpu"], default="cpu")
    parser.add_argument("--exports", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--driver", type=Path, default=Path("build/bin/dynagraph-driver"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(__file__).with_name("attention_exports.tar.xz")
        subprocess.run(["tar", "-xf", archive, "-C", scratch], check=True)
        results = [
            passes(options.driver, folder, [f"--{options.target}", *precision])
            for pattern in options.exports
            for folder in sorted(Path(scratch).glob(pattern))
            for precision in ([], ["--fp16"])
        ]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
