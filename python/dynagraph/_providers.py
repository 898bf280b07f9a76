"""onnxruntime's execution providers and their options."""

import difflib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._arguments import get_target
from ._core import DeviceError, InputError, target
from ._programs import program, quantize_bf16, quantize_fp16

Provider = str | tuple[str, Mapping[str, Any]]

_CPU = "CPUExecutionProvider"
_NAMES_BY_BACKEND = {
    "cuda": ("CUDAExecutionProvider", "TensorrtExecutionProvider"),
    "hip": ("ROCMExecutionProvider", "MIGraphXExecutionProvider"),
}
_GPUS = tuple(name for names in _NAMES_BY_BACKEND.values() for name in names)

_FP16 = ("trt_fp16_enable", "migraphx_fp16_enable")
_BF16 = ("trt_bf16_enable", "migraphx_bf16_enable")
_REFUSED = ("trt_int8_enable", "migraphx_int8_enable", "migraphx_fp8_enable")
_KNOWN = (
    *_FP16,
    *_BF16,
    *_REFUSED,
    "device_id",
    "has_user_compute_stream",
    "user_compute_stream",
    "use_tf32",
    "migraphx_exhaustive_tune",
)


def _is_switch(option: str) -> bool:
    return option.startswith("DYNAGRAPH_")


def _suggestion(word: str, words: Sequence[str]) -> str:
    spellings = {known.lower(): known for known in words}
    nearest = difflib.get_close_matches(word.lower(), spellings, 1, 0.9)
    return f" (did you mean '{spellings[nearest[0]]}'?)" if nearest else ""


@dataclass
class ChosenProvider:
    name: str
    where: target
    options: Mapping[str, Any] = field(default_factory=dict)
    stream: int | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        for option in _REFUSED:
            if self._is_on(option):
                raise InputError(f"{option} is not supported; a model in QDQ form runs as it is")
        if self._is_on(*_FP16) and self._is_on(*_BF16):
            raise InputError("the provider's options ask for both fp16 and bf16")
        if (stream := self.options.get("user_compute_stream")) is not None:
            if not str(stream).isdecimal():
                raise InputError(f"user_compute_stream must be a stream's address, not {stream!r}")
            self.stream = int(stream)

    def compile(self, model: program, threads: int) -> None:
        if self._is_on(*_FP16):
            quantize_fp16(model)
        if self._is_on(*_BF16):
            quantize_bf16(model)
        model.compile(
            self.where,
            exhaustive_tune=self._is_on("migraphx_exhaustive_tune"),
            tf32=self._is_on("use_tf32"),
            threads=threads,
            switches={name: value for name, value in self.options.items() if _is_switch(name)},
        )

    def _is_on(self, *options: str) -> bool:
        for option in options:
            value = str(self.options.get(option, 0)).lower()
            if value in ("1", "true"):
                return True
            if value not in ("0", "false", "", "none"):
                raise InputError(f"{option} must be 0 or 1, not {self.options[option]!r}")
        return False


def get_available_providers() -> list[str]:
    """Those that a session can have here, the fastest first. It opens the first GPU."""
    try:
        return [*_NAMES_BY_BACKEND[get_target("gpu").backend], _CPU]
    except DeviceError:
        return [_CPU]


def get_all_providers() -> list[str]:
    return [*_GPUS, _CPU]


def get_device() -> str:
    return "CPU" if get_available_providers() == [_CPU] else "GPU"


def _first_gpu(providers: Sequence[Provider], problems: list[str]) -> ChosenProvider | None:
    for provider in providers:
        name, options = (provider, {}) if isinstance(provider, str) else provider
        if name == _CPU:
            break
        if name not in _GPUS:
            problems.append(f"there is no provider '{name}'{_suggestion(name, (*_GPUS, _CPU))}")
            continue
        try:
            return ChosenProvider(name, get_target(f"gpu:{options.get('device_id', 0)}"), options)
        except DeviceError as problem:
            problems.append(f"{name}: {problem}")
    return None


def _host(problems: list[str]) -> ChosenProvider:
    try:
        return ChosenProvider(_CPU, get_target("cpu"))
    except DeviceError as problem:
        problems.append(str(problem))
        return ChosenProvider(_CPU, get_target("ref"))


def choose_provider(
    providers: Sequence[Provider] | None,
    provider_options: Sequence[Mapping[str, Any]] | None,
    host_allowed: bool,
) -> ChosenProvider:
    """The first that is present, as onnxruntime chooses; the host is the last resort."""
    providers = providers or _GPUS[:1]
    if provider_options:
        if len(provider_options) != len(providers) or not all(
            isinstance(p, str) for p in providers
        ):
            raise InputError("provider_options needs as many providers, each given by name alone")
        providers = list(zip(map(str, providers), provider_options, strict=True))
    problems: list[str] = []
    chosen = _first_gpu(providers, problems)
    if chosen is None and not host_allowed:
        raise DeviceError(
            "; ".join(["session.disable_cpu_ep_fallback rules out the host", *problems])
        )
    chosen = chosen or _host(problems)
    if problems:
        warnings.warn(f"falling back to {chosen.where}: {'; '.join(problems)}", stacklevel=3)
    unknown = [o for o in chosen.options if o not in _KNOWN and not _is_switch(o)]
    if idle := [f"{o}{_suggestion(o, _KNOWN)}" for o in unknown]:
        warnings.warn(f"these provider options have no effect: {', '.join(idle)}", stacklevel=3)
    return chosen
