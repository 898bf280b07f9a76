#!/usr/bin/env python3
"""Check and time a detector's first data set through onnxruntime, with our provider.

Inputs and outputs are bound in device memory, as the driver has them. onnxruntime's Python package
can bind only NVIDIA's; on other GPUs they are the host's.
"""

import argparse
import os
from pathlib import Path

import onnxruntime
import standby
from detection_metrics import LEAST_SHARE, Detections, matched_share, read_array
from dynagraph import onnxruntime_ep
from onnxruntime import OrtValue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="gpu")
    parser.add_argument("--fp16", action="store_true")
    standby.add_arguments(parser)
    args = parser.parse_args()

    if args.target != "gpu":
        os.environ["DYNAGRAPH_PROVIDER_DEVICES"] = "sim:sm_90" if args.target == "sim" else "cpu"
    name = onnxruntime_ep.register()
    settings = onnxruntime.SessionOptions()
    settings.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options = {"target": args.target, "precision": "fp16" if args.fp16 else "fp32"}
    session = onnxruntime.InferenceSession(args.folder / "model.onnx", settings, [(name, options)])

    hardware = next(found.device for found in onnxruntime.get_ep_devices() if found.ep_name == name)
    place = "cuda" if hardware.vendor == "NVIDIA" else "cpu"
    data = args.folder / "test_data_set_0"
    binding = session.io_binding()
    for position, port in enumerate(session.get_inputs()):
        array = read_array(data / f"input_{position}")
        value = OrtValue.ortvalue_from_numpy(array)
        if place != "cpu":
            on_host = value
            value = OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype.type, place)
            onnxruntime.copy_tensors([on_host], [value])
        binding.bind_ortvalue_input(port.name, value)
    outputs = [port.name for port in session.get_outputs()]

    def run() -> None:
        # Their sizes depend on the image, so each run needs new ones.
        for output in outputs:
            binding.bind_output(output, place)
        session.run_with_iobinding(binding)

    run()
    boxes, scores, labels = binding.copy_outputs_to_cpu()[:3]
    found = Detections(boxes.astype(float), scores.astype(float), labels)
    passed = matched_share([found], [Detections.read(data)]) >= LEAST_SHARE
    standby.Standby(args, [standby.Variant("dynagraph", {0: run})]).serve({"passed": passed})


if __name__ == "__main__":
    main()
