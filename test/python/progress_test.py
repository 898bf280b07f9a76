"""What a compile from Python shows on a terminal."""

import os
import pty
import select
import subprocess
import sys
import tempfile
import unittest

COMPILE = """import dynagraph
dynagraph.parse_onnx("test/api/pick.onnx").compile(dynagraph.get_target("sim"))"""


class ProgressTest(unittest.TestCase):
    def test_it_shows_the_time_left(self) -> None:
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        with tempfile.TemporaryDirectory() as cache:
            cold = {"DYNAGRAPH_CACHE_DIR": cache, "DYNAGRAPH_GPU_COMPILE_PARALLEL": "1"}
            command = [sys.executable, "-c", COMPILE]
            subprocess.run(command, env=os.environ | cold, stderr=terminal, check=True)
        shown = b""
        while select.select([screen], [], [], 0.2)[0]:
            shown += os.read(screen, 4096)
        self.assertRegex(shown, rb"Compiling kernels: 1 of \d+, about .*\d s left")


if __name__ == "__main__":
    unittest.main()
