"""Check that each source of a unity build also compiles alone: compile_alone.py BUILD_DIR."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def checks_of(unit: dict[str, str]) -> list[list[str]]:
    """The first source of a unit has nothing before it, so the build has checked that one."""
    words = shlex.split(unit["command"])
    sources = re.findall(r'^#include "(.*)"$', Path(unit["file"]).read_text(), re.MULTILINE)
    return [[*words[: words.index("-o")], "-fsyntax-only", "-w", path] for path in sources[1:]]


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    units = [
        unit
        for unit in json.loads((build / "compile_commands.json").read_text())
        if "Unity" in Path(unit["file"]).parts and "nanobind" not in unit["file"]
    ]
    checks = [check for unit in units for check in checks_of(unit)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(passes, checks)).count(False)
    print(f"{len(checks) - failures} of {len(checks)} sources that the build joins compile alone")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
