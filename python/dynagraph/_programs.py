"""Programs, under MIGraphX's names."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import _core
from ._arguments import argument, get_target
from ._core import InputError, shape, target
from ._values import Value, handle_of, input_value, output_value, tensors_in

Path = str | os.PathLike[str]
Size = int | shape.dynamic_dimension
Switches = Mapping[str, str | int | os.PathLike[str] | Sequence[str]]

# An argument; for a sequence a list of them, and for an empty optional None.
Output = Any


def _set_switches(
    options: _core.onnx_options | _core.compile_options, switches: Switches | None
) -> None:
    for name, value in (switches or {}).items():
        if isinstance(value, bool):
            value = int(value)
        elif isinstance(value, Sequence) and not isinstance(value, str):
            value = ",".join(value)
        options.set_switch(name, str(value))


class results(Sequence[Output]):
    """The outputs of `run_async`. Their first use waits for the run, and raises its fault."""

    def __init__(self, pending: _core.arguments, where: target) -> None:
        self._pending, self._target = pending, where

    def wait(self) -> list[Output]:
        return [output_value(output, self._target) for output in self._pending.wait()]

    def __len__(self) -> int:
        return len(self._pending.wait())

    def __getitem__(self, index: int | slice) -> Output:
        return self.wait()[index]


class program:
    """A model, from `parse_onnx` or `load`. It pickles, and many threads may run it at once."""

    def __init__(self, handle: _core.program) -> None:
        self._handle = handle

    def compile(
        self,
        t: target | None = None,
        offload_copy: bool = True,
        fast_math: bool = True,
        exhaustive_tune: bool = False,
        *,
        tf32: bool = False,
        threads: int = 0,
        switches: Switches | None = None,
    ) -> None:
        """Without `offload_copy`, results stay on the device.

        `fast_math` allows cheaper functions where a result is rounded to fp16 or bf16 anyway.
        `switches` take the place of the DYNAGRAPH_ variables of those names, for this program.
        """
        options = _core.compile_options()
        options.set_offload_copy(bool(offload_copy))
        options.set_exhaustive_tune_flag(bool(exhaustive_tune))
        options.set_tf32(bool(tf32))
        options.set_threads(threads)
        options.set_fast_math(bool(fast_math))
        _set_switches(options, switches)
        self._handle.compile(t or get_target(), options)

    def is_compiled(self) -> bool:
        return self._handle.is_compiled()

    def get_target(self) -> target:
        return self._handle.get_target()

    def get_parameter_names(self) -> list[str]:
        return list(self.get_parameter_shapes())

    def get_parameter_shapes(self) -> dict[str, shape]:
        return {port.name: port.layout for port in self._handle.inputs()}

    def get_output_names(self) -> list[str]:
        return [port.name for port in self._handle.outputs()]

    def get_output_shapes(self) -> list[shape]:
        return [port.layout for port in self._handle.outputs()]

    def run(self, params: Mapping[str, Any], *, on_device: bool | None = None) -> list[Output]:
        """Results go to the device if an input lies there, unless `on_device` decides."""
        return self._start(params, None, on_device).wait()

    def run_async(
        self,
        params: Mapping[str, Any],
        stream: int,
        name: str = "",
        *,
        on_device: bool | None = None,
    ) -> results:
        """Queues the run on the stream with that address. `name`, its type's, is not needed."""
        return self._start(params, stream, on_device)

    def profile(self, params: Mapping[str, Any]) -> _core.run_statistics:
        """Runs once, and counts the launches, the waits and the memory."""
        where = self.get_target()
        inputs = [(name, handle_of(x, where)) for name, x in self._values(params, 0).items()]
        where.synchronize()  # it runs on a stream of its own
        return self._handle.profile(inputs)

    def print(self) -> None:
        print(self)

    def __str__(self) -> str:
        return str(self._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_buffer, (save_buffer(self),)

    @functools.cached_property
    def _ports(self) -> dict[str, _core.port]:
        return {port.name: port for port in self._handle.inputs() + self._handle.overridable()}

    def _values(self, params: Mapping[str, Any], stream: int) -> dict[str, Value]:
        return {name: input_value(x, self._ports.get(name), stream) for name, x in params.items()}

    def _start(
        self, params: Mapping[str, Any], stream: int | None, on_device: bool | None
    ) -> results:
        where = self.get_target()
        values = self._values(params, stream or 0)
        inputs = [(name, handle_of(value, where)) for name, value in values.items()]
        tensors = [tensor for value in values.values() for tensor in tensors_in(value)]
        device_inputs = any(tensor.on_device() for tensor in tensors)
        if on_device is None and device_inputs:
            on_device = True
        if stream is None and any(tensor._unordered for tensor in tensors):
            where.synchronize()
        if stream is None and not device_inputs:
            return results(self._handle.eval(inputs, on_device), where)
        # The producers of device inputs have ordered their work before this stream's.
        return results(self._handle.run_async(inputs, stream or 0, on_device), where)


def _range(size: Size) -> shape.dynamic_dimension:
    if isinstance(size, shape.dynamic_dimension):
        return size
    if size < 0:
        raise InputError(f"{size} is not a size")
    return shape.dynamic_dimension(size, size)


def parse_onnx(
    filename: Path | bytes,
    default_dim_value: int | None = None,
    default_dyn_dim_value: shape.dynamic_dimension | None = None,
    dim_params: Mapping[str, Size] | None = None,
    map_input_dims: Mapping[str, Sequence[int]] | None = None,
    map_dyn_input_dims: Mapping[str, Sequence[Size]] | None = None,
    skip_unknown_operators: bool = False,
    print_program_on_error: bool = False,
    max_loop_iterations: int | None = None,
    *,
    external_data_path: Path = "",
    initializers: Mapping[str, Any] | None = None,
    switches: Switches | None = None,
) -> program:
    """Reads a model from a file or from bytes. With no sizes given, any input size runs.

    `initializers` replace the model's weights of those names. Errors name their node and loops
    need no limit, so `print_program_on_error` and `max_loop_iterations` have nothing to do.
    `switches` are those of `compile`, but hold from now on.
    """
    if skip_unknown_operators:
        raise InputError(
            "unknown operators cannot be skipped; without this, the error lists them all"
        )
    options = _core.onnx_options()
    _set_switches(options, switches)
    options.set_external_data_path(os.fspath(external_data_path))
    for name, tensor in (initializers or {}).items():
        options.set_initializer(name, argument(tensor)._handle)
    # For MIGraphX a default size of 0 means that none is set.
    if default := default_dyn_dim_value or default_dim_value:
        options.set_default_dyn_dim_value(_range(default))
        options.set_default_optimals(_range(default).optimals)
    for name, size in (dim_params or {}).items():
        options.set_dim_param(name, _range(size))
        options.set_dim_param_optimals(name, _range(size).optimals)
    for name, sizes in {**(map_input_dims or {}), **(map_dyn_input_dims or {})}.items():
        options.set_dyn_input_parameter_shape(name, [_range(size) for size in sizes])
        for axis, size in enumerate(sizes):
            options.set_input_optimals(name, axis, _range(size).optimals)
    if isinstance(filename, bytes):
        return program(_core.parse_onnx_buffer(filename, options))
    return program(_core.parse_onnx(os.fspath(filename), options))


def parse_onnx_buffer(onnx_buffer: bytes, *args: Any, **options: Any) -> program:
    """Takes the options of `parse_onnx`."""
    return parse_onnx(bytes(onnx_buffer), *args, **options)


def quantize_fp16(prog: program, *, keep_fp32: Sequence[str] = ()) -> None:
    """Before `compile`. `keep_fp32` holds wildcard patterns of ONNX node names to leave alone."""
    _core.quantize_fp16(prog._handle, keep_fp32)


def quantize_bf16(prog: program, *, keep_fp32: Sequence[str] = ()) -> None:
    _core.quantize_bf16(prog._handle, keep_fp32)


@contextlib.contextmanager
def _calibration_data(
    prog: program, where: target, calibration: Iterable[Mapping[str, Any]]
) -> Iterator[list[list[tuple[str, _core.argument]]]]:
    """The handles borrow their memory from `values`, which lasts as long as the context."""
    values = []
    for params in calibration:
        if not isinstance(params, Mapping):
            raise InputError("calibration takes a list with a dict of inputs for each run")
        values.append(prog._values(params, 0))
    where.synchronize()  # it runs on a stream of its own
    yield [[(name, handle_of(x, where)) for name, x in run.items()] for run in values]


def quantize_int8(
    prog: program,
    t: target | None = None,
    calibration: Iterable[Mapping[str, Any]] = (),
    ins_names: Collection[str] = ("convolution", "dot"),
    *,
    keep_fp32: Sequence[str] = (),
) -> None:
    """Before `compile`. Runs each set of inputs in `calibration` on `t`, to find the ranges."""
    if not ins_names:
        raise InputError('ins_names is empty; it takes "convolution", "dot" or both')
    where = t or get_target()
    with _calibration_data(prog, where, calibration) as data:
        _core.quantize_int8(prog._handle, where, data, list(ins_names), keep_fp32)


def quantize_fp8(
    prog: program,
    t: target | None = None,
    calibration: Iterable[Mapping[str, Any]] = (),
    *,
    keep_fp32: Sequence[str] = (),
) -> None:
    where = t or get_target()
    with _calibration_data(prog, where, calibration) as data:
        _core.quantize_fp8(prog._handle, where, data, keep_fp32)


def _check_format(format: str) -> None:
    if format != "msgpack":
        raise InputError(f"programs are saved in one binary format, not as {format}")


def save(p: program, filename: Path, format: str = "msgpack") -> None:
    """`format` has MIGraphX's name for its binary format; the file is dynagraph's own."""
    _check_format(format)
    _core.save(p._handle, os.fspath(filename))


def load(filename: Path, format: str = "msgpack", *, t: target | None = None) -> program:
    """A program that was saved compiled is ready to run. Given `t`, it is compiled for that."""
    _check_format(format)
    return program(_core.load(os.fspath(filename), t))


def save_buffer(p: program) -> bytes:
    return _core.save_buffer(p._handle)


def load_buffer(buffer: bytes, *, t: target | None = None) -> program:
    return program(_core.load_buffer(bytes(buffer), t))
