"""Writes a workload in ONNX's test layout, with onnxruntime's CPU outputs."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import warnings
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnxruntime import quantization

from .workload import Workload


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, workload: Workload) -> None:
        self.feeds = iter([{workload.inputs[0]: workload.data_sets[0][0][:3].numpy()}])

    def get_next(self) -> object:
        return next(self.feeds, None)


@torch.no_grad()
def write_model(workload: Workload, path: Path) -> None:
    if workload.written:
        onnx.save(workload.written(), path, save_as_external_data=True, location="weights.bin")
        return
    axes = {name: dict(free) for name, free in workload.free_axes.items()}
    if workload.as_mlperf:
        axes |= {name: {0: "num_detections"} for name in workload.outputs if name != "logits"}
    older = {"do_constant_folding": not workload.as_mlperf, "dynamic_axes": axes}
    newer = {"external_data": False, "verbose": False}
    torch.backends.mha.set_fastpath_enabled(False)  # the exporter cannot read the fused layer
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            torch.jit.script(workload.module) if workload.scripted else workload.module,
            workload.data_sets[workload.traced_on],
            path,
            dynamo=workload.dynamo,
            opset_version=workload.opset,
            input_names=list(workload.inputs),
            output_names=list(workload.outputs),
            **(newer if workload.dynamo else older),
        )
    if workload.int8:
        symmetric = {"ActivationSymmetric": True}
        quantization.quantize_static(
            path, path, Calibration(workload), per_channel=True, extra_options=symmetric
        )


def reference_session(workload: Workload, path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if workload.int8:
        # Its fused integer kernels saturate on some processors.
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def export(workload: Workload, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_model(workload, folder / "model.onnx")
    session = reference_session(workload, folder / "model.onnx")
    for number, tensors in enumerate(workload.data_sets):
        feed = {name: x.numpy() for name, x in zip(workload.inputs, tensors, strict=True)}
        results = dict(zip(workload.outputs, session.run(None, feed), strict=True))
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir(exist_ok=True)
        for role, arrays in (("input", feed), ("output", results)):
            for position, (name, array) in enumerate(arrays.items()):
                tensor = onnx.numpy_helper.from_array(array, name)
                onnx.save_tensor(tensor, data_set / f"{role}_{position}.pb")
        print(folder.name, number, {name: y.shape for name, y in results.items()}, flush=True)
