#!/usr/bin/env python3
"""Time a model on onnxruntime's CPU provider, and write the median as JSON."""

import argparse
import json
import statistics
import time
from pathlib import Path

import onnx
import onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data_set", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--iterations", type=int, required=True)
    parser.add_argument("--report", type=Path, required=True)
    args = parser.parse_args()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.log_severity_level = 3
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(args.model, options, providers)
    feed = {}
    for position, port in enumerate(session.get_inputs()):
        path = args.data_set / f"input_{position}.pb"
        feed[port.name] = onnx.numpy_helper.to_array(onnx.load_tensor(str(path)))

    times = []
    for _ in range(1 + args.iterations):
        start = time.perf_counter()
        session.run(None, feed)
        times.append(1e3 * (time.perf_counter() - start))
    version = f"onnxruntime {onnxruntime.__version__}"
    args.report.write_text(
        json.dumps({"median_ms": statistics.median(times[1:]), "version": version})
    )


if __name__ == "__main__":
    main()
