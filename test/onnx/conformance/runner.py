"""Runs folders in ONNX's test layout through the run_models program."""

import argparse
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike

OK = "ok"
SKIPPED = 77

T = TypeVar("T")


def target_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("target", help="ref, cpu, sim or gpu")
    parser.add_argument("--program", type=Path, default=Path("build/bin/run_models"))
    return parser


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = target_parser(description)
    parser.add_argument(
        "words", nargs="*", help="run only the tests whose name contains one of these"
    )
    parser.add_argument(
        "--shard", type=int, nargs=2, default=(1, 1), metavar=("K", "N"), help="run part K of N"
    )
    return parser


def selected(tests: dict[str, T], options: argparse.Namespace) -> dict[str, T]:
    """A shard is a run of neighbours, since tests of one operator tend to need the same kernels."""
    names = [
        name for name in tests if not options.words or any(word in name for word in options.words)
    ]
    if not names:
        sys.exit(f"no test matches {options.words}")
    part, parts = options.shard
    return {
        name: tests[name]
        for name in names[(part - 1) * len(names) // parts : part * len(names) // parts]
    }


def write_data_set(
    folder: Path, number: int, inputs: Iterable[ArrayLike], outputs: Iterable[ArrayLike]
) -> None:
    data = folder / f"test_data_set_{number}"
    data.mkdir()
    for role, arrays in (("input", inputs), ("output", outputs)):
        for position, array in enumerate(arrays):
            tensor = onnx.numpy_helper.from_array(np.asarray(array))
            onnx.save_tensor(tensor, data / f"{role}_{position}.pb")


def outcomes(
    options: argparse.Namespace, folders: Sequence[Path], atol: float, rtol: float
) -> Iterator[str]:
    """For each folder, OK or what went wrong. One process runs them all, unless it crashes."""
    while folders:
        command = [options.program, options.target, str(atol), str(rtol), *folders]
        process = subprocess.run(
            command, stdout=subprocess.PIPE, text=True, errors="replace", check=False
        )
        if process.returncode == SKIPPED:
            print(f"SKIPPED: this machine has no '{options.target}' target")
        if process.returncode > 0:
            sys.exit(process.returncode)
        lines = process.stdout.splitlines()
        if process.returncode < 0:
            lines.append(f"crashed with signal {-process.returncode}")
        yield from lines
        folders = folders[len(lines) :]
