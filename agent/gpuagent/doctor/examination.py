"""Finds what keeps this machine from measuring and reporting, and says how to fix it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuagent.definitions import BACKENDS, BackendName
from gpuagent.delivery.outbox import Outbox
from gpuagent.delivery.sending import connect
from gpuagent.devices import LocalDevice
from gpuagent.devices.advice import why_no_gpu
from gpuagent.devices.cupy_choice import is_too_old
from gpuagent.devices.discovery import identify
from gpuagent.devices.exclusions import excluded_backends
from gpuagent.devices.probes import ProbeResults
from gpuagent.doctor.smoke_test import Level, try_route
from gpuagent.errors import AgentError
from gpuagent.home.settings import AgentSettings
from gpuagent.runner.quarantine import Quarantine
from gpuagent.system.child import ChildLostError, start_call

SMOKE_TEST_DEADLINE = 90.0


@dataclass(frozen=True)
class Remark:
    level: Level
    subject: str
    text: str


def examine(settings: AgentSettings, probed: ProbeResults) -> Iterator[Remark]:
    devices = identify(probed, settings.machine_id, settings.state_dir)
    if all(device.facts.kind == "cpu" for device in devices):
        yield Remark("note", "GPU", why_no_gpu(probed))
    for device in devices:
        excluded = excluded_backends(device, devices, settings.exclude)
        yield from _examine_device(device, excluded, settings.state_dir, probed)
    for backend, listing in probed.further_backends.items():
        if listing.problem:
            yield Remark("note", backend, listing.problem)
    yield _examine_server(settings)
    yield from _examine_outbox(Outbox(settings.state_dir))


def _examine_device(
    device: LocalDevice, excluded: set[BackendName], state_dir: Path, probed: ProbeResults
) -> Iterator[Remark]:
    name = device.facts.name
    if device.facts.unreachable:
        wanted = device.missing.keys() - excluded
        yield Remark("problem" if wanted else "note", name, device.facts.unreachable)
        return
    for backend in device.routes:
        subject = f"{name}, {backend}"
        if backend in excluded:
            yield Remark("note", subject, "Excluded, so not tried.")
        elif reason := Quarantine(state_dir).reason(device.facts, backend):
            yield Remark("problem", subject, f"Not tried: {reason}.")
        else:
            yield _try(subject, device, backend, state_dir)
    for backend, reason in device.missing.items():
        is_hopeless = is_too_old(device.facts.compute_capability) if backend == "cuda" else probed.wsl
        optional = device.facts.kind == "cpu" or backend in excluded or is_hopeless
        yield Remark("note" if optional else "problem", f"{name}, {backend}", reason)


def _try(subject: str, device: LocalDevice, backend: BackendName, state_dir: Path) -> Remark:
    if not BACKENDS[backend].runs_kernels:
        return Remark("ok", subject, "Needs no driver.")
    try:
        with start_call(try_route, device, backend, state_dir) as child:
            level, text = child.receive(SMOKE_TEST_DEADLINE)
    except ChildLostError as error:
        level, text = "problem", f"A test kernel {error}. Reinstall the driver, or exclude this backend."
    return Remark(level, subject, text)


def _examine_server(settings: AgentSettings) -> Remark:
    try:
        with connect(settings) as client:
            grant = client.check_token()
    except AgentError as error:
        return Remark("problem" if settings.server else "note", "Server", str(error))
    return Remark("ok", "Server", f"{settings.server} accepts the token {grant.name}.")


def _examine_outbox(outbox: Outbox) -> Iterator[Remark]:
    if queued := len(outbox.queued()):
        yield Remark("note", "Outbox", f"{queued} queued. `gpuagent outbox --send` sends them.")
    if aside := len(outbox.aside()):
        yield Remark("problem", "Outbox", f"{aside} set aside. `gpuagent outbox` says why.")
