"""Finds what keeps this machine from measuring and reporting, and says how to fix it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuagent.child import ChildLostError, start_call
from gpuagent.definitions import BackendName
from gpuagent.delivery import connect
from gpuagent.devices import Found
from gpuagent.devices.advice import why_no_gpu
from gpuagent.devices.cupy_choice import is_too_old
from gpuagent.devices.discovery import identify
from gpuagent.devices.survey import Survey
from gpuagent.errors import AgentError
from gpuagent.exclusions import excluded_backends
from gpuagent.measure.quarantine import Quarantine
from gpuagent.outbox import Outbox
from gpuagent.settings import Settings
from gpuagent.smoke_test import Level, try_route

TRIAL_DEADLINE = 90.0


@dataclass(frozen=True)
class Observation:
    level: Level
    subject: str
    text: str


def examine(settings: Settings, survey: Survey) -> Iterator[Observation]:
    devices = identify(survey, settings.machine_id, settings.state_dir)
    if all(device.facts.kind == "cpu" for device in devices):
        yield Observation("note", "GPU", why_no_gpu(survey))
    for device in devices:
        excluded = excluded_backends(device, devices, settings.exclude)
        yield from _examine_device(device, excluded, settings.state_dir, survey)
    yield _examine_server(settings)
    yield from _examine_outbox(Outbox(settings.state_dir))


def _examine_device(
    device: Found, excluded: set[BackendName], state_dir: Path, survey: Survey
) -> Iterator[Observation]:
    name = device.facts.name
    if device.facts.unreachable:
        wanted = device.missing.keys() - excluded
        yield Observation("problem" if wanted else "note", name, device.facts.unreachable)
        return
    for backend in device.routes:
        subject = f"{name}, {backend}"
        if backend in excluded:
            yield Observation("note", subject, "Excluded, so not tried.")
        elif reason := Quarantine(state_dir).reason(device.facts, backend):
            yield Observation("problem", subject, f"Not tried: {reason}.")
        else:
            yield _try(subject, device, backend, state_dir)
    for backend, reason in device.missing.items():
        is_hopeless = is_too_old(device.facts.compute_capability) if backend == "cuda" else survey.wsl
        optional = device.facts.kind == "cpu" or backend in excluded or is_hopeless
        yield Observation("note" if optional else "problem", f"{name}, {backend}", reason)


def _try(subject: str, device: Found, backend: BackendName, state_dir: Path) -> Observation:
    if backend == "cpu":
        return Observation("ok", subject, "Needs no driver.")
    try:
        with start_call(try_route, device, backend, state_dir) as child:
            level, text = child.receive(TRIAL_DEADLINE)
    except ChildLostError as error:
        level, text = "problem", f"A test kernel {error}. Reinstall the driver, or exclude this backend."
    return Observation(level, subject, text)


def _examine_server(settings: Settings) -> Observation:
    try:
        with connect(settings) as client:
            grant = client.check_token()
    except AgentError as error:
        return Observation("problem" if settings.server else "note", "Server", str(error))
    return Observation("ok", "Server", f"{settings.server} accepts the token {grant.name}.")


def _examine_outbox(outbox: Outbox) -> Iterator[Observation]:
    if queued := len(outbox.queued()):
        yield Observation("note", "Outbox", f"{queued} queued. `gpuagent outbox --send` sends them.")
    if aside := len(outbox.aside()):
        yield Observation("problem", "Outbox", f"{aside} set aside. `gpuagent outbox` says why.")
