"""Finds what keeps this machine from measuring and reporting, and says how to fix it."""

import importlib.metadata
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gpuagent.child import ChildLostError, start_call
from gpuagent.delivery import connect
from gpuagent.devices import Found
from gpuagent.devices.advice import why_no_gpu
from gpuagent.devices.cuda_packages import broken_by, in_the_way_of
from gpuagent.devices.cupy_choice import WHEELS, Wheel, choose_wheel, is_too_old
from gpuagent.devices.discovery import identify
from gpuagent.devices.survey import Survey
from gpuagent.errors import AgentError
from gpuagent.exclusions import excluded_backends
from gpuagent.measure.quarantine import Quarantine
from gpuagent.outbox import Outbox
from gpuagent.report import Backend
from gpuagent.settings import Settings
from gpuagent.smoke_test import Level, try_route
from gpuagent.terminal import err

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
    device: Found, excluded: set[Backend], state_dir: Path, survey: Survey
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


def _try(subject: str, device: Found, backend: Backend, state_dir: Path) -> Observation:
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


def install_cupy(survey: Survey) -> bool:
    """Leave this environment with the one CuPy that suits the cards. Says whether anything was installed."""
    wheel, installed = survey.wheel, survey.cupy_packages
    if wheel is None or installed == ["cupy"] or (installed == [wheel.package] and not survey.cupy_problem):
        return False
    wheel = _harmless_choice(wheel, survey)
    err.print(f"Installing {wheel.package} for this machine's cards. It may be a download of over 1 GB.")
    wrong_cupy = installed if installed != [wheel.package] else []
    if unwanted := [*wrong_cupy, *in_the_way_of(wheel)]:
        _pip("uninstall", *unwanted)
    _pip("install", *requirements_of(wheel))
    importlib.invalidate_caches()
    return True


def _harmless_choice(best: Wheel, survey: Survey) -> Wheel:
    """A CuPy as good as `best` that breaks none of the user's other packages."""
    if not (victims := broken_by(best)):
        return best
    harmless = [wheel.package for wheel in WHEELS if wheel.extra != "cuda11" and not broken_by(wheel)]
    other = choose_wheel(survey.capabilities, survey.cuda_version, harmless)
    if other and other.package in harmless:
        return other
    raise AgentError(
        f"The cards need {best.package}, which would break {', '.join(victims)} in this environment: "
        "they use different versions of CUDA. Nothing was changed. Make a new environment with "
        "`python -m venv`, install gpuboard in it, and run `gpuagent doctor --install-cupy` there."
    )


def requirements_of(wheel: Wheel) -> list[str]:
    """The extra's own requirements. Asking an index for gpuboard[extra] would find a stranger's package."""
    declared = (line.partition(";") for line in importlib.metadata.requires("gpuboard") or ())
    return [requirement.strip() for requirement, _, marker in declared if wheel.extra in marker]


def _pip(action: Literal["install", "uninstall"], *packages: str) -> None:
    if importlib.util.find_spec("pip"):
        command = [sys.executable, "-m", "pip", action, *(["--yes"] if action == "uninstall" else [])]
    elif uv := shutil.which("uv"):
        command = [uv, "pip", action, "--python", sys.executable]
    else:
        raise AgentError(f"Neither pip nor uv is here. With your installer, {action} {' '.join(packages)}")
    if subprocess.run([*command, *packages], stdout=sys.stderr).returncode:
        raise AgentError(f"Could not {action} {' '.join(packages)}; the installer's message is above.")
