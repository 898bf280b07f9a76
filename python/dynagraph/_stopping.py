"""Stopping a long call from another thread."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from . import _core
from ._core import StoppedError


@contextmanager
def stop_scope(requested: Callable[[], object]) -> Iterator[None]:
    """Parsing, loading, compiling and running in this block end once `requested()` is true.

    They call it every 50 ms, on this thread, and raise StoppedError. The program stays usable.
    """

    def condition() -> object:
        return requested() or (outer is not None and outer())

    if requested():
        raise StoppedError("stopped on request")
    outer = _core.exchange_stop_condition(condition)
    try:
        yield
    finally:
        _core.exchange_stop_condition(outer)
