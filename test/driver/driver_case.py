"""What the driver's tests share."""

import json
import os
import subprocess
import tempfile
import unittest
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy
import onnx.parser
from numpy.typing import ArrayLike, NDArray

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DYNAGRAPH_BUILD", ROOT / "build"))
DRIVER = BUILD / "bin" / "dynagraph-driver"
SHAPES = ROOT / "examples" / "retinanet_shapes"
PICK = ROOT / "test" / "api" / "pick.onnx"


class DriverCase(unittest.TestCase):
    """Each test runs its commands in an empty folder."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def execute(self, *words: object, status: int = 0, env: Mapping[str, str] | None = None) -> str:
        """Returns the standard output, and keeps the other in `self.errors`."""
        done = subprocess.run(
            [str(word) for word in words],
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            errors="replace",
        )
        self.errors = done.stderr
        self.assertEqual(done.returncode, status, f"{words}\n{done.stdout}\n{done.stderr}")
        return done.stdout

    def drive(self, *words: object, status: int = 0, env: Mapping[str, str] | None = None) -> str:
        return self.execute(DRIVER, *words, status=status, env=env)

    def assert_refused(self, cause: str, *words: object) -> None:
        self.drive(*words, status=2)
        self.assertIn(cause, self.errors)

    def report(self, *words: object, status: int = 0) -> Any:
        self.drive(*words, "--report", "report.json", status=status)
        return json.loads((self.folder / "report.json").read_text())

    def outputs(self, *words: object) -> list[NDArray[Any]]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.drive("run", *words, "--save-outputs", folder)
        return [numpy.load(path) for path in sorted(folder.glob("output_*.npy"))]

    def model(self, graph: str, opset: int = 17) -> Path:
        """From ONNX's text form."""
        path = self.folder / "model.onnx"
        header = f'<ir_version: 8, opset_import: ["" : {opset}]>'
        onnx.save(onnx.parser.parse_model(header + graph), path)
        return path

    def array(self, name: str, values: ArrayLike, dtype: str = "float32") -> Path:
        path = self.folder / f"{name}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        numpy.save(path, numpy.asarray(values, dtype))
        return path
