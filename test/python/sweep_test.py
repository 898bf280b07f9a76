"""The benchmark's operator sweep. No time is judged here."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SWEEP = Path(__file__).resolve().parents[2] / "tools" / "bench" / "sweep.py"


def sweep(*words):
    command = [sys.executable, SWEEP, "--turns", "1", "--seconds", "0", *words]
    return subprocess.run(command, capture_output=True, text=True)


class SweepTest(unittest.TestCase):
    def test_every_row_agrees_with_onnxruntime(self):
        with tempfile.TemporaryDirectory() as folder:
            done = sweep("--threads", "2", "--report", f"{folder}/rows.json")
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            rows = json.loads(Path(folder, "rows.json").read_text())
        self.assertGreater(len(rows), 100)
        self.assertEqual([row["name"] for row in rows if not row["right"]], [])
        self.assertIn(f"The geometric mean of {len(rows)} ratios", done.stdout)

    def test_a_pattern_that_matches_nothing_gets_the_families(self):
        done = sweep("absent")
        self.assertEqual(done.returncode, 2)
        self.assertIn("pooling", done.stderr)


if __name__ == "__main__":
    unittest.main()
