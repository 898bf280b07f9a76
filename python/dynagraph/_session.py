"""onnxruntime's InferenceSession, over a program."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from . import _core
from ._arguments import argument
from ._core import InputError
from ._free_dimensions import overridden_inputs, read_dimensions
from ._io_binding import IOBinding
from ._ort_value import as_input, as_ort_values, onnx_type_name
from ._probe import added_options, under_cancellation_flag
from ._programs import Output, Path, parse_onnx, program
from ._providers import ChosenProvider, Provider, choose_provider
from ._session_options import SessionOptions, read_session_options, under_run_options
from ._values import map_tensors


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


def _node_arg(port: _core.port) -> NodeArg:
    kind = onnx_type_name(port.layout)
    sizes = [size.min if size.is_fixed() else size.name or None for size in port.layout.dyn_dims()]
    if port.is_sequence:
        kind, sizes = f"seq({kind})", []
    return NodeArg(port.name, f"optional({kind})" if port.is_optional else kind, sizes)


def _parse(model: Path | bytes, options: Any, folder: str) -> program:
    parsed = parse_onnx(model, external_data_path=folder)
    if options is None:
        return parsed
    dimensions = read_dimensions(model)
    added = added_options(options, parsed, dimensions)
    sizes = overridden_inputs(parsed, dimensions, added)
    if not (sizes or added.initializers):
        return parsed
    return parse_onnx(
        model, map_dyn_input_dims=sizes, external_data_path=folder, initializers=added.initializers
    )


class InferenceSession:
    """Stands in for onnxruntime's, and takes its options objects as well as ours."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
    ) -> None:
        """The last two concern onnxruntime's own workings, and have nothing to do."""
        self._model = path_or_bytes
        self._options = sess_options
        self._settings = read_session_options(sess_options)
        self._compile(choose_provider(providers, provider_options, self._settings.host_allowed))

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Reads and compiles the model again. If that fails, the session is as it was."""
        self._compile(choose_provider(providers, provider_options, self._settings.host_allowed))

    def _compile(self, provider: ChosenProvider) -> None:
        with under_cancellation_flag(self._options):
            parsed = _parse(self._model, self._options, self._settings.external_data_path)
            provider.compile(parsed, self._settings.threads)
        self._program, self._provider = parsed, provider
        self._positions = {name: i for i, name in enumerate(parsed.get_output_names())}
        handle = parsed._handle
        self._has_plain_arrays = provider.stream is None and not any(
            port.is_sequence or port.is_optional or port.layout.type_string() == "bf16_type"
            for port in handle.inputs() + handle.outputs()
        )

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

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {self._provider.name: {key: str(x) for key, x in self._provider.options.items()}}

    def get_session_options(self) -> Any:
        return SessionOptions() if self._options is None else self._options

    def disable_fallback(self) -> None:
        """A run that fails is never tried again on another provider, with or without this."""

    def end_profiling(self) -> str:
        """The name of the profile, which is empty since none is written."""
        return ""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Gives the named outputs, or all: arrays, lists of them, or None if one is absent."""
        if self._has_plain_arrays and run_options is None and type(input_feed) is dict:
            positions = self._positions_of(output_names)
            if (arrays := self._program._handle.eval_arrays(input_feed, numpy.ndarray)) is not None:
                return [arrays[position] for position in positions] if positions else arrays
        outputs = self._run(output_names, input_feed, run_options, on_device=False)
        return [map_tensors(argument.numpy, output) for output in outputs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """A new thread runs, and calls `callback(outputs, user_data, error)`."""
        feed = dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, error = self.run(output_names, feed, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        threading.Thread(target=run_and_report).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Output]:
        outputs = self._run(output_names, input_dict_ort_values, run_options, on_device=False)
        return list(map(as_ort_values, outputs))

    def io_binding(self) -> IOBinding:
        return IOBinding(self._program.get_target())

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        destinations = iobinding._destinations
        if not destinations:
            raise InputError("no output is bound")
        ports = self._program._handle.outputs()
        has_only_tensors = not any(port.is_sequence or port.is_optional for port in ports)
        buffers = iobinding._device_buffers() if has_only_tensors else {}
        outputs = self._run(
            list(destinations), iobinding._inputs, run_options, iobinding._wants_device(), buffers
        )
        iobinding._outputs = list(map(iobinding._deliver, outputs, destinations.values()))

    def _positions_of(self, names: Sequence[str] | None) -> list[int]:
        positions = []
        for name in names or ():
            if name not in self._positions:
                raise InputError(
                    f"the model has no output '{name}'; it has {', '.join(self._positions)}"
                )
            positions.append(self._positions[name])
        return positions

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        run_options: Any,
        on_device: bool,
        buffers: Mapping[str, argument] | None = None,
    ) -> list[Output]:
        positions = self._positions_of(names)
        inputs = {name: as_input(value) for name, value in feed.items()}
        with under_run_options(run_options):
            outputs = self._program._start(inputs, self._provider.stream, on_device, buffers).wait()
        return [outputs[position] for position in positions] if positions else outputs
