"""The process that drives one backend of one device."""

import os
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from gpuagent.backends import UnsupportedError, backend_class
from gpuagent.backends.environment import prepare_environment
from gpuagent.definitions import BackendName
from gpuagent.devices import LocalDevice
from gpuagent.devices.telemetry import Sensors
from gpuagent.report import Result
from gpuagent.system.child import Channel
from gpuagent.timing.context import READY, WorkerContext
from gpuagent.timing.jobs import Job, without_rate
from gpuagent.timing.stopwatch import TimingError
from gpuagent.workloads.registry import UserFile


def serve(channel: Channel, backend: BackendName, state_dir: Path) -> None:
    """Is told its device, and then answers jobs, and questions in the form of a function of the device."""
    prepare_environment(state_dir)
    # A case that needs what failed here will meet the error again, and report it.
    with suppress(Exception):
        backend_class(backend).preload()
    device: LocalDevice = channel.recv()
    versions: dict[str, str] = {}

    def pulse(note: object = None) -> None:
        channel.send(note)
        if note == READY:
            channel.recv()

    @cache
    def open_context() -> WorkerContext:
        nonlocal versions
        opened = backend_class(backend)(device.routes[backend], device.facts)
        versions = opened.versions
        return WorkerContext(opened, Sensors(device), state_dir, pulse)

    while True:
        request = channel.recv()
        if isinstance(request, Job):
            result = attempt(request, open_context)
            channel.send((result, versions))
        else:
            channel.send(request(device))


def attempt(job: Job, open_context: Callable[[], WorkerContext]) -> Result:
    try:
        context = open_context()
        try:
            return job.run(context)
        finally:
            context.backend.end_case()
    except UnsupportedError as error:
        return without_rate(job.key, "skipped", str(error))
    except TimingError as error:
        return without_rate(job.key, "failed", str(error))
    except Exception as error:
        return without_rate(job.key, "failed", _explain(job, error))


def _explain(job: Job, error: Exception) -> str:
    if os.environ.get("GPUAGENT_DEBUG"):
        traceback.print_exception(error)
    if isinstance(job.source, UserFile):
        return job.source.blame(error)
    return f"{type(error).__name__}: {error}"
