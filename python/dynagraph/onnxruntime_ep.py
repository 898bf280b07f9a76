"""dynagraph as a plug-in execution provider of onnxruntime. See docs/onnxruntime.md."""

import threading
from pathlib import Path

__all__ = ["get_ep_name", "get_library_path", "register"]

_registering = threading.Lock()


def get_ep_name() -> str:
    """The name to put into a session's `providers`."""
    return "DynagraphExecutionProvider"


def get_library_path() -> str:
    """The library to pass to `onnxruntime.register_execution_provider_library`."""
    path = Path(__file__).with_name("libdynagraph_onnxruntime.so")
    if not path.exists():
        raise FileNotFoundError(
            "this dynagraph was built without onnxruntime's headers, and so has no provider; "
            "docs/onnxruntime.md says how to build it"
        )
    return str(path)


def register() -> str:
    """Make the provider known to onnxruntime, unless it is already, and return its name."""
    import onnxruntime  # only its users need it

    name = get_ep_name()
    if not hasattr(onnxruntime, "get_ep_devices"):
        raise ImportError(f"{name} needs onnxruntime 1.24 or later, not {onnxruntime.__version__}")
    with _registering:
        if all(device.ep_name != name for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(name, get_library_path())
    return name
