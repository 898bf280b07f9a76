"""onnxruntime's InferenceSession, over a program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from . import _core
from ._arguments import argument
from ._core import InputError, shape, target
from ._initializers import added_initializers
from ._programs import Output, Path, parse_onnx
from ._providers import Provider, choose_provider
from ._session_options import read_session_options, under_run_options
from ._values import Value, map_tensors

# Element types have the same stem in ONNX, NumPy and here, but for these.
_ONNX_TYPES = {"half": "float16", "bf16": "bfloat16"}
_NUMPY_TYPES = {"float16": "half", "bfloat16": "bf16", "float32": "float", "float64": "double"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(port: _core.port) -> NodeArg:
    stem = port.layout.type_string().removesuffix("_type")
    kind = f"tensor({_ONNX_TYPES.get(stem, stem)})"
    sizes = [size.min if size.is_fixed() else size.name or None for size in port.layout.dyn_dims()]
    if port.is_sequence:
        kind, sizes = f"seq({kind})", []
    return NodeArg(port.name, f"optional({kind})" if port.is_optional else kind, sizes)


def _borrow(device_type: str, element_type: Any, sizes: Sequence[int], address: int) -> argument:
    if isinstance(element_type, int):
        from onnx.helper import tensor_dtype_to_np_dtype

        element_type = tensor_dtype_to_np_dtype(element_type)
    name = numpy.dtype(element_type).name
    layout = shape(_NUMPY_TYPES.get(name, name), list(sizes))
    return argument._at(layout, address, device_type != "cpu")


class IOBinding:
    """Inputs and outputs that stay where they lie, for `run_with_iobinding`."""

    def __init__(self, where: target) -> None:
        self._target = where
        self._inputs: dict[str, Any] = {}
        # For each output, the caller's memory, or else whether it is wanted on the device.
        self._destinations: dict[str, argument | bool] = {}
        self._outputs: list[Output] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._check_device(device_type, device_id)
        self._inputs[name] = _borrow(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        """Takes anything that `run` takes, or an OrtValue."""
        self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With `buffer_ptr`, the result is copied there, and must have exactly that shape."""
        self._check_device(device_type, device_id)
        if buffer_ptr is None:
            self._destinations[name] = device_type != "cpu"
        elif element_type is None or shape is None:
            raise InputError("buffer_ptr needs element_type and shape")
        else:
            self._destinations[name] = _borrow(device_type, element_type, shape, buffer_ptr)

    def get_outputs(self) -> list[Output]:
        return list(self._outputs)

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [map_tensors(numpy.array, output) for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the GPU."""
        self._target.synchronize()

    def synchronize_outputs(self) -> None:
        """Waits for all work on the GPU."""
        self._target.synchronize()

    def _check_device(self, device_type: str, device_id: int) -> None:
        on_gpu = self._target.backend in ("cuda", "hip")
        if device_type != "cpu" and not (on_gpu and device_id == self._target.ordinal):
            raise InputError(
                f"the session runs on {self._target}, not on {device_type}:{device_id}"
            )

    def _wants_device(self) -> bool:
        return any(
            d.on_device() if isinstance(d, argument) else d for d in self._destinations.values()
        )

    def _deliver(self, result: Value, destination: argument | bool) -> Output:
        if isinstance(destination, argument):
            if not isinstance(result, argument):
                raise InputError("only a tensor can be copied to buffer_ptr")
            _core.copy(self._target, result._handle, destination._handle)
            return argument._on(self._target, destination._handle)
        if destination:
            return result
        return map_tensors(lambda x: argument(_core.to_host(self._target, x._handle)), result)


class InferenceSession:
    """Stands in for onnxruntime's, and takes its options objects."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        options = read_session_options(sess_options)
        self._provider = choose_provider(providers, provider_options, options.host_allowed)
        folder = options.external_data_path
        self._program = parse_onnx(path_or_bytes, external_data_path=folder)
        if added := added_initializers(sess_options, self._program):
            self._program = parse_onnx(path_or_bytes, external_data_path=folder, initializers=added)
        self._provider.compile(self._program, options.threads)
        self._positions = {name: i for i, name in enumerate(self._program.get_output_names())}

    def get_inputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._program._handle.inputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._program._handle.overridable()]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(port) for port in self._program._handle.outputs()]

    def get_modelmeta(self) -> _core.model_metadata:
        return self._program._handle.get_metadata()

    def get_providers(self) -> list[str]:
        return [self._provider.name]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the named outputs, or all: arrays, lists of them, or None if one is absent."""
        outputs = self._run(output_names, input_feed, run_options, on_device=False)
        return [map_tensors(argument.numpy, output) for output in outputs]

    def io_binding(self) -> IOBinding:
        return IOBinding(self._program.get_target())

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        destinations = iobinding._destinations
        if not destinations:
            raise InputError("no output is bound")
        outputs = self._run(
            list(destinations), iobinding._inputs, run_options, iobinding._wants_device()
        )
        iobinding._outputs = list(map(iobinding._deliver, outputs, destinations.values()))

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        run_options: Any,
        on_device: bool,
    ) -> list[Output]:
        for name in names or ():
            if name not in self._positions:
                raise InputError(
                    f"the model has no output '{name}'; it has {', '.join(self._positions)}"
                )
        inputs = {name: _tensor(value) for name, value in feed.items()}
        with under_run_options(run_options):
            outputs = self._program._start(inputs, self._provider.stream, on_device).wait()
        return [outputs[self._positions[name]] for name in names] if names else outputs


def _tensor(value: Any) -> Any:
    """Not every build of onnxruntime gives an OrtValue DLPack."""
    if isinstance(value, list) and value and hasattr(value[0], "device_name"):
        return list(map(_tensor, value))
    if not hasattr(value, "device_name"):
        return value
    return _borrow(value.device_name(), value.element_type(), value.shape(), value.data_ptr())
