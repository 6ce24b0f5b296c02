"""The process that drives one backend of one device, and the parent's handle on it."""

import os
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path

from gpuagent.backends import UnsupportedError, backend_class
from gpuagent.backends.environment import prepare_environment
from gpuagent.child import Channel, Child
from gpuagent.definitions import BackendName
from gpuagent.devices import Found
from gpuagent.devices.telemetry import Sensors
from gpuagent.measure.bench import Bench
from gpuagent.measure.journal import orphan_mark
from gpuagent.measure.orders import Order
from gpuagent.measure.stopwatch import TimingError
from gpuagent.report import Result
from gpuagent.workloads.registry import UserFile


class Worker:
    """Starts importing at once; touches the device only with its first order."""

    def __init__(self, device: Found, backend: BackendName, state_dir: Path) -> None:
        self._child = Child(serve, device, backend, state_dir, orphan_mark=orphan_mark(state_dir))

    def execute(self, order: Order, patience: float) -> tuple[Result, dict[str, str]]:
        """The result and the versions of the libraries used so far. Raises ChildLostError."""
        self._child.send(order)
        while (answer := self._child.receive(patience)) is None:
            pass
        result, versions = answer
        return result, versions

    def stop(self) -> None:
        self._child.kill()


def serve(channel: Channel, device: Found, backend: BackendName, state_dir: Path) -> None:
    prepare_environment(device.facts, state_dir)
    make_backend = backend_class(backend)
    versions: dict[str, str] = {}

    @cache
    def open_bench() -> Bench:
        nonlocal versions
        opened = make_backend(device.routes[backend], device.facts)
        versions = opened.versions
        return Bench(opened, Sensors(device), state_dir, pulse=lambda: channel.send(None))

    while True:
        result = attempt(channel.recv(), open_bench)
        channel.send((result, versions))


def attempt(order: Order, open_bench: Callable[[], Bench]) -> Result:
    try:
        bench = open_bench()
        try:
            return order.carry_out(bench)
        finally:
            bench.backend.end_case()
    except UnsupportedError as error:
        return order.subject.without_rate("skipped", str(error))
    except TimingError as error:
        return order.subject.without_rate("failed", str(error))
    except Exception as error:
        return order.subject.without_rate("failed", _explain(order, error))


def _explain(order: Order, error: Exception) -> str:
    if os.environ.get("GPUAGENT_DEBUG"):
        traceback.print_exception(error)
    return (
        order.origin.blame(error)
        if isinstance(order.origin, UserFile)
        else f"{type(error).__name__}: {error}"
    )
