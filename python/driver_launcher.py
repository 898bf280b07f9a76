#!python
"""Installed as dynagraph-driver. It starts the program of that name in the package."""

import os
import signal
import sys
from importlib.metadata import distribution
from importlib.util import find_spec

# `verify` compares with this environment's onnxruntime, whether or not the environment is active.
if find_spec("onnxruntime"):
    os.environ.setdefault("DYNAGRAPH_PYTHON", sys.executable)
# Python ignores these, and the driver would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
# The loader knows a program by its first argument, and NVIDIA's wheels are sought from there.
driver = str(distribution("dynagraph").locate_file("dynagraph/dynagraph-driver"))
os.execv(driver, [driver, *sys.argv[1:]])
