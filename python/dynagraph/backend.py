"""dynagraph as an `onnx.backend`. The device CUDA stands for any GPU."""

from collections.abc import Mapping
from typing import Any

import numpy
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._arguments import get_target
from ._core import DeviceError, InputError
from ._session import InferenceSession


class DynagraphRep(BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes one array, a list in the order of the graph's inputs, or a mapping by name."""
        names = [port.name for port in self._session.get_inputs()]
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) != len(names):
                raise InputError(f"the model takes {len(names)} inputs, not {len(values)}")
            inputs = dict(zip(names, values, strict=True))
        outputs = namedtupledict("Outputs", [port.name for port in self._session.get_outputs()])
        return outputs(*self._session.run(None, inputs))


class DynagraphBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        kind, _, number = device.partition(":")
        try:
            return kind == "CPU" or (kind == "CUDA" and bool(get_target(f"gpu:{number or 0}")))
        except DeviceError:
            return False

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> DynagraphRep:
        if not cls.supports_device(device):
            raise DeviceError(f"there is no device {device}")
        kind, _, number = device.partition(":")
        provider = (f"{kind}ExecutionProvider", {"device_id": number or 0})
        return DynagraphRep(InferenceSession(model.SerializeToString(), providers=[provider]))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` chooses the opset; the default is the newest."""
        arrays = dict(zip(filter(None, node.input), map(numpy.asarray, inputs), strict=True))
        ports = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
            )
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opset = onnx.helper.make_opsetid(
            node.domain, kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        )
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", ports, outputs), opset_imports=[opset]
        )
        return cls.prepare(onnx.shape_inference.infer_shapes(model), device).run(arrays)


is_compatible = DynagraphBackend.is_compatible
prepare = DynagraphBackend.prepare
run_model = DynagraphBackend.run_model
run_node = DynagraphBackend.run_node
supports_device = DynagraphBackend.supports_device
