"""onnxruntime's IOBinding."""

from collections.abc import Sequence
from typing import Any

import numpy

from . import _core
from ._arguments import argument
from ._core import InputError, target
from ._ort_value import as_input, as_ort_values, borrow, writable
from ._programs import Output
from ._values import Value, map_tensors


class IOBinding:
    """Inputs and outputs that stay where they lie, for `run_with_iobinding`."""

    def __init__(self, where: target) -> None:
        self._target = where
        self._inputs: dict[str, Any] = {}
        # For each output, the caller's memory, or else whether it is wanted on the device.
        self._destinations: dict[str, argument | bool] = {}
        self._owners: dict[str, Any] = {}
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
        self._inputs[name] = borrow(device_type, element_type, shape, buffer_ptr)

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
        """With `buffer_ptr`, the result is written there, and must have exactly that shape."""
        self._check_device(device_type, device_id)
        if buffer_ptr is None:
            self._destinations[name] = device_type != "cpu"
        elif element_type is None or shape is None:
            raise InputError("buffer_ptr needs element_type and shape")
        else:
            self._destinations[name] = borrow(device_type, element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        """The result is written into it, and must have exactly its shape."""
        self._destinations[name] = writable(argument(as_input(ortvalue)))
        self._owners[name] = ortvalue

    def get_outputs(self) -> list[Output]:
        return list(map(as_ort_values, self._outputs))

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [map_tensors(numpy.array, output) for output in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._owners.clear()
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

    def _device_buffers(self) -> dict[str, argument]:
        return {
            name: place
            for name, place in self._destinations.items()
            if isinstance(place, argument) and place.on_device()
        }

    def _deliver(self, result: Value, destination: argument | bool) -> Output:
        if isinstance(destination, argument):
            if not isinstance(result, argument):
                raise InputError("only a tensor can be copied to buffer_ptr")
            _core.copy(self._target, result._handle, destination._handle)
            return argument._on(self._target, destination._handle)
        if destination:
            return result
        return map_tensors(lambda x: argument(_core.to_host(self._target, x._handle)), result)
