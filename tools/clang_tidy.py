"""Run clang-tidy on every file that a build compiles: clang_tidy.py BUILD_DIR."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Clang cannot read the headers that GCC has precompiled.
PRECOMPILED = re.compile(r" -Winvalid-pch -include \S*cmake_pch\.hxx")


def is_ours(file: Path, build: Path) -> bool:
    """Of the generated files, only those that join a folder's sources hold our code."""
    return "Unity" in file.parts if file.is_relative_to(build) else file.is_relative_to(ROOT)


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    commands = json.loads((build / "compile_commands.json").read_text())
    ours = {c["file"]: c for c in commands if is_ours(Path(c["file"]), build)}
    for command in ours.values():
        command["command"] = PRECOMPILED.sub("", command["command"])

    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(ours.values())))

        def passes(file: str) -> bool:
            arguments = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
            done = subprocess.run(
                [*arguments, "-p", database, file], capture_output=True, text=True
            )
            if done.returncode != 0:
                print(done.stdout or done.stderr, flush=True)
            return done.returncode == 0

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            failures = list(pool.map(passes, ours)).count(False)
    print(f"clang-tidy: {len(ours) - failures} of {len(ours)} files are clean")
    return 1 if failures or not ours else 0


if __name__ == "__main__":
    sys.exit(main())
